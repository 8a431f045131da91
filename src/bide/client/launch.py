"""Starts and stops the daemon."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from bide.client.hello import greet, read_line, should_replace
from bide.core.damage import kept_aside
from bide.core.errors import DaemonError
from bide.system import detaching, files, sockets, wsl
from bide.system.locks import is_locked, locked
from bide.system.paths import Paths, make_private
from bide.system.processes import is_alive, with_arguments

_START_SECONDS, _STOP_SECONDS = 60.0, 10.0
_STARTING, _CANNOT_START = "starting the daemon", "cannot start: "
# All that the daemon needs. The rest of this caller's environment, secrets and all, is none of its business.
_KEPT_PREFIXES = ("XDG_", "LC_", "PYTHON", "BIDE_TEST_")


def start_daemon(paths: Paths, *, take_over: bool = False) -> tuple[sockets.Connection, dict[str, Any]]:
    """However many clients do this at once, one daemon starts."""
    if not take_over and not os.access(paths.state, os.W_OK) and (found := greet(paths)):
        return found  # this client could not start a better one
    try:
        make_private(paths.state)
        with locked(paths.start_lock):
            if found := greet(paths):
                if not take_over and not should_replace(found[1]):
                    return found
                found[0].close()
                stop_daemon(paths)
            known = kept_aside(paths.state)
            found = _launch(paths, ["--take-over"] if take_over else [])
            if notices := [notice for folder, notice in kept_aside(paths.state).items() if folder not in known]:
                _warn(notices[-1])
            if wsl.stops_when_idle():
                _warn(f"{wsl.WARNING} {wsl.ADVICE}")
            return found
    except OSError as error:
        cause = "not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise DaemonError(
            f"cannot start the daemon: {error.filename or paths.state}: {cause}. "
            "Set BIDE_HOME to a folder that you can write."
        ) from None


def _warn(text: str) -> None:
    import logging

    logging.getLogger("bide").warning("%s", text)  # to stderr, unless the program says otherwise


def revive_daemon(paths: Paths, marker: str) -> None:
    """One attempt, for the watcher of a daemon that has died. It never replaces a daemon."""
    with locked(paths.start_lock):
        if os.path.exists(marker):
            with suppress(_CalledOff):
                _launch(paths, ["--revive", marker], marker)[0].close()


class _CalledOff(Exception):
    pass


def stop_daemon(paths: Paths) -> bool:
    """Returns whether one was running. Commands and parks carry on, and so does its watcher."""
    deadline = time.monotonic() + 1  # its pid is written just after the lock is taken
    while is_locked(paths.daemon_lock) and not _lock_holder(paths) and time.monotonic() < deadline:
        time.sleep(0.05)
    if not is_locked(paths.daemon_lock):
        return False
    if not (pid := _lock_holder(paths)):
        _ask_to_stop(paths)
        return True
    for force in (False, True):
        detaching.stop(pid, force=force)
        if _soon(lambda: not files.has_open(pid, paths.daemon_lock) and not is_alive(pid)):
            break
    # Its last thread may still be on its way out, with the lock.
    _soon(lambda: not is_locked(paths.daemon_lock) or _lock_holder(paths))
    return True


def _lock_holder(paths: Paths) -> int:
    """The daemon's pid as this process knows it, or 0. The one in the file may be from another pid namespace."""
    if files.has_open(pid := _read_pid(paths.daemon_lock), paths.daemon_lock):
        return pid
    return next((pid for pid in with_arguments("daemon", "run") if files.has_open(pid, paths.daemon_lock)), 0)


def _ask_to_stop(paths: Paths) -> None:
    """For a daemon whose process cannot be seen from here."""
    if found := greet(paths):
        with suppress(ConnectionError), found[0] as connection:
            connection.sendall(b'{"op":"stop"}\n')
            if b'"result"' in read_line(connection):
                _soon(lambda: not is_locked(paths.daemon_lock))
    if is_locked(paths.daemon_lock):
        raise DaemonError(
            f"the daemon of {paths.state} runs on another machine or in another container, and cannot be stopped "
            "from here. Stop it there, or give this machine a BIDE_HOME of its own."
        )


def _soon(condition: Callable[[], object]) -> bool:
    deadline = time.monotonic() + _STOP_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def _launch(paths: Paths, options: list[str], marker: str = "") -> tuple[sockets.Connection, dict[str, Any]]:
    deadline = time.monotonic() + _START_SECONDS
    pid, managed_until = 0, 0.0
    if "--take-over" not in options and _start_service(paths):
        managed_until = time.monotonic() + _STOP_SECONDS
    while time.monotonic() < deadline:
        if found := greet(paths):
            return found
        # A held lock is a daemon on its way up or down, so there is only waiting to do.
        if time.monotonic() > managed_until and not is_alive(pid) and not is_locked(paths.daemon_lock):
            if pid and (complaint := _complaint(paths)):
                raise DaemonError(f"the daemon did not start: {complaint}")
            if marker and not os.path.exists(marker):
                raise _CalledOff
            if marker and pid:
                raise DaemonError("the daemon died as it started.")
            pid = _spawn(paths, options)
        waited = time.monotonic() - deadline + _START_SECONDS
        time.sleep(max(0.01, waited / 50))  # on a busy machine, looking often would hold the daemon up
    raise DaemonError(f"the daemon did not start within {_START_SECONDS:.0f} s. See {paths.log}.")


def daemon_command() -> list[str]:
    return [sys.executable, "-P", "-m", "bide", "daemon", "run"]


def daemon_env(paths: Paths) -> dict[str, str]:
    kept = detaching.KEPT_VARIABLES
    env = {name: value for name, value in os.environ.items() if name in kept or name.startswith(_KEPT_PREFIXES)}
    return env | ({"BIDE_HOME": paths.home} if paths.home else {})


def _spawn(paths: Paths, options: list[str]) -> int:
    argv = detaching.orphaning([*daemon_command(), "--on-demand", *options], paths.log, paths.start_lock)
    with suppress(OSError), open(files.open_fd(paths.log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "wb") as log:
        log.write(f"{_STARTING}\n".encode())
    if not _ask_holder(paths, argv):
        detaching.start(argv, daemon_env(paths), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).wait()
    # On a full disk the pid cannot be written down. Then this one stands in, and only the deadline ends the wait.
    return _read_pid(paths.start_lock) or os.getpid()


def _complaint(paths: Paths) -> str:
    """What a daemon that exited had to say. One that was killed, or found another running, has no complaint."""
    with open(paths.log, "rb") as log:
        log.seek(max(os.fstat(log.fileno()).st_size - 4096, 0))
        since = log.read().decode(errors="replace").rpartition(f"{_STARTING}\n")[2]
    # Headless runners write here too, so any other last line may be theirs.
    if _CANNOT_START in since:
        return since.rpartition(_CANNOT_START)[2].partition("\n")[0]
    last = since.rstrip().rpartition("\n")[2]
    return last if "Traceback" in since or last.startswith((sys.executable, "sh:", "bide:", "Fatal Python")) else ""


def _start_service(paths: Paths) -> bool:
    try:
        with open(paths.service, "rb") as file:
            command = json.load(file)["start"]
        return (
            bool(command)
            and not subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=30).returncode
        )
    except (OSError, ValueError, KeyError, subprocess.TimeoutExpired):
        return False


def _ask_holder(paths: Paths, argv: list[str]) -> bool:
    """Inside one of bide's own commands, only its holder can start a process that its kill will not reach."""
    for folder in detaching.sessions_above(paths.sessions):
        with suppress(OSError), sockets.connect(os.path.join(folder, "sock"), _START_SECONDS) as holder:
            request = {"op": "launch", "id": 1, "argv": argv, "env": daemon_env(paths)}
            holder.sendall(json.dumps(request).encode() + b"\n")
            while b'{"id":1,' not in (answer := read_line(holder)):
                pass
            return b"a confined process" not in answer  # which must start one inside its own confinement
    return False


def _read_pid(path: str) -> int:
    try:
        with open(path, "rb") as file:
            return int(file.read())
    except (OSError, ValueError):
        return 0
