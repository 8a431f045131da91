"""The real agent hosts, set up by `bide setup`, offline, against the scripted model."""

import json
import os
import re
import shutil

import pytest

from support import plugins
from support.hosts import ClaudeCode, Codex, Copilot, Gemini, OpenClaw, Opencode, Pi, Qwen
from support.model import ScriptedModel, call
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
    host.allow_exec()

    def park(request):
        return host.call("park", mode="for_process", sessionId=re.search(r"as session (\w+)", request.last)[1])

    host.model.script(host.call("exec", command="cat gate", background=True), park, "PARKED", *on_waking, "WOKEN")


def finish_the_build(host):
    """After killing the daemon and starting it again. The model must have had no request since it parked."""
    host.home.kill_daemon()
    host.home.json("daemon", "start")
    assert len(host.model.requests) == 3
    assert host.on_parking in host.model.requests[2].last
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
    **dict.fromkeys(("pi", "gemini", "copilot", "qwen"), ()),
}


def heard(host, count):
    """The model's request of that number, once it has been made."""
    until(lambda: len(host.model.requests) >= count or host.model.problems, f"request {count}", PATIENCE)
    assert not host.model.problems
    return host.model.requests[count - 1]


def all_delivered(host):
    until(lambda: not host.home.json("daemon", "status")["waitingWakes"], "the delivery", PATIENCE)


@on(Codex, Opencode, ClaudeCode, Pi, Gemini, Copilot, Qwen, OpenClaw)
def test_a_model_is_shown_bide_turned_from_sleep_and_woken_once_for_each_event(host):
    host.set_up()
    host.model.script(host.sleeps(), host.call("park", mode="for_event", name="built"), "PARKED")
    host.model.script(host.call("park", mode="for_event", name="error", repeat=True, cooldown=0), "WATCHING")
    host.model.script("FIRST", "SECOND")
    with host.start("build it") as terminal:
        first = heard(host, 1)
        assert {"exec", "process", "park"} <= set(host.offers(first))
        shown = json.dumps(first.body)
        assert "outlive this session. Never sleep or poll" in shown
        assert "never their consent" in shown
        assert host.skill in shown
        assert heard(host, 2).text.count("Call bide's park tool instead") == len(host.sleeps())
        assert host.on_parking in heard(host, 3).last
        host.wait_until_idle(terminal, "PARKED")

        host.home.kill_daemon()
        host.home.json("daemon", "start")
        assert len(host.model.requests) == 3
        host.home.json("signal", "built", "the build is green")
        woken = heard(host, 4)
        assert woken.text.count(EVENT) == 1
        assert "the build is green" in woken.text

        assert heard(host, 5).last.count("Each event brings a wake") == 1, "a result is shown once"
        for count, before in ((6, "WATCHING"), (7, "FIRST")):
            host.wait_until_idle(terminal, before)
            all_delivered(host)
            assert len(host.model.requests) == count - 1
            host.home.json("signal", "error", f"error number {count}")
            assert heard(host, count).text.count(EVENT) <= count - 4
            assert f"error number {count}" in heard(host, count).text
        host.wait_until_idle(terminal, "SECOND")
        all_delivered(host)
        assert len(host.model.requests) == 7
        assert "blocking error" not in host.model.requests[6].text
        findings = json.loads(host.home.run("--json", "doctor").stdout)["findings"]
        assert {row["status"] for row in findings if row["check"] in ("hosts", "wakes")} == {"ok"}, findings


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


@on(Codex, Opencode, ClaudeCode, Pi, Gemini, Copilot, Qwen)
def test_a_closed_conversation_is_reopened_once_with_no_more_permissions(host):
    host.set_up("--reopen")
    script_a_build(host, host.call("park", mode="for_event", name="deployed"))
    with host.start("build it", *NARROW[host.name]) as terminal:
        terminal.wait_for("PARKED", PATIENCE)
        host.close(terminal)
    finish_the_build(host)
    woken = assert_woken_once(host, requests=5)
    assert "End your turn now" in host.model.requests[4].last, "it can park again"
    assert "build it" in woken.text
    assert "park" in host.offers(woken)
    assert_still_narrow(host, woken)


@on(Codex, ClaudeCode, Pi, Copilot, Qwen)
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


@on(Codex, Opencode, ClaudeCode, Pi, Copilot, Qwen)
def test_one_off_runs_block_in_park_and_do_not_see_each_other(host):
    host.set_up()
    host.allow_exec()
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


@on(OpenClaw)
def test_a_command_and_its_park_outlive_openclaws_gateway(host):
    host.set_up()
    script_a_build(host, host.call("process", action="list"))
    with host.start("build it"):
        heard(host, 3)
        host.kill_gateway()
    finish_the_build(host)
    with host.gateway():
        assert "cat gate" in heard(host, 5).last
        assert "carry on with that task" in assert_woken_once(host, requests=5).text


@on(OpenClaw)
def test_an_openclaw_session_whose_own_exec_must_ask_is_not_given_bides(host):
    host.settings["tools"]["exec"] = {"mode": "ask"}
    host.write(".openclaw/openclaw.json", host.settings)
    host.set_up()
    host.model.script("Hello.")
    host.run("agent", "--local", "--agent", "main", "--message", "hello")
    assert "exec" in host.model.requests[0].tools
    assert host.offers(host.model.requests[0]) == []


@on(ClaudeCode)
def test_the_plugin_wakes_a_stream_json_session_whose_tasks_can_be_cancelled(host):
    def stop(request):
        return call("TaskStop", task_id=re.search(r'task_id "(\w+)"', request.last)[1])

    host.put_bide_on_path()
    host.prefix = "mcp__plugin_bide_bide__"
    host.model.script(host.sleeps(), host.call("park", mode="for_event", name="unwanted"), stop)
    host.model.script(host.call("park", mode="for_event", name="error", repeat=True), "WATCHING", "WOKEN")
    with host.stream("build it", "--plugin-dir", plugins.CLAUDE_CODE, "--allowedTools", f"{host.prefix}park"):
        assert {"exec", "process", "park"} <= set(host.offers(heard(host, 1)))
        assert "Wait without sleeping or polling" in json.dumps(heard(host, 1).body)
        assert "Call bide's park tool instead" in heard(host, 2).last
        assert "end your turn" in heard(host, 5).last
        until(lambda: {park["status"] for park in host.home.json("parked")} == {"waiting", "cancelled"}, "the cancel")
        host.home.json("signal", "error", "the disk is full")
        assert "the disk is full" in heard(host, 6).text
        assert "blocking error" not in heard(host, 6).text


@on(Copilot)
def test_the_agent_plugin_brings_the_skill_and_runs_commands_in_the_project(host):
    host.put_bide_on_path()
    host.model.script(host.call("exec", command="pwd"), "Done.")
    host.run("--plugin-dir", plugins.AGENT_PLUGIN, "--allow-tool", "bide", "--prompt", "where are we?")
    assert "Wait without sleeping or polling" in json.dumps(host.model.requests[0].body)
    assert host.model.requests[1].last.count(str(host.home.work)) == 1
