"""Looks at real processes."""

import os
import signal
import subprocess
from contextlib import suppress


def _ps(*arguments):
    env = {"PATH": os.environ["PATH"]}  # or it would carry the test's mark, and find itself
    return subprocess.run(["ps", *arguments], env=env, capture_output=True, text=True, errors="replace").stdout


def alive(pid):
    state = _ps("-o", "stat=", "-p", str(pid)).strip()
    return bool(state) and not state.startswith("Z")


def parent(pid):
    return int(_ps("-o", "ppid=", "-p", str(pid)))


def marked(mark):
    """The live processes whose environment holds this text: those that one test started."""
    lines = _ps("axeww", "-o", "pid=,stat=,command=").splitlines()
    rows = [line.split(None, 2) for line in lines if mark in line]
    return [int(pid) for pid, state, _ in rows if not state.startswith("Z") and int(pid) != os.getpid()]


def kill(*pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
