"""The changes to each host's settings that register bide with it, or take it out again."""

import json
import os
import shlex
import sys
import tomllib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from bide.core import jsonc
from bide.core.errors import Refusal
from bide.core.files import replace_file
from bide.core.paths import Paths

Edit = Callable[[str], str | None]  # from a file's text to its new text, or to None to delete it

_FOLDER_VARIABLES = ("BIDE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")
# Codex gives an MCP server HOME, PATH and little else.
_CODEX_PASSES = (
    *_FOLDER_VARIABLES,
    *("CODEX_HOME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS", "SSH_AUTH_SOCK", "VIRTUAL_ENV"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
)
_HOOK_SECONDS = 15 * 86400  # longer than any park, and short enough for a JavaScript timer
_CLAUDE_HOOKS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "PreToolUse": ({"matcher": "mcp__bide__.*"}, {}),
    "SessionStart": ({}, {"asyncRewake": True, "timeout": _HOOK_SECONDS}),
    "Stop": ({}, {"asyncRewake": True, "timeout": _HOOK_SECONDS}),
    "SessionEnd": ({}, {}),
}


@dataclass(frozen=True, kw_only=True)
class Choices:
    host: str
    remove: bool = False
    reopen: bool = False
    program: str | None = None
    variables: tuple[str, ...] = ()

    @property
    def server(self) -> list[str]:
        program = ["--program", self.program] if self.program else []
        return [*_bide_mcp(), "--host", self.host, *(["--reopen"] if self.reopen else []), *program]

    @property
    def hook(self) -> list[str]:
        return [*_bide_mcp(), "--hook", self.host]


@dataclass(frozen=True)
class Change:
    path: Path
    before: str | None
    after: str | None


def plan(choices: Choices) -> list[Change]:
    """Only the files that would differ."""
    changes = []
    for path, edit in _HOSTS[choices.host](choices).items():
        try:
            before = path.read_bytes().decode() if path.exists() else None
            after = None if choices.remove and before is None else edit(before or "")
        except (ValueError, TypeError, AttributeError, RecursionError, TOMLKitError) as error:
            raise Refusal(f"cannot understand {path}: {error}. Mend it, and run this again.") from None
        if after != before:
            changes.append(Change(path, before, after))
    return changes


def apply(change: Change) -> None:
    """All or nothing, and through a symbolic link, as dotfile managers make."""
    if change.after is None:
        change.path.unlink()
        return
    target = change.path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    replace_file(str(target), change.after.encode(), keep_mode=True)


def _bide_mcp() -> list[str]:
    """It names the interpreter and the home, since a host that starts from the desktop has neither of this shell's."""
    home = Paths().home
    return [sys.executable, "-P", "-m", "bide", "mcp", *(["--home", home] if home else [])]


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default)


def _codex(choices: Choices) -> dict[Path, Edit]:
    def edit(text: str) -> str:
        document = tomlkit.parse(text)
        if choices.remove:
            if "bide" not in document.get("mcp_servers", {}):
                return text
            return _without_bide(document, text)
        passes = [*_CODEX_PASSES, *choices.variables]
        if choices.reopen:
            providers = document.get("model_providers", {}).values()
            passes += ["CODEX_API_KEY", *(provider["env_key"] for provider in providers if "env_key" in provider)]
        entry = document.get("mcp_servers", {}).get("bide", {})
        wanted = {
            "command": choices.server[0],
            "args": choices.server[1:],
            "env_vars": [*entry.get("env_vars", [])],
            "startup_timeout_sec": max(entry.get("startup_timeout_sec", 0), 60),
            "tool_timeout_sec": max(entry.get("tool_timeout_sec", 0), 300),
        }
        wanted["env_vars"] += [name for name in dict.fromkeys(passes) if name not in wanted["env_vars"]]
        if "bide" in document.get("mcp_servers", {}):
            entry.update({key: value for key, value in wanted.items() if entry.get(key) != value})
            return tomlkit.dumps(document)
        # At the end if TOML allows it, since tomlkit would part the next table from its comment.
        appended = (f"{text.rstrip()}\n\n" if text.strip() else "") + tomlkit.dumps({"mcp_servers": {"bide": wanted}})
        with suppress(tomllib.TOMLDecodeError):
            tomllib.loads(appended)
            return appended
        document["mcp_servers"]["bide"] = wanted
        return tomlkit.dumps(document)

    return {_folder("CODEX_HOME", ".codex") / "config.toml": edit}


def _without_bide(document: tomlkit.TOMLDocument, text: str) -> str:
    """tomlkit counts the comments above the next table as part of this one, so this goes by lines where it can."""
    del document["mcp_servers"]["bide"]
    by_library, inside = tomlkit.dumps(document), False
    kept: list[str] = []
    for line in text.splitlines(keepends=True):
        if line.startswith("["):
            inside = line.startswith(("[mcp_servers.bide]", "[mcp_servers.bide."))
        if not inside or line.lstrip().startswith("#") or (not line.strip() and kept and kept[-1].strip()):
            kept.append(line)
    by_lines = "".join(kept).rstrip("\n") + "\n" * any(line.strip() for line in kept)
    return by_lines if tomlkit.parse(by_lines).unwrap() == tomlkit.parse(by_library).unwrap() else by_library


def _entry(choices: Choices, section: str, fields: dict[str, Any], text: str) -> str:
    """Field by field, so that whatever the user has added to the entry stays."""
    if choices.remove:
        return jsonc.drop(text, [section, "bide"])
    for name, value in reversed(fields.items()):
        text = jsonc.put(text, [section, "bide", name], value)
    return text


def _opencode(choices: Choices) -> dict[Path, Edit]:
    folder = _folder("XDG_CONFIG_HOME", ".config") / "opencode"
    commented = folder / "opencode.jsonc"
    fields = {"type": "local", "command": choices.server, "timeout": 600_000}
    plugin = Path(__file__).with_name("opencode_plugin.js").read_text().replace("__HOOK__", json.dumps(choices.hook))
    files = [commented, folder / "opencode.json"]
    files = files if choices.remove else files[:1] if commented.exists() else files[1:]
    edits: dict[Path, Edit] = dict.fromkeys(files, partial(_entry, choices, "mcp", fields))
    return edits | {folder / "plugins" / "bide.js": lambda _: None if choices.remove else plugin}


def _claude_code(choices: Choices) -> dict[Path, Edit]:
    def hooks(text: str) -> str:
        for event, (group, options) in reversed(_CLAUDE_HOOKS.items()):
            before = jsonc.load(text).get("hooks", {}).get(event, [])
            ours = group | {"hooks": [{"type": "command", "command": shlex.join(choices.hook), **options}]}
            groups = [kept for other in before if (kept := _without_our_hook(other))]
            if choices.remove:
                if groups != before:
                    text = jsonc.put(text, ["hooks", event], groups) if groups else jsonc.drop(text, ["hooks", event])
            elif ours not in before:
                text = jsonc.put(text, ["hooks", event], [*groups, ours])
        return text

    # Otherwise the model sees only the tools' names, and not the descriptions that teach it to park.
    fields = {"type": "stdio", "command": choices.server[0], "args": choices.server[1:], "alwaysLoad": True}
    return {
        _folder("CLAUDE_CONFIG_DIR", "") / ".claude.json": partial(_entry, choices, "mcpServers", fields),
        _folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json": hooks,
    }


def _without_our_hook(group: dict[str, Any]) -> dict[str, Any] | None:
    hooks = group.get("hooks", [])
    others = [hook for hook in hooks if not hook.get("command", "").endswith(" --hook claude-code")]
    return group if others == hooks else group | {"hooks": others} if others else None


def _gemini(choices: Choices) -> dict[Path, Edit]:
    fields = {"command": choices.server[0], "args": choices.server[1:], "timeout": 600_000}
    path = _folder("GEMINI_CLI_HOME", "") / ".gemini" / "settings.json"
    return {path: partial(_entry, choices, "mcpServers", fields)}


def _cursor(choices: Choices) -> dict[Path, Edit]:
    fields = {"command": choices.server[0], "args": [*choices.server[1:], "--project", "${workspaceFolder}"]}
    return {Path.home() / ".cursor" / "mcp.json": partial(_entry, choices, "mcpServers", fields)}


_HOSTS = {"codex": _codex, "opencode": _opencode, "claude-code": _claude_code, "gemini": _gemini, "cursor": _cursor}
