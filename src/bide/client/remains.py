"""Clears the way past a daemon that was killed while one of its threads hung on a mount.

The kernel cannot end such a thread, and until the mount answers it keeps the daemon's lock and socket.
"""

import glob
import os
from contextlib import suppress

from bide.system.locks import is_locked, locked
from bide.system.paths import Paths
from bide.system.processes import is_alive


def clear(paths: Paths) -> bool:
    """Returns whether there were any."""
    if not _found(paths):
        return False
    with locked(f"{paths.daemon_lock}.clearing"):
        if _found(paths):
            for path in (paths.socket, paths.daemon_lock):
                with suppress(FileNotFoundError):
                    os.unlink(path)
    return True


def _found(paths: Paths) -> bool:
    with suppress(OSError, ValueError), open(paths.daemon_lock, "rb") as file:
        pid, lock = int(file.read()), os.path.realpath(paths.daemon_lock)
        if is_locked(lock) and not is_alive(pid):
            return any(os.readlink(link) == lock for link in glob.glob(f"/proc/{pid}/task/*/fd/*"))
    return False
