"""Starts processes that outlive their starter and its console."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from bide.core.version import installation
from bide.holder.windows import detached
from bide.system.windows import groups, signals

# Without these, Python finds no home and no temporary folder, and cannot use the network.
KEPT_VARIABLES = (
    *("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATH", "PATHEXT", "TEMP", "TMP", "USERNAME", "USERPROFILE"),
    *("APPDATA", "LOCALAPPDATA", "PROGRAMDATA", "PROGRAMFILES"),
)


def start(argv: list[str], env: Mapping[str, str] | None = None, **options: Any) -> subprocess.Popen[bytes]:
    options.pop("umask", None)
    return detached.start(argv, env, **{"stdout": 1, "stderr": 2, **options})


def holder_command(module: str) -> list[str]:
    """Runs a module of `holder/windows`. A virtual environment's python.exe is only a launcher."""
    boot = f"import sys; sys.path.append(sys.argv.pop(1)); from holder.windows.{module} import main; main()"
    return [getattr(sys, "_base_executable", sys.executable), "-I", "-S", "-X", "utf8", "-c", boot, installation()]


def orphaning(argv: list[str], log: str, pid_file: str) -> list[str]:
    return [*holder_command("detached"), log, pid_file, *argv]


def sessions_above(sessions: str) -> Iterator[str]:
    return groups.sessions_of(os.getpid(), sessions)


def become_daemon() -> None:
    os.chdir(os.environ.get("SYSTEMROOT", os.sep))  # a folder that is some process's own cannot be deleted


def stop(pid: int, *, force: bool) -> None:
    if force or not signals.ask_to_end(pid):
        with suppress(OSError):
            os.kill(pid, signal.SIGTERM)  # which terminates it
