"""`bide daemon`."""

import os
import time
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Literal, cast

from bide.cli.show import Json, client_for, emit
from bide.client.hello import greet
from bide.client.launch import daemon_command, daemon_env, revive_daemon, start_daemon, stop_daemon
from bide.client.sync import Client
from bide.core.cleaning import visible
from bide.core.errors import BideError, Refusal
from bide.core.times import parse_duration
from bide.core.version import PROTOCOL, VERSION, installation
from bide.protocol import daemon_ops
from bide.protocol.daemon_ops import DaemonStatus
from bide.system.locks import is_locked, locked, try_lock
from bide.system.markers import remove_markers
from bide.system.paths import Paths, make_private

if TYPE_CHECKING:
    from bide.system.services.base import Manager

_ACTIONS_HELP = """\
actions:
  status     whether it is running; this never starts it
  start      any other command would start it too
  stop       commands keep running, and parks fire when it next starts
  drain      wait until no command is running
  repair     read the whole database, and rebuild it if it is damaged
  install    have systemd, launchd or Windows start it, so that parks fire after a reboot
  uninstall  go back to starting it on demand
  run        stay in the foreground, for a service manager"""
_START_SECONDS = 60.0


def define_daemon(parser: ArgumentParser) -> None:
    parser.epilog = _ACTIONS_HELP
    actions = ("status", "start", "stop", "drain", "repair", "install", "uninstall", "run")
    parser.add_argument("action", metavar="ACTION", nargs="?", choices=actions, default="status")
    parser.add_argument(
        "--take-over",
        action="store_true",
        help="start, install, repair: replace another installation's daemon and upgrade its state",
    )
    parser.add_argument("--timeout", metavar="DURATION", help="drain: give up after this long, and exit 124")
    # These two are how a client, and the watcher of a daemon that has died, start one.
    parser.add_argument("--on-demand", action="store_true", help=SUPPRESS)
    parser.add_argument("--revive", help=SUPPRESS)


def run_daemon(args: Namespace) -> int:
    client = client_for(args)
    if args.action == "run":
        from bide.daemon.main import run

        return run(client.paths, take_over=args.take_over, on_demand=args.on_demand, revived_by=args.revive)
    if args.revive:
        _revive(client.paths, args.revive)
        return 0
    if args.action in ("install", "uninstall"):
        view, text = _install(client, args.take_over) if args.action == "install" else _uninstall(client.paths)
        emit(args, view, visible(text))
        return 0
    if args.action == "repair":
        notice = _repair(client.paths, args.take_over)
        emit(args, {"rebuilt": bool(notice), "notice": notice}, visible(notice or "The database is sound."))
        return 0
    if args.action == "stop":
        stopped = stop(client.paths)
        text = _stopped_text(client.paths) if stopped else "Not running."
        emit(args, {"running": False, "stopped": stopped}, text)
        return 0
    if args.action == "start":
        start_daemon(client.paths, take_over=args.take_over)[0].close()
    if args.action == "drain":
        client.send(daemon_ops.drain(seconds=parse_duration(args.timeout, "--timeout") if args.timeout else None))
    state = status(client)
    text = f"Not running. Any other command starts it. {state['busy']} busy."
    if state["running"]:
        text = f"Running: pid {state['pid']}, bide {state['version']}, {state['busy']} busy."
    emit(args, state, text)
    return 124 if args.action == "drain" and state["busy"] else 0


def status(client: Client) -> DaemonStatus:
    if hello := _hello(client.paths):
        if hello["protocol"] == PROTOCOL:
            return client.send(daemon_ops.status())
        return cast(DaemonStatus, {"running": True, "busy": _held(client), "pendingJobs": None} | hello)
    return {"running": False, "pid": None, "version": VERSION, "busy": _held(client)}


def service_state(paths: Paths) -> Json | None:
    """What the manager says of the installed service, for `bide doctor`."""
    from bide.system.services import service

    if not (manager := service.installed(paths)):
        return None
    loaded = os.path.exists(manager.file) and manager.loaded()
    return _service_view(manager) | {"loaded": loaded, "pid": manager.pid(), "command": service.command(paths)}


def stored_fault(paths: Paths, part: Literal["database", "key"]) -> tuple[str, str] | None:
    """What is wrong with it and how to mend that, for `bide doctor`."""
    from bide.daemon import checkup

    return checkup.database_fault(paths) if part == "database" else checkup.key_fault(paths)


def stop(paths: Paths) -> bool:
    """So that it stays stopped."""
    remove_markers(paths)
    stopped = stop_daemon(paths)
    remove_markers(paths)  # one that was just starting has made its own
    if os.path.exists(paths.service):
        from bide.system.services import service

        service.stop(paths)  # a daemon that had just crashed, or had to be killed, is about to be restarted
    return stopped


def _revive(paths: Paths, marker: str) -> None:
    from bide.daemon.revival import is_needed

    if is_needed(paths):
        revive_daemon(paths, marker)


def _stopped_text(paths: Paths) -> str:
    from bide.core.settings_file import SettingsFile

    with suppress(Refusal):
        if SettingsFile(paths.config).load({}).cluster.database:
            return "Stopped. Commands keep running. Other machines fire the parks that do not need this one."
    return "Stopped. Commands keep running, and parks fire when it next starts."


def _repair(paths: Paths, take_over: bool) -> str | None:
    from bide.daemon import checkup

    if not checkup.is_damaged(paths):  # a sound one, or a newer bide's, is no reason to stop its daemon
        return None
    with no_other_starts(paths):
        stop(paths)
        if (lock := try_lock(paths.daemon_lock)) is None:
            raise BideError("a daemon is still running. Stop whatever restarts it, and try again.")
        try:
            notice = checkup.repair(paths, take_over=take_over)
        finally:
            os.close(lock)
    start_daemon(paths)[0].close()
    return notice


def _install(client: Client, take_over: bool) -> tuple[Json, str]:
    from bide.system.services import service

    paths = client.paths
    manager = service.available(paths)
    definition = service.define(daemon_command(), daemon_env(paths), paths)
    if take_over:
        start_daemon(paths, take_over=True)[0].close()
    before = _hello(paths)
    if before and before["installation"] != installation():
        raise Refusal(f"the running daemon is from {before['installation']}. To replace it, add --take-over.")
    try:
        with no_other_starts(paths):
            stop_daemon(paths)
            try:
                service.install(manager, definition, paths)
                pid = _await_service(manager, paths) if manager.start else 0
            except (BideError, OSError) as error:
                service.uninstall(manager, paths)
                raise BideError(f"the service is not installed: {error}. `bide doctor` may say more.") from None
    finally:
        if before:  # whatever became of the service, parks must go on firing
            start_daemon(paths)[0].close()
    if not pid:  # nothing manages it between logons
        connection, hello = start_daemon(paths)
        connection.close()
        pid = hello["pid"]
    view = _service_view(manager) | {"pid": pid}
    lines = [f"Installed {manager.file}.", f"The daemon (pid {pid}) now starts {manager.when}, and after a crash."]
    return view, "\n".join([*lines, gap.what, gap.fix] if (gap := manager.gap()) else lines)


def _uninstall(paths: Paths) -> tuple[Json, str]:
    from bide.system.services import service

    manager = service.installed(paths)
    if not manager:  # the state folder may have been cleared, and the record with it
        with suppress(BideError):
            manager = found if os.path.exists((found := service.available(paths)).file) else None
    running = is_locked(paths.daemon_lock)
    service.uninstall(manager, paths)
    if not manager:
        return {"installed": False, "removed": None}, "No service is installed."
    if running:
        start_daemon(paths)[0].close()
    text = f"Removed {manager.file}. After a reboot, parks and schedules wait for the next bide command."
    return {"installed": False, "removed": manager.file}, text


def _service_view(manager: "Manager") -> Json:
    gap = manager.gap()
    view = {"installed": True, "manager": manager.kind, "name": manager.name, "file": manager.file}
    return view | {"warning": gap and gap.what, "fix": gap and gap.fix}


@contextmanager
def no_other_starts(paths: Paths) -> Iterator[None]:
    """A waiting client restarts a daemon that stops, and that one would take the service's place."""
    make_private(paths.state)
    with locked(paths.start_lock):
        yield


def _await_service(manager: "Manager", paths: Paths) -> int:
    deadline, first = time.monotonic() + _START_SECONDS, None
    while not (hello := _hello(paths)):
        pid = manager.pid()
        if (first and pid != first) or time.monotonic() > deadline:
            raise BideError(f"its daemon did not start (see {paths.log})")
        first = pid
        time.sleep(0.1)
    return int(hello["pid"])


def _hello(paths: Paths) -> Json | None:
    if not (found := greet(paths)):
        return None
    found[0].close()
    return found[1]


def _held(client: Client) -> int:
    """With no daemon to ask, the sessions whose holders are alive."""
    names = os.listdir(client.paths.sessions) if os.path.isdir(client.paths.sessions) else []
    return sum(is_locked(os.path.join(client.paths.session(name), "status")) for name in names)
