"""Reads a process's context from the kernel, and starts and reaches the spawners of `holder/spawner.py`.

Only Linux has namespaces, and only it shows another process's groups. Elsewhere all processes look alike.
"""

import asyncio
import errno
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, cast

from bide.core.version import installation
from bide.holder import confinement, limits
from bide.holder.spec import Limits
from bide.system import has_proc
from bide.system.posix import detaching

_NAMESPACES = ("mnt", "net", "pid_for_children", "user", "ipc", "uts", "cgroup")
_BOOT = "import sys; sys.path.append(sys.argv.pop(1)); from holder.spawner import main; main()"
_JOIN_SECONDS = 30.0


class Traits(NamedTuple):
    walls: tuple[str, ...] = ()  # its namespaces, root, capabilities and security label
    groups: tuple[str, ...] = ()
    filters: tuple[str, ...] = ()  # how many there are, since what seccomp and Landlock forbid cannot be read


class Program(Protocol):
    def poll(self) -> int | None: ...


def traits(pid: int) -> Traits:
    if not has_proc():
        return Traits()
    fields = confinement.status(pid)
    walls = [confinement.namespace(pid, kind) for kind in _NAMESPACES]
    with suppress(OSError):
        walls.append(os.readlink(f"/proc/{pid}/root"))
    label = confinement.read(pid, "attr/current")
    walls += [fields.get("CapEff", ""), fields.get("CapBnd", ""), "" if "unconfined" in label else label]
    groups = (fields.get("Gid", ""), fields.get("Groups", ""))
    return Traits(tuple(walls), groups, tuple(fields.get(name, "") for name in ("NoNewPrivs", "Seccomp_filters")))


def restrictions(pid: int) -> set[str]:
    return confinement.restrictions(pid)


def shares_network(pid: int) -> bool:
    """A filter that this process lacks may forbid connections, and there is no way to ask."""
    filters = [confinement.status(one).get("Seccomp_filters") for one in (pid, os.getpid())]
    with suppress(OSError):
        return filters[0] == filters[1] and os.path.samefile(f"/proc/{pid}/net/dev", "/proc/self/net/dev")
    return False


def limits_of(pid: int) -> dict[str, Any]:
    return dict(limits.of(pid))


def can_give(wanted: Mapping[str, Any], own: Mapping[str, Any], *, exactly: bool) -> bool:
    """Whether a child of this process can have those limits. Unless `exactly`, a lower hard limit will do."""
    if not has_proc():
        return True  # as nearly as it can
    ceilings = {name: hard for name, (_, hard) in own["resources"].items()}
    higher = (limits.above(pair[1 if exactly else 0], ceilings[name]) for name, pair in wanted["resources"].items())
    return wanted["nice"] >= own["nice"] and not any(higher)


# Spawners


def launch_spawner(path: str) -> str:
    """Start one in this process's context. Returns what went wrong, if anything did."""
    argv = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _BOOT, installation(), path]
    env = {name: value for name, value in os.environ.items() if name.startswith(("LD_LIBRARY_PATH", "BIDE_TEST_"))}
    try:
        child = detaching.start(argv, env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except OSError as error:
        return str(error)
    said = child.communicate()[0].decode(errors="replace").strip().rpartition("\n")[2]
    return (said or f"it exited with status {child.returncode}") if child.returncode else ""


def invite(path: str) -> socket.socket:
    with suppress(FileNotFoundError):
        os.unlink(path)
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    _in_folder(path, listener.bind)
    listener.listen(socket.SOMAXCONN)
    listener.setblocking(False)
    return listener


async def admit(listener: socket.socket, expected: Traits | None) -> None:
    """Hand the listener to the first process that connects with these traits."""
    async with asyncio.timeout(_JOIN_SECONDS):
        while True:
            with (await asyncio.get_running_loop().sock_accept(listener))[0] as spawner:
                if expected is None or _alike(traits(confinement.peer_pid(spawner)), expected):
                    socket.send_fds(spawner, [b"l"], [listener.fileno()])
                    return


def _alike(child: Traits, parent: Traits) -> bool:
    """An exec changes the effective capabilities, so they are left out."""
    return child.walls[:-3] == parent.walls[:-3] and child[1:] == parent[1:]


def is_listening(path: str) -> bool:
    """A socket of the wrong type tells, and the spawner is not woken."""
    with socket.socket(socket.AF_UNIX) as probe:
        try:
            _in_folder(path, probe.connect)
        except OSError as error:
            return error.errno == errno.EPROTOTYPE
    return False


def dismiss(path: str) -> None:
    """Commands that it has started carry on."""
    going = f"{path}.going"
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as knock:
        os.replace(path, going)
        knock.setblocking(False)
        try:
            _in_folder(going, knock.connect)
        finally:
            os.unlink(going)


def sees(spawner: str, path: str) -> bool:
    """Whether a real path leads to the same file for the spawner as for this process, as far as it exists."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection, suppress(OSError):
        connection.settimeout(_JOIN_SECONDS)
        _in_folder(spawner, connection.connect)
        while not os.path.exists(path):
            path = os.path.dirname(path)
        connection.send(b"?" + os.fsencode(path))
        found = os.stat(path)
        return connection.recv(64) == b"%d %d" % (found.st_dev, found.st_ino)
    return False


def start_program(argv: list[str], env: dict[str, str], umask: int, placing: Mapping[str, Any]) -> Program:
    """A detached process that writes to the daemon's log. `placing` has a spec's `limits` and `spawner`."""
    if "spawner" in placing:
        return _GuestProgram(placing["spawner"], {"argv": argv, "env": env, "umask": umask, "cwd": "/", **placing})
    process = detaching.start(argv, env, umask=umask)
    if "limits" in placing:
        limits.apply(cast(Limits, placing["limits"]), process.pid)  # long before Python has started in it
    return process


class _GuestProgram:
    def __init__(self, spawner: str, order: Mapping[str, object]) -> None:
        from bide.holder.guest import Guest

        with open(os.devnull, "rb") as null:
            self._guest = Guest(spawner, order, (null.fileno(), 2, 2))

    def poll(self) -> int | None:
        self._guest.listen()
        if self._guest.status is None:
            return None
        self._guest.close()
        return os.waitstatus_to_exitcode(self._guest.status)


def _in_folder(path: str, use: Callable[[str], None]) -> None:
    """A socket's address must be short."""
    folder = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        use(f"/proc/self/fd/{folder}/{os.path.basename(path)}")
    finally:
        os.close(folder)
