from support.waiting import until


def test_a_cron_job_runs_once_across_crashes_before_and_during_its_run(home):
    command = "echo run >>runs; until [ -e go ]; do sleep 0.05; done; echo backed up; exit 3"
    home.json("schedule", "backup", "--cron", "* * * * *", "--tz", "UTC", "--run", command)
    home.kill_daemon()
    home.json("daemon", "start")
    until((home.work / "runs").exists, "the minute to come", timeout=180)
    home.json("jobs", "pause", "backup")  # or on a slow machine the next minute's run would be counted too
    home.kill_daemon()
    (home.work / "go").touch()
    wake = home.wake()
    assert (wake["outcome"], wake["exitCode"], "backed up" in wake["text"]) == ("failed", 3, True)
    job = home.json("jobs", "show", "backup")
    assert (job["runs"], job["status"], (home.work / "runs").read_text()) == (1, "paused", "run\n")


def test_a_run_that_a_crash_kept_from_starting_is_started_once(home):
    home.json("daemon", "start")
    crash = home.crash_at("before-spawn")
    home.json("schedule", "deploy", "--at", "0s", "--run", "echo run >>runs")
    until(lambda: not crash.exists(), "the crash")
    assert home.wake()["outcome"] == "completed"
    assert (home.work / "runs").read_text() == "run\n"
