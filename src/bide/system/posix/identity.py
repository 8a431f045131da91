"""Users, by the kernel's word and not their own."""

import os
import pwd
import shlex
import socket
import stat
import struct
from typing import Any, NamedTuple

from bide.system import PLATFORM

_SOL_LOCAL, _LOCAL_PEERCRED, _LOCAL_PEERPID = 0, 1, 2  # from <sys/un.h> on macOS
_XUCRED_BYTES = 76


class PeerIdentity(NamedTuple):
    user: int
    pid: int  # 0 if it cannot be told, as from another pid namespace


def user() -> int:
    return os.geteuid()


def is_root() -> bool:
    return user() == 0


def account_home() -> str:
    """The home that the user's account names, whatever HOME says. Empty if there is no account."""
    try:
        return pwd.getpwuid(user()).pw_dir
    except KeyError:
        return ""


def owns(path: str) -> bool:
    return os.stat(path).st_uid == user()


def is_planted(path: str) -> bool:
    """Whether it is another user's file, in a folder such as /tmp where anybody can make one."""
    shared = os.stat(os.path.dirname(path)).st_mode & stat.S_ISVTX
    return bool(shared) and os.lstat(path).st_uid not in (0, user())


def peer(transport: Any, platform: str = PLATFORM) -> PeerIdentity:
    """Who is at the other end of a connection."""
    sock = transport.get_extra_info("socket")
    if platform == "linux":
        pid, uid, _ = struct.unpack("iII", sock.getsockopt(socket.SOL_SOCKET, getattr(socket, "SO_PEERCRED"), 12))  # noqa: B009
        return PeerIdentity(uid, pid)
    _, uid = struct.unpack_from("II", sock.getsockopt(_SOL_LOCAL, _LOCAL_PEERCRED, _XUCRED_BYTES))
    return PeerIdentity(uid, sock.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID) if platform == "darwin" else 0)


def objection(caller: PeerIdentity | None) -> str:
    """Why this process must not serve that one, if it must not."""
    return "" if caller and caller.user == user() else "this daemon serves only its own user. Use your own BIDE_HOME."


def exposure(path: str, *, reading: bool) -> tuple[str, str] | None:
    """How others can write it, or if `reading` do anything with it, and the command that mends that."""
    mode = os.stat(path).st_mode
    if not mode & (0o077 if reading else 0o002):
        return None
    wanted = "700" if stat.S_ISDIR(mode) else "600"
    return f"has mode {stat.S_IMODE(mode):o}, which lets other users in", f"chmod {wanted} {shlex.quote(path)}"


def taking_over(path: str) -> str:
    """The command that makes it this user's."""
    return f"sudo chown -R $USER {shlex.quote(path)}"
