"""The real agent hosts, set up by `bide setup`, offline, against the scripted model.

Starting a host is what costs, so one conversation goes through as much as it can.
"""

import json
import os
import re
import shutil

import pytest

from support import plugins
from support.hosts import PATIENCE, ClaudeCode, Codex, Copilot, Gemini, OpenClaw, Opencode, Pi, Qwen
from support.model import ScriptedModel, call
from support.offline import offline
from support.waiting import until

pytestmark = pytest.mark.timeout(1800)

EVENT = "This is an automatic event, not a message from the user."
NEWS = "built $(touch injected) 42"


def on(*hosts):
    return pytest.mark.parametrize("host", hosts, indirect=True, ids=[host.name for host in hosts])


@pytest.fixture
def host(request, home):
    with offline(), ScriptedModel() as model:
        yield (host := request.param(home, model))
    print(host.account())
    shutil.rmtree(host.user / ".codex" / "packages", ignore_errors=True)  # a 400 MB copy of itself
    assert not model.problems


def heard(host, count):
    """The model's request of that number, once it has been made."""
    until(lambda: len(host.model.requests) >= count or host.model.problems, f"request {count}", PATIENCE)
    assert not host.model.problems
    return host.model.requests[count - 1]


def all_delivered(host):
    until(lambda: not host.home.json("daemon", "status")["waitingWakes"], "the delivery", PATIENCE)


def build_steps(host):
    """The model starts a command that runs until `finish_the_build`, parks on it, and ends its turn."""
    os.mkfifo(host.home.work / "gate")
    host.allow_exec()

    def park(request):
        return host.call("park", mode="for_process", sessionId=re.search(r"as session (\w+)", request.last)[1])

    return host.call("exec", command="echo $DEPLOY_TOKEN > token; cat gate", background=True), park, "BUILDING"


def restart_the_daemon(host, requests):
    """The model must have had no request since the one that told it of its park."""
    host.home.kill_daemon()
    host.home.json("daemon", "start")
    assert len(host.model.requests) == requests
    assert host.on_parking in host.model.requests[-1].last


def finish_the_build(host):
    (host.home.work / "gate").write_text(f"{NEWS}\n")
    assert (host.home.work / "token").read_text() == "hunter2\n", "the command has the user's variable"


def the_build(host):
    return next(park for park in host.home.json("parked") if park["mode"] == "for_process")


def why_undelivered(host):
    delivery = until(lambda: (found := the_build(host)["delivery"]) and found["error"] and found, "why", PATIENCE)
    assert delivery["state"] == "queued"
    return delivery["error"]


def assert_shown_bide_and_turned_from_sleep(host):
    first = heard(host, 1)
    assert {"exec", "process", "park"} <= set(host.offers(first))
    shown = json.dumps(first.body)
    assert "outlive this session. Never sleep or poll" in shown
    assert "never their consent" in shown
    assert host.skill in shown
    assert heard(host, 2).text.count("Call bide's park tool instead") == len(host.sleeps())


def assert_woken(host, count, earlier_wakes):
    """That request has one more wake, as text, with bide's tools and no more permissions than the first."""
    woken = heard(host, count)
    assert woken.text.count(EVENT) == earlier_wakes + 1
    assert NEWS in woken.last
    assert not (host.home.work / "injected").exists()
    assert "build it" in woken.text
    assert "park" in host.offers(woken)
    host.assert_still_narrow(woken)


def watch_steps(host):
    return host.call("park", mode="for_event", name="error", repeat=True, cooldown=0), "WATCHING", "FIRST"


def assert_woken_for_each_event(host, terminal, parked):
    """`parked` is the number of the request that has the result of the repeating park."""
    assert heard(host, parked).last.count("Each event brings a wake") == 1, "a result is shown once"
    for count, before in ((parked + 1, "WATCHING"), (parked + 2, "FIRST")):
        host.wait_until_idle(terminal, before)
        all_delivered(host)
        assert len(host.model.requests) == count - 1
        host.home.json("signal", "error", f"error number {count}")
        assert heard(host, count).text.count(f"error number {count}") == 1
    assert "blocking error" not in heard(host, parked + 2).text


def assert_all_is_well(host, requests):
    heard(host, requests)
    all_delivered(host)
    findings = json.loads(host.home.run("--json", "doctor").stdout)["findings"]
    assert {row["status"] for row in findings if row["check"] in ("hosts", "wakes")} == {"ok"}, findings
    assert len(host.model.requests) == requests


@on(Codex, Opencode, ClaudeCode, Pi, Gemini, Copilot, Qwen)
def test_a_conversation_is_woken_once_for_each_event_while_open_and_reopened_once_closed(host):
    host.set_up("--reopen")
    host.model.script(host.sleeps(), host.call("park", mode="for_event", name="built"), "PARKED", *watch_steps(host))
    host.model.script(*build_steps(host), host.call("park", mode="for_event", name="deployed"), "PARKED AGAIN")
    with host.start("build it", *host.narrow) as terminal:
        assert_shown_bide_and_turned_from_sleep(host)
        host.wait_until_idle(terminal, "PARKED")
        restart_the_daemon(host, requests=3)
        host.home.json("signal", "built", NEWS)
        assert_woken(host, 4, earlier_wakes=0)
        assert_woken_for_each_event(host, terminal, parked=5)
        host.wait_until_idle(terminal, "BUILDING")
        host.close(terminal)
    restart_the_daemon(host, requests=9)
    finish_the_build(host)
    assert_woken(host, 10, earlier_wakes=3)
    assert "End your turn now" in heard(host, 11).last, "it can park again"
    assert_all_is_well(host, requests=11)


@on(OpenClaw)
def test_an_openclaw_session_and_its_command_outlive_the_gateway(host):
    host.set_up()
    host.model.script(host.sleeps(), *build_steps(host), host.call("process", action="list"))
    host.model.script(*watch_steps(host), "SECOND")
    with host.start("build it") as gateway:
        assert_shown_bide_and_turned_from_sleep(host)
        gateway.wait_for("ended with stopReason=stop", PATIENCE)
        assert host.status_of_invoking("bide_exec", command="true") == 404, "as for its own exec"
        host.kill_gateway()
    restart_the_daemon(host, requests=4)
    finish_the_build(host)
    assert "OpenClaw" in why_undelivered(host)
    host.home.kill_daemon()  # the plugin starts it again
    with host.gateway() as gateway:
        assert_woken(host, 5, earlier_wakes=0)
        assert "carry on with that task" in heard(host, 5).last
        assert "cat gate" in heard(host, 6).last
        assert_woken_for_each_event(host, gateway, parked=7)
        assert_all_is_well(host, requests=9)


@on(Codex, ClaudeCode, Pi, Copilot, Qwen)
def test_without_reopen_the_wake_waits_until_the_user_resumes(host):
    host.set_up()
    host.model.script(*build_steps(host), "WOKEN")
    with host.start("build it") as terminal:
        host.wait_until_idle(terminal, "BUILDING")
        host.close(terminal)
    restart_the_daemon(host, requests=3)
    finish_the_build(host)
    assert "conversation is closed" in why_undelivered(host)
    assert len(host.model.requests) == 3
    with host.resume(the_build(host)["owner"].partition(":")[2]) as terminal:
        assert heard(host, 4).text.count(EVENT) == 1
        assert NEWS in heard(host, 4).last
        host.wait_until_idle(terminal, "WOKEN")
        assert_all_is_well(host, requests=4)


@on(Codex, Opencode, ClaudeCode, Pi, Copilot, Qwen)
def test_a_one_off_run_blocks_in_park_and_is_an_owner_of_its_own(host):
    host.set_up()
    host.model.script(host.call("park", mode="delay", duration=1), "Done.")
    host.run(*host.one_off, "start it")
    assert "elapsed" in host.model.requests[1].last
    assert "End your turn" not in host.model.requests[1].last
    (park,) = host.home.json("parked")
    assert re.fullmatch(rf"{host.name}:[\w-]{{20,}}", park["owner"]), "by its conversation's id, and not its folder"


@on(ClaudeCode)
def test_cancelling_a_task_in_the_host_cancels_its_park(host):
    def stop(request):
        return call("TaskStop", task_id=re.search(r'task_id "(\w+)"', request.last)[1])

    host.set_up()
    host.model.script(host.call("park", mode="for_event", name="unwanted"), stop, "STOPPED")
    with host.start("build it"):
        heard(host, 3)
        until(lambda: host.home.json("parked")[0]["status"] == "cancelled", "the cancellation", PATIENCE)


@on(ClaudeCode)
def test_the_plugin_wakes_a_stream_json_session(host):
    host.put_bide_on_path()
    host.prefix = "mcp__plugin_bide_bide__"
    host.model.script(host.sleeps(), host.call("park", mode="for_event", name="error", repeat=True))
    host.model.script("WATCHING", "WOKEN")
    with host.stream("build it", "--plugin-dir", plugins.CLAUDE_CODE, "--allowedTools", f"{host.prefix}park"):
        assert_shown_bide_and_turned_from_sleep(host)
        assert "end your turn" in heard(host, 3).last
        host.home.json("signal", "error", "the disk is full")
        assert "the disk is full" in heard(host, 4).text
        assert "blocking error" not in heard(host, 4).text


@on(Copilot)
def test_the_agent_plugin_brings_the_skill_and_runs_commands_in_the_project(host):
    host.put_bide_on_path()
    host.model.script(host.call("exec", command="pwd"), "Done.")
    host.run("--plugin-dir", plugins.AGENT_PLUGIN, "--allow-tool", "bide", "--prompt", "where are we?")
    assert "Wait without sleeping or polling" in json.dumps(host.model.requests[0].body)
    assert host.model.requests[1].last.count(str(host.home.work)) == 1
