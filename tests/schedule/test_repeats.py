"""Parks that go on after a match: `repeat`, and mode `every`."""

import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bide.core.events import Events
from bide.core.times import rfc3339
from support.cluster import either_world, embedded_only  # noqa: F401
from support.virtual import DAY, HOUR, MINUTE, Virtual
from support.web import Reply

pytestmark = pytest.mark.slow


def signal(world, text):
    world.request("signal", name="go", text=text, actor="person")
    world.settle()


def events(wake):
    return [line[2:] for line in wake["text"].splitlines() if line.startswith("> ")]


def next_wake(world):
    (wake,) = world.until(world.wakes, "a wake")
    return wake


def test_events_merge_within_the_cooldown_and_while_a_wake_is_unread(world):
    parked = world.park("for_event", name="go", repeat=True, fail_when="red", note="deploys")
    assert parked["repeat"] and "until it is cancelled" in parked["text"]
    signal(world, "one")
    first = world.wake()
    assert (first["repeat"], first["outcome"], first["token"], first["count"]) == (True, "matched", parked["token"], 1)
    assert events(first) == ["one"] and "Note: deploys" in first["text"] and "Time: 20" in first["text"]
    signal(world, "two")
    signal(world, "three")
    world.advance(4)
    assert not world.wakes()
    world.advance(1)
    signal(world, "four")
    world.advance(MINUTE)
    signal(world, "five")
    second, third = world.wake(), world.wake()
    assert [(wake["count"], events(wake)) for wake in (second, third)] == [(2, ["two", "three"]), (2, ["four", "five"])]
    signal(world, "six")
    signal(world, "red")
    fourth, last = world.wakes()
    assert events(fourth) == ["six"] and len({wake["id"] for wake in (first, second, third, fourth, last)}) == 5
    assert (last["outcome"], last.get("repeat")) == ("failed", None) and "It reported 6 events" in last["text"]


@embedded_only
def test_a_wake_that_nobody_reads_does_not_keep_the_daemon_busy(world):
    world.park("for_event", name="go", repeat=True)
    signal(world, "one")
    signal(world, "two")
    world.advance(MINUTE)
    assert world.app.store.jobs.next_due() > world.now + 30 * MINUTE


def test_a_polled_condition_wakes_each_time_that_it_turns_true(world, web):
    replies = [Reply(503), Reply(503), Reply(200), Reply(500, "down again")]
    world.park("for_url", url=web.serve("/", *replies), success_when="status>=500", repeat=True, deadline="5m")
    heard = []
    for _ in range(10):
        world.advance(30)
        heard += world.wakes()
    assert [events(wake) for wake in heard[:-1]] == [["HTTP 503"], ["HTTP 500", "down again"]]
    assert heard[-1]["outcome"] == "timeout" and "park again to go on" in heard[-1]["text"]


def test_each_change_wakes_once_across_a_restart(home, world):
    (state := home.work / "state").write_text("a\n")
    world.park("for_cmd", cmd="cat state", changed=True, repeat=True)
    for old, new in ("ab", "ba"):
        state.write_text(f"{new}\n")
        world.restart()
        world.advance(MINUTE)
        assert events(world.wake()) == [f"Changed: {old} → {new}"]


def test_each_matching_line_of_a_command_wakes_until_it_exits(home, world):
    command = 'echo error 0; while read line; do printf "$line"; done; exit 3'
    session = world.tool("exec", {"command": command, "background": True, "timeout": 0})["sessionId"]
    world.park("for_process", sessionId=session, success_when="body contains:error", repeat=True, cooldown=0)

    def prints(text, **more):
        world.tool("process", {"action": "write", "sessionId": session, "data": f"{text}\n", **more})

    def heard():
        return world.until(lambda: [wake for wake in world.wakes() if wake["kind"] == "park"], "a wake")

    assert events(heard()[0]) == ["error 0"]
    prints(r"fine\\nan err")
    world.restart()
    prints(r"or in two pieces\\n")
    assert events(heard()[0]) == ["an error in two pieces"]
    prints("error with no newline", eof=True)
    wakes = heard()
    wakes += heard() if wakes[-1].get("repeat") else []
    assert events(wakes[0]) == ["error with no newline"] and wakes[1]["outcome"] == "failed"


@embedded_only
def test_half_a_million_matching_lines_cost_a_few_small_wakes_and_little_memory(world):
    session = world.tool(
        "exec", {"command": "read; seq -f 'error %g, in a line of some length' 500000", "background": True}
    )
    world.park("for_process", sessionId=session["sessionId"], success_when="body contains:error", repeat=True)
    world.tool("process", {"action": "write", "sessionId": session["sessionId"], "data": "\n"})
    tracemalloc.start()
    try:
        world.until(lambda: not world.request("status")["pendingJobs"], "the end", timeout=300)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    *wakes, last = [wake for wake in world.wakes() if wake["kind"] == "park"]
    assert sum(wake["count"] for wake in wakes) == 500_000 and len(wakes) <= 2 and last["outcome"] == "matched"
    assert events(wakes[0])[0].startswith("error 1,") and events(wakes[-1])[-1].startswith("error 500000,")
    assert max(len(wake["text"]) for wake in wakes) < 2000 and peak < 16 << 20  # the output is 19 MB


@embedded_only
def test_a_log_is_followed_through_rotation_and_truncation(home, world):
    (log := home.work / "app.log").write_text("error old\n")
    world.park("for_file", path="app.log", success_when="error", since="now", repeat=True, cooldown=0)
    with log.open("a") as file:
        file.write("error 1\n")
    assert events(next_wake(world)) == ["error 1"]
    world.stop()
    with log.open("a") as file:
        file.write("error 2\n")
    log.rename(home.work / "app.log.1")
    log.write_text("error 3\n")
    world.start()
    assert events(next_wake(world)) == ["error 2", "error 3"]
    log.write_text("error 4\n")  # as long as before
    assert events(next_wake(world)) == ["error 4"]


def test_every_wakes_at_each_turn_and_missed_turns_merge(world):
    parked = world.park("every", interval="1h", note="check the queue", deadline="30d")
    assert parked["repeat"] and "The first turn is at" in parked["text"]
    world.advance(HOUR - 1)
    assert not world.wakes()
    world.advance(1)
    wake = world.wake()
    assert (wake["outcome"], wake["repeat"], wake["count"]) == ("elapsed", True, 1) and "check the queue" in wake[
        "text"
    ]
    world.restart(down_for=20 * DAY)
    assert world.wake()["count"] == 480
    world.jump(20 * DAY)
    assert [(wake["outcome"], wake.get("count")) for wake in world.wakes()] == [("elapsed", 239), ("timeout", None)]


def test_a_cron_keeps_to_its_zones_clock_when_that_changes(home):
    with Virtual(home, start="2027-03-26T12:00:00Z") as world:
        world.park("cron", cron="0 9 * * *", tz="Europe/Oslo")
        times = [world.advance(DAY) or world.wake()["at"][:16] for _ in range(2)]
    assert times == ["2027-03-27T08:00", "2027-03-28T07:00"]


@embedded_only
def test_status_gives_the_next_turn_and_not_the_deadline(world):
    world.park("every", interval="1h")
    world.advance(HOUR)
    (item,) = world.request("status.overview", limit=10)["waiting"]
    assert item["at"] == rfc3339(world.now + HOUR)


@embedded_only
def test_only_bides_agent_is_asked_before_it_is_woken_again_and_again(world):
    def park(actor):
        fields = {"mode": "every", "cron": "0 9 * * *", "note": "read the logs"}
        return world.tool("park", fields, actor=actor, owner="model")

    assert park("mcp")["status"] == "parked"
    (approval,) = park("agent")["approvals"]
    assert "0 9 * * *" in approval["wakes"] and "14d" in approval["wakes"] and "read the logs" in approval["wakes"]
    world.advance(MINUTE)
    world.app.approvals.answer(approval["id"], "approved")
    assert park("agent")["status"] == "parked"


@embedded_only
def test_what_makes_no_sense_is_refused_and_the_way_that_does_is_named(world):
    for mode, fields, words in [
        ("delay", {"duration": "1h", "repeat": True}, 'use mode "every"'),
        ("for_port", {"port": 80, "repeat": True}, "The modes that take it are for_url, for_cmd"),
        ("for_event", {"name": "a", "cooldown": "1m"}, "Add repeat: true"),
        ("for_process", {"sessionId": "a", "repeat": True, "quiet": "5s"}, "Keep one"),
        ("any", {"of": [{"mode": "every", "interval": "1h"}]}, "a park of its own"),
        ("every", {"when": "09:00"}, "For a time of day, give cron"),
        ("every", {}, "one of interval"),
        ("every", {"interval": "1h", "cron": "@daily"}, "one of interval"),
        ("every", {"interval": "2s"}, "5s minimum"),
        ("every", {"interval": "20d"}, "after the deadline"),
        ("every", {"interval": "1d", "deadline": "367d"}, "366 days at most"),
    ]:
        assert words in world.park(mode, **fields)["error"]
    refused = world.request("park", args={"mode": "every", "interval": "1h"}, then="true")
    assert "bide schedule" in refused["details"]["error"]
    assert "which is not every 90 minutes" in world.park("every", cron="*/90 * * * *")["text"]


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.lists(st.lists(st.sampled_from([1, 300, 2000]), max_size=40), max_size=5))
def test_events_keep_their_count_order_and_ends_in_bounded_room(batches):
    merged, texts = Events(), []
    for sizes in batches:
        batch = Events()
        batch.add(new := [f"{len(texts) + number:04} {'x' * size}" for number, size in enumerate(sizes)])
        merged.merge(batch)
        texts += new
    kept = merged.first + merged.last
    assert merged.count == len(texts) and kept == sorted(set(kept)) and len("".join(kept)) < 13_000
    assert (kept[:1], kept[-1:]) == (texts[:1], texts[-1:])
