"""Gives a process a systemd scope of its own, where there is a user's systemd to ask.

systemd ends a scope as a whole: when a terminal closes, or when one process in it takes too much memory. At a
shutdown it sends all of one SIGTERM first, which it does not do for what a service has left running.
"""

import os
from contextlib import suppress

from bide.system import LINUX
from bide.system.services.base import answer

_CALL = ("org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager")


def separate(pid: int, name: str) -> None:
    if _may_move():
        unit = f"bide-{name}-{pid}-{os.urandom(2).hex()}.scope"
        properties = ["PIDs", "au", "1", str(pid), "CollectMode", "s", "inactive-or-failed"]
        properties += ["TasksMax", "t", str(2**64 - 1), "TimeoutStopUSec", "t", "15000000"]
        call = ("StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", "4", *properties, "0")
        answer("busctl", "--user", "--timeout=2", "call", *_CALL, *call)


def _may_move() -> bool:
    """Not out of a login's own scope, unless the user lingers: that scope outlives the login, and theirs would not."""
    if not LINUX or not os.path.isdir("/run/systemd/system"):
        return False
    from bide.system import identity

    with suppress(OSError), open("/proc/self/cgroup", encoding="utf-8") as file:
        groups = file.read()
        if f"/user@{identity.user()}.service/" in groups:
            return True
        return "/user.slice/" in groups and os.path.exists(f"/var/lib/systemd/linger/{os.environ.get('USER', '-')}")
    return False
