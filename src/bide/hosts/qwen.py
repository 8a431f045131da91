"""Qwen Code. One hook stamps each call, and another listens between turns and writes to the session's own inbox."""

from __future__ import annotations

import json
import os
import sys
from typing import TYPE_CHECKING, Any

from bide.hosts import marks
from bide.hosts.base import LISTEN_SECONDS, STAMP, Json, Stamp, WakeableHost, is_reopened, option, stamped
from bide.system.starter import starter_pid

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from pathlib import Path

    from bide.hosts.base import Connect
    from bide.hosts.route import HostRoute
    from bide.hosts.setup import Edits, Setup

_REOPENED_MODES = {"default": "default", "auto": "auto", "auto_edit": "auto-edit", "yolo": "auto-edit"}
_SHELL = "run_shell_command"
_SOCKET = "QWEN_CODE_MESSAGING_SOCKET"


class Qwen(WakeableHost):
    name = program = "qwen"
    title = "Qwen Code"
    patience = 570.0
    shows = "both"
    approves = True
    narrowing_options = (
        *("--sandbox", "-s", "--core-tools", "--exclude-tools", "--allowed-mcp-server-names", "--extensions", "-e"),
        *("--max-session-turns", "--max-tool-calls", "--max-wall-time"),
    )

    def folder(self, setup: Setup) -> Path:
        return setup.folder(".qwen", "QWEN_HOME")

    def settings(self, setup: Setup) -> Edits:
        fields = {"command": setup.server[0], "args": setup.server[1:], "timeout": 600_000, "alwaysLoadTools": True}
        listening = setup.hook_group(**{"async": True, "timeout": LISTEN_SECONDS * 1000})
        hooks = {
            "PreToolUse": [setup.hook_group("^mcp__bide__"), *setup.steering(f"^{_SHELL}$")],
            "PostToolBatch": setup.steering(None),
            "SessionStart": [listening],
            "UserPromptSubmit": [setup.readiness()],
            "Stop": [listening],
            "SessionEnd": [setup.hook_group()],
        }
        edit = setup.chain(setup.entry("mcpServers", fields), setup.hooks(hooks), setup.allowing("mcp__bide__park"))
        return {self.folder(setup) / "settings.json": edit, **setup.skill(self.folder(setup))}

    def faults(self, setup: Setup) -> Iterator[tuple[str, str]]:
        settings = setup.read(path := self.folder(setup) / "settings.json")
        if settings.get("disableAllHooks"):
            yield "its hooks are switched off, so it cannot be woken", f"Remove disableAllHooks from {path}."
        if (inbound := settings.get("agents", {}).get("crossSessionInbound")) in ("hold", "refuse"):
            yield f"it is set to {inbound} messages, and so wakes", f"Remove agents.crossSessionInbound from {path}."

    def allows_only_park(self, setup: Setup) -> bool:
        return setup.allows_only_park(self.folder(setup) / "settings.json")

    def shell_command(self, event: Json) -> str:
        """It refuses a plain sleep by itself, before any hook. The advice is then added to its refusal."""
        if "tool_calls" not in event:
            return super().shell_command(event)
        errors = ((call, call.get("tool_response", {}).get("error") or "") for call in event["tool_calls"])
        refused = (call for call, error in errors if call["tool_name"] == _SHELL and error.startswith("Blocked:"))
        return next((str(call["tool_input"]["command"]) for call in refused), "")

    def denial(self, event: Json, reason: str) -> Json:
        if "tool_calls" not in event:
            return super().denial(event, reason)
        return {"hookSpecificOutput": {"hookEventName": "PostToolBatch", "additionalContext": reason}}

    def stamp_of(self, args: Json, written: object) -> object:
        """It ignores a hook's change to the arguments, so the hook leaves the stamp in a file."""
        return marks.take(_mark_of(args))

    def conversation(self, meta: Mapping[str, Any], stamp: Stamp | None) -> Stamp | None:
        if not stamp:
            started_as = os.environ.get("QWEN_CODE_SESSION_ID")
            return {"id": started_as} if started_as else None
        return stamp | {"pid": starter_pid(), "model": option(starter_pid(), "--model", "-m") or ""}

    def reopening(self, route: HostRoute) -> list[str]:
        mode = _REOPENED_MODES.get(route.presence.mode, "plan")
        return ["--resume", route.conversation, "--approval-mode", mode, *route.model_option]

    def environment(self, route: HostRoute) -> dict[str, str]:
        return route.environment_without("QWEN_CODE_MESSAGING_", "QWEN_CODE_SESSION_ID", "QWEN_CODE_NO_RELAUNCH")

    def hook(self, connect: Connect, approve: bool) -> int:
        event = json.load(sys.stdin)
        attended, mode = _SOCKET in os.environ and not is_reopened(), event.get("permission_mode", "")
        if event["hook_event_name"] == "PreToolUse":
            marks.leave(_mark_of(event["tool_input"]), stamped(event, attended=attended, mode=mode)[STAMP])
            return 0
        conversation = connect(event["session_id"])
        if event["hook_event_name"] == "SessionEnd":
            conversation.left(starter_pid())
            return 0
        conversation.present(starter_pid(), attended, mode)
        if attended and (text := conversation.listen()):
            _send(event["session_id"], text)
            conversation.delivered()
        return 0


def _mark_of(args: Json) -> str:
    """Tells a call from one that a subagent makes at the same time. Qwen may turn "5" into 5 after the hook."""
    from hashlib import sha256

    fields = sorted((name, str(value).lower()) for name, value in args.items() if name != STAMP)
    return sha256(json.dumps(fields).encode()).hexdigest()[:16]


def _send(session: str, text: str) -> None:
    """With the token that it gives its own children, so its model is told that this is not the user."""
    from bide.system import sockets

    message = {"msgId": os.urandom(16).hex(), "toSessionId": session, "message": {"role": "user", "content": text}}
    frames: list[Json] = [
        {"type": "auth", "token": os.environ["QWEN_CODE_MESSAGING_TOKEN"]},
        {"type": "user", **message},
    ]
    connection = sockets.connect(os.environ[_SOCKET], 30)
    try:
        connection.sendall("".join(json.dumps({"msgV": 1, **frame}) + "\n" for frame in frames).encode())
    finally:
        connection.close()
