"""OpenClaw. Its plugin, `openclaw.js`, offers the tools, and a system event wakes a session.

A session there belongs to the gateway and is never closed. While the gateway is down, the event is tried again.
"""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING

from bide.hosts.base import Json, WakeableHost

if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path

    from bide.hosts.route import HostRoute
    from bide.hosts.setup import Edits, Setup

_TOOLS = ["bide_exec", "bide_process", "bide_park", "bide_park_cmd"]
_PACKAGE = {"name": "bide", "version": "1.0.0", "type": "module", "openclaw": {"extensions": ["./index.js"]}}
_MANIFEST = {
    "id": "bide",
    "name": "bide",
    "description": "Commands and waits that survive a restart of the gateway.",
    "activation": {"onStartup": True},
    "contracts": {"tools": _TOOLS},
    "toolMetadata": {tool: {"profiles": ["coding"]} for tool in _TOOLS},  # the one that has its own exec
    "skills": ["./skills"],
    "configSchema": {"type": "object", "additionalProperties": False},
}
_ENABLED = ["plugins", "entries", "bide", "enabled"]  # or its hooks are not there when the gateway starts
# An event comes under the heartbeat's prompt, which tells the model to leave earlier tasks alone.
_CARRY_ON = "A wait that you began in this conversation has news. It needs attention now: carry on with that task."


class OpenClaw(WakeableHost):
    name = program = "openclaw"
    title = "OpenClaw"
    announces_conversations = False
    never_closes = True

    def folder(self, setup: Setup) -> Path:
        return setup.folder(".openclaw", "OPENCLAW_STATE_DIR")

    def settings(self, setup: Setup) -> Edits:
        folder = self.folder(setup) / "extensions" / "bide"
        return {
            folder / "index.js": setup.plugin("openclaw.js"),
            folder / "package.json": setup.file(json.dumps(_PACKAGE, indent=2) + "\n"),
            folder / "openclaw.plugin.json": setup.file(json.dumps(_MANIFEST, indent=2) + "\n"),
            **setup.skill(folder),
        } | ({config: setup.value(_ENABLED, True)} if (config := self._config(setup)) else {})

    def _config(self, setup: Setup) -> Path | None:
        """None if there is none yet, or if it uses more of JSON5 than comments and trailing commas."""
        path = self._config_path(setup)
        try:
            return path if setup.read(path) else None
        except (ValueError, OSError):
            return None

    def _config_path(self, setup: Setup) -> Path:
        chosen = "OPENCLAW_CONFIG_PATH"
        return setup.folder("", chosen) if os.environ.get(chosen) else self.folder(setup) / "openclaw.json"

    def faults(self, setup: Setup) -> Iterator[tuple[str, str]]:
        if not (config := self._config(setup)):
            return
        settings = setup.read(config)
        if settings.get("agents", {}).get("defaults", {}).get("heartbeat", {}).get("isolatedSession"):
            fix = f"Remove agents.defaults.heartbeat.isolatedSession from {config}."
            yield "a wake comes in a fresh session, which has the park's note and none of the conversation", fix
        plugins = settings.get("plugins", {})
        if "bide" not in (plugins.get("allow") or ["bide"]) or plugins.get("enabled") is False:
            yield "its settings keep bide's plugin from loading", f"See plugins.allow and plugins.enabled in {config}."

    def notes(self, setup: Setup) -> Iterator[str]:
        yield "Only sessions that may already run any command on the gateway's machine, unasked, get the tools."
        yield 'If you have set plugins.allow or tools.allow, add "bide" to it.'
        if not self._config(setup):
            yield f"bide cannot edit {self._config_path(setup)}. To finish, run `openclaw plugins enable bide`."

    def shell_command(self, event: Json) -> str:
        return "" if event["tool_input"].get("background") else super().shell_command(event)

    def queueing(self, route: HostRoute, text: str) -> list[str]:
        where = ["--session-key", route.conversation, "--mode", "now", "--timeout", "100000"]
        return ["system", "event", *where, "--text", f"{_CARRY_ON}\n{text}"]

    def reopening(self, route: HostRoute) -> None:
        return None
