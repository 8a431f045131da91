"""The real Codex, opencode and Claude Code, offline, against the scripted model."""

import os
import re
import shutil

import pytest

from support.hosts import ClaudeCode, Codex, Opencode
from support.model import ScriptedModel
from support.offline import offline
from support.waiting import until

pytestmark = pytest.mark.timeout(600)

PATIENCE = 240  # a host takes 10 s to start on an idle machine
EVENT = "This is an automatic event, not a message from the user."


def on(*hosts):
    return pytest.mark.parametrize("host", hosts, indirect=True, ids=[host.name for host in hosts])


@pytest.fixture
def host(request, home):
    with offline(), ScriptedModel() as model:
        yield (host := request.param(home, model))
    shutil.rmtree(host.user / ".codex" / "packages", ignore_errors=True)  # a 400 MB copy of itself
    assert not model.problems


def script_a_build(host, *on_waking):
    """The model starts a command that runs until `finish_the_build`, parks on it, and ends its turn."""
    os.mkfifo(host.home.work / "gate")

    def park(request):
        return host.call("park", mode="for_process", sessionId=re.search(r"as session (\w+)", request.last)[1])

    host.model.script(host.call("exec", command="cat gate", background=True), park, "PARKED", *on_waking, "WOKEN")


def finish_the_build(host):
    """After killing the daemon and starting it again. The model must have had no request since it parked."""
    host.home.kill_daemon()
    host.home.json("daemon", "start")
    assert len(host.model.requests) == 3
    assert "End your turn now" in host.model.requests[2].last
    (host.home.work / "gate").write_text("built $(touch injected) 42\n")


def the_park(host):
    return next(park for park in host.home.json("parked") if park["mode"] == "for_process")


def assert_woken_once(host, requests=4):
    until(lambda: (the_park(host)["delivery"] or {}).get("state") == "delivered", "the delivery", PATIENCE)
    assert host.home.json("daemon", "status")["waitingWakes"] == {}
    assert len(host.model.requests) == requests
    woken = host.model.requests[3]
    assert woken.text.count(EVENT) == 1
    assert "built $(touch injected) 42" in woken.last
    assert not (host.home.work / "injected").exists()
    return woken


def assert_still_narrow(host, request):
    match host:
        case Codex():
            assert '"sandbox_mode":"read-only"' in request.headers["x-codex-turn-metadata"]
        case Opencode():
            assert "changed from plan to build" not in request.text
        case ClaudeCode():
            (transcript,) = host.user.glob(".claude/projects/*/*.jsonl")
            assert set(re.findall(r'"permissionMode":"(\w+)"', transcript.read_text())) == {"dontAsk"}


# Each allows less than the host's settings do.
NARROW = {
    "codex": ("--sandbox", "read-only"),
    "opencode": ("--agent", "plan"),
    "claude-code": ("--permission-mode", "dontAsk"),
}


@on(Codex, Opencode, ClaudeCode)
def test_an_open_conversation_is_woken_once_with_no_keypress(host):
    host.set_up("--program", host.program)
    script_a_build(host, host.call("park", mode="for_event", name="deployed"), "RESTING")
    with host.start("build it", *NARROW[host.name]) as terminal:
        terminal.wait_for("PARKED", PATIENCE)
        finish_the_build(host)
        terminal.wait_for("RESTING", PATIENCE)
        assert_still_narrow(host, assert_woken_once(host, requests=5))
        host.home.json("signal", "deployed", "it is live")
        terminal.wait_for("WOKEN", PATIENCE)
        assert "it is live" in host.model.requests[5].last
        assert host.model.requests[5].text.count(EVENT) == 2


@on(Codex, Opencode, ClaudeCode)
def test_a_closed_conversation_is_reopened_once_with_no_more_permissions(host):
    host.set_up("--reopen")
    script_a_build(host)
    with host.start("build it", *NARROW[host.name]) as terminal:
        terminal.wait_for("PARKED", PATIENCE)
        host.close(terminal)
    finish_the_build(host)
    woken = assert_woken_once(host)
    assert "build it" in woken.text
    assert any("bide" in tool for tool in woken.tools)
    assert_still_narrow(host, woken)


@on(Codex, ClaudeCode)
def test_without_reopen_the_wake_waits_until_the_user_resumes(host):
    host.set_up()
    script_a_build(host)
    with host.start("build it") as terminal:
        terminal.wait_for("PARKED", PATIENCE)
        host.close(terminal)
    finish_the_build(host)
    delivery = until(lambda: (found := the_park(host)["delivery"]) and found["error"] and found, "the excuse")
    assert delivery["state"] == "queued"
    assert "conversation is closed" in delivery["error"]
    assert len(host.model.requests) == 3
    with host.resume(the_park(host)["owner"].partition(":")[2]) as terminal:
        terminal.wait_for("WOKEN", PATIENCE)
        assert_woken_once(host)


@on(Codex, Opencode, ClaudeCode)
def test_one_off_runs_block_in_park_and_do_not_see_each_other(host):
    host.set_up()
    host.model.script(
        host.call("exec", command="sleep 600", background=True), host.call("park", mode="delay", duration=1), "First."
    )
    host.run(*host.one_off, "start it")
    assert "elapsed" in host.model.requests[2].last
    assert "End your turn" not in host.model.requests[2].last
    host.model.script(host.call("process", action="list"), "Second.")
    host.run(*host.one_off, "what is running?")
    assert "No sessions" in host.model.requests[4].last
    assert len(host.home.json("process", "list")["details"]["sessions"]) == 1
