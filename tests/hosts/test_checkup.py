import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from bide.hosts import checkup
from bide.hosts.setup import Setup
from bide.hosts.table import KNOWN


@pytest.fixture
def user(tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path), "PATH": ""})
    return tmp_path


def set_up(name, **choices):
    for change in Setup(host=KNOWN[name], **choices).knowing_what_is_installed().plan():
        change.apply()


def edit(path, **settings):
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def the_remark():
    (remark,) = checkup.remarks()
    return remark


@pytest.mark.parametrize("name", KNOWN)
def test_a_fresh_set_up_is_sound_and_a_missing_file_is_named_with_the_command_that_mends_it(user, name):
    set_up(name, approve=True, steer=name != "codex")
    assert the_remark()[0] == "ok"
    (skill,) = user.rglob("SKILL.md")
    skill.write_text("old")
    status, text, fix = the_remark()
    assert (status, str(skill) in text) == ("warning", True)
    assert shlex.split(re.search("`(.*)`", fix)[1])[:4] == ["bide", "setup", name, "--approve"]


def test_a_host_that_is_found_and_not_set_up_is_mentioned(user):
    assert the_remark()[1] == "No other agent is set up."
    (user / ".qwen").mkdir()
    assert "not set up: qwen" in the_remark()[1]


def test_a_python_that_has_gone_is_a_problem(user):
    set_up("pi")
    (path := user / ".pi/agent/mcp.json").write_text(path.read_text().replace(Path(sys.executable).as_posix(), "/gone"))
    assert the_remark()[:2] == ("problem", "pi runs bide with /gone, which is gone.")


def test_a_set_up_by_the_first_release_is_advised_to_gain_the_hook(user):
    (user / ".gemini").mkdir()
    entry = {"command": sys.executable, "args": ["-m", "bide", "mcp", "--host", "gemini"]}
    (user / ".gemini/settings.json").write_text(json.dumps({"mcpServers": {"bide": entry}}))
    assert the_remark()[2] == "Run `bide setup gemini`."


@pytest.mark.parametrize(
    ("name", "file", "settings", "said"),
    [
        ("claude-code", ".claude/settings.json", {"disableAllHooks": True}, "hooks are switched off"),
        ("claude-code", ".claude/settings.json", {"enabledPlugins": {"bide@bide": True}}, "every tool twice"),
        ("claude-code", ".claude/settings.json", {"permissions": {"allow": ["mcp__bide__park"]}}, "can run a command"),
        ("gemini", ".gemini/settings.json", {"hooksConfig": {"enabled": False}}, "hooks are switched off"),
        ("qwen", ".qwen/settings.json", {"agents": {"crossSessionInbound": "hold"}}, "set to hold messages"),
    ],
)
def test_a_hosts_own_setting_that_gets_in_the_way_is_named(user, name, file, settings, said):
    set_up(name)
    edit(user / file, **settings)
    assert said in the_remark()[1]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"plugins": {"allow": ["other"]}}, "from loading"),
        ({"agents": {"defaults": {"heartbeat": {"isolatedSession": True}}}}, "a fresh session"),
    ],
)
def test_an_openclaw_setting_that_gets_in_the_way_is_named(user, settings, said):
    (user / ".openclaw").mkdir()
    (user / ".openclaw/openclaw.json").write_text(json.dumps(settings))
    set_up("openclaw")
    assert said in the_remark()[1]


def test_codex_is_checked_for_an_untrusted_hook_and_for_a_park_that_is_always_allowed(user):
    set_up("codex")
    assert "/hooks" in the_remark()[2]
    set_up("codex", steer=False)
    with open(user / ".codex/config.toml", "a") as config:
        config.write('[mcp_servers.bide.tools.park]\napproval_mode = "approve"\n')
    assert "`bide setup codex --approve --no-steer`" in the_remark()[2]


def test_a_wake_that_an_open_conversation_does_not_take_has_stalled(world):
    presence = {"pid": os.getpid(), "attended": True, "mode": ""}
    world.request(
        "host.attach", owner="pi:a", host="pi", conversation="a", presence=presence, program=None, reopen=False
    )
    world.park("delay", duration="1m", owner="pi:a")
    world.advance(65)
    assert world.request("host.stalled") == []
    world.advance(60)
    assert [(wake["owner"], wake["host"]) for wake in world.request("host.stalled")] == [("pi:a", "pi")]
