"""OpenClaw. Its plugin, `openclaw.js`, offers the tools, and a system event wakes a session.

A session there belongs to the gateway and is never closed. While the gateway is down, the event is tried again.
"""

from __future__ import annotations

import json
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
        }

    def notes(self, setup: Setup) -> Iterator[str]:
        yield "Only sessions that may already run any command on the gateway's machine, unasked, get the tools."
        yield 'If you have set plugins.allow or tools.allow, add "bide" to it.'

    def shell_command(self, event: Json) -> str:
        return "" if event["tool_input"].get("background") else super().shell_command(event)

    def queueing(self, route: HostRoute, text: str) -> list[str]:
        where = ["--session-key", route.conversation, "--mode", "now", "--timeout", "100000"]
        return ["system", "event", *where, "--text", f"{_CARRY_ON}\n{text}"]

    def reopening(self, route: HostRoute) -> None:
        return None
