"""A command's processes where orphans cannot be adopted: those in its session, and their descendants.

A process that leaves the session and loses its parent before it is seen is missed.
"""

import os
import time
from contextlib import AbstractContextManager, nullcontext, suppress

BORN_BY = "by:"  # a birth is a time by which the command had started. Whatever has its pid later started after that.
_PRECISION = 2.0  # `ps` gives an age in whole seconds
_TRUSTED_SECONDS = 10.0

Table = dict[int, tuple[int, float]]


def process_table() -> Table:
    """The parent and the starting time of each live process."""
    source, sink = os.pipe()
    argv = ["ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "etime=", "-o", "stat="]
    now = time.time()
    with open(source, "rb") as output:
        try:
            ps = os.posix_spawn("/bin/ps", argv, {}, file_actions=[(os.POSIX_SPAWN_DUP2, sink, 1)])
        except OSError:
            return {}
        finally:
            os.close(sink)
        rows = [line.split() for line in output]
    os.waitpid(ps, 0)
    return {int(row[0]): (int(row[1]), now - _seconds(row[2])) for row in rows if not row[-1].startswith(b"Z")}


def is_same(table: Table, pid: int, born_by: float) -> bool:
    return pid in table and table[pid][1] <= born_by + _PRECISION


def members(table: Table, leader: int, known: set[int]) -> set[int]:
    found = set(known)
    for pid in table:
        with suppress(OSError):
            if os.getsid(pid) == leader:
                found.add(pid)
    while more := {pid for pid, (parent, _) in table.items() if parent in found} - found:
        found |= more
    return found


def _seconds(age: bytes) -> int:
    """From [[DAYS-]HOURS:]MINUTES:SECONDS."""
    parts = age.replace(b"-", b":").split(b":")[::-1]
    return sum(int(part) * (1, 60, 3600, 86400)[at] for at, part in enumerate(parts[:4]) if part.isdigit())


class ProcessTree:
    exits_are_signalled = False

    def __init__(self, leader: int) -> None:
        self.birth = f"{BORN_BY}{time.time():.0f}"
        self._leader = leader
        self._known: set[int] = set()
        self._looked_at = 0.0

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

    def seems_unchanged(self) -> bool:
        """A look that costs no process: whether all that were found a short while ago are still there."""
        try:
            for pid in self._known:
                os.kill(pid, 0)
        except OSError:
            return False
        return bool(self._known) and 0 < time.time() - self._looked_at < _TRUSTED_SECONDS

    def pids(self, *, thorough: bool = True) -> list[int]:
        if not thorough:
            return []  # only the input check takes a quick look, and here it has nothing to look at
        table = process_table()
        still = {pid for pid in self._known if is_same(table, pid, self._looked_at)}
        self._known, self._looked_at = members(table, self._leader, still), time.time()
        return sorted(self._known)

    def reading(self, pids: list[int], source: os.stat_result) -> str:
        return "unknown"
