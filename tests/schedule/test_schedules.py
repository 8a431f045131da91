"""Schedules on a fake clock. Their commands are real."""

import asyncio
import os
import shutil

import pytest

from bide.core.errors import Refusal
from bide.schedule import schedules
from bide.schedule.schedules import KEPT_RUNS, KEPT_WAKES
from support import processes
from support.cluster import either_world  # noqa: F401
from support.virtual import DAY, HOUR, MINUTE, Virtual, instant

HELD = "echo $$ >>started; until [ -e go ]; do sleep 0.05; done; echo done"


def rest(world):
    """The job, once it has nothing left to do at this moment."""

    def resting():
        world.settle()
        return not (job := world.job("job"))["running"] and not world.app.store.jobs.busy(world.now) and job

    return world.until(resting, "the run to end")


def runs(world, count):
    """Go from each due time to the next, and return them."""
    times = []
    for _ in range(count):
        times.append(world.job("job")["nextAt"])
        world.jump(instant(times[-1]) - world.now)
        rest(world)
    return times


def started(world):
    path = world.home.work / "started"
    return world.until(lambda: path.exists() and path.read_text().split(), "the run to start")


def test_a_one_off_runs_once_at_its_time_and_wakes_its_owner(world):
    job = world.request("schedule", name="job", at="in 2h", run='echo "$BIDE_JOB in $PWD"')
    world.advance(2 * HOUR - 1)
    assert rest(world)["runs"] == 0
    world.advance(1)
    assert rest(world)["status"] == "done"
    world.restart(down_for=DAY)
    wake = world.wake()
    assert (wake["kind"], wake["outcome"], wake["exitCode"]) == ("job", "completed", 0)
    assert f"{job['job']} in {world.home.work}" in wake["text"]
    assert world.job("job")["runs"] == 1


def test_runs_missed_in_a_suspend_merge_into_one_and_the_rhythm_is_kept(world):
    start = world.now
    world.request("schedule", name="job", every="10m", run="true")
    world.jump(5 * HOUR + 3 * MINUTE)
    job = rest(world)
    assert (job["runs"], instant(job["nextAt"])) == (1, start + 5 * HOUR + 10 * MINUTE)
    assert "1, 4h53m late" in [line["detail"] for line in job["trail"]]


def test_runs_missed_with_no_daemon_merge_into_one(world):
    world.request("schedule", name="job", cron="@hourly", run="true")
    world.restart(down_for=3 * DAY)
    assert rest(world)["runs"] == 1


def test_a_clock_set_back_repeats_no_run(world):
    world.request("schedule", name="job", cron="0 3 * * *", run="true")
    runs(world, 1)
    world.jump(-HOUR)
    world.advance(2 * HOUR)
    assert rest(world)["runs"] == 1


@pytest.mark.parametrize(
    ("start", "cron", "expected"),
    [
        ("2027-03-26T12:00Z", "30 2 * * *", ["03-27T01:30", "03-28T01:00", "03-29T00:30"]),
        ("2027-10-29T12:00Z", "30 2 * * *", ["10-30T00:30", "10-31T00:30", "11-01T01:30"]),
        ("2027-03-28T00:00Z", "30 * * * *", ["03-28T00:30", "03-28T01:30", "03-28T02:30"]),
        ("2027-10-31T00:00Z", "30 * * * *", ["10-31T00:30", "10-31T01:30", "10-31T02:30"]),
    ],
)
def test_a_daily_job_runs_once_and_an_hourly_one_hourly_when_the_clocks_change(home, start, cron, expected):
    with Virtual(home, start) as world:
        world.request("schedule", name="job", cron=cron, tz="Europe/Oslo", run="true")
        assert [at[5:16] for at in runs(world, 3)] == expected
        assert world.job("job")["runs"] == 3


def test_the_zone_is_the_callers_unless_one_is_named(home):
    home.env["TZ"] = "Asia/Tokyo"
    with Virtual(home, "2027-01-01T01:00Z") as world:
        assert (
            world.request("schedule", name="job", cron="0 9 * * *", run="true")["nextAt"] == "2027-01-02T00:00:00.000Z"
        )


def test_runs_never_overlap_even_across_a_restart(world):
    world.request("schedule", name="job", every="1m", run=HELD)
    world.advance(5 * MINUTE)
    started(world)
    world.restart(down_for=HOUR)
    assert (world.job("job")["runs"], len(started(world))) == (1, 1)
    (world.home.work / "go").touch()
    assert rest(world)["runs"] == len(started(world)) == 2


def test_a_pause_lets_the_run_finish_and_a_resume_makes_up_one(world):
    world.request("schedule", name="job", every="1m", run=HELD)
    world.advance(MINUTE)
    world.request("job.pause", job="job", paused=True)
    (world.home.work / "go").touch()
    rest(world)
    assert "done" in world.wake()["text"]
    world.restart(down_for=HOUR)
    assert (rest(world)["runs"], world.job("job")["status"]) == (1, "paused")
    world.request("job.pause", job="job", paused=False)
    assert rest(world)["runs"] == 2


def test_a_cancel_kills_the_run_and_wakes_nobody(world):
    world.request("schedule", name="job", every="1m", run=HELD)
    world.advance(MINUTE)
    (pid,) = started(world)
    assert world.request("job.cancel", job="job")["changed"]
    assert not world.request("job.cancel", job="job")["changed"]
    world.until(lambda: not processes.alive(pid), "the run to die")
    world.advance(HOUR)
    assert (world.job("job")["runs"], world.wakes()) == (1, [])


@pytest.mark.parametrize("denied", [False, True])
@pytest.mark.parametrize("then", ["cancel", "pause", "pause and resume"])
def test_a_job_stopped_while_policy_is_asked_does_not_run(world, monkeypatch, then, denied):
    asked, answered = asyncio.Event(), asyncio.Event()

    async def slow_policy(*_):
        asked.set()
        await answered.wait()
        if denied:
            raise Refusal("denied")

    monkeypatch.setattr(schedules, "refuse_if_denied", slow_policy)
    world.request("schedule", name="job", every="1m", run="echo ran")
    world.clock.set(world.now + MINUTE)
    world.until(asked.is_set)
    world.request("job.cancel", job="job") if then == "cancel" else world.request("job.pause", job="job", paused=True)
    if then == "pause and resume":
        world.request("job.pause", job="job", paused=False)
    answered.set()
    assert rest(world)["runs"] == len(world.wakes()) == (then == "pause and resume")


def test_a_denied_command_is_refused_and_one_denied_later_is_skipped_aloud(world):
    world.request("schedule", name="job", every="1m", run="touch ran")
    world.home.configure('[policy]\ndeny = ["touch"]\n')
    with pytest.raises(Refusal, match="denied"):
        world.request("schedule", name="other", every="1m", run="touch ran")
    runs(world, 1)
    wake = world.wake()
    assert (wake["outcome"], "denied" in wake["text"]) == ("error", True)
    assert not (world.home.work / "ran").exists()
    world.home.configure("")
    runs(world, 1)
    assert (world.home.work / "ran").exists()


@pytest.mark.parametrize("action", [{"run": "true"}, {"agent": "Tidy up", "model": "openai-chat:x"}])
def test_a_deleted_directory_is_reported_and_the_job_stays(world, action):
    world.request("schedule", name="job", every="1m", **action)
    shutil.rmtree(world.home.work)
    runs(world, 1)
    assert f"{world.home.work} is gone" in world.wake()["text"]
    assert world.job("job")["status"] == "waiting"


def test_a_run_past_its_timeout_is_killed(world):
    world.request("schedule", name="job", at="0s", run="sleep 600", timeout="0.1s")
    assert rest(world)["outcome"] == "failed"
    assert "timed out" in world.wake()["text"]


def test_a_silent_success_wakes_nobody_and_a_silent_failure_does(world):
    world.request("schedule", name="job", every="1m", run="mkdir once 2>/dev/null")
    runs(world, 2)
    wake = world.wake()
    assert (wake["id"][-2:], wake["outcome"], wake["exitCode"]) == ("-2", "failed", 1)


@pytest.mark.slow
def test_a_frequent_job_keeps_the_inbox_trail_and_disk_bounded_and_says_so(world):
    job = world.request("schedule", name="job", every="1s", run="echo hi; ! mkdir once 2>/dev/null")["job"]
    runs(world, 60)
    world.until(lambda: len(os.listdir(world.home.paths.sessions)) <= KEPT_RUNS, "old logs to go")
    wakes = world.wakes()
    assert len(wakes) == KEPT_WAKES
    assert wakes[0]["outcome"] == "failed", "bad news is kept longest"
    assert f"dropped uncollected: {60 - KEPT_WAKES}." in wakes[-1]["text"]
    trail = world.job("job")["trail"]
    assert len(trail) <= 101
    assert "omitted" in [line["event"] for line in trail]
    assert world.request("inbox.ack", ids=[f"job-{job}-4"]) == [], "a dropped id is no error, and no prefix"
    runs(world, 1)
    assert "dropped" not in world.wake()["text"]
    assert len(world.app.store.wakes.of_runs(job)) == 1
    world.request("job.cancel", job="job")
    world.request("job.prune", parks_only=False)
    world.until(lambda: not os.listdir(world.home.paths.sessions), "gc to free the logs")


def test_a_server_that_a_run_started_outlives_that_runs_log(world):
    world.request("schedule", name="job", every="1m", run="[ -e started ] || { sleep 600 & echo $! >started; }")
    runs(world, KEPT_RUNS + 2)
    world.request("job.pause", job="job", paused=True)
    world.jump(DAY)
    world.run(world.app.keep_house())
    assert processes.alive(started(world)[0])
    assert not any(session.row.removed for session in world.app.sessions.active.values())


def test_a_repeated_request_makes_one_job_and_a_name_is_free_once_its_job_ends(world):
    first, again = (world.request("schedule", key="same", name="job", every="1h", run="true") for _ in range(2))
    assert first["job"] == again["job"]
    with pytest.raises(Refusal, match="exists"):
        world.request("schedule", name="job", every="1h", run="true")
    world.request("job.cancel", job="job")
    assert world.request("schedule", name="job", every="1h", run="true")["job"] == world.job("job")["job"]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({}, "one of --at"),
        ({"at": "1h", "every": "1h"}, "one of --at"),
        ({"every": "1h", "agent": "x"}, "one of --run"),
        ({"every": "0.1s"}, "minimum"),
        ({"every": "99999999d"}, "--every"),
        ({"every": "often"}, "not a duration"),
        ({"at": "soon"}, "--at"),
        ({"cron": ""}, "5 fields"),
        ({"cron": "0 0 30 2 *"}, "never fires"),
        ({"cron": "@daily", "tz": "Mars/Base"}, "Mars/Base"),
        ({"every": "1h", "run": " "}, "--run is empty"),
        ({"every": "1h", "name": "a\nb"}, "one line"),
        ({"every": "1h", "yes": True}, "go with --agent"),
        ({"every": "1h", "run": None, "agent": "x"}, "no model"),
    ],
)
def test_a_bad_schedule_is_refused_and_leaves_nothing(world, fields, said):
    with pytest.raises(Refusal, match=said):
        world.request("schedule", **{"name": "job", "run": "true"} | fields)
    assert not world.request("job.page")["jobs"]
