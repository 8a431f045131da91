"""Parks through time: long polls, suspends, changed clocks, races and housekeeping."""

import asyncio
import threading

import pytest

from bide.schedule.conditions.timer import DelayKind, UntilKind
from bide.store.jobs import TRAIL_HEAD, TRAIL_TAIL
from support import processes
from support.cluster import either_world  # noqa: F401
from support.virtual import DAY, HOUR, MINUTE, Virtual, instant
from support.web import Reply


@pytest.mark.slow
def test_a_poll_of_fourteen_days_keeps_its_pace_and_a_bounded_trail(world, web):
    url = web.serve("/", lambda _: Reply(500 + len(web.seen) % 2))
    probes = 112 if world.app.backend.member else 672  # each is a real round trip to Temporal
    job = world.park("for_url", url=url, interval=14 * DAY / probes, deadline="14d")["job"]
    world.advance(14 * DAY - 1)
    assert not world.wakes()
    world.advance(1)
    wake = world.wake()
    assert wake["outcome"] == "timeout" and "Waited 14d" in wake["text"] and f"{probes} probes" in wake["text"]
    trail = world.job(job)["trail"]
    assert len(trail) <= TRAIL_HEAD + TRAIL_TAIL + 1
    assert [line["event"] for line in (trail[0], *trail[-2:])] == ["armed", "outcome", "delivered"]
    assert sum(line["count"] for line in trail) == probes + 3


def test_after_a_suspend_timers_fire_and_missed_probes_merge(world, web):
    world.park("delay", duration="1h")
    world.park("for_url", url=web.origin, deadline="1d")
    world.jump(8 * HOUR)
    assert (world.wake()["outcome"], len(web.seen)) == ("elapsed", 1)
    world.advance(30)
    assert len(web.seen) == 2


@pytest.mark.parametrize(("status", "outcome"), [(200, "matched"), (404, "timeout")])
def test_a_last_probe_decides_when_the_deadline_passed_with_the_daemon_down(world, web, status, outcome):
    world.park("for_url", url=web.serve("/", Reply(404), Reply(status)), probe_now=True)
    world.settle()
    world.restart(down_for=DAY)
    assert (world.wake()["outcome"], len(web.seen)) == (outcome, 2)


def test_a_probe_that_began_before_the_deadline_is_not_the_last(world, web):
    def slow(seen):
        web.hang(seen)
        return Reply(404)

    world.park("for_url", url=web.serve("/", slow, Reply()), probe_now=True, probe_timeout="5m")
    world.until(lambda: web.seen)
    world.clock.set(world.now + DAY)
    web.released.set()
    assert world.wake()["outcome"] == "matched"


def test_a_clock_set_back_fires_nothing_twice_and_nothing_early(world):
    world.park("delay", duration="1m")
    world.park("delay", duration="2m")
    world.advance(MINUTE)
    world.wake()
    world.jump(-HOUR)
    world.advance(HOUR + MINUTE - 1)
    assert not world.wakes()
    world.advance(1)
    world.wake()


@pytest.mark.parametrize("while_down", [False, True])
def test_a_poll_keeps_its_pace_when_the_clock_is_set_back(world, web, while_down):
    world.park("for_url", url=web.origin)
    world.advance(MINUTE)
    if while_down:
        world.restart(down_for=-HOUR)
    else:
        world.jump(-HOUR)
    world.advance(MINUTE)
    assert len(web.seen) == 4


def test_when_the_clocks_go_forward(home):
    home.env["TZ"] = "Europe/Oslo"
    with Virtual(home, "2027-03-27T22:00:00+01:00") as world:
        assert "does not exist in Europe/Oslo" in world.park("until", when="02:30")["error"]
        world.park("until", when="04:00")
        world.park("delay", duration="1d")
        world.advance(2 * DAY)
        expected = ["2027-03-28T04:00+02:00", "2027-03-28T23:00+02:00"]
        assert [instant(wake["at"]) for wake in world.wakes()] == list(map(instant, expected))


def test_when_the_clocks_go_back(home):
    home.env["TZ"] = "Europe/Oslo"
    with Virtual(home, "2027-10-30T22:00:00+02:00") as world:
        world.park("until", when="02:30")
        world.park("until", when="04:00")
        world.advance(DAY)
        expected = ["2027-10-31T02:30+02:00", "2027-10-31T04:00+01:00"]
        assert [instant(wake["at"]) for wake in world.wakes()] == list(map(instant, expected))


def test_timer_resume_and_cancel_race_to_one_outcome_and_polling_stops(home, world, web):
    home.configure('[policy]\ndeny = ["reboot"]')  # so that a resume has to stop and ask the policy

    async def after(turns, op, token):
        for _ in range(turns):
            await asyncio.sleep(0)
        return await world.call(op, {"token": token})

    async def race(token, resume, cancel):
        return await asyncio.gather(after(resume, "park.resume", token), after(cancel, "park.cancel", token))

    members = [{"mode": "delay", "duration": 5}, {"mode": "for_url", "url": web.origin, "interval": 5}]
    for resume, cancel in [(0, 0), (0, 1), (3, 0), (0, 500), (6, 9), (12, 6), (500, 500)]:
        token = world.request("park", args={"mode": "any", "of": members}, then="true")["details"]["token"]
        world.clock.set(world.now + 5)
        answers = world.run(race(token, resume, cancel))
        outcomes = [wake["outcome"] for wake in world.wakes()]
        view = world.job(token)
        assert outcomes == ([] if view["status"] == "cancelled" else [view["outcome"]])
        assert [answer["outcome"] for answer in answers] == [view["outcome"]] * 2
        assert bool(view["thenSessionId"]) == bool(outcomes)
    world.advance(HOUR)
    assert len(web.seen) <= 7


def test_a_job_that_breaks_ends_in_an_error_with_the_cause(world, monkeypatch, caplog):
    async def broken(*_):
        raise ZeroDivisionError("by zero")

    for kind in (DelayKind, UntilKind):
        monkeypatch.setattr(kind, "check", broken)
    world.park("delay", duration=0)
    wake = world.wake()
    assert wake["outcome"] == "error" and "ZeroDivisionError: by zero" in wake["text"]
    caplog.clear()


def test_a_then_command_that_is_now_denied_is_an_error(home, world):
    world.request("park", args={"mode": "delay", "duration": 5}, then="touch ran")
    home.configure('[policy]\ndeny = ["touch"]')
    world.advance(5)
    wake = world.wake()
    assert wake["outcome"] == "error" and "it was elapsed, but its command cannot run" in wake["text"]


def test_a_paused_park_does_nothing_until_it_is_resumed(world, web):
    job = world.park("for_url", url=web.serve("/", Reply()))["job"]
    world.request("job.pause", job=job, paused=True)
    world.advance(2 * HOUR)
    assert not web.seen and not world.wakes()
    world.request("job.pause", job=job, paused=False)
    assert world.wake()["outcome"] == "matched"


def test_prune_keeps_waiting_and_undelivered_parks(world):
    def park(note, duration):
        return world.park("delay", duration=duration, note=note)["token"]

    park("delivered", 0)
    world.wake()
    park("undelivered", 0)
    park("waiting", 60)
    world.park("cancel", token=park("cancelled", 60))
    world.settle()
    assert [view["note"] for view in world.request("job.prune", parks_only=True)] == ["delivered", "cancelled"]
    assert [view["note"] for view in world.park("list")["parks"]] == ["waiting", "undelivered"]


def test_gc_cancels_by_age_names_it_and_leaves_no_job_but_loses_no_wake(world, web):
    old = world.park("for_url", url=web.origin, deadline="1d", interval="1h")
    world.park("delay", duration=1, note="unread")
    world.advance(2 * HOUR)
    young = world.park("delay", duration="1d")
    assert [view["token"] for view in world.request("park.gc", age="1h")["cancelled"]] == [old["token"]]
    assert [view["token"] for view in world.request("job.page")["jobs"]] == [young["token"]]
    world.advance(2 * HOUR)
    assert len(web.seen) == 2 and "unread" in world.wake()["text"]


def test_ended_parks_expire_but_not_before_their_wake_is_read(world):
    for owner in ("read", "unread"):
        world.park("delay", duration=0, owner=owner)
    world.wake("read")
    world.jump(15 * DAY)
    world.run(world.app.keep_house())
    assert [view["owner"] for view in world.request("job.page", actor="person")["jobs"]] == ["unread"]


def test_a_pending_park_costs_no_task_thread_or_process(home, world):
    def park_some(count):
        for _ in range(count):
            world.park("delay", duration="1d")
            world.park("for_event", name="go")
            world.park("for_cmd", cmd="true", interval="10m")
            world.park("for_file", path="missing")
        world.advance(10)

    async def tasks():
        await asyncio.sleep(0)
        return len(asyncio.all_tasks())

    park_some(1)
    before = world.run(tasks())
    park_some(30)
    assert world.run(tasks()) < before + 15
    assert len([thread for thread in threading.enumerate() if "asyncio" not in thread.name]) < 10
    assert len(processes.marked(home.mark)) < 10


def test_timers_that_fall_due_together_each_wake_once_and_spare_the_paused_and_the_cancelled(world):
    tokens = [world.park("delay", duration="1h")["token"] for _ in range(40)]
    world.request("job.pause", job=tokens[3], paused=True)
    world.park("cancel", token=tokens[4])
    world.advance(HOUR)
    wakes = world.wakes()
    assert sorted(wake["token"] for wake in wakes) == sorted(tokens[:3] + tokens[5:])
    assert {wake["outcome"] for wake in wakes} == {"elapsed"}
