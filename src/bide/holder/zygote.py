"""Forks holders for the daemon, and gives each holder its commands.

The daemon sends the zygote one end of a socket pair, and a new holder then listens on it. After a command
that ended cleanly, a holder whose daemon is still there takes another, which saves a fork.
"""

import gc
import os
import resource
import select
import signal
import socket
import sys
import time
from contextlib import suppress

from . import program, spawn
from . import record as records
from .hold import Hold, ProcessTree, listen
from .holding import claim, note_failed_start
from .peer import Peer
from .spec import Spec
from .stat_linux import runs_of, threads_of

_REHEARSALS = 8  # Python 3.11 specialises a function on its eighth call


def main() -> None:
    """Arguments: the descriptor of the daemon's socket, the open-file limit that commands get, and a folder to make."""
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (int(sys.argv[2]), hard_limit))
    spawn.reset_signals()
    with suppress(OSError):
        _rehearse(f"{sys.argv[3]}{os.getpid()}")
        _rehearse_input_check()
    serve(socket.socket(fileno=int(sys.argv[1])))


def serve(daemon: socket.socket) -> None:
    spawn.reset_signals()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # A collection would write to every object's header, and so copy pages that holders could share.
    gc.freeze()
    while fds := _next_connection(daemon):
        try:
            forked = not os.fork()
        except OSError:
            forked = False  # the daemon sees its connection close, and tries again
        if forked:
            daemon.close()
            try:
                _serve(fds[0])
            except Exception as error:
                os.write(2, f"holder {os.getpid()} broke: {error!r}\n".encode(errors="replace"))
            finally:
                os._exit(0)
        os.close(fds[0])


def _next_connection(daemon: socket.socket) -> list[int]:
    """macOS discards a socket in flight once its sender closes it, so the sender keeps it until this answers."""
    fds: list[int] = []
    with suppress(ConnectionError):
        if fds := socket.recv_fds(daemon, 1, 1)[1]:
            daemon.send(b"k")
    return fds


def _rehearse(folder: str) -> None:
    """Hold a trivial command. What Python caches and rewrites on first use is then shared by every holder."""
    spec = Spec(
        folder=folder, argv=["/bin/sh", "-c", ":"], env={}, cwd="/", umask=0o077, timeout=5, cap=4096, stdin=True
    )
    signals, (ours, theirs) = program.signal_pipe(), socket.socketpair()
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


def _rehearse_input_check() -> None:
    """The trivial command ends before it can be seen to wait."""
    stdin, feed = os.pipe()
    try:
        pid = program.run(["/bin/sh", "-c", "read _"], {}, [(stdin, 0)])
        tree = ProcessTree(pid)
        for _ in range(3 * _REHEARSALS):  # the first looks may find it still starting
            runs_of(threads_of(pids := tree.pids(thorough=False)))
            tree.reading(pids, os.fstat(feed))
    finally:
        os.close(stdin)
        os.close(feed)
    os.waitpid(pid, 0)


def _serve(fd: int) -> None:
    os.setsid()
    os.set_inheritable(fd, False)
    ProcessTree.prepare()
    signals = program.signal_pipe()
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


def _hold(spec: Spec, home: Peer, signals: int) -> None:
    record = records.blank(time.time())
    peers = [home]
    status = -1
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            status = records.open_status(spec["folder"])
            claim(status, spec, home)
            if "replaces" in spec:
                with suppress(FileNotFoundError):
                    os.unlink(os.path.join(spec["folder"], records.SOCKET))
            listen(listener, spec["folder"])
            records.write(status, record)
            if spec.get("synced"):
                records.sync(status, spec["folder"])
            child = spawn.start(spec)
        except Exception as error:
            note_failed_start(status, record, spec, error)
        else:
            try:
                hold = Hold(spec, child, status, record, home, signals)
                hold.run(listener)
            except Exception as error:
                record["trouble"] = repr(error)[:300]
                records.write(status, record)
                raise
            peers = hold.close()
    os.chdir("/")
    if status >= 0:
        os.close(status)
    for peer in peers:
        peer.send({"state": record, "done": True})
        if peer is not home:
            peer.close()
