"""Open files: locking, reading at an offset, syncing, and how many there may be."""

import os
import time
from contextlib import suppress

from bide.holder.disk import lock, open_fd, read_at, sync, sync_folder, unlock
from bide.holder.windows import users
from bide.holder.windows.api import Bool, Pointer, Text, declare, kernel32
from bide.system.windows import events

__all__ = ["lock", "open_fd", "read_at", "sync", "sync_folder", "unlock"]

_create_folder = declare(kernel32, "CreateDirectoryW", Bool, Text, Pointer)


def make_private_folder(path: str) -> None:
    try:
        _create_folder(path, users.private())
    except OSError as error:
        if not os.path.isdir(path):
            error.filename = path
            raise


def replace(draft: str, path: str) -> None:
    """Windows refuses while the file is open, and scanners and other readers have one open for moments."""
    for pause in (0.01, 0.02, 0.05, 0.1, 0.3):
        with suppress(PermissionError):
            os.replace(draft, path)
            return
        time.sleep(pause)
    os.replace(draft, path)


def name_of(fd: int) -> str | None:
    return None


def open_limit() -> int:
    return 8192  # the C library's, which cannot be changed


def raise_open_limit(wanted: int) -> None:
    pass


def note_open(fd: int) -> None:
    """An event of this name lasts as long as this process."""
    events.create(_open_name(os.getpid(), os.fstat(fd)))


def has_open(pid: int, path: str) -> bool:
    with suppress(OSError):
        return events.signal(_open_name(pid, os.stat(path)))
    return False


def _open_name(pid: int, file: os.stat_result) -> str:
    return f"open-{pid}-{file.st_ino & 0xFFFFFFFFFFFFFFFF}"
