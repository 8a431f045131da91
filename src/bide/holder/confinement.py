"""The ways in which a process is confined, by what Linux's /proc shows of it. Other systems show none."""

import _socket  # clients load this file too, and `socket` would slow their start
import os
import sys
from contextlib import suppress

from . import stat_linux

TYPE_CHECKING = False
if TYPE_CHECKING:
    from socket import socket

# The kernel gives its first namespaces these fixed numbers.
_FIRST = {"processes": ("pid", "pid:[4026531836]"), "users": ("user", "user:[4026531837]")}
_FIELDS = ("Gid", "Groups", "CapEff", "CapBnd", "NoNewPrivs", "Seccomp", "Seccomp_filters")


def read(pid: int, name: str) -> str:
    """A file in the process's folder in /proc, or nothing if that cannot be read."""
    try:
        return stat_linux.read(f"/proc/{pid}/{name}", 4096).decode(errors="replace")
    except OSError:
        return ""


def namespace(pid: int, kind: str) -> str:
    try:
        return os.readlink(f"/proc/{pid}/ns/{kind}")
    except OSError:
        return ""


def status(pid: int) -> dict[str, str]:
    """The fields that tell of groups, capabilities and filters."""
    text = read(pid, "status")
    starts = {name: at + len(name) + 3 for name in _FIELDS if (at := text.find(f"\n{name}:\t")) >= 0}
    return {name: text[start : text.find("\n", start)] for name, start in starts.items()}


def restrictions(pid: int) -> set[str]:
    """Words that mean the same after a reboot, or in a container that was started again."""
    fields = status(pid)
    found = {word for word, (kind, first) in _FIRST.items() if namespace(pid, kind) not in ("", first)}
    if fields.get("NoNewPrivs", "0") != "0":
        found.add("privileges")
    if fields.get("Seccomp", "0") != "0":
        found.add("system calls")
    # Only root may ask for the namespaces of process 1, but anybody may read these two, which differ in each.
    mounts, first_mounts = (read(one, "mountinfo").partition(" ")[0] for one in (pid, 1))
    if first_mounts and fields and mounts != first_mounts:
        found.add("files")
    with suppress(OSError):
        if os.stat(f"/proc/{pid}/net/dev").st_ino != os.stat("/proc/1/net/dev").st_ino:
            found.add("network")
    return found


def peer_pid(peer: "socket") -> int:
    """0 if the other end cannot be seen from here."""
    if sys.platform != "linux":
        return 0
    return int.from_bytes(peer.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)[:4], sys.byteorder)


def would_escape(peer: "socket") -> bool:
    """Whether the other end is confined in some way that this process is not."""
    pid = peer_pid(peer)
    return bool(pid) and not restrictions(pid) <= restrictions(os.getpid())
