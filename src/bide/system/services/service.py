"""Installs the daemon as a service of the user's, so that jobs fire after a reboot."""

import hashlib
import json
import os
import shutil
from contextlib import suppress
from typing import Any

from bide.core.errors import Refusal, shown
from bide.system import WINDOWS
from bide.system.paths import Paths, make_private
from bide.system.replacing import replace_file
from bide.system.services.base import Definition, Manager, ServiceError, answer
from bide.system.services.launchd import Launchd
from bide.system.services.logon import Logon, windowless_python
from bide.system.services.systemd import Systemd

_MANAGERS: dict[str, type[Launchd | Systemd | Logon]] = {"launchd": Launchd, "systemd": Systemd, "logon": Logon}
_PROGRAMS = {"launchd": "launchctl", "systemd": "systemctl"}
_WITHOUT = (
    "bide works without one: any bide command starts the daemon, and what fell due meanwhile fires then. "
    "To start it at boot, have cron (@reboot) or your container run `bide daemon start`."
)
_PASSING = ("TMPDIR", "XDG_SESSION_", "XDG_SEAT", "XDG_VTNR")  # these last no longer than one login


def available(paths: Paths) -> Manager:
    """This home's service under the user's manager, installed or not."""
    if WINDOWS:
        (logon := Logon(windowless_python(), _suffix(paths))).check()
        return logon
    for kind, name in _PROGRAMS.items():
        if program := shutil.which(name):
            manager = _MANAGERS[kind](os.path.abspath(program), _suffix(paths))
            try:
                manager.check()
            except ServiceError as error:
                raise ServiceError(f"no user service manager answers here: {error}. {_WITHOUT}") from None
            return manager
    raise ServiceError(f"there is no user service manager here: neither systemctl nor launchctl is found. {_WITHOUT}")


def installed(paths: Paths) -> Manager | None:
    record = _record(paths)
    try:
        return _MANAGERS[record["manager"]](
            record.get("program") or record["start"][0], record["suffix"], record["file"]
        )
    except (LookupError, TypeError):
        return None


def command(paths: Paths) -> list[str] | None:
    """What the installed service runs."""
    return _record(paths).get("command")


def define(argv: list[str], env: dict[str, str], paths: Paths) -> Definition:
    env = {name: value for name, value in env.items() if not name.startswith(_PASSING)}
    for name, value in {**env, "Python's path": argv[0], "the state folder": paths.state}.items():
        if not value.isprintable():
            raise Refusal(f"{name} is {shown(value, 200)}, and a service file cannot hold such characters. Change it.")
    return Definition(argv, env, paths.log)


def install(manager: Manager, definition: Definition, paths: Paths) -> None:
    """No daemon may be running, or the service's own would find its place taken and exit."""
    record = {
        "manager": manager.kind,
        "program": manager.program,
        "suffix": _suffix(paths),
        "file": manager.file,
        "command": definition.argv,
        "start": manager.start,
    }
    os.close(os.open(paths.log, os.O_WRONLY | os.O_CREAT, 0o600))  # launchd would make it readable by all
    _write(manager.file, manager.text(definition))
    manager.load()
    _write(paths.service, json.dumps(record).encode())


def uninstall(manager: Manager | None, paths: Paths) -> None:
    with suppress(FileNotFoundError):
        os.unlink(paths.service)
    if manager:
        manager.unload()


def stop(paths: Paths) -> None:
    if (manager := installed(paths)) and manager.stop:
        answer(*manager.stop)


def _suffix(paths: Paths) -> str:
    """Each state folder has a daemon of its own, and so a service of its own."""
    if not paths.home and not os.environ.get("XDG_STATE_HOME"):
        return ""
    return "-" + hashlib.sha256(os.fsencode(os.path.realpath(paths.state))).hexdigest()[:10]


def _record(paths: Paths) -> dict[str, Any]:
    try:
        with open(paths.service, "rb") as file:
            return dict(json.load(file))
    except (OSError, ValueError, TypeError):
        return {}


def _write(path: str, data: bytes) -> None:
    make_private(os.path.dirname(path))
    replace_file(path, data)
