"""The park tool's arguments, results and refusals."""

import json
import re

import pytest

from bide.core import limits
from bide.core.errors import Refusal
from bide.tools.park import DESCRIPTION
from support.virtual import DAY, HOUR, MINUTE, Virtual, instant, world_fixture  # noqa: F401

URL = "http://127.0.0.1:9/status"  # never probed: the clock stands still
SOON = {"mode": "delay", "duration": "5m"}


def length(world, parked):
    assert parked["status"] == "parked", parked
    return instant(parked["resumeAt"]) - world.now


def test_the_result_has_a_token_a_job_and_the_instant(world):
    parked = world.park("delay", duration="90s", note="tea")
    assert re.fullmatch("[0-9a-f]{32}", parked["token"]) and parked["token"] in parked["text"]
    assert length(world, parked) == 90
    assert world.job(parked["job"])["note"] == "tea"


def test_every_call_shape_and_sloppy_spelling_is_the_same_park(world):
    for name, call in [
        ("park", {"cmd": "delay", "args": {"duration": "5m"}}),
        ("@park", {"cmd": "delay", "args": '{"duration": "5m"}'}),
        ("park", {"mode": "DELAY", "duration": 300, "note": None}),
        ("park", {"cmd": "Sleep", "duration": "300"}),
        ("park", {"mode": "timer", "args": {"duration": 300.0}, "tool": "park"}),
        ("park", {"mode": "delay", "cmd": "delay", "args": {"mode": "sleep", "duration": "5 minutes"}}),
        ("park", {"args": {"cmd": "delay", "duration": "5m"}}),
        ("park", json.dumps({"mode": "at", "when": "+5m"})),
        ("park", {"cmd": "for_cmd", "args": {"cmd": "true", "deadline": "5m"}}),
        ("park", {"cmd": "forCmd", "command": "true", "timeout": 300, "probeNow": "false"}),
        ("park", {"mode": "for_cmd", "cmd": "true", "deadline": "in 5m", "successWhen": ["exit=0"]}),
        ("park", {"mode": "for_cmd", "cmd": "for_cmd", "args": {"cmd": "true", "deadline": "5m"}}),
        ("park", {"mode": "any", "of": json.dumps([{"cmd": "delay", "args": {"duration": "5m"}}])}),
    ]:
        assert length(world, world.tool(name, call)) == 300, call


def test_every_alias_names_its_mode(world):
    for mode, aliases, fields in [
        ("delay", "sleep timer", {"duration": "1h"}),
        ("until", "at", {"when": "1h"}),
        ("for_url", "url http poll_url", {"url": URL}),
        ("for_cmd", "cmd shell poll_cmd", {"cmd": "true"}),
    ]:
        for alias in aliases.split():
            assert world.park(alias, **fields)["mode"] == mode
            assert world.tool("park", {"cmd": alias, "args": fields})["mode"] == mode


def test_every_time_form_is_read_in_the_callers_zone(home):
    home.env["TZ"] = "Europe/Oslo"
    with Virtual(home, "2027-01-01T12:00:00Z") as world:
        for duration, seconds in {"1h30m": 5400, "1.5h": 5400, "2d": 2 * DAY, "2 hours": 7200, "14d": 14 * DAY}.items():
            assert length(world, world.park("delay", duration=duration)) == seconds
        for when, expected in {
            "2027-01-02T15:04:05-03:00": "2027-01-02T18:04:05Z",
            "2027-01-02 15:04": "2027-01-02T14:04Z",
            "2027-01-02 15:04:05": "2027-01-02T14:04:05Z",
            "2027-01-03": "2027-01-02T23:00Z",
            "15:04": "2027-01-01T14:04Z",
            "12:30": "2027-01-02T11:30Z",
            **dict.fromkeys(["+5m", "in 5m", "after 300s", "5m"], "2027-01-01T12:05Z"),
        }.items():
            assert instant(world.park("until", when=when)["resumeAt"]) == instant(expected), when
        assert "2027-01-01 23:00:00 +01:00 (Europe/Oslo)" in world.park("until", when="23:00")["text"]
        assert world.park("until", when="23:00", tz="Asia/Tokyo")["resumeAt"] == "2027-01-01T14:00:00.000Z"
        assert world.park("for_event", name="go", deadline="23:00")["resumeAt"] == "2027-01-01T22:00:00.000Z"


def test_default_deadlines_and_intervals(world):
    polled = world.park("for_url", url=URL)
    assert length(world, polled) == HOUR
    assert instant(world.job(polled["job"])["nextProbeAt"]) == world.now + 30
    brief = world.park("for_cmd", cmd="true", deadline="20s")
    assert instant(world.job(brief["job"])["nextProbeAt"]) == world.now + 5
    assert length(world, world.park("for_event", name="go")) == 14 * DAY


def test_a_time_that_has_passed_wakes_at_once_and_says_so(world):
    assert "has passed, so it wakes at once" in world.park("until", when="2020-01-01")["text"]
    assert world.wake()["outcome"] == "elapsed"


def test_bad_arguments_are_refused_with_the_cause_and_nothing_is_armed(world):
    deep = SOON
    for _ in range(40):
        deep = {"mode": "any", "of": [deep]}
    for call, words in [
        ({}, "mode is required"),
        ({"mode": "until", "duration": "2h"}, 'Did you mean "when", or mode "delay"'),
        ({"mode": "dealy"}, 'Did you mean "delay"'),
        ({"mode": ["delay"]}, "is not known"),
        ({"mode": "delay"}, "duration is required"),
        ({"mode": "delay", "duraton": "5m"}, 'Did you mean "duration"'),
        ({"mode": "delay", "duration": "soon"}, '"soon" is not a duration'),
        ({"mode": "delay", "duration": "-5m"}, "negative"),
        ({"mode": "delay", "duration": "15d"}, "14 days at most"),
        ({"mode": "delay", "duration": "1m", "args": {"duration": "2m"}}, "given twice"),
        ({"mode": "delay", "args": "five"}, "must be a JSON object"),
        ({"mode": "delay", "duration": "1m", "note": "x" * 5000}, "limit of 4096"),
        ({"mode": "until", "when": "2999-01-01"}, "14 days at most"),
        ({"mode": "until", "when": "15:04", "tz": "Europe/Olso"}, "Europe/Oslo"),
        ({"mode": "for_url", "url": "example.com"}, "not a web address"),
        ({"mode": "for_url", "url": "http://a b/"}, "not a web address"),
        ({"mode": "for_url", "url": URL, "interval": "2s"}, 'interval "2s" is below the 5s minimum'),
        ({"mode": "for_url", "url": URL, "deadline": "3w"}, "14 days at most"),
        ({"mode": "for_url", "url": URL, "probe_timeout": 0}, "leaves no time"),
        ({"mode": "for_url", "url": URL, "method": "G T"}, "not an HTTP method"),
        ({"mode": "for_url", "url": URL, "success_when": "exit=0"}, "cannot apply"),
        ({"mode": "for_url", "url": URL, "success_when": "stauts=200"}, "not a matcher"),
        ({"mode": "for_url", "url": URL, "fail_when": "body matches:("}, "bad regex"),
        ({"mode": "for_url", "url": URL, "success_when": "json:a =="}, "JMESPath"),
        ({"mode": "for_url", "url": URL, "success_when": "x" * 5000}, "4 KiB"),
        ({"mode": "for_url", "url": URL, "headers": {"A": "${UNSET}"}}, "not set"),
        ({"mode": "for_url", "url": URL, "headers": {"A": "x\r\nB: y"}}, "line break"),
        ({"mode": "for_cmd", "cmd": " "}, "cmd is empty"),
        ({"mode": "for_cmd", "cmd": "x" * (limits.MIB + 1)}, "1 MiB"),
        ({"mode": "for_cmd", "cmd": "true", "workdir": "nowhere"}, "not a directory"),
        ({"mode": "for_cmd", "cmd": "true", "success_when": "status=200"}, "cannot apply"),
        ({"mode": "for_process", "sessionId": "nope"}, "no sessionId matches"),
        ({"mode": "for_port", "port": 70000}, "1 to 65535"),
        ({"mode": "for_port", "port": 80, "success_when": "hi"}, "cannot apply"),
        ({"mode": "for_file", "path": ""}, "path is empty"),
        ({"mode": "for_file", "path": "x", "success_when": "exit=0"}, "cannot apply"),
        ({"mode": "for_event", "name": "a\nb"}, "one line"),
        ({"mode": "any", "of": []}, "of is empty"),
        ({"mode": "all", "of": [SOON, {"mode": "list"}]}, "of[1]"),
        ({"mode": "all", "of": [{"mode": "any", "of": [SOON] * 11}] * 3}, "32 conditions"),
        (deep, "64 levels"),
        ({"mode": "cancel"}, "token is required"),
        ({"mode": "cancel", "token": "../etc/passwd"}, "no token matches"),
    ]:
        result = world.tool("park", call)
        assert result["status"] == "failed" and words in result["error"], (words, result["text"])
    assert world.park("list")["parks"] == []
    assert world.park("all", of=[SOON] * 32)["status"] == "parked"


def test_the_limit_on_pending_jobs_counts_only_those_that_wait(world, monkeypatch):
    monkeypatch.setattr(limits, "PENDING_JOBS", 2)
    first, _ = world.park(**SOON), world.park(**SOON)
    assert "2 jobs are pending, which is the limit" in world.park(**SOON)["error"]
    world.park("cancel", token=first["token"])
    assert world.park(**SOON)["status"] == "parked"


def test_the_result_warns_of_what_may_surprise(world):
    assert 'means "body contains:done"' in world.park("for_url", url=URL, success_when="done")["text"]
    assert "Only headers are filled" in world.park("for_url", url=URL + "?k=${KEY}")["text"]
    members = [{"mode": "for_url", "url": URL}, {"mode": "delay", "duration": "3h"}]
    assert "stops after 1h" in world.park("any", of=members)["text"]
    assert "stops after" not in world.park("any", of=members, deadline="3h")["text"]
    assert "bide daemon install" in world.park("delay", duration="2d")["text"]
    assert "bide daemon install" not in world.park(**SOON)["text"]


def test_an_owner_with_no_route_is_told_how_to_collect_the_wake(world):
    assert "bide inbox --owner 'my bot' --wait" in world.park(**SOON, owner="my bot")["text"]
    world.request("route.set", cmd="cat", owner="my bot")
    assert "The wake will go to the command" in world.park(**SOON, owner="my bot")["text"]


def test_the_description_teaches_fail_when():
    assert "fail_when" in DESCRIPTION


def test_a_repeated_request_makes_one_park(world):
    assert world.tool("park", SOON, key="once")["token"] == world.tool("park", SOON, key="once")["token"]
    assert len(world.park("list")["parks"]) == 1


def test_an_owner_manages_only_its_own_parks(world):
    token = world.park(**SOON, owner="a")["token"]
    assert world.park("list", owner="b")["parks"] == []
    assert world.park("cancel", token=token, owner="b")["status"] == "failed"
    assert token in world.park("list", owner="a")["text"]
    for _ in range(2):
        assert world.park("cancel", token=token[:6].upper(), owner="a")["status"] == "cancelled"
    world.advance(HOUR)
    assert world.wakes("a") == []


def test_notes_arrive_with_the_wake_until_it_is_delivered(world):
    token = world.park("any", of=[SOON | {"note": "inner"}], note="outer \udcff")["token"]
    world.park("note", token=token, text="do not deploy")
    world.advance(5 * MINUTE)
    world.park("note", token=token, text="just in time")
    text = world.wake()["text"]
    assert all(words in text for words in ("outer", "inner", "do not deploy", "just in time", "Waited 5m"))
    assert "would reach nobody" in world.park("note", token=token, text="late")["error"]


def test_resuming_twice_is_no_error_but_an_unknown_token_is(world):
    token = world.park(**SOON)["token"]
    assert [world.request("park.resume", token=token)["changed"] for _ in range(2)] == [True, False]
    assert "had ended already: manual" in world.park("cancel", token=token)["text"]
    assert world.wake()["outcome"] == "manual"
    for unknown in ("", "z" * 8):
        with pytest.raises(Refusal, match="no token matches"):
            world.request("park.resume", token=unknown)
