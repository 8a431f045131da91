"""Finds the program that started this one."""

import os
import re
import sys

from bide.system import WINDOWS

_GO_BETWEENS = re.compile(r"(?:bide|cmd|pwsh|powershell|bash|sh)\.exe", re.IGNORECASE)


def starter_pid() -> int:
    """Windows has no `exec`, so a shell, bide.exe or a virtual environment's python.exe stays in between."""
    if not WINDOWS:
        return os.getppid()
    import psutil

    launcher = os.path.normcase(sys.executable) if sys.prefix != sys.base_prefix else None
    pid = psutil.Process().ppid()
    try:
        while True:
            program = (process := psutil.Process(pid)).exe()
            is_between = os.path.normcase(program) == launcher or _GO_BETWEENS.fullmatch(os.path.basename(program))
            if not is_between or not (above := process.parent()):
                return pid
            pid, launcher = above.pid, None
    except psutil.Error:
        return pid
