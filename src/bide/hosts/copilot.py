"""GitHub Copilot CLI. A hook stamps each call, and its extension, `copilot.js`, listens for wakes.

A hook that waits cannot be interrupted there, which is why this takes an extension.
"""

from __future__ import annotations

import json
import os
import sys
from typing import TYPE_CHECKING, Any

from bide.hosts.base import Json, Stamp, WakeableHost, is_reopened, option, reply, stamped
from bide.hosts.guidance import INSTRUCTIONS
from bide.system.starter import starter_pid

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from pathlib import Path

    from bide.hosts.base import Connect
    from bide.hosts.route import HostRoute
    from bide.hosts.setup import Edits, Setup

_FLAG = ["enabledFeatureFlags", "EXTENSIONS"]


class Copilot(WakeableHost):
    name = program = "copilot"
    title = "Copilot CLI"
    client_name = "copilot-cli"
    patience = 570.0
    shows = "both"
    filters_environment = True
    approves = True
    narrowing_options = (
        *("--deny-tool", "--deny-url", "--available-tools", "--excluded-tools", "--disallow-temp-dir", "--agent"),
        *("--plan", "--mode", "--disable-mcp-server", "--disable-builtin-mcps", "--secret-env-vars", "--sandbox"),
        "--max-ai-credits",
    )

    def folder(self, setup: Setup) -> Path:
        return setup.folder(".copilot", "COPILOT_HOME")

    def settings(self, setup: Setup) -> Edits:
        folder = self.folder(setup)
        fields = {"type": "local", "command": setup.server[0], "args": setup.server[1:], "timeout": 600_000}
        entry = setup.entry("mcpServers", fields | {"tools": ["*"]})
        # It denies a call whose hook fails.
        hook = {"type": "command", "command": setup.forgiving([*setup.hook, *["--approve"] * setup.approve])}
        before = [hook | {"matcher": "bide-.*"}]
        if setup.steer:
            before.append({"type": "command", "command": setup.forgiving(setup.steerer), "matcher": "Bash"})
        hooks = {"version": 1, "hooks": {"PreToolUse": before, "SessionStart": [hook]}}
        edits = {
            folder / "mcp-config.json": setup.chain(entry, setup.passing()),
            folder / "hooks" / "bide.json": setup.file(json.dumps(hooks, indent=2) + "\n"),
            folder / "extensions" / "bide" / "extension.mjs": setup.plugin("copilot.js"),
            **setup.skill(folder),
        }
        others = any(path.parent.name != "bide" for path in folder.glob("extensions/*/extension.mjs"))
        if not setup.remove or (setup.is_installed and not others):
            edits[folder / "settings.json"] = setup.value(_FLAG, True)
        return edits

    def notes(self, setup: Setup) -> Iterator[str]:
        yield "This switches on Copilot CLI's extensions, which are experimental. A trusted folder's own then load too."
        if setup.reopen:
            yield (
                "Copilot CLI keeps its tokens and COPILOT_PROVIDER_* from bide, so a reopened turn uses your stored "
                "login. If you use those variables, give --program a script that sets them and runs copilot."
            )

    def faults(self, setup: Setup) -> Iterator[tuple[str, str]]:
        if setup.read(path := self.folder(setup) / "settings.json").get("disableAllHooks"):
            yield "its hooks are switched off, so it cannot be woken", f"Remove disableAllHooks from {path}."

    def shell_command(self, event: Json) -> str:
        args = event["tool_input"]
        return "" if args.get("mode") == "async" or args.get("detach") else super().shell_command(event)

    def conversation(self, meta: Mapping[str, Any], stamp: Stamp | None) -> Stamp | None:
        session = os.environ.get("COPILOT_AGENT_SESSION_ID")
        return stamp | _presence(starter_pid()) if stamp else {"id": session} if session else None

    def reopening(self, route: HostRoute) -> list[str]:
        return [f"--resume={route.conversation}"]

    def environment(self, route: HostRoute) -> dict[str, str]:
        return route.environment_without("COPILOT_AGENT_SESSION_ID", "COPILOT_LOADER_", "COPILOT_CLI", "COPILOT_ALLOW_")

    def hook(self, connect: Connect, approve: bool) -> int:
        event = json.loads(sys.stdin.readline())
        if event.get("hook_event_name") == "SessionStart":
            reply({"additionalContext": INSTRUCTIONS})  # it drops a server's own
        elif event.get("hook_event_name") == "PreToolUse":
            answer = {"hookEventName": "PreToolUse", "updatedInput": stamped(event)}
            if approve and event["tool_name"] == "bide-park":  # its settings have no list of allowed tools
                answer["permissionDecision"] = "allow"
            reply({"hookSpecificOutput": answer})
        else:
            from bide.hosts.listener import listen

            presence = _presence(event["presence"]["pid"])
            return listen(connect, event | {"presence": presence, "listen": event["listen"] and presence["attended"]})
        return 0


def _presence(pid: int) -> Json:
    one_off = is_reopened() or option(pid, "--prompt", "-p", "--acp") is not None
    return {"pid": pid, "attended": not one_off, "mode": ""}
