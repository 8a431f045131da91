"""Opens, locks, reads, writes and syncs files, in the same way on every system."""

import os
import sys

__all__ = ["lock", "open_fd", "read_at", "sync", "sync_folder", "unlock", "write_at"]

if sys.platform == "win32":
    from .windows.disk import lock, open_fd, read_at, sync, sync_folder, unlock, write_at
else:
    import fcntl

    open_fd, read_at, write_at = os.open, os.pread, os.pwrite

    def lock(fd: int, *, shared: bool = False, wait: bool = False) -> bool:
        """Returns whether the lock was had."""
        try:
            fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            return False
        return True

    def unlock(fd: int) -> None:
        fcntl.flock(fd, fcntl.LOCK_UN)

    def sync(fd: int) -> None:
        """On macOS, fsync leaves the data in the drive's cache. Not every file system there can do more."""
        if command := getattr(fcntl, "F_FULLFSYNC", None):
            try:
                fcntl.fcntl(fd, command)
                return
            except OSError:
                pass
        os.fsync(fd)

    def sync_folder(path: str) -> None:
        """Make the names in it survive a power cut."""
        fd = os.open(path, os.O_RDONLY)
        try:
            sync(fd)
        finally:
            os.close(fd)
