"""A command's processes on Linux, where the holder adopts every orphan and so has them all beneath it."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .reading_linux import reading
from .stat_linux import stat

_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl
BOOT = ""  # gVisor does not say
with suppress(OSError), open("/proc/sys/kernel/random/boot_id", "rb") as _file:
    BOOT = _file.read(8).decode()
_LISTS_CHILDREN = os.path.exists("/proc/thread-self/children")  # a kernel option, which most distributions set


def birth(pid: int) -> str:
    fields = stat(pid)
    return f"{BOOT}:{int(fields[19])}" if fields else ""


def descendants(root: int) -> list[int]:
    """This costs by the size of the tree, where a scan of /proc costs by the size of the machine."""
    found = [root]
    for pid in found:
        with suppress(OSError):  # it has just ended
            for thread in os.listdir(f"/proc/{pid}/task"):
                with suppress(OSError), open(f"/proc/{pid}/task/{thread}/children", "rb", buffering=0) as children:
                    found += map(int, children.read().split())
    return found[1:]


def adopt_orphans(enabled: bool) -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, int(enabled), 0, 0, 0)


class ProcessTree:
    exits_are_signalled = True

    def __init__(self, leader: int) -> None:
        self.birth = birth(leader)
        self._strangers: set[int] = set()
        self.reading = reading

    @staticmethod
    def prepare() -> None:
        adopt_orphans(True)

    @staticmethod
    @contextmanager
    def letting_go() -> Iterator[None]:
        """Orphans made within this block go to init, and so leave the tree."""
        adopt_orphans(False)
        try:
            yield
        finally:
            adopt_orphans(True)

    def alive(self) -> bool:
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return False
        return True

    def pids(self, *, thorough: bool = True) -> list[int]:
        """The live processes. A quick look can miss one that is being forked or adopted, or whose pid was reused."""
        if not thorough and _LISTS_CHILDREN:
            return descendants(os.getpid())
        present = {int(name) for name in os.listdir("/proc") if name.isdigit()}
        self._strangers = set() if thorough else self._strangers & present
        children: dict[int, list[int]] = {}
        dead = set()
        for pid in present - self._strangers:
            if fields := stat(pid):
                children.setdefault(int(fields[1]), []).append(pid)
                if fields[0] == b"Z" and fields[17] == b"1":  # a zombie leader may still have threads
                    dead.add(pid)
        found = list(children.pop(os.getpid(), ()))
        for pid in found:
            found.extend(children.pop(pid, ()))
        # A process whose parent exited during the scan may be ours, so it is looked at again next time.
        seen = self._strangers.union([0], *children.values())
        self._strangers.update(*(pids for parent, pids in children.items() if parent in seen))
        return [pid for pid in found if pid not in dead]
