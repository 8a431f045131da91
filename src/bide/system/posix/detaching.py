"""Starts processes that outlive their starter and its terminal."""

import os
import signal
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from bide.holder.stat_linux import stat
from bide.system import PLATFORM

KEPT_VARIABLES = ("HOME", "PATH", "LANG", "TMPDIR", "USER", "LOGNAME", "LD_LIBRARY_PATH")  # for the daemon
# The shell exits at once, which leaves the daemon a child of init and its starter with nothing to reap.
_ORPHAN = 'log=$1 pid=$2; shift 2; umask 077; "$@" </dev/null >>"$log" 2>&1 & echo $! >"$pid"'


def start(argv: list[str], env: Mapping[str, str] | None = None, **options: Any) -> subprocess.Popen[bytes]:
    """A child with no terminal, that keeps no folder busy. `options` are Popen's."""
    options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.Popen(argv, env=env, cwd="/", start_new_session=True, **options)


def orphaning(argv: list[str], log: str, pid_file: str) -> list[str]:
    """A command that starts `argv` with its output in the log, writes down its pid, and exits."""
    return ["/bin/sh", "-c", _ORPHAN, "sh", log, pid_file, *argv]


def sessions_above(sessions: str) -> Iterator[str]:
    """The folder of each session in `sessions` that this process may be running in."""
    sessions, pid = os.path.realpath(sessions), os.getppid()
    while pid > 1 and (fields := stat(pid)):
        with suppress(OSError):
            if os.path.dirname(folder := os.readlink(f"/proc/{pid}/cwd")) == sessions:  # a holder sits there
                yield folder
        pid = int(fields[1])


def become_daemon() -> None:
    """Drop what was inherited. Whoever started this may be waiting for the end of a pipe, for one."""
    os.umask(0o077)
    os.chdir("/")
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for name in os.listdir("/dev/fd"):
        with suppress(OSError):
            if int(name) > 2 and os.get_inheritable(int(name)):
                os.close(int(name))
    if PLATFORM == "darwin":
        from bide.system import macos

        macos.leave_login_session()


def stop(pid: int, *, force: bool) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL if force else signal.SIGTERM)
