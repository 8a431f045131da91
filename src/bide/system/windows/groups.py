"""Which session a process belongs to. Windows has no job control."""

import os
from collections.abc import Iterator
from contextlib import suppress

from bide.holder import record as records
from bide.holder.windows import job


def in_background(pids: list[int]) -> set[int]:
    return set()


def stdin_of(pid: int) -> str | None:
    return None


def session_leader(pid: int) -> int:
    return 0


def sessions_of(pid: int, sessions: str) -> Iterator[str]:
    """The folder of the session in `sessions` whose job has the process. A record's `birth` names its job."""
    for name in os.listdir(sessions) if os.path.isdir(sessions) else ():
        with suppress(OSError):
            record = records.load(folder := os.path.join(sessions, name))
            if record and record["birth"] and job.contains(record["birth"], pid):
                yield folder


def in_session(pid: int, sessions: str, leaders: set[int]) -> bool:
    return any(sessions_of(pid, sessions))


def kill(leader: int) -> None:
    import psutil

    with suppress(psutil.Error):
        for process in [root := psutil.Process(leader), *root.children(recursive=True)]:
            with suppress(psutil.Error):
                process.kill()
