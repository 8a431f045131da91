"""Who is at the other end of a connection, by the kernel's word and not their own."""

import os
import socket
import struct
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bide.system import processes

_SOL_LOCAL, _LOCAL_PEERCRED, _LOCAL_PEERPID = 0, 1, 2  # from <sys/un.h> on macOS
_XUCRED_BYTES = 76


@dataclass
class PeerIdentity:
    uid: int
    pid: int  # 0 if it cannot be told, as from another pid namespace
    in_session: bool | None = None  # once that has been looked into


def identify(sock: Any, platform: str = sys.platform) -> PeerIdentity:
    if platform == "linux":
        pid, uid, _ = struct.unpack("iII", sock.getsockopt(socket.SOL_SOCKET, getattr(socket, "SO_PEERCRED"), 12))  # noqa: B009
        return PeerIdentity(uid, pid)
    _, uid = struct.unpack_from("II", sock.getsockopt(_SOL_LOCAL, _LOCAL_PEERCRED, _XUCRED_BYTES))
    return PeerIdentity(uid, sock.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID) if platform == "darwin" else 0)


def in_session(pid: int, sessions: str, leaders: set[int]) -> bool:
    """Whether a process belongs to one of the sessions in that folder, whose commands have these pids."""
    line = processes.ancestry(pid)
    if not line:
        return True  # it connected and exited, leaving the connection to a child
    if processes.has_proc():
        # Orphans stay beneath their holder, which keeps its session's files open.
        folder = os.path.realpath(sessions) + "/"
        return any(_holds(above.pid, folder) for above in line if "holder.zygote" in " ".join(above.argv))
    with suppress(OSError):
        return os.getsid(pid) in leaders or any(above.pid in leaders for above in line)
    return True


def _holds(pid: int, folder: str) -> bool:
    with suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                if os.readlink(f"/proc/{pid}/fd/{name}").startswith(folder):
                    return True
    return False
