"""Ends what a dead holder left running. Without the holder, only the command's own session can be found."""

import os
import sys
from contextlib import suppress

from .record import Record

if sys.platform != "win32":
    from signal import SIGKILL

    from . import tree_posix
if sys.platform == "linux":
    from .stat_linux import stat
    from .tree_linux import birth


def kill_strays(record: Record) -> int:
    """Returns how many were killed. Nothing is, unless the pid is provably still the command's."""
    doomed: set[int] = set()
    if sys.platform != "win32":  # where a command ends with its holder
        leader, born = record["pid"], record["birth"]
        if born.startswith(tree_posix.BORN_BY):
            table, born_by = tree_posix.process_table(), float(born.removeprefix(tree_posix.BORN_BY))
            if tree_posix.is_same(table, leader, born_by):
                doomed = tree_posix.members(table, leader, set())
        elif sys.platform == "linux" and born and birth(leader) == born:
            pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
            table = {pid: (int(fields[1]), 0) for pid in pids if (fields := stat(pid))}
            doomed = tree_posix.members(table, leader, set())
        for pid in doomed:
            with suppress(OSError):
                os.kill(pid, SIGKILL)
    return len(doomed)
