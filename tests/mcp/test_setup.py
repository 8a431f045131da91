import json
import tomllib
from pathlib import Path

import pytest

from bide.core import jsonc
from bide.hosts.table import KNOWN, WAKEABLE

JSON = '{\n  // mine\n  "key": "SECRET",\n  "%s": {\n    "other": {"command": "x"}\n  }\n}\n'
TOML = """\
# mine
key = "SECRET"

[mcp_servers.other]
command = "x"

# about the provider
[model_providers.mine]
env_key = "MY_KEY"
"""
FILES = {
    "codex": (".codex/config.toml", TOML),
    "opencode": (".config/opencode/opencode.jsonc", JSON % "mcp"),
    "claude-code": (".claude.json", JSON % "mcpServers"),
    "gemini": (".gemini/settings.json", JSON % "mcpServers"),
    "cursor": (".cursor/mcp.json", JSON % "mcpServers"),
    "pi": (".pi/agent/mcp.json", JSON % "mcpServers"),
    "copilot": (".copilot/mcp-config.json", JSON % "mcpServers"),
    "qwen": (".qwen/settings.json", JSON % "mcpServers"),
}


def write(home, name, text):
    path = Path(home.env["HOME"], name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def files(home):
    return {path: path.read_text() for path in Path(home.env["HOME"]).rglob("*") if path.is_file()}


@pytest.mark.parametrize("host", FILES)
def test_setup_shows_its_change_keeps_the_rest_repeats_and_comes_out_again(home, host):
    path, before = write(home, *FILES[host]), FILES[host][1]
    assert str(path) in home.run("setup", host, "--dry-run").stdout
    assert files(home) == {path: before}

    shown = home.run("setup", host).stdout
    assert "--host" in shown
    assert f"outside {host}'s own sandbox" in shown
    assert "SECRET" not in shown
    assert set(before.splitlines()) < set(path.read_text().splitlines())
    read = tomllib.loads if host == "codex" else jsonc.load
    assert read(path.read_text())["key"] == "SECRET"
    assert not any(word in text.lower() for text in [path.read_text()] for word in ("approv", "allow", "trust"))

    assert home.json("setup", host)["changes"] == []
    assert home.json("setup", host, "--remove")["applied"]
    assert path.read_text() == before
    assert not any("bide" in text for text in files(home).values())
    assert home.json("setup", host, "--remove")["changes"] == []


@pytest.mark.parametrize("host", FILES)
def test_a_file_that_cannot_be_read_is_named_and_left_alone(home, host):
    path = write(home, FILES[host][0], "{ = broken")
    done = home.run("setup", host)
    assert done.returncode == 2
    assert str(path) in done.stderr
    assert files(home) == {path: "{ = broken"}


def test_reopening_is_opt_in_and_the_users_additions_to_the_entry_stay(home):
    path = write(
        home, ".codex/config.toml", TOML + '\n[mcp_servers.bide]\nenv_vars = ["MINE"]  # why\nenabled = true\n'
    )

    def entry(*options):
        home.json("setup", "codex", *options)
        return tomllib.loads(path.read_text())["mcp_servers"]["bide"]

    plain = entry()
    assert "--reopen" not in plain["args"]
    assert "MY_KEY" not in plain["env_vars"]
    reopening = entry("--reopen", "--env", "MORE")
    assert "--reopen" in reopening["args"]
    assert {"MINE", "MY_KEY", "MORE"} < set(reopening["env_vars"])
    assert reopening["enabled"]
    assert "# why" in path.read_text()


def test_the_users_own_hooks_stay_and_no_permission_is_added(home):
    mine = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]}}
    path = write(home, ".claude/settings.json", json.dumps(mine))
    home.json("setup", "claude-code")
    home.json("setup", "claude-code", env={"BIDE_HOME": str(home.root / "moved")})
    settings = json.loads(path.read_text())
    assert list(settings) == ["hooks"]
    theirs, ours = settings["hooks"]["Stop"]
    assert [theirs] == mine["hooks"]["Stop"]
    assert ours["hooks"][0]["timeout"] > 14 * 86400
    home.json("setup", "claude-code", "--remove")
    assert json.loads(path.read_text()) == mine


def test_a_linked_file_stays_linked_and_keeps_its_mode(home):
    target = write(home, "dotfiles/mcp.json", "{}")
    target.chmod(0o640)
    link = write(home, ".cursor/mcp.json", "")
    link.unlink()
    link.symlink_to(target)
    home.json("setup", "cursor")
    assert link.is_symlink()
    assert "bide" in json.loads(target.read_text())["mcpServers"]
    assert target.stat().st_mode & 0o777 == 0o640


def test_a_person_is_asked_first(home):
    with home.terminal("setup", "gemini") as terminal:
        terminal.wait_for("Make this change?")
        terminal.enter()
        assert terminal.wait() == 1
    assert files(home) == {}


@pytest.mark.parametrize(
    "arguments", [("cursor", "--reopen"), ("codex", "--program", "/nowhere"), ("codex", "--env", "A=b"), ("vim",)]
)
def test_options_that_cannot_apply_are_refused(home, arguments):
    assert home.run("setup", *arguments).returncode == 2
    assert files(home) == {}


@pytest.mark.slow
@pytest.mark.parametrize("host", KNOWN)
def test_every_option_comes_out_again(home, host):
    options = ["--approve", *(["--reopen"] if host in WAKEABLE else [])]
    home.json("setup", host, *options)
    assert home.json("setup", host, *options)["changes"] == []
    assert [path for path in files(home) if path.name == "SKILL.md"]
    assert any("--steer" in text for text in files(home).values()) == (host != "cursor")
    home.json("setup", host, "--no-steer")
    assert not any(word in text for text in files(home).values() for word in ("--steer", "--approve", "bide__park"))
    assert not any("approval_mode" in text for text in files(home).values())
    home.json("setup", host, "--remove")
    assert {text.strip() for text in files(home).values()} <= {"", "{}"}


@pytest.mark.parametrize("host", ["gemini", "copilot"])
def test_a_variable_is_named_for_each_host_that_filters_them(home, host):
    home.json("setup", host, "--env", "DEPLOY_TOKEN", env={"DEPLOY_TOKEN": "hunter2"})
    entry = json.loads(Path(home.env["HOME"], FILES[host][0]).read_text())["mcpServers"]["bide"]
    assert entry["env"]["DEPLOY_TOKEN"] == "${DEPLOY_TOKEN:-}"


def test_with_no_name_it_offers_each_host_that_it_finds_and_gets_past_a_broken_one(home):
    nothing = {"PATH": str(home.root)}
    assert "No host was found" in home.run("setup", env=nothing).stdout
    write(home, FILES["codex"][0], "{ = broken")
    path = write(home, *FILES["qwen"])
    assert "--yes" in home.run("setup", env=nothing).stdout
    assert path.read_text() == FILES["qwen"][1], "nobody was there to ask"
    done = home.run("--json", "setup", "--yes", env=nothing)
    assert done.returncode == 2
    assert [(view["host"], view["applied"]) for view in json.loads(done.stdout)] == [("codex", False), ("qwen", True)]
    home.json("setup", "--remove", "--yes", env=nothing)
    assert path.read_text() == FILES["qwen"][1]


def test_openclaws_plugin_is_enabled_or_the_person_is_told_how(home):
    path = write(home, ".openclaw/openclaw.json", before := JSON % "agents")
    home.json("setup", "openclaw")
    assert jsonc.load(path.read_text())["plugins"] == {"entries": {"bide": {"enabled": True}}}
    home.json("setup", "openclaw", "--remove")
    assert files(home) == {path: before}
    path.write_text(json5 := "{gateway: {mode: 'local'}}")
    assert "openclaw plugins enable bide" in home.run("setup", "openclaw").stdout
    assert path.read_text() == json5
