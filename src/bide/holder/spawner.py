"""Starts commands inside one caller's namespaces, groups and filters. That caller starts it, so it has them all.

Holders stay outside, since the caller may be unable to write to the state folder. A holder connects and sends a
command's streams, and the spawner forks a keeper for that command. `guest.py` is the holder's side.
"""

import fcntl
import json
import os
import select
import signal
import socket
import sys
import termios
from contextlib import suppress
from typing import Any

from . import confinement, limits, program, spawn
from .tree_linux import ProcessTree

_JOIN_SECONDS = 30.0
_LOOK_SECONDS = 600.0


def main() -> None:
    """Argument: the socket on which the daemon waits. It hands that over, so the spawner outlives the daemon."""
    folder, name = os.path.split(sys.argv[1])
    spawn.reset_signals()
    os.chdir(folder)  # a socket's path must be short
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as daemon:
        daemon.settimeout(_JOIN_SECONDS)
        daemon.connect(name)
        (fd,) = socket.recv_fds(daemon, 1, 1)[1]
    os.chdir("/")
    os.set_inheritable(fd, False)
    if os.fork():
        os._exit(0)  # which tells the caller that it is ready
    quiet, _ = os.pipe()  # the null device may be out of reach
    for stream in range(3):
        os.dup2(quiet, stream)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.socket(fileno=fd)
    listener.settimeout(_LOOK_SECONDS)
    while os.path.exists(sys.argv[1]):  # the daemon removes it and connects once more, when it is no longer needed
        with suppress(OSError), listener.accept()[0] as holder:
            if not confinement.would_escape(holder) and not os.fork():
                try:
                    listener.close()
                    request, fds, _, _ = socket.recv_fds(holder, 8192, 4)
                    _keep(holder, fds[0], fds[1:]) if fds else _identify(holder, request[1:])
                finally:
                    os._exit(0)


def _identify(daemon: socket.socket, path: bytes) -> None:
    """Say which file the path leads to here, if that can be read."""
    found = os.fstat(os.open(path, os.O_RDONLY)) if os.path.isfile(path) else os.stat(path)
    daemon.send(b"%d %d" % (found.st_dev, found.st_ino))


def _keep(holder: socket.socket, source: int, streams: list[int]) -> None:
    """Start one command, report its exit, pass on signals, and stay while any process of it does."""
    os.setsid()
    ProcessTree.prepare()
    exits = program.signal_pipe()
    with open(source, "rb") as file:
        order = json.load(file)
    holder.send(b"init")
    if not (command := os.fork()):
        _become(order, streams, holder)
    for fd in streams:
        os.close(fd)
    tree, sources = ProcessTree(command), [exits, holder.fileno()]
    ended = False
    while True:
        ready = select.select(sources, [], [])[0]
        if exits in ready:
            os.read(exits, 4096)
        with suppress(OSError):  # the holder may have died
            if holder.fileno() in ready and not _obey(holder, tree, command):
                sources.remove(holder.fileno())
        report = b""
        with suppress(ChildProcessError):
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                if reaped[0] == command:
                    ended, report = True, b"exit %d" % reaped[1]
        left = max(len(tree.pids()), 1) if ended and tree.alive() else 0
        with suppress(OSError):
            if ended:
                holder.send(b"left %d" % left)
            if report:
                holder.send(report)
        if ended and not left:
            return


def _obey(holder: socket.socket, tree: ProcessTree, command: int) -> bool:
    """Returns False once the holder has gone."""
    try:
        whom, _, number = holder.recv(64).partition(b" ")
    except ConnectionError:
        return False
    if whom == b"tree":
        program.signal_all(tree.pids(), command, int(number))
    elif whom == b"group":
        os.killpg(command, int(number))
    return bool(whom)


def _become(order: dict[str, Any], streams: list[int], holder: socket.socket) -> None:
    try:
        program.detach()
        os.chdir(order["cwd"])
        os.umask(order["umask"])
        if "pty" in order:
            fcntl.ioctl(streams[1], termios.TIOCSCTTY, 0)
        for number, fd in enumerate(streams):
            os.dup2(fd, number)
            os.close(fd)
        if "limits" in order:
            limits.apply(order["limits"])
        holder.send(b"command %d" % os.getpid())
    except OSError as error:
        holder.send(b"error " + str(error).encode(errors="replace")[:300])
        os._exit(126)
    try:
        os.execve(order["argv"][0], order["argv"], order["env"])
    except (OSError, ValueError) as error:
        os.write(2, f"{error}\n".encode(errors="replace"))
    finally:
        os._exit(126)
