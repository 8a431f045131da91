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


def note_open(fd: int) -> None:
    """For `has_open`, on a system that does not show which files a process has."""


def has_open(pid: int, path: str) -> bool:
    """Proof that a pid found in a lock file is that lock's holder, and not a number from another machine."""
    if LINUX:  # psutil would look at each of its files, and one may be on a mount that hangs
        with suppress(OSError):
            for fd in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    named = os.readlink(link := f"/proc/{pid}/fd/{fd}").endswith(os.path.basename(path))
                    if named and os.path.samefile(link, path):
                        return True
        return False
    import psutil

    with suppress(psutil.Error, OSError, ValueError):
        return any(os.path.realpath(path) == file.path for file in psutil.Process(pid).open_files())
    return False
