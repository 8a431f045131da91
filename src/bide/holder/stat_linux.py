"""One process's line in Linux's process table."""

from __future__ import annotations

import os


def stat(pid: int) -> list[bytes] | None:
    """The fields of /proc/PID/stat from the third on: state, parent, group, session and so on."""
    try:
        fd = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
        try:
            return os.read(fd, 1024).rpartition(b") ")[2].split() or None
        finally:
            os.close(fd)
    except OSError:
        return None
