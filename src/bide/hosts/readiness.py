"""Lets a hook hold back a host's first turn, which it would otherwise begin before it has bide's tools.

The server leaves a mark, which is empty until the tools have been listed.
"""

import os
import time

from bide.hosts import marks

_MARK = "tools"
_START_SECONDS = 5.0  # after which no server is coming, as when the user has switched it off
_LIST_SECONDS = 25.0  # the first listing of a new bide has to start the daemon
_REGISTER_SECONDS = 0.5  # for the host to take the list in
_POLL_SECONDS = 0.02


def note_starting() -> None:
    marks.leave(_MARK, "")


def note_listed() -> None:
    marks.leave(_MARK, "listed")
    marks.sweep()


def await_listing() -> None:
    """If the tools do not come, it waits for them only once in each run of the host."""
    began = time.monotonic()
    while (mark := _find_mark()) is None or not mark.st_size:
        if time.monotonic() - began > (_LIST_SECONDS if mark else _START_SECONDS):
            marks.leave(_MARK, "given up")
            return
        time.sleep(_POLL_SECONDS)
    if abs(time.time() - mark.st_mtime) < _REGISTER_SECONDS:
        time.sleep(_REGISTER_SECONDS)


def _find_mark() -> os.stat_result | None:
    try:
        return os.stat(marks.path(_MARK))
    except OSError:
        return None
