"""Looks at running processes. psutil takes 39 ms to import, so each function loads it for itself."""

import os
import sys
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from bide.holder.stat_linux import stat
from bide.system import LINUX, groups

if sys.platform == "win32":
    from bide.holder.windows import life


class ProcessInfo(NamedTuple):
    pid: int
    parent: int
    foreground: bool  # its terminal's input goes to its group, or it has no terminal
    argv: tuple[str, ...]


def birth(pid: int) -> str | None:
    """What tells a live process from others that have had its pid, or None if there is none.

    A zombie is not live: in a container, nothing may ever reap it.
    """
    if sys.platform == "win32":
        return life.birth(pid)
    if LINUX:  # in ticks since boot, as routes store it. psutil's time moves when the clock is set.
        fields = stat(pid)
        return fields[19].decode() if fields and fields[0] != b"Z" else None
    import psutil

    with suppress(psutil.Error, OverflowError, ValueError):
        if pid and (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            return str(hash(process))  # of the pid and a start time that setting the clock leaves alone
    return None


def hide_arguments(title: str) -> None:
    """Have listings of processes show this instead of this process's command line."""
    os.environ["SPT_NOENV"] = "1"  # or the library takes the room of the environment too, as others see that
    from setproctitle import setproctitle

    setproctitle(title)
    del os.environ["SPT_NOENV"]


@cache
def boot() -> str:
    """Differs after each start of the machine. Where there is no boot id, also after the clock has been set."""
    if sys.platform == "win32":
        return life.boot()
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id", encoding="utf-8") as file:
        return file.read(8)
    import psutil

    return str(round(psutil.boot_time()))


def is_alive(pid: int, born: str = "") -> bool:
    """Whether the process with this `birth` still runs. With no birth, any process with the pid will do."""
    now = birth(pid)
    return now is not None and born in ("", now)


def with_arguments(*words: str) -> list[int]:
    """The processes whose command lines hold all of these."""
    import psutil

    return [found.pid for found in psutil.process_iter(["cmdline"]) if set(words) <= set(found.info["cmdline"] or ())]


def command_line(pid: int) -> list[str]:
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(pid).cmdline()
    return []


def executable(pid: int) -> str:
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(pid).exe()
    return ""


def working_directory(pid: int) -> str:
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(pid).cwd()
    return ""


def tree(pid: int) -> list[ProcessInfo]:
    """The process and its descendants, a generation at a time. Empty if it is gone."""
    import psutil

    try:
        members = [root := psutil.Process(pid), *root.children(recursive=True)]
    except psutil.Error:
        return []
    background = groups.in_background([member.pid for member in members])
    found: list[ProcessInfo] = []
    depth: dict[int, int] = {}
    for member in members:
        with suppress(psutil.Error):  # it has just ended
            argv = tuple(member.cmdline()) or ("",)
            found.append(ProcessInfo(member.pid, member.ppid(), member.pid not in background, argv))
            depth[member.pid] = depth.get(found[-1].parent, 0) + 1
    return sorted(found, key=lambda process: depth[process.pid])


def in_session(pid: int, sessions: str, leaders: set[int]) -> bool:
    """One that connected and exited, leaving the connection to a child, counts as being in one."""
    return not is_alive(pid) or groups.in_session(pid, sessions, leaders)
