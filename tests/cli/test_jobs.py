import pytest

from bide.system.locks import is_locked
from support import processes
from support.model import call
from support.waiting import until


def ended(home, name):
    return until(lambda: (job := home.client.request("job.show", job=name))["endedAt"] and job, "the job to end")


def test_a_finished_job_shows_in_history_and_logs_until_gc(home):
    said = home.run("schedule", "backup", "--at", "2020-01-01", "--run", "echo disk full; exit 3").stdout
    assert "it runs now" in said
    assert "bide daemon install" in said
    assert ended(home, "backup")["outcome"] == "failed"
    assert home.run("jobs").stdout == "No jobs.\n"
    assert [job["name"] for job in home.json("jobs", "history")] == ["backup"]
    assert "run 1 exited with code 3" in home.run("jobs", "history", "backup").stdout
    assert home.run("jobs", "logs", "backup").stdout.endswith("Output of the latest run:\ndisk full\n")
    assert "in the inbox" in home.run("jobs", "show", "backup").stdout
    assert home.json("jobs", "gc", "1h")["removed"] == []
    assert len(home.json("jobs", "gc")["removed"]) == 1
    assert "disk full" in home.wake()["text"]


def test_a_recurring_job_is_listed_paused_resumed_and_cancelled(home):
    home.json("schedule", "yearly", "--cron", "0 9 1 7 *", "--tz", "Europe/Oslo", "--run", "true", "--owner", "ci")
    assert "cron 0 9 1 7 * (Europe/Oslo)" in home.run("jobs", "list").stdout
    assert home.json("jobs", "--owner", "other") == []
    assert home.json("jobs", "show", "yearly")["nextAt"].endswith("07-01T07:00:00.000Z")
    for action, status in (("pause", "paused"), ("resume", "waiting"), ("cancel", "cancelled")):
        assert f"is {status}" in home.run("jobs", action, "yearly").stdout
    assert "cannot be resumed" in home.run("jobs", "resume", "yearly").stderr


def test_parks_are_jobs_too(home):
    park, other = home.park("for_file", path="ready", probe_now=True), home.park("delay", duration="1d")
    assert f"park {park['token'][:8]}" in home.run("jobs").stdout
    assert home.json("jobs", "pause", park["token"][:8])["status"] == "paused"
    (home.work / "ready").touch()
    home.json("jobs", "resume", park["job"])
    assert ended(home, park["job"])["outcome"] == "matched"
    assert "outcome matched" in home.run("jobs", "history", park["job"]).stdout
    assert "paused" in home.run("jobs", "logs", park["job"]).stdout
    assert home.json("jobs", "cancel", other["job"])["status"] == "cancelled"
    assert [job["job"] for job in home.json("jobs", "gc")["removed"]] == [other["job"]], "an unread wake keeps its park"


@pytest.mark.slow
def test_an_agent_task_runs_with_no_terminal_and_its_answer_is_the_wake(home, model):
    model.script(call("exec", command="touch tidied"), "All tidy.")
    home.json("schedule", "tidy", "--at", "0s", "--agent", "Tidy up", "--yes")
    assert "All tidy." in home.wake()["text"]
    assert (home.work / "tidied").exists()
    assert "bide agent --continue" in home.run("jobs", "logs", "tidy").stdout


@pytest.mark.slow
def test_an_agent_run_lasts_through_its_park_and_the_next_one_waits(home, model):
    model.script(call("park", mode="for_event", name="go"), "Went.")
    home.json("schedule", "watch", "--every", "1s", "--agent", "Wait for go")
    until(lambda: home.json("parked"), "the agent to park")
    assert home.json("jobs", "pause", "watch")["runs"] == 1
    home.json("signal", "go")
    assert "Went." in home.wake()["text"]


@pytest.mark.slow
def test_cancelling_a_job_stops_its_agent_and_gc_forgets_the_conversation(home, model):
    model.script(call("park", mode="delay", duration="1d"))
    home.json("schedule", "watch", "--at", "0s", "--agent", "Wait a day")
    until(lambda: [row for row in home.client.request("conversation.list") if row["state"] == "parked"], "the park")
    home.json("jobs", "cancel", "watch")
    (conversation,) = home.client.request("conversation.list")
    assert conversation["state"] == "stopped"
    assert [park["status"] for park in home.json("parked")] == ["cancelled"]
    until(lambda: not is_locked(home.paths.conversation_lock(conversation["id"])), "its runner to exit")
    assert home.json("jobs", "gc")["removed"]
    assert home.client.request("conversation.list") == []


def test_cancelling_a_job_kills_its_command(home):
    home.json("schedule", "slow", "--at", "0s", "--run", "echo $$ >pid; exec sleep 600")
    pid = until(lambda: (path := home.work / "pid").exists() and path.read_text().strip())
    home.json("jobs", "cancel", "slow")
    until(lambda: not processes.alive(pid), "the command to die")


@pytest.mark.parametrize(
    ("words", "said"), [(["show"], "name the job"), (["logs", "nothing"], "no job matches"), (["gc", "old"], "age")]
)
def test_bad_input_is_refused(home, words, said):
    done = home.run("jobs", *words)
    assert (done.returncode, said in done.stderr) == (2, True)
