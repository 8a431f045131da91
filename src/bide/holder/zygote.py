"""Forks holders for the daemon, and gives each holder its commands.

The daemon sends the zygote one end of a socket pair, and a new holder then listens on it. After a command
that ended cleanly, a holder whose daemon is still there takes another, which saves a fork.
"""

import _signal  # type: ignore[import-not-found]
import fcntl
import gc
import os
import resource
import select
import signal
import socket
import sys
import time
from contextlib import suppress

from . import record as records
from . import spawn
from .hold import Hold, ProcessTree
from .peer import Peer

_REHEARSALS = 8  # Python 3.11 specialises a function on its eighth call


def main() -> None:
    """Arguments: the descriptor of the daemon's socket, the open-file limit that commands get, and a folder to make."""
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (int(sys.argv[2]), hard_limit))
    spawn.reset_signals()
    with suppress(OSError):
        _rehearse(f"{sys.argv[3]}{os.getpid()}")
    serve(socket.socket(fileno=int(sys.argv[1])))


def serve(daemon: socket.socket) -> None:
    spawn.reset_signals()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # A collection would write to every object's header, and so copy pages that holders could share.
    gc.freeze()
    while fds := socket.recv_fds(daemon, 1, 1)[1]:
        if not os.fork():
            daemon.close()
            try:
                _serve(fds[0])
            except Exception as error:
                os.write(2, f"holder {os.getpid()} broke: {error!r}\n".encode(errors="replace"))
            finally:
                os._exit(0)
        os.close(fds[0])


def _rehearse(folder: str) -> None:
    """Hold a trivial command. What Python caches and rewrites on first use is then shared by every holder."""
    spec = spawn.Spec(
        folder=folder, argv=["/bin/sh", "-c", ":"], env={}, cwd="/", umask=0o077, timeout=5, cap=4096, stdin=True
    )
    signals, (ours, theirs) = _signal_pipe(), socket.socketpair()
    try:
        for _ in range(_REHEARSALS):
            theirs.send(b'{"op":"status"}\n')
            _hold(spec, Peer(ours), signals)
            for name in os.listdir(folder):
                os.unlink(os.path.join(folder, name))
        os.rmdir(folder)
    finally:
        for fd in (signal.set_wakeup_fd(-1), signals, ours.detach(), theirs.detach()):
            os.close(fd)


def _signal_pipe() -> int:
    """A descriptor from which the number of each SIGCHLD and SIGTERM can be read."""
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        _signal.signal(number, _note)  # signal.signal goes through an enum, which costs each holder 100 KB
    return signals


def _note(*_: object) -> None:
    """Python writes to the signal pipe only for a signal that has a handler."""


def _serve(fd: int) -> None:
    os.setsid()
    os.set_inheritable(fd, False)
    ProcessTree.prepare()
    signals = _signal_pipe()
    home = Peer(socket.socket(fileno=fd))
    while not home.closed:
        if home.messages:
            # Anything but a start was meant for the command before, and the daemon knows that it has ended.
            if (request := home.messages.popleft()).get("op") == "start":
                _hold(request["spec"], home, signals)
            continue
        readable, writable, _ = select.select([home.fileno(), signals], [home] if home.unsent else [], [])
        if signals in readable and signal.SIGTERM in os.read(signals, 4096):
            return
        if writable:
            home.flush()
        if not home.closed and home.fileno() in readable:
            home.receive()


def _hold(spec: spawn.Spec, home: Peer, signals: int) -> None:
    record = records.blank(time.time())
    peers = [home]
    status = -1
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            status = records.open_status(spec["folder"])
            fcntl.flock(status, fcntl.LOCK_EX)
            if os.fstat(status).st_size:
                # A restarted daemon came first, and has written this command off as never started.
                os._exit(0)
            os.chdir(spec["folder"])  # a socket's path must be short
            listener.bind(records.SOCKET)
            os.chmod(records.SOCKET, 0o600)
            listener.listen()
            records.write(status, record)
            child = spawn.start(spec)
        except (OSError, ValueError) as error:
            reason = str(error)[:300]
            record["exit"] = records.Exit(cause="spawn", at=time.time(), code=None, signal=None, error=reason)
            with suppress(OSError):
                records.write(status, record)
        else:
            hold = Hold(spec, child, status, record, home, signals)
            hold.run(listener)
            peers = hold.close()
    os.chdir("/")
    if status >= 0:
        os.close(status)
    for peer in peers:
        peer.send({"state": record, "done": True})
        if peer is not home:
            peer.close()
