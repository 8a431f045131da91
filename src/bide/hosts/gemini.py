"""Gemini CLI. Nothing can start a turn there, so a hook keeps the turn from ending while a park waits."""

from __future__ import annotations

import json
import sys
from typing import TYPE_CHECKING, Any

from bide.hosts.base import LISTEN_SECONDS, Json, Stamp, WakeableHost, is_reopened, option, reply, stamped
from bide.system.starter import starter_pid

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from pathlib import Path

    from bide.hosts.base import Connect
    from bide.hosts.route import HostRoute
    from bide.hosts.setup import Edits, Setup

_KEYS = ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS")
_POLICY = """\
# Written by `bide setup gemini --approve`. With that option, park refuses whatever would run a command.
[[rule]]
mcpName = "bide"
toolName = "park"
decision = "allow"
priority = 1
"""


class Gemini(WakeableHost):
    name = program = "gemini"
    title = "Gemini CLI"
    client_name = "gemini-cli-mcp-client"
    patience = 570.0
    own_arguments = ("wait_for_previous",)
    filters_environment = True
    approves = True
    narrowing_options = (
        "--sandbox",
        "-s",
        "--policy",
        "--admin-policy",
        "--allowed-mcp-server-names",
        "--extensions",
        "-e",
    )

    def folder(self, setup: Setup) -> Path:
        return setup.folder("", "GEMINI_CLI_HOME") / ".gemini"

    def settings(self, setup: Setup) -> Edits:
        folder = self.folder(setup)
        fields = {"command": setup.server[0], "args": setup.server[1:], "timeout": 600_000}
        hooks = {
            "BeforeTool": [setup.hook_group("^mcp_bide_"), *setup.steering("^run_shell_command$")],
            "AfterAgent": [setup.hook_group(name="bide: waiting for a park", timeout=LISTEN_SECONDS * 1000)],
            "SessionStart": [setup.hook_group()],
            "SessionEnd": [setup.hook_group()],
        }
        passed = setup.passing("SSH_AUTH_SOCK", *(_KEYS if setup.reopen else ()))
        return {
            folder / "settings.json": setup.chain(setup.entry("mcpServers", fields), passed, setup.hooks(hooks)),
            folder / "policies" / "bide.toml": setup.file(_POLICY if setup.approve else None),
            **setup.skill(folder),
        }

    def notes(self, setup: Setup) -> Iterator[str]:
        yield "Gemini CLI looks busy while a park waits. Esc gives you the prompt back, and the park goes on."

    def faults(self, setup: Setup) -> Iterator[tuple[str, str]]:
        if setup.read(path := self.folder(setup) / "settings.json").get("hooksConfig", {}).get("enabled") is False:
            yield "its hooks are switched off, so it cannot be woken", f"Remove hooksConfig.enabled from {path}."

    def denial(self, event: Json, reason: str) -> Json:
        return {"decision": "deny", "reason": reason}

    def conversation(self, meta: Mapping[str, Any], stamp: Stamp | None) -> Stamp | None:
        return stamp and stamp | _presence() | {"model": option(starter_pid(), "--model", "-m") or ""}

    def reopening(self, route: HostRoute) -> list[str]:
        return ["--resume", route.conversation, "--approval-mode", route.presence.mode, *route.model_option]

    def hook(self, connect: Connect, approve: bool) -> int:
        event = json.load(sys.stdin)
        if event["hook_event_name"] == "BeforeTool":
            reply({"hookSpecificOutput": {"tool_input": stamped(event)}})
            return 0
        conversation, presence = connect(event["session_id"]), _presence()
        if event["hook_event_name"] == "SessionEnd":
            conversation.left(presence["pid"])
            return 0
        conversation.present(**presence)
        if event["hook_event_name"] == "AfterAgent" and presence["attended"]:
            cancellations = _cancellations(event)
            # After Esc this hook runs on, and what it prints is dropped. The wake then waits for the next turn.
            if (text := conversation.listen(parks_only=True)) and _cancellations(event) == cancellations:
                reply(self.denial(event, text))
                conversation.delivered()
        return 0


def _presence() -> Json:
    """A hook is not told the approval mode, so this is the narrowest that the conversation is known to have had."""
    mode = "plan" if option(starter_pid(), "--approval-mode") == "plan" else "default"
    return {"pid": starter_pid(), "attended": not is_reopened(), "mode": mode}


def _cancellations(event: Json) -> int:
    try:
        with open(event["transcript_path"], "rb") as transcript:
            return sum(b'"Request cancelled."' in line for line in transcript)
    except OSError:
        return 0
