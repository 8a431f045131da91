"""Open files: locking, reading at an offset, syncing, and how many there may be."""

import os
import resource
from contextlib import suppress

from bide.holder.disk import lock, open_fd, read_at, sync, sync_folder, unlock
from bide.system import LINUX

__all__ = ["lock", "open_fd", "read_at", "sync", "sync_folder", "unlock"]

replace = os.replace


def make_private_folder(path: str) -> None:
    os.makedirs(path, 0o700, exist_ok=True)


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
