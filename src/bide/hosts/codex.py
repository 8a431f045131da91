"""Codex. Each call names its thread, and `codex queue` wakes one that is loaded."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from bide.hosts.base import Stamp, WakeableHost
from bide.system.locks import is_locked

if TYPE_CHECKING:
    from bide.hosts.route import HostRoute
    from bide.hosts.setup import Edits, Setup

# Codex gives an MCP server HOME, PATH and little else.
_PASSED_ON = (
    *("BIDE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"),
    *("CODEX_HOME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS", "SSH_AUTH_SOCK", "VIRTUAL_ENV"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
)


class Codex(WakeableHost):
    name = program = "codex"
    title = "Codex"
    client_name = "codex-mcp-client"
    patience = 280.0
    shows_only_structure = True
    filters_environment = True
    announces_conversations = False

    def settings(self, setup: Setup) -> Edits:
        def fields(config: Mapping[str, Any], entry: Mapping[str, Any]) -> dict[str, Any]:
            variables = [*entry.get("env_vars", []), *_PASSED_ON, *setup.variables]
            if setup.reopen:
                providers = config.get("model_providers", {}).values()
                variables += ["CODEX_API_KEY", *(each["env_key"] for each in providers if "env_key" in each)]
            return {
                "command": setup.server[0],
                "args": setup.server[1:],
                "env_vars": [name for index, name in enumerate(variables) if name not in variables[:index]],
                "startup_timeout_sec": max(entry.get("startup_timeout_sec", 0), 60),
                "tool_timeout_sec": max(entry.get("tool_timeout_sec", 0), 300),
            }

        return {setup.folder(".codex", "CODEX_HOME") / "config.toml": setup.toml_entry("mcp_servers", fields)}

    def conversation(self, meta: Mapping[str, Any], stamp: Stamp | None) -> Stamp | None:
        turn = meta.get("x-codex-turn-metadata")
        if "threadId" not in meta or not isinstance(turn, dict) or turn.get("thread_source") != "user":
            return None  # a subagent that ends its turn is finished
        return {
            "id": str(meta["threadId"]),
            "pid": os.getppid(),
            "attended": turn.get("turn_trigger") != "exec",
            "mode": str(turn.get("sandbox_mode")),
            "model": str(turn.get("model") or ""),
        }

    def is_open(self, route: HostRoute) -> bool:
        """`codex queue` succeeds whether or not anything will read the queue. A held writer lock means that it will."""
        env = route.place.env
        home = env.get("CODEX_HOME") or os.path.join(env.get("HOME", "/"), ".codex")
        try:
            return is_locked(os.path.join(home, "thread-writer-locks", f"{route.conversation}.lock"))
        except OSError:
            return False

    def queueing(self, route: HostRoute) -> str:
        return shlex.join([route.program or "codex", "queue", "--thread", route.conversation]) + ' --message "$(cat)"'

    def reopening(self, route: HostRoute) -> list[str]:
        writes = route.presence.mode in ("workspace-write", "danger-full-access")
        words = ["exec", "--skip-git-repo-check", "--sandbox", "workspace-write" if writes else "read-only"]
        for setting in ("network_access=false", "writable_roots=[]"):
            words += ["--config", f"sandbox_workspace_write.{setting}"]
        words += ["--config", "mcp_servers.bide.required=true"]  # or the turn may begin without bide's tools
        return [*words, "resume", route.conversation, "-", *route.model_option]
