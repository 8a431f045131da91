"""Looks at running processes: through /proc on Linux, and through `ps` elsewhere."""

import os
import subprocess
import sys
from typing import NamedTuple


class ProcessInfo(NamedTuple):
    pid: int
    parent: int
    foreground: bool  # its terminal's input goes to its group, or it has no terminal
    argv: tuple[str, ...]


def has_proc() -> bool:
    return sys.platform == "linux" and not os.environ.get("BIDE_TEST_PORTABLE")


def ancestry(pid: int) -> list[ProcessInfo]:
    """The process, its parent, and so on. Empty if it is gone."""
    look = _from_proc if has_proc() else _from_ps().get
    line: list[ProcessInfo] = []
    while pid and len(line) < 1000 and (process := look(pid)):
        line.append(process)
        pid = 0 if process.parent == pid else process.parent
    return line


def tree(pid: int) -> list[ProcessInfo]:
    """The process and its descendants, parents first."""
    if has_proc():
        everything = filter(None, (_from_proc(int(name), argv=False) for name in os.listdir("/proc") if name.isdigit()))
    else:
        everything = filter(None, _from_ps().values())
    found: list[ProcessInfo] = []
    children: dict[int, list[ProcessInfo]] = {}
    for process in everything:
        (found if process.pid == pid else children.setdefault(process.parent, [])).append(process)
    for process in found:
        found.extend(children.pop(process.pid, ()))
    return [named for process in found if (named := process if process.argv else _from_proc(process.pid))]


def stdin_of(pid: int) -> str | None:
    """What it reads from, where that can be told."""
    try:
        return os.readlink(f"/proc/{pid}/fd/0")
    except OSError:
        return None


def _from_proc(pid: int, *, argv: bool = True) -> ProcessInfo | None:
    words: tuple[str, ...] = ()
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            state, parent, group, _, _, foreground, *_ = file.read().rpartition(b") ")[2].split()
        if argv:
            with open(f"/proc/{pid}/cmdline", "rb") as file:
                words = tuple(os.fsdecode(file.read(4096)).removesuffix("\0").split("\0"))
    except (OSError, ValueError):
        return None
    return None if state == b"Z" else ProcessInfo(pid, int(parent), foreground in (group, b"-1"), words)


def _from_ps() -> dict[int, ProcessInfo]:
    argv = ["/bin/ps", "-A", "-ww", "-o", "pid=", "-o", "ppid=", "-o", "pgid=", "-o", "tpgid=", "-o", "args="]
    try:
        listing = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return {}
    rows = [os.fsdecode(line).split() for line in listing.splitlines()]
    return {
        int(row[0]): ProcessInfo(int(row[0]), int(row[1]), row[3] in (row[2], "-1", "0"), tuple(row[4:]))
        for row in rows
        if len(row) > 4 and row[0].isdigit() and row[1].isdigit()
    }
