"""Claude Code. One hook stamps each call, and another listens for wakes between turns."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from bide.hosts.base import STAMP, HookLink, Stamp, WakeableHost

if TYPE_CHECKING:
    from bide.hosts.route import HostRoute
    from bide.hosts.setup import Edits, Setup

_LISTENING = {"asyncRewake": True, "timeout": 15 * 86400}  # longer than any park, and fits a JavaScript timer
_WAKE = 2  # the exit code on which it gives a hook's stderr to the model
# These name the process that has gone, and would make the new one take itself for its child.
_OF_THE_OLD_PROCESS = (
    *("CLAUDECODE", "CLAUDE_PID", "CLAUDE_CODE_CHILD_", "CLAUDE_CODE_ENTRYPOINT"),
    *("CLAUDE_CODE_LAUNCHED_", "CLAUDE_CODE_MESSAGING_", "CLAUDE_CODE_SESSION_"),
)
_REOPENED_MODES = {mode: mode for mode in ("default", "plan", "dontAsk", "acceptEdits", "auto")}
_REOPENED_MODES["bypassPermissions"] = "acceptEdits"


class ClaudeCode(WakeableHost):
    name, title, program = "claude-code", "Claude Code", "claude"
    patience = 570.0
    shows_only_structure = True
    narrowing_options = (
        *("--agent", "--disallowed-tools", "--disallowedTools", "--max-budget-usd", "--max-turns", "--tools"),
        *("--permission-prompt-tool", "--restricted", "--setting-sources", "--settings", "--strict-mcp-config"),
    )

    def settings(self, setup: Setup) -> Edits:
        # Without alwaysLoad the model sees only the tools' names, and not the descriptions that teach it to park.
        fields = {"type": "stdio", "command": setup.server[0], "args": setup.server[1:], "alwaysLoad": True}
        hooks = {
            "PreToolUse": setup.hook_group("mcp__bide__.*"),
            "SessionStart": setup.hook_group(**_LISTENING),
            "Stop": setup.hook_group(**_LISTENING),
            "SessionEnd": setup.hook_group(),
        }
        return {
            setup.folder("", "CLAUDE_CONFIG_DIR") / ".claude.json": setup.entry("mcpServers", fields),
            setup.folder(".claude", "CLAUDE_CONFIG_DIR") / "settings.json": setup.hooks(hooks),
        }

    def conversation(self, meta: Mapping[str, Any], stamp: Stamp | None) -> Stamp | None:
        started_as = os.environ.get("CLAUDE_CODE_SESSION_ID")
        return stamp or ({"id": started_as} if started_as else None)

    def reopening(self, route: HostRoute) -> list[str]:
        mode = _REOPENED_MODES.get(route.presence.mode, "plan")
        return ["--print", "--resume", route.conversation, "--permission-mode", mode, *route.model_option]

    def environment(self, route: HostRoute) -> dict[str, str]:
        return {"CLAUDE_CODE_MCP_STARTUP_WAIT_MS": "120000"} | route.environment_without(*_OF_THE_OLD_PROCESS)

    def hook(self, link: Callable[[str], HookLink]) -> int:
        event = json.load(sys.stdin)
        session, pid = event["session_id"], int(os.environ.get("CLAUDE_PID", 0))
        presence = {
            "pid": pid,
            "attended": os.environ.get("CLAUDE_CODE_ENTRYPOINT") == "cli",
            "mode": event.get("permission_mode", ""),
        }
        if event["hook_event_name"] == "PreToolUse":
            stamp = {"id": session, **presence, "model": event.get("model", "")}
            if agent := event.get("agent_id"):  # a subagent that ends its turn is finished
                stamp = {"id": f"{session}/{agent}"}
            # With no permissionDecision, the call is still asked about as usual.
            change = {"hookEventName": "PreToolUse", "updatedInput": event["tool_input"] | {STAMP: urlencode(stamp)}}
            print(json.dumps({"hookSpecificOutput": change}))
            return 0
        conversation = link(session)
        if event["hook_event_name"] == "SessionEnd":
            conversation.left(pid)
            return 0
        conversation.present(**presence)
        if not presence["attended"] or not (text := conversation.listen()):
            return 0
        print(text, file=sys.stderr, flush=True)
        conversation.delivered()
        return _WAKE
