"""What Linux's process table says of a process and its threads."""

from __future__ import annotations

import os


def stat(pid: int) -> list[bytes] | None:
    """The fields of /proc/PID/stat from the third on: state, parent, group, session and so on."""
    try:
        return read(f"/proc/{pid}/stat", 1024).rpartition(b") ")[2].split() or None
    except OSError:
        return None


def threads_of(pids: list[int]) -> list[str]:
    """Their folders in /proc, or none if any of the processes has gone."""
    try:
        return [f"/proc/{pid}/task/{thread}" for pid in pids for thread in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def runs_of(threads: list[str]) -> list[bytes]:
    """How long and how often each has run. Empty if one has gone, or the kernel does not count."""
    try:
        runs = [read(f"{thread}/schedstat") for thread in threads]
    except OSError:
        return []
    return [] if b"0 0 0\n" in runs else runs


def read(path: str, size: int = 512, offset: int = 0) -> bytes:
    fd = os.open(path, os.O_RDONLY)
    try:
        return os.pread(fd, size, offset)
    finally:
        os.close(fd)
