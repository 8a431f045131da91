"""Ends what a dead holder left running. Without the holder, only the command's own session can be found."""

import os
import signal
import sys
from contextlib import suppress

from .record import Record

if sys.platform == "linux":
    from .stat_linux import stat
    from .tree_linux import birth


def kill_strays(record: Record) -> int:
    """Returns how many were killed. Nothing is, unless the pid is provably still the command's."""
    if sys.platform != "linux" or not record["birth"]:
        return 0
    leader = record["pid"]
    if birth(leader) != record["birth"]:
        return 0
    table = {int(name): fields for name in os.listdir("/proc") if name.isdigit() and (fields := stat(int(name)))}
    doomed = {pid for pid, fields in table.items() if int(fields[3]) == leader}
    while children := {pid for pid, fields in table.items() if int(fields[1]) in doomed} - doomed:
        doomed |= children
    for pid in doomed:
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)
    return len(doomed)
