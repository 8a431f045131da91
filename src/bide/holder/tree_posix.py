"""A command's processes where orphans cannot be adopted: its process group and their descendants.

A process that leaves the group and loses its parent before it is seen is missed.
"""

import os
from contextlib import AbstractContextManager, nullcontext


def _process_table() -> list[tuple[int, int, int]]:
    """Each live process as (pid, parent, group)."""
    source, sink = os.pipe()
    argv = ["ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid=", "-o", "stat="]
    with open(source, "rb") as output:
        try:
            ps = os.posix_spawn("/bin/ps", argv, {}, file_actions=[(os.POSIX_SPAWN_DUP2, sink, 1)])
        except OSError:
            return []
        finally:
            os.close(sink)
        rows = [line.split() for line in output]
    os.waitpid(ps, 0)
    return [(int(row[0]), int(row[1]), int(row[2])) for row in rows if not row[3].startswith(b"Z")]


class ProcessTree:
    exits_are_signalled = False

    def __init__(self, leader: int) -> None:
        self.birth = ""
        self._leader = leader
        self._known: set[int] = set()

    @staticmethod
    def prepare() -> None:
        pass

    @staticmethod
    def letting_go() -> AbstractContextManager[None]:
        return nullcontext()

    def alive(self) -> bool:
        try:
            os.killpg(self._leader, 0)
        except OSError:
            if not self._known:
                return False
        return bool(self.pids())

    def pids(self, *, thorough: bool = True) -> list[int]:
        if not thorough:
            return []  # only the input check takes a quick look, and here it has nothing to look at
        table = _process_table()
        found = {pid for pid, _, group in table if group == self._leader or pid in self._known}
        while more := {pid for pid, parent, _ in table if parent in found} - found:
            found |= more
        self._known = found
        return sorted(found)

    def reading(self, pids: list[int], source: os.stat_result) -> str:
        return "unknown"
