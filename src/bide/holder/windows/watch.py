"""The daemon's watcher. `system/posix/watcher.py` says what it does."""

import _winapi
import os
import subprocess
import sys
import time
from contextlib import suppress

_TRIES, _LONGEST_PAUSE = 1500, 60  # which is about a day


def main() -> None:
    """Arguments: its name, the handle of the daemon's pipe, the marker, and the command."""
    _, pipe, marker, *argv = sys.argv[1:]
    with suppress(OSError):
        _winapi.ReadFile(int(pipe), 1)
    pause = 1
    with suppress(OSError, ValueError, IndexError), open(marker, "rb") as file:
        pause = int(file.read().split()[0])
    for _try in range(_TRIES):
        if not os.path.exists(marker):
            return
        time.sleep(pause)
        with suppress(OSError):
            if not os.path.exists(marker) or not subprocess.call(argv):
                return
        pause = min(pause + 1, _LONGEST_PAUSE)
