"""What Claude Code's hooks and opencode's plugin run. They run at every turn, so this imports little."""

import json
import os
import subprocess
import sys
import threading
from typing import Any
from urllib.parse import urlencode

from bide.client.sync import Client
from bide.core.errors import BideError

# The argument in which a hook tells the MCP server who is calling. It is a query string, because hosts show it when
# they ask for approval, and that takes one line.
STAMP = "_bide"

_WAKE_CLAUDE = 2
_NARROWING_OPTIONS = {
    "--agent",
    "--disallowed-tools",
    "--disallowedTools",
    "--max-budget-usd",
    "--max-turns",
    "--permission-prompt-tool",
    "--restricted",
    "--setting-sources",
    "--settings",
    "--strict-mcp-config",
    "--tools",
}


def owner_of(host: str, name: str) -> str:
    return f"{host}:{name}"


def run(host: str) -> int:
    """Never exits 2 for a fault, since that would wake Claude Code, or block its call."""
    try:
        if host == "claude-code":
            return _claude(json.load(sys.stdin))
        return _opencode(json.loads(sys.stdin.readline()))
    except BideError as error:
        print(f"bide: {error}", file=sys.stderr)
    except (ValueError, LookupError, TypeError) as error:
        print(f"bide: --hook is for {host} to run, and its input was not as expected: {error!r}.", file=sys.stderr)
    return 1


def _claude(event: dict[str, Any]) -> int:
    session, pid = event["session_id"], int(os.environ.get("CLAUDE_PID", 0))
    presence = {
        "pid": pid,
        "attended": os.environ.get("CLAUDE_CODE_ENTRYPOINT") == "cli",
        "mode": event.get("permission_mode", ""),
        "restricted": any(word.partition("=")[0] in _NARROWING_OPTIONS for word in _command_line(pid)),
    }
    if event["hook_event_name"] == "PreToolUse":
        stamp = {"id": session, **presence, "model": event.get("model", "")}
        if agent := event.get("agent_id"):  # a subagent that ends its turn is finished
            stamp = {"id": f"{session}/{agent}"}
        # With no permissionDecision, the call is still asked about as usual.
        change = {"hookEventName": "PreToolUse", "updatedInput": event["tool_input"] | {STAMP: urlencode(stamp)}}
        print(json.dumps({"hookSpecificOutput": change}))
        return 0
    with Client(owner_of("claude-code", session), actor="mcp") as client:
        if event["hook_event_name"] == "SessionEnd":
            client.request("host.left", pid=pid)
            return 0
        client.request("host.present", **presence)
        if not presence["attended"] or not (batch := client.request("host.listen"))["wakes"]:
            return 0
        print(batch["text"], file=sys.stderr, flush=True)
        client.ack(*(wake["id"] for wake in batch["wakes"]))
        return _WAKE_CLAUDE


def _opencode(event: dict[str, Any]) -> int:
    """Prints a wake as a line of JSON. The plugin answers with a line once it is in, or closes stdin to give up."""
    with Client(owner_of("opencode", event["id"]), actor="mcp") as client:
        client.request("host.present", **event["presence"], restricted=False)
        if not event["listen"]:
            return 0
        answer = threading.Thread(target=lambda: sys.stdin.readline() or os._exit(0), daemon=True)
        answer.start()
        batch = client.request("host.listen")
        print(json.dumps(batch["text"]), flush=True)
        answer.join()
        client.ack(*(wake["id"] for wake in batch["wakes"]))
        return 0


def _command_line(pid: int) -> list[str]:
    try:
        if sys.platform != "linux":
            return subprocess.run(
                ["ps", "-wwo", "args=", "-p", str(pid)], capture_output=True, text=True
            ).stdout.split()
        with open(f"/proc/{pid}/cmdline", errors="replace") as words:
            return words.read().split("\0")
    except OSError:
        return []
