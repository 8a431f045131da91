"""On Windows all callers look alike, since the daemon refuses one with fewer rights than its own."""

import subprocess
from collections.abc import Mapping
from typing import Any, NamedTuple

from bide.system.windows import detaching
from bide.system.windows.sockets import Connection

_NO_SPAWNERS = "Windows has no namespaces to start a command in"


class Traits(NamedTuple):
    walls: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    filters: tuple[str, ...] = ()


def traits(pid: int) -> Traits:
    return Traits()


def restrictions(pid: int) -> set[str]:
    return set()


def shares_network(pid: int) -> bool:
    return True


def limits_of(pid: int) -> dict[str, Any]:
    return {"resources": {}, "nice": 0}


def can_give(wanted: Mapping[str, Any], own: Mapping[str, Any], *, exactly: bool) -> bool:
    return True


def launch_spawner(path: str) -> str:
    return _NO_SPAWNERS


def invite(path: str) -> Connection:
    raise OSError(_NO_SPAWNERS)


async def admit(listener: Connection, expected: Traits | None) -> None:
    raise OSError(_NO_SPAWNERS)


def is_listening(path: str) -> bool:
    return False


def dismiss(path: str) -> None:
    pass


def sees(spawner: str, path: str) -> bool:
    return False


def start_program(
    argv: list[str], env: dict[str, str], umask: int, placing: Mapping[str, Any]
) -> subprocess.Popen[bytes]:
    return detaching.start(argv, env)
