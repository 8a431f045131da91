"""Lets a hook hold back a host's first turn, which it would otherwise begin before it has bide's tools.

The MCP server and the hook are children of the same host. The server keeps a file named for that host's pid, which is
empty until the tools have been listed.
"""

import os
import time
from contextlib import suppress

from bide.system.paths import Paths, make_private

_START_SECONDS = 5.0  # after which no server is coming, as when the user has switched it off
_LIST_SECONDS = 25.0  # the first listing of a new bide has to start the daemon
_REGISTER_SECONDS = 0.5  # for the host to take the list in
_POLL_SECONDS = 0.02


def note_starting() -> None:
    _mark(b"")


def note_listed() -> None:
    _mark(b"listed")
    from bide.system import processes

    with suppress(OSError, ValueError):
        for name in os.listdir(_folder()):
            if not processes.is_alive(int(name)):
                os.unlink(os.path.join(_folder(), name))


def await_listing() -> None:
    """If the tools do not come, it waits for them only once in each run of the host."""
    began = time.monotonic()
    while (mark := _find_mark()) is None or not mark.st_size:
        if time.monotonic() - began > (_LIST_SECONDS if mark else _START_SECONDS):
            _mark(b"given up")
            return
        time.sleep(_POLL_SECONDS)
    if abs(time.time() - mark.st_mtime) < _REGISTER_SECONDS:
        time.sleep(_REGISTER_SECONDS)


def _find_mark() -> os.stat_result | None:
    try:
        return os.stat(os.path.join(_folder(), str(os.getppid())))
    except OSError:
        return None


def _mark(state: bytes) -> None:
    with suppress(OSError):
        make_private(_folder())
        with open(os.path.join(_folder(), str(os.getppid())), "wb") as file:
            file.write(state)


def _folder() -> str:
    return os.path.join(Paths().state, "mcp-listed")
