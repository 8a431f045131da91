"""File locks. The kernel frees them when their process dies, so a held lock is proof of life."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from bide.system import files


def try_lock(path: str) -> int | None:
    """Take the lock and return the descriptor that holds it, or None if somebody else has it."""
    fd = files.open_fd(path, os.O_RDWR | os.O_CREAT, 0o600)
    if files.lock(fd):
        return fd
    os.close(fd)
    return None


@contextmanager
def locked(path: str) -> Iterator[None]:
    """Wait for the lock, and hold it for the block."""
    with open(files.open_fd(path, os.O_RDWR | os.O_CREAT, 0o600), "rb", buffering=0) as file:
        files.lock(file.fileno(), wait=True)
        try:
            yield
        finally:
            files.unlock(file.fileno())  # closing is not enough, if another thread has forked meanwhile


def is_locked(path: str) -> bool:
    """Asking holds the lock for an instant, so whoever really wants it should try more than once."""
    try:
        fd = files.open_fd(path, os.O_RDONLY)
    except (FileNotFoundError, NotADirectoryError):
        return False
    try:
        return not files.lock(fd, shared=True)
    finally:
        os.close(fd)


def write_pid(lock: int) -> None:
    """Name this process in a lock that it has just taken, for whoever finds that held."""
    files.note_open(lock)
    os.write(lock, b"%-20d\n" % os.getpid())
