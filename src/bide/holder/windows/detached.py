"""Starts a process that outlives its starter and its starter's console."""

import os
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

from . import disk


def start(argv: list[str], env: Mapping[str, str] | None = None, **options: Any) -> subprocess.Popen[bytes]:
    """`options` are Popen's."""
    # A console with no window, rather than none: a program that it starts would otherwise open one.
    hidden = subprocess.CREATE_NO_WINDOW
    options = {"stdin": subprocess.DEVNULL, "env": env, "cwd": os.environ.get("SYSTEMROOT"), **options}
    try:
        return subprocess.Popen(argv, creationflags=hidden | subprocess.CREATE_BREAKAWAY_FROM_JOB, **options)
    except PermissionError:  # the starter's job lets nothing leave
        return subprocess.Popen(argv, creationflags=hidden, **options)


def main() -> None:
    """Arguments: a log, a file for the pid, and a command. This exits at once, so the command is in nobody's tree."""
    log, pid_file, *argv = sys.argv[1:]
    output = disk.open_fd(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    pid = start(argv, stdout=output, stderr=output).pid
    os.write(disk.open_fd(pid_file, os.O_WRONLY | os.O_CREAT), b"%-20d\n" % pid)
