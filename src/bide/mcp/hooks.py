"""`bide mcp --hook` and `--steer`, which hosts run at every turn, so this imports little."""

import json
import os
import sys

from bide.core.errors import BideError
from bide.hosts.base import HookLink, Host, WakeableHost, owner_of, reply

_STEER_SECONDS = 8.0


def run(host: WakeableHost, approve: bool) -> int:
    """Never exits 2 for a fault, since that would wake Claude Code, or block its call."""

    def connect(conversation: str) -> HookLink:
        from bide.mcp.link import Link

        return Link(owner_of(host.name, conversation))

    try:
        return host.hook(connect, approve)
    except (BideError, OSError) as error:
        print(f"bide: {error}", file=sys.stderr)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        print(f"bide: --hook is for {host.name} to run, and its input was not as expected: {error!r}.", file=sys.stderr)
    return 1


def steer(host: Host) -> int:
    """Turn back a command that only waits. If anything goes wrong, the command runs."""
    try:
        event = json.loads(sys.stdin.buffer.read())
        if "sleep" in (command := host.shell_command(event)).lower():
            from bide.hosts.steering import advice

            if (reason := advice(command)) and _can_park():
                reply(host.denial(event, reason))
    except Exception as error:
        print(f"bide: the command was not looked at: {error}", file=sys.stderr)
    return 0


def _can_park() -> bool:
    import threading

    from bide.mcp import listing

    timer = threading.Timer(_STEER_SECONDS, os._exit, [0])
    timer.daemon = True
    timer.start()
    return any(tool["name"] == "park" for tool in listing.fetch(os.getcwd()))
