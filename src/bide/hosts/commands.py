"""Tells whether a host has a conversation open, and spells the commands that reach one."""

import os
import shlex
import sys

from bide.hosts.route import HostRoute
from bide.system.locks import is_locked

# These name the process that has gone, and would make the new one take itself for its child.
_OF_THE_OLD_PROCESS = (
    "CLAUDECODE",
    "CLAUDE_PID",
    "CLAUDE_CODE_CHILD_",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_LAUNCHED_",
    "CLAUDE_CODE_MESSAGING_",
    "CLAUDE_CODE_SESSION_",
    "OPENCODE_PID",
)
_CLAUDE_WAITS_FOR_TOOLS = {"CLAUDE_CODE_MCP_STARTUP_WAIT_MS": "120000"}
_CLAUDE_MODES = {mode: mode for mode in ("default", "plan", "dontAsk", "acceptEdits", "auto")}
_CLAUDE_MODES["bypassPermissions"] = "acceptEdits"


def birth(pid: int) -> str | None:
    """What tells a live process from others that have had its pid, or None if there is none."""
    try:
        if sys.platform != "linux":
            os.kill(pid, 0)
            return ""
        with open(f"/proc/{pid}/stat", "rb") as stat:
            state, *fields = stat.read().rpartition(b")")[2].split()
    except (OSError, OverflowError, ValueError):
        return None
    return None if state == b"Z" else fields[18].decode()


def is_present(route: HostRoute) -> bool:
    """Whether the process that last ran the conversation still has it."""
    return route.birth is not None and birth(route.presence.pid) == route.birth


def codex_has_it_loaded(route: HostRoute) -> bool:
    """`codex queue` succeeds whether or not anything will read the queue. A held writer lock means that it will."""
    env = route.place.env
    home = env.get("CODEX_HOME") or os.path.join(env.get("HOME", "/"), ".codex")
    try:
        return is_locked(os.path.join(home, "thread-writer-locks", f"{route.conversation}.lock"))
    except OSError:
        return False


def codex_queue(route: HostRoute) -> str:
    """The wake is on stdin, where it stays text."""
    return shlex.join([route.program or "codex", "queue", "--thread", route.conversation]) + ' --message "$(cat)"'


def reopening(route: HostRoute) -> str:
    """Run one more turn, with the wake on stdin. Each host's defaults may allow more than the conversation had."""
    assert route.program
    mode, model = route.presence.mode, route.presence.model
    if route.host == "codex":
        sandbox = "workspace-write" if mode in ("workspace-write", "danger-full-access") else "read-only"
        words = ["exec", "--skip-git-repo-check", "--sandbox", sandbox]
        for setting in ("network_access=false", "writable_roots=[]"):
            words += ["--config", f"sandbox_workspace_write.{setting}"]
        words += ["--config", "mcp_servers.bide.required=true"]  # or the turn may begin without bide's tools
        words += ["resume", route.conversation, "-"]
    elif route.host == "opencode":
        words = ["run", "--session", route.conversation, f"--agent={mode}"]
    else:
        words = ["--print", "--resume", route.conversation, "--permission-mode", _CLAUDE_MODES.get(mode, "plan")]
    return shlex.join([route.program, *words, *([f"--model={model}"] if model else [])])


def environment(route: HostRoute) -> dict[str, str]:
    kept = {name: value for name, value in route.place.env.items() if not name.startswith(_OF_THE_OLD_PROCESS)}
    return _CLAUDE_WAITS_FOR_TOOLS | kept if route.host == "claude-code" else kept
