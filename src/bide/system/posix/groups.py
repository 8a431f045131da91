"""What job control knows of a process, which psutil does not show."""

import os
import signal
import subprocess
from contextlib import suppress

from bide.holder.stat_linux import stat
from bide.system import has_proc


def in_background(pids: list[int]) -> set[int]:
    """Those that have a terminal whose input goes to another group."""
    if has_proc():
        rows = [(pid, int(fields[2]), int(fields[5])) for pid in pids if (fields := stat(pid))]
    else:
        argv = ["/bin/ps", "-o", "pid=", "-o", "pgid=", "-o", "tpgid=", "-p", ",".join(map(str, pids))]
        numbers = map(int, subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True).stdout.split())
        rows = list(zip(numbers, numbers, numbers, strict=True))
    return {pid for pid, group, foreground in rows if foreground not in (group, 0, -1)}


def stdin_of(pid: int) -> str | None:
    """What it reads from, where that can be told."""
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/fd/0")
    return None


def session_leader(pid: int) -> int:
    return os.getsid(pid)


def kill(leader: int) -> None:
    """End a process that `detaching.start` started, with those that it has started."""
    with suppress(OSError):
        os.killpg(leader, signal.SIGKILL)


def in_session(pid: int, sessions: str, leaders: set[int]) -> bool:
    """Whether a process belongs to one of the sessions in that folder, whose commands have these pids."""
    import psutil

    try:
        line = [process := psutil.Process(pid), *process.parents()]
        if not has_proc():
            return session_leader(pid) in leaders or any(above.pid in leaders for above in line)
    except (psutil.Error, OSError):
        return True
    # Orphans stay beneath their holder, which keeps its session's files open.
    folder = os.path.realpath(sessions) + "/"
    for above in line:
        with suppress(psutil.Error):
            if "holder.zygote" in " ".join(above.cmdline()) and any(
                file.path.startswith(folder) for file in above.open_files()
            ):
                return True
    return False
