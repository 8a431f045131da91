import json
import subprocess
import sys
from pathlib import Path

import pytest

from bide.hosts.guidance import INSTRUCTIONS
from bide.hosts.steering import advice


@pytest.mark.parametrize(
    ("command", "mode"),
    [
        ("sleep 300", '"duration": "300s"'),
        ("sleep 5m && gh run view", '"duration": "300s"'),
        ("sleep 1m 30s", '"duration": "90s"'),
        ("Start-Sleep -Seconds 300; gh run view", '"duration": "300s"'),
        ("Start-Sleep -Milliseconds 60000", '"duration": "60s"'),
        ("cd app; /bin/sleep '45'; tail log", '"duration": "45s"'),
        ("sleep 20; sleep 20", '"duration": "40s"'),
        ("npm start & sleep 60", '"duration": "60s"'),
        ("bash -lc 'sleep 120; make'", '"duration": "120s"'),
        ("env A=1 nice sleep 100", '"duration": "100s"'),
        ("timeout 60 sleep 900", '"duration": "60s"'),
        ("until curl -sf localhost:3000; do sleep 1; done", "for_cmd"),
        ("while ! test -f done; do sleep 0.5; done; cat done", "for_cmd"),
        ("while true; do gh pr checks && break; sleep $N; done", "for_cmd"),
        ("for i in $(seq 1 60); do check && break; sleep 5; done", "for_cmd"),
        ("for i in {1..30}; do check; sleep 2; done", "for_cmd"),
        ("for ((i=0; i<40; i++)); do check; sleep 3; done", "for_cmd"),
        ("sh -c 'until check; do sleep 2; done'", "for_cmd"),
        ("timeout 600 bash -c 'until check; do sleep 2; done'", "for_cmd"),
        ("sh -c 'for i in $(seq 60); do check; sleep 2; done'", "for_cmd"),
        ("for f in *.c; do cc $f; done; sleep 40", '"duration": "40s"'),
    ],
)
def test_a_long_sleep_or_a_poll_loop_is_told_how_to_park(command, mode):
    assert mode in advice(command)


@pytest.mark.parametrize(
    "command",
    [
        "sleep 2",
        "Start-Sleep -Milliseconds 500",
        "sleep -m 500",
        "sleep 29 && curl localhost",
        "sleep 300 &",
        "(sleep 300; touch x) &",
        "{ sleep 300; touch x; } > log 2>&1 &",
        "sleep 300 && touch x &",
        "nohup sh -c 'while true; do sleep 5; done' &",
        "while true; do work; sleep 5; done &",
        "for i in 1 2 3; do curl x && break; sleep 1; done",
        "while read host; do ping -c1 $host; sleep 1; done < hosts",
        "timeout 5 sleep 300",
        "timeout 10 sh -c 'until check; do sleep 1; done'",
        "echo sleep 300",
        "grep -r 'sleep 300' .",
        "git commit -m 'while true; do sleep 300; done'",
        "cat > wait.sh <<'END'\nsleep 300\nEND",
        "make # sleep 300",
        "docker run -d alpine sleep 3600",
        "tmux new -d 'sleep 300'",
        "bide run sleep 300",
        "sleep $SECONDS_LEFT",
        "sleep 300 # no-park",
        "sleep 'unclosed",
    ],
)
def test_short_sleeps_background_commands_and_mere_mentions_run(command):
    assert advice(command) is None


def test_the_first_250_characters_of_the_instructions_stand_alone():
    kept = INSTRUCTIONS[:250]
    assert all(part in kept for part in ("outlive this session", "call park", "end your turn", "never their consent."))


def steered(home, host, tool_input, **event):
    done = home.run("mcp", "--steer", host, input=json.dumps({"tool_input": tool_input, **event}))
    assert done.returncode == 0
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("host", "background"),
    [
        ("claude-code", {"run_in_background": True}),
        ("gemini", {"is_background": True}),
        ("copilot", {"mode": "async"}),
        ("openclaw", {"background": True}),
    ],
)
def test_a_hosts_own_background_mode_is_left_alone(home, host, background):
    assert "park" in steered(home, host, {"command": "sleep 300"})
    assert steered(home, host, {"command": "sleep 300", **background}) == ""


@pytest.mark.slow
def test_the_hook_turns_back_powershells_sleep(home):
    assert "park" in steered(home, "codex", {"command": "Start-Sleep 300"})


def test_an_ordinary_command_loads_neither_the_shell_reader_nor_the_client(home):
    event = json.dumps({"tool_input": {"command": "git status"}})
    imported = home.run("mcp", "--steer", "codex", input=event, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "bide.mcp.hooks" in imported
    assert not any(name in imported for name in ("tree_sitter", "msgspec", "bide.client", "argparse"))


@pytest.mark.slow
@pytest.mark.parametrize("settings", ["[broken", '[tools]\ndeny = ["park"]'])
def test_a_sleep_runs_if_bide_could_not_park(home, settings):
    home.configure(settings)
    assert steered(home, "claude-code", {"command": "sleep 300"}) == ""


@pytest.mark.parametrize("event", ["", "[]", '{"tool_input": null}'])
def test_an_event_that_cannot_be_read_lets_the_command_run(home, event):
    done = home.run("mcp", "--steer", "claude-code", input=event)
    assert (done.returncode, done.stdout) == (0, "")


def test_a_command_runs_after_bide_has_been_uninstalled(home):
    home.json("setup", "copilot")  # it denies a call whose hook fails
    hooks = json.loads(Path(home.env["HOME"], ".copilot/hooks/bide.json").read_text())["hooks"]["PreToolUse"]
    for hook in hooks:
        command = hook["command"].replace(sys.executable, "/gone/python")
        done = subprocess.run(command, shell=True, input=b"{}", capture_output=True, env=home.env)
        assert (done.returncode, done.stdout) == (0, b"")
        assert b"/gone/python" in done.stderr
