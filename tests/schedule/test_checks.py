"""Parks on processes and signals, and groups of conditions."""

import asyncio

import pytest

from support.cluster import either_world  # noqa: F401
from support.virtual import DAY, HOUR, MINUTE
from support.web import Reply

GATE = "until test -e go; do sleep 0.05; done"


def start(world, command, **fields):
    return world.tool("exec", {"command": command, "background": True, **fields})["sessionId"]


def exited(world, session):
    world.until(lambda: world.app.sessions.get(session).row.ending, "the exit")


def ended(world, parked):
    return world.until(lambda: world.job(parked["job"])["outcome"], "the outcome")


def event(name, **fields):
    return {"mode": "for_event", "name": name, **fields}


def signal(world, name, text=""):
    parks = world.request("signal", name=name, text=text, actor="person")
    world.settle()
    return len(parks)


@pytest.mark.parametrize(
    ("command", "fields", "outcome", "words"),
    [
        ("echo built", {}, "matched", "exited with code 0\nLast lines:\nbuilt"),
        ("exit 3", {}, "failed", "exited with code 3"),
        ("exit 3", {"success_when": "exit=3"}, "matched", "code 3"),
        ("kill -9 $$", {}, "failed", "SIGKILL"),
        ("echo nope", {"success_when": "ready"}, "failed", "success_when never held"),
        ("echo 2 errors", {"fail_when": "body matches:[1-9] errors"}, "failed", "Matched: 2 errors"),
        ("echo '{\"ok\": true}'", {"success_when": ["json:ok", "exit=0"]}, "matched", "code 0"),
    ],
)
def test_an_exit_ends_the_park_in_place_of_its_own_wake(home, world, command, fields, outcome, words):
    parked = world.park("for_process", sessionId=start(world, f"{GATE}; {command}")[:6], **fields)
    (home.work / "go").touch()
    assert ended(world, parked) == outcome
    world.advance(MINUTE)
    assert words in world.wake()["text"]


def test_parking_on_a_process_that_has_ended_gives_one_wake(world):
    exited(world, session := start(world, "echo early"))
    world.park("for_process", sessionId=session, success_when="early")
    assert world.wake()["kind"] == "park"


@pytest.mark.parametrize("pty", [False, True])
def test_earlier_and_live_output_both_count(home, world, pty):
    earlier, later = r"echo first; seq 100000; printf '\033[1mlisten'", r"printf 'ing\033[0m on'"
    session = start(world, f"{earlier}; touch printed; {GATE}; {later}; sleep 600", pty=pty)
    world.until((home.work / "printed").exists)
    parked = world.park("for_process", sessionId=session, success_when=["body matches:^first$", "listening on"])
    assert not world.wakes()
    (home.work / "go").touch()
    assert ended(world, parked) == "matched"
    assert "is still running\nMatched: listening on" in world.wake()["text"]


def test_the_wake_says_if_the_log_dropped_output_unseen(home, world):
    home.configure("[tools.exec]\nmaxLogBytes = 100000")
    exited(world, session := start(world, "seq 500000"))
    world.park("for_process", sessionId=session, success_when="body matches:^250000$")
    assert "dropped from the log before the matchers saw it" in world.wake()["text"]


def test_the_exit_wake_comes_after_all_if_the_park_ended_first(home, world):
    session = start(world, f"echo ready; {GATE}; exit 1")
    ended(world, world.park("for_process", sessionId=session, success_when="ready"))
    assert world.wake()["kind"] == "park"
    (home.work / "go").touch()
    exited(world, session)
    assert world.wake()["kind"] == "exec"


@pytest.mark.parametrize(("op", "kind"), [("park.resume", "park"), ("park.cancel", "exec")])
def test_an_exit_that_the_park_never_looked_at_is_still_reported(home, world, op, kind):
    session = start(world, f"{GATE}; exit 7")
    parked = world.park("for_process", sessionId=session)
    world.request("job.pause", job=parked["job"], paused=True)
    (home.work / "go").touch()
    exited(world, session)
    world.request(op, token=parked["token"])
    wake = world.wake()
    assert wake["kind"] == kind and "exited with code 7" in wake["text"]


@pytest.mark.parametrize("action", ["kill", "remove"])
def test_a_process_that_is_killed_fails_its_park(world, action):
    parked = world.park("for_process", sessionId=(session := start(world, "sleep 600")))
    world.tool("process", {"action": action, "sessionId": session})
    assert ended(world, parked) == "failed"


def test_a_park_warns_if_its_command_will_time_out_first_and_spares_it_at_the_deadline(world):
    session = start(world, "sleep 600")
    assert "own timeout kills it in 30m" in world.park("for_process", sessionId=session, deadline="2h")["text"]
    assert "Warning" not in world.park("for_process", sessionId=session)["text"]
    assert "Warning" not in world.park("for_process", sessionId=session, deadline="1m")["text"]
    world.advance(MINUTE)
    wake = world.wake()
    assert wake["outcome"] == "timeout" and "is still running" in wake["text"]


def test_parks_on_one_process_share_one_listener(home, world):
    session = start(world, f"{GATE}; echo ready; sleep 600")

    async def tasks():
        return len(asyncio.all_tasks())

    world.park("delay", duration=0, owner="other")
    world.settle()  # by now, whatever the back end itself runs has started
    before = world.run(tasks())
    parks = [world.park("for_process", sessionId=session, success_when="ready") for _ in range(30)]
    world.settle()
    assert world.run(tasks()) < before + 15
    (home.work / "go").touch()
    assert {ended(world, parked) for parked in parks} == {"matched"}


def test_a_signal_wakes_those_that_wait_with_its_text_and_is_not_kept(world):
    assert signal(world, "go") == 0
    for owner in "ab":
        world.park(**event("go"), owner=owner)
    world.park(**event("other"), owner="a")
    assert signal(world, "go", "v1.2 is out") == 2
    assert all("v1.2 is out" in world.wake(owner)["text"] for owner in "ab")
    world.advance(14 * DAY)
    assert world.wake("a")["outcome"] == "timeout"


def test_matchers_judge_a_signals_text(world):
    world.park(**event("ci", success_when="green", fail_when="red"))
    signal(world, "ci", "amber")
    assert not world.wakes()
    signal(world, "ci", "red")
    assert world.wake()["outcome"] == "failed"


def test_any_ends_with_the_first_and_says_which(world):
    world.park("any", of=[event("a"), event("b"), {"mode": "delay", "duration": "1h"}])
    signal(world, "b")
    wake = world.wake()
    assert wake["outcome"] == "matched" and '2. signal "b": matched' in wake["text"]
    world.park("any", of=[event("a"), {"mode": "delay", "duration": "1h"}])
    world.advance(HOUR)
    assert world.wake()["outcome"] == "elapsed"


def test_all_remembers_what_has_held_across_a_restart(home, world):
    (home.work / "flag").touch()
    world.park("all", of=[{"mode": "for_file", "path": "flag"}, event("a"), {"mode": "delay", "duration": "2h"}])
    signal(world, "a")
    (home.work / "flag").unlink()
    world.restart(down_for=HOUR)
    assert not world.wakes()
    world.advance(HOUR)
    assert world.wake()["outcome"] == "matched"


@pytest.mark.parametrize("mode", ["any", "all"])
def test_a_failure_or_the_deadline_ends_a_group(world, mode):
    members = [event("a", fail_when="red"), {"mode": "delay", "duration": "1h"}]
    world.park(mode, of=members)
    signal(world, "a", "red")
    assert world.wake()["outcome"] == "failed"
    world.park(mode, of=members, deadline="1m")
    world.advance(MINUTE)
    assert world.wake()["outcome"] == "timeout"


def test_a_nested_group_keeps_its_verdict_and_stops_probing(world, web):
    url = {"mode": "for_url", "url": web.serve("/", Reply(404), Reply(500)), "fail_when": "status=500"}
    world.park("all", of=[{"mode": "any", "of": [event("a"), url]}, event("b")], interval="1m")
    world.advance(MINUTE)
    signal(world, "a")
    world.advance(10 * MINUTE)
    signal(world, "b")
    assert (world.wake()["outcome"], len(web.seen)) == ("matched", 1)


def test_a_hung_probe_does_not_delay_the_other_conditions_of_its_park(home, world, web):
    hung = {"mode": "for_url", "url": web.serve("/", web.hang), "probe_timeout": "10m"}
    process = {"mode": "for_process", "sessionId": start(world, GATE)}
    others = [{"mode": "delay", "duration": 5}, event("a"), process]
    parks = [world.park("any", of=[hung, other], probe_now=True) for other in others]
    world.until(lambda: len(web.seen) == 3)
    world.clock.set(world.now + 5)
    world.request("signal", name="a")
    (home.work / "go").touch()
    assert [ended(world, parked) for parked in parks] == ["elapsed", "matched", "matched"]
