"""Parks across the death of a real daemon."""

import time

import pytest

from support.virtual import instant
from support.waiting import until
from support.web import Reply, web_fixture  # noqa: F401

GATE = "until test -e go; do sleep 0.05; done"


def view(home, parked):
    return home.client.request("job.show", job=parked["job"])


def test_a_timer_wakes_only_its_owner_and_in_its_zone(home):
    oslo = home.new_client("oslo", env=home.env | {"TZ": "Europe/Oslo"})
    home.park("delay", duration="1h")
    assert "23:00:00 +0" in oslo.tool("park", {"mode": "until", "when": "23:00"})["content"][0]["text"]
    token = oslo.tool("park", {"mode": "delay", "duration": 0.2})["details"]["token"]
    assert token in [wake["token"] for wake in oslo.inbox(60)]
    assert home.client.inbox() == []


def test_what_came_true_while_the_daemon_was_dead_matches_after_the_deadline(home, web):
    url = web.serve("/", web.hang)
    parked = home.park("for_url", url=url, deadline="1s", success_when="green")
    home.kill_daemon()
    web.serve("/", Reply(body="green"))
    until(lambda: time.time() > instant(parked["resumeAt"]), "the deadline")
    assert home.wake()["outcome"] == "matched"


@pytest.mark.parametrize("when", ["down", "back"])
def test_output_is_matched_whether_the_daemon_is_down_or_back(home, when):
    session = home.start(f"{GATE}; echo ready; touch printed; sleep 600")
    parked = home.park("for_process", sessionId=session, success_when="ready")
    until(lambda: view(home, parked)["lastProbe"], "the first look")
    home.kill_daemon()
    if when == "back":
        view(home, parked)
    (home.work / "go").touch()
    until((home.work / "printed").exists)
    assert home.wake()["outcome"] == "matched"


def test_an_exit_while_the_daemon_is_dead_gives_the_parks_wake_alone(home):
    home.park("for_process", sessionId=home.start(f"{GATE}; echo broken; touch printed; exit 4"))
    home.kill_daemon()
    (home.work / "go").touch()
    until((home.work / "printed").exists)
    wake = home.wake()
    assert (wake["kind"], wake["outcome"]) == ("park", "failed") and "code 4" in wake["text"]
    assert home.client.inbox() == []


def test_a_poll_that_spans_the_exit_adds_no_wake(home):
    session = home.start("read line; echo $line; exit 1")
    home.park("for_process", sessionId=session)
    home.process("write", session, data="bye\n")
    until(lambda: home.process("poll", session, timeout=30000)["status"] != "running")
    assert home.wake()["kind"] == "park"
    assert home.client.inbox() == []


def test_a_probe_in_flight_is_taken_over_not_repeated(home):
    log = home.work / "log"
    parked = home.park("for_cmd", cmd=f"echo probe >> log; {GATE}", probe_now=True)
    until(log.exists)
    home.kill_daemon()
    assert view(home, parked)["status"] == "waiting"
    (home.work / "go").touch()
    assert home.wake()["outcome"] == "matched"
    assert log.read_text() == "probe\n"


@pytest.mark.parametrize("point", ["before-outcome", "after-outcome"])
def test_then_runs_exactly_once_across_a_crash(home, point):
    crash = home.crash_at(point)
    done = home.run("park", "delay", "0.1", "--then", "echo ran >> log; exit 5", "--wait")
    assert not crash.exists() and done.returncode == 5, done.stderr
    home.kill_daemon()
    assert home.client.inbox() == []
    assert (home.work / "log").read_text() == "ran\n"


@pytest.mark.parametrize("point", ["before-outcome", "after-outcome"])
def test_a_crash_around_the_outcome_leaves_one_wake(home, point):
    crash = home.crash_at(point)
    parked = home.park("for_event", name="go")
    home.client.request("signal", name="go", text="hello")
    wake = home.wake()
    assert not crash.exists() and wake["token"] == parked["token"] and "hello" in wake["text"]
    home.kill_daemon()
    assert home.client.inbox() == []


def test_a_then_command_that_never_started_is_started(home):
    home.crash_at("before-spawn")
    done = home.run("park", "delay", "0.1", "--then", "echo >> ran", "--wait")
    assert done.returncode == 0 and (home.work / "ran").read_text() == "\n"
