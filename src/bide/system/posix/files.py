"""Open files: locking, reading at an offset, syncing, and how many there may be."""

import fcntl
import os
import resource
from contextlib import suppress

from bide.system import LINUX

read_at = os.pread


def lock(fd: int, *, shared: bool = False, wait: bool = False) -> bool:
    """Returns whether the lock was had."""
    try:
        fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return True


def unlock(fd: int) -> None:
    fcntl.flock(fd, fcntl.LOCK_UN)


def sync_folder(path: str) -> None:
    """Make the names in it survive a power cut."""
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def name_of(fd: int) -> str | None:
    """A path that leads to an open file or folder wherever it is, if this system has one."""
    return f"/proc/self/fd/{fd}" if LINUX else None


def open_limit() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def raise_open_limit(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, allowed), hard))
