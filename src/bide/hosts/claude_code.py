"""Claude Code. One hook stamps each call, and another listens for wakes between turns."""

from __future__ import annotations

import json
import os
import sys
from typing import TYPE_CHECKING, Any

from bide.hosts.base import LISTEN_SECONDS, Json, Stamp, WakeableHost, option, reply, stamped

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from pathlib import Path

    from bide.hosts.base import Connect
    from bide.hosts.route import HostRoute
    from bide.hosts.setup import Edits, Setup

# Without the last two, which are undocumented, the model is told of a "blocking error".
_LISTENING = {
    "asyncRewake": True,
    "timeout": LISTEN_SECONDS,
    "rewakeMessage": "bide has news of something that you were waiting for:",
    "rewakeSummary": "A wake from bide",
}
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
    shows = "structure"
    approves = True
    narrowing_options = (
        *("--agent", "--disallowed-tools", "--disallowedTools", "--max-budget-usd", "--max-turns", "--tools"),
        *("--permission-prompt-tool", "--restricted", "--setting-sources", "--settings", "--strict-mcp-config"),
    )

    def folder(self, setup: Setup) -> Path:
        return setup.folder(".claude", "CLAUDE_CONFIG_DIR")

    def settings(self, setup: Setup) -> Edits:
        fields = self.server_entry(setup)
        hooks = setup.hooks(self.hook_groups(setup, "mcp__bide__.*"))
        return {
            self.folder(setup) / "settings.json": setup.chain(hooks, setup.allowing("mcp__bide__park")),
            setup.folder("", "CLAUDE_CONFIG_DIR") / ".claude.json": setup.entry("mcpServers", fields),
            **setup.skill(self.folder(setup)),
        }

    def server_entry(self, setup: Setup) -> Json:
        # Without alwaysLoad the model sees only the tools' names, and not the descriptions that teach it to park.
        return {"type": "stdio", "command": setup.server[0], "args": setup.server[1:], "alwaysLoad": True}

    def hook_groups(self, setup: Setup, tools: str) -> dict[str, list[Json]]:
        return {
            "PreToolUse": [setup.hook_group(tools), *setup.steering("Bash")],
            "SessionStart": [setup.hook_group(**_LISTENING), setup.readiness()],
            "Stop": [setup.hook_group(**_LISTENING)],
            "SessionEnd": [setup.hook_group()],
        }

    def faults(self, setup: Setup) -> Iterator[tuple[str, str]]:
        settings = setup.read(path := self.folder(setup) / "settings.json")
        if settings.get("disableAllHooks"):
            yield "its hooks are switched off, so it cannot be woken", f"Remove disableAllHooks from {path}."
        if any(name.startswith("bide@") and on for name, on in settings.get("enabledPlugins", {}).items()):
            fix = "Uninstall the plugin, or run `bide setup claude-code --remove`."
            yield "it has bide's plugin as well, and so every tool twice", fix

    def allows_only_park(self, setup: Setup) -> bool:
        return setup.allows_only_park(self.folder(setup) / "settings.json")

    def conversation(self, meta: Mapping[str, Any], stamp: Stamp | None) -> Stamp | None:
        started_as = os.environ.get("CLAUDE_CODE_SESSION_ID")
        return stamp or ({"id": started_as} if started_as else None)

    def reopening(self, route: HostRoute) -> list[str]:
        mode = _REOPENED_MODES.get(route.presence.mode, "plan")
        return ["--print", "--resume", route.conversation, "--permission-mode", mode, *route.model_option]

    def environment(self, route: HostRoute) -> dict[str, str]:
        return {"CLAUDE_CODE_MCP_STARTUP_WAIT_MS": "120000"} | route.environment_without(*_OF_THE_OLD_PROCESS)

    def hook(self, connect: Connect, approve: bool) -> int:
        event = json.load(sys.stdin)
        pid = int(os.environ.get("CLAUDE_PID", 0))
        # Its editor extension and SDK keep a session open on a stream of JSON.
        attended = os.environ.get("CLAUDE_CODE_ENTRYPOINT") == "cli" or option(pid, "--input-format") == "stream-json"
        presence = {"pid": pid, "attended": attended, "mode": event.get("permission_mode", "")}
        if event["hook_event_name"] == "PreToolUse":
            # With no permissionDecision, the call is still asked about as usual.
            arguments = stamped(event, **presence, model=event.get("model", ""))
            reply({"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": arguments}})
            return 0
        conversation = connect(event["session_id"])
        if event["hook_event_name"] == "SessionEnd":
            conversation.left(pid)
            return 0
        conversation.present(**presence)
        if not attended or not (text := conversation.listen()):
            return 0
        print(text, file=sys.stderr, flush=True)
        conversation.delivered()
        return _WAKE
