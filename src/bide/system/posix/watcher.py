"""The process that starts the daemon again if it dies: a shell, blocked on a socket that only the daemon holds."""

import asyncio
import socket

from bide.system.posix import detaching

# It needs nothing of Python, so it outlasts an environment that is being installed again. It gives up after a day.
_SCRIPT = """\
marker=$1; ulimit -Sn "$2"; shift 2
read -r _
[ -e "$marker" ] || exit 0
read -r pause _ <"$marker"
pause=${pause:-1} tries=0
while [ "$tries" -lt 1500 ]; do
    command -p sleep "$pause"
    [ -e "$marker" ] || exit 0
    "$@" </dev/null && exit 0
    tries=$((tries + 1))
    [ "$pause" -lt 60 ] && pause=$((pause + 1))
done"""


class Watcher:
    """Once this process has ended, and for as long as `marker` exists, runs `argv` until it succeeds.

    The first word in the marker is how many seconds to wait first. `file_limit` is this process's first one.
    """

    def __init__(self, marker: str, argv: list[str], file_limit: int) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        with theirs:
            shell = ["/bin/sh", "-c", _SCRIPT, "bide-watcher", marker, str(file_limit)]
            self._process = detaching.start([*shell, *argv], stdin=theirs)

    async def died(self) -> None:
        await asyncio.get_running_loop().sock_recv(self._socket, 1)
        self._socket.close()
        self._process.wait()
