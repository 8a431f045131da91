"""Codex. Each call names its thread, and `codex queue` wakes one that is loaded."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from bide.hosts.base import Json, Stamp, WakeableHost
from bide.system.paths import home_in
from bide.system.starter import starter_pid

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from pathlib import Path

    from bide.hosts.route import HostRoute
    from bide.hosts.setup import Edits, Setup

# Codex gives an MCP server HOME, PATH and little else.
_PASSED_ON = (
    *("BIDE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"),
    *("CODEX_HOME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS", "SSH_AUTH_SOCK", "VIRTUAL_ENV"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
)
# It begins its first turn without a server that takes over a second. With `required`, it would fail if bide did.
_GRACE = "mcp_optional_startup_grace_ms = 30000  # for bide's tools to be there from the first turn\n"


class Codex(WakeableHost):
    name = program = "codex"
    title = "Codex"
    client_name = "codex-mcp-client"
    patience = 280.0
    shows = "structure"
    approves = True
    filters_environment = True
    announces_conversations = False

    def folder(self, setup: Setup) -> Path:
        return setup.folder(".codex", "CODEX_HOME")

    def settings(self, setup: Setup) -> Edits:
        def fields(config: Mapping[str, Any], entry: Mapping[str, Any]) -> dict[str, Any]:
            variables = [*entry.get("env_vars", []), *_PASSED_ON, *setup.variables]
            if setup.reopen:
                providers = config.get("model_providers", {}).values()
                variables += ["CODEX_API_KEY", *(each["env_key"] for each in providers if "env_key" in each)]
            wanted = {
                "command": setup.server[0],
                "args": setup.server[1:],
                "env_vars": [name for index, name in enumerate(variables) if name not in variables[:index]],
                "startup_timeout_sec": max(entry.get("startup_timeout_sec", 0), 60),
                "tool_timeout_sec": max(entry.get("tool_timeout_sec", 0), 300),
                "omit_tools_from": ["deferred", "code_mode"],  # or its model finds them only by searching
            }
            tools = dict(entry.get("tools", {}))
            if setup.approve:
                wanted["tools"] = {**tools, "park": {**tools.get("park", {}), "approval_mode": "approve"}}
            elif setup.was_approved:
                wanted["tools"] = {name: rule for name, rule in tools.items() if name != "park"} or None
            return wanted

        folder = self.folder(setup)
        return {
            folder / "config.toml": setup.chain(setup.toml_entry("mcp_servers", fields), setup.toml_line(_GRACE)),
            folder / "hooks.json": setup.hooks({"PreToolUse": setup.steering("^(Bash|clocksleep)$")}),
            **setup.skill(folder),
        }

    def notes(self, setup: Setup) -> Iterator[str]:
        if setup.steer:
            yield "Codex will ask you once to trust bide's hook, which turns a long sleep into advice to park."

    def faults(self, setup: Setup) -> Iterator[tuple[str, str]]:
        config = setup.read(path := self.folder(setup) / "config.toml")
        if config.get("mcp_servers", {}).get("bide", {}).get("enabled") is False:
            yield "bide's server is switched off", f"Remove `enabled = false` from its entry in {path}."
        trusted = any("hooks.json:pre_tool_use" in key for key in config.get("hooks", {}).get("state", {}))
        if setup.steer and not trusted:
            yield "it has not been told to trust bide's hook, so sleeps are not steered", "Run /hooks in Codex."

    def allows_only_park(self, setup: Setup) -> bool:
        entry = setup.read(self.folder(setup) / "config.toml").get("mcp_servers", {}).get("bide", {})
        usual = entry.get("default_tools_approval_mode")
        park, exec_ = (entry.get("tools", {}).get(name, {}).get("approval_mode", usual) for name in ("park", "exec"))
        return bool(park == "approve" and exec_ != "approve")

    def shell_command(self, event: Json) -> str:
        if event.get("tool_name") == "clocksleep":
            return f"sleep {event['tool_input']['duration_ms'] / 1000:f}"
        return super().shell_command(event)

    def conversation(self, meta: Mapping[str, Any], stamp: Stamp | None) -> Stamp | None:
        turn = meta.get("x-codex-turn-metadata")
        if "threadId" not in meta or not isinstance(turn, dict) or turn.get("thread_source") != "user":
            return None  # a subagent that ends its turn is finished
        return {
            "id": str(meta["threadId"]),
            "pid": starter_pid(),
            "attended": turn.get("turn_trigger") != "exec",
            "mode": str(turn.get("sandbox_mode")),
            "model": str(turn.get("model") or ""),
        }

    def is_open(self, route: HostRoute) -> bool:
        """`codex queue` succeeds whether or not anything will read the queue. A held writer lock means that it will."""
        from bide.system.locks import is_locked

        env = route.place.env
        home = env.get("CODEX_HOME") or os.path.join(home_in(env) or os.sep, ".codex")
        try:
            return is_locked(os.path.join(home, "thread-writer-locks", f"{route.conversation}.lock"))
        except OSError:
            return False

    def queueing(self, route: HostRoute, text: str) -> list[str]:
        return ["queue", "--thread", route.conversation, "--message", text]

    def reopening(self, route: HostRoute) -> list[str]:
        writes = route.presence.mode in ("workspace-write", "danger-full-access")
        words = ["exec", "--skip-git-repo-check", "--sandbox", "workspace-write" if writes else "read-only"]
        for setting in ("network_access=false", "writable_roots=[]"):
            words += ["--config", f"sandbox_workspace_write.{setting}"]
        words += ["--config", "mcp_servers.bide.required=true"]  # or the turn may begin without bide's tools
        return [*words, "resume", route.conversation, "-", *route.model_option]
