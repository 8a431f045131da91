"""The wake routes, with stand-ins for Claude Code's process and program, so that they can be made to misbehave."""

import json
import os
import subprocess

import pytest

from support.mcp_client import McpClient
from support.waiting import until


class StandIn:
    def __init__(self, home, *, reopen=False, program="true", options=()):
        self.home = home
        self.process = subprocess.Popen(["sh", "-c", "read line", *options], stdin=subprocess.PIPE, env=home.env)
        self.env = {"CLAUDE_PID": str(self.process.pid), "CLAUDE_CODE_ENTRYPOINT": "cli"}
        path = home.root / "stand-in"
        path.write_text(f'#!/bin/sh\ncat > wake\necho "$* $CLAUDE_PID" >> runs\n{program}\n')
        path.chmod(0o755)
        options = ["--host", "claude-code", "--block", "0", "--program", path, *(["--reopen"] if reopen else [])]
        self.server = McpClient(home, *options, env=self.env)

    def hook(self, event, session="a", **fields):
        hook = self.home.spawn("mcp", "--hook", "claude-code", env=self.env, stdin=subprocess.PIPE)
        json.dump({"hook_event_name": event, "session_id": session, "permission_mode": "plan", **fields}, hook.stdin)
        hook.stdin.close()
        return hook

    def call(self, tool, session="a", caller=None, **arguments):
        hook = self.hook("PreToolUse", session, tool_input=arguments, **(caller or {}))
        output = json.load(hook.stdout)["hookSpecificOutput"]
        assert set(output) == {"hookEventName", "updatedInput"}, "it must not decide on permission"
        return self.server.call(tool, **output["updatedInput"])

    def park(self, session="a", **options):
        return self.call("park", session, mode="for_event", name=session, **options)

    def die(self):
        with self.process:
            self.process.kill()

    def runs(self):
        path = self.home.work / "runs"
        return path.read_text().splitlines() if path.exists() else []


@pytest.fixture
def start(home):
    hosts = []
    yield lambda **options: hosts.append(StandIn(home, **options)) or hosts[-1]
    for host in hosts:
        host.die()


def delivery(home, wanted):
    person = home.new_client(actor="person")
    return until(lambda: (now := person.request("job.page")["jobs"][0]["delivery"]) and wanted(now) and now)


@pytest.mark.slow
def test_each_conversations_hook_gets_only_its_own_wake(home, start):
    host = start()
    for session in "ab":
        assert "End your turn" in host.park(session)["text"]
    hooks = {session: host.hook("Stop", session) for session in "ab"}
    for session in "ba":
        home.json("signal", session, f"news for {session}")
        assert hooks[session].wait(60) == 2
        told = hooks[session].stderr.read()
        assert told.count("<bide-event>") == 1
        assert f"news for {session}" in told
    assert home.client.request("status")["waitingWakes"] == {}


@pytest.mark.slow
def test_a_hook_does_not_linger_when_nothing_can_come(start):
    host = start()
    assert host.hook("Stop").wait(60) == 0
    host.call("exec", command="true")
    assert host.hook("Stop").wait(60) == 0


@pytest.mark.slow
def test_a_conversation_keeps_one_listening_hook(home, start):
    host = start()
    host.park()
    hooks = [host.hook("Stop"), host.hook("Stop")]
    until(lambda: any(hook.poll() == 0 for hook in hooks))
    home.json("signal", "a")
    assert sorted(hook.wait(60) for hook in hooks) == [0, 2]


@pytest.mark.slow
def test_a_hook_that_outlives_its_host_takes_nothing(home, start):
    host = start()
    host.park()
    hook = host.hook("Stop")
    host.die()
    home.json("signal", "a")
    assert hook.wait(60) == 0
    assert "--reopen" in delivery(home, lambda now: now["error"])["error"]
    for command in ("parked", "doctor"):
        assert "conversation is closed" in home.run(command).stdout
    assert host.runs() == []


def test_a_subagent_blocks_and_is_not_given_its_parents_wakes(home, start):
    host = start(reopen=True)
    host.park()
    home.json("signal", "a")
    delivery(home, bool)
    text = host.park(caller={"agent_id": "helper"})["text"]
    assert "nothing can wake you" in text
    assert "<bide-event>" not in text


def test_only_a_park_reopens_and_a_daemon_crash_does_not_run_it_twice(home, start):
    host = start(reopen=True, program="cat turn")
    for name in ("gate", "turn"):
        os.mkfifo(home.work / name)
    host.park()
    host.call("exec", command="cat gate", background=True)
    assert host.hook("SessionEnd").wait(60) == 0
    (home.work / "gate").write_text("an exit\n")
    until(lambda: home.new_client("claude-code:a").inbox(peek=True))
    home.json("signal", "a", "the park")
    until(host.runs)
    home.kill_daemon()
    assert delivery(home, bool)["state"] == "queued"
    (home.work / "turn").write_text("")
    delivery(home, lambda now: now["state"] == "delivered")
    assert host.runs() == ["--print --resume a --permission-mode plan "]
    assert "the park" in (home.work / "wake").read_text()
    assert home.client.request("status")["waitingWakes"] == {"claude-code:a": 1}


@pytest.mark.slow
def test_a_reopened_turn_that_keeps_failing_says_why_and_is_left_for_the_user(home, start):
    host = start(reopen=True, program="echo not logged in; exit 1")
    host.park()
    host.die()
    home.json("signal", "a")
    third = delivery(home, lambda now: now["attempts"] == 3)
    later = delivery(home, lambda now: now["retryAt"] != third["retryAt"])
    assert (later["state"], len(host.runs())) == ("queued", 3)
    assert "not logged in" in later["error"]
    assert start().hook("SessionStart").wait(60) == 2


def test_a_conversation_narrowed_on_the_command_line_is_not_reopened(home, start):
    host = start(reopen=True, options=["--disallowedTools=Bash"])
    assert "waits until the user resumes it" in host.park()["text"]
    host.die()
    home.json("signal", "a")
    assert "narrowed" in delivery(home, lambda now: now["error"])["error"]
    assert host.runs() == []


@pytest.mark.parametrize("event", ["", "[]", "{}"])
def test_a_hook_that_fails_never_wakes_its_host(home, event):
    assert home.run("mcp", "--hook", "claude-code", input=event).returncode == 1


def test_a_hosts_environment_is_forgotten_once_it_has_gone_and_nothing_can_wake_it(world):
    def routed():
        world.jump(3600)
        world.run(world.app.keep_house())
        return sorted(world.app.store.wakes.host_owners())

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as host:
        presence = {"pid": host.pid, "attended": True, "mode": "plan"}
        for name in ("idle", "parked"):
            where = {"host": "opencode", "conversation": name, "presence": presence, "program": None, "reopen": False}
            world.request("host.attach", owner=name, **where)
        world.park("for_event", name="later", owner="parked")
        assert routed() == ["idle", "parked"]
    assert routed() == ["parked"]
