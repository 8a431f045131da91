"""Holds one command from start to exit: drains its output, feeds its input and ends its tree."""

import fcntl
import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress

from . import confinement, disk, program, spawn, tree_posix
from . import record as records
from .enclosure import Enclosure
from .feeder import Feeder
from .holding import FLOOD, SETTLE, Holding
from .peer import Peer
from .record import Cause, Record
from .spec import Spec
from .stat_linux import runs_of, threads_of

if sys.platform == "linux" and "--portable" not in sys.argv:
    from .tree_linux import ProcessTree
else:
    ProcessTree = tree_posix.ProcessTree  # type: ignore[assignment, misc]

__all__ = ["Hold", "ProcessTree", "listen"]

_SMALL_PIPE, _BIG_PIPE = 1 << 16, FLOOD
_BIG_READ = 1 << 18
_HANG_UP_AFTER = 0.15


def listen(listener: socket.socket, folder: str) -> None:
    os.chdir(folder)  # a socket's path must be short
    listener.bind(records.SOCKET)
    os.chmod(records.SOCKET, 0o600)
    listener.listen()


class Hold(Holding[Peer, Feeder]):
    def __init__(self, spec: Spec, child: spawn.Child, status: int, record: Record, home: Peer, signals: int) -> None:
        self._child = child
        self._folder = spec["folder"]
        self._listener = -1
        self._signals = signals
        self._home = home
        self._guest = child.guest
        self._tree = child.guest or ProcessTree(child.pid)
        self._enclosure = child.enclosure
        self._streams = [fd for fd in (child.output, child.errors) if fd >= 0]
        self._still_reading = False
        self._threads: list[str] = []
        self._sampled_at: tuple[float, list[bytes]] | None = None
        self._reading = "busy"
        self._buffer = memoryview(b"")  # a new one for each read of a flood would be mapped and faulted in each time
        record.update({"pid": child.pid, "birth": self._tree.birth})
        super().__init__(spec, status, record, home, Feeder(child.input, child.terminal))

    def run(self, listener: socket.socket) -> None:
        """Return once the exit is recorded and no process is left."""
        self._listener = listener.fileno()
        while not self.record["exit"] or self.record["leftovers"]:
            self._peers = [peer for peer in self._peers if not peer.closed]
            readers: list[int | Peer | socket.socket | Enclosure] = [self._signals, listener, *self._streams]
            readers += self._peers
            if self._enclosure and self._enclosure.open:
                readers.append(self._enclosure)
            if self._guest and self._guest.open:
                readers.append(self._guest.fileno())
            writers: list[int | Peer] = [peer for peer in self._peers if peer.unsent]
            if self._feeder.pending:
                writers.append(self._feeder.fd)
            readable, writable, _ = select.select(readers, writers, [], self._patience())
            for sink in writable:
                (sink if isinstance(sink, Peer) else self._feeder).flush()
            for source in readable:
                if isinstance(source, Peer):
                    source.receive()
                elif isinstance(source, socket.socket):
                    self._peers.append(Peer(source.accept()[0]))
                elif isinstance(source, Enclosure) or (self._guest and source == self._guest.fileno()):
                    self._reap()
                elif source in self._streams:
                    self._read(source)
            if self._signals in readable:
                if signal.SIGTERM in os.read(self._signals, 4096):
                    self._kill(signal.SIGTERM, "exit")
                # Where the tree is read from `ps`, each look would otherwise set off the next.
                if self._tree.exits_are_signalled or not self._ended:
                    self._reap()
            self._attend()

    def close(self) -> list[Peer]:
        self._log.close()
        self._feeder.close()
        if reporter := self._enclosure or self._guest:
            reporter.close()
        for fd in {self._child.output, self._child.errors, self._child.terminal} - {-1}:
            os.close(fd)
        return self._peers

    def _pids(self, *, thorough: bool = True) -> list[int]:
        pids = self._tree.pids(thorough=thorough)
        return [pid for pid in pids if pid not in self._enclosure.frame] if self._enclosure else pids

    # Output

    def _read(self, fd: int) -> int:
        try:
            data: bytes | memoryview = (
                self._buffer[: os.readv(fd, [self._buffer])] if self._buffer else os.read(fd, _SMALL_PIPE)
            )
        except BlockingIOError:
            return 0
        except OSError:
            data = b""
        if not data:
            self._streams.remove(fd)
            if fd == self._child.output:
                self.record["outputClosed"] = True
                if self.record["exit"]:
                    self._announce()
        elif fd == self._child.errors:
            self._keep_errors(data)
        else:
            self._keep(data)
            if not self._buffer and (len(data) == _SMALL_PIPE or self.record["size"] > _BIG_PIPE):
                # Only for a flood: this takes memory, and big pipes count against a quota for all the user's programs.
                self._buffer = memoryview(bytearray(_BIG_READ))
                with suppress(OSError, AttributeError):
                    fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, _BIG_PIPE)
        return len(data)

    def _drain(self) -> None:
        """Read what the command wrote before it exited. A survivor that writes for ever cannot hold this up."""
        for fd in list(self._streams):
            budget = 2 * _BIG_PIPE
            while budget > 0 and (count := self._read(fd)):
                budget -= count

    # Input

    def _sample(self) -> str:
        if self._feeder.pending:
            return "busy"
        active, runs = self.record["activeAt"], runs_of(self._threads)
        if runs and (active, runs) == self._sampled_at:
            return self._reading  # no thread has run since, so none can have changed what it waits for
        pids = self._pids(thorough=False)
        known, self._threads = self._threads, threads_of(pids)
        self._sampled_at = (active, runs) if known == self._threads else None
        self._reading = self._tree.reading(pids, self._feeder.source)
        return self._reading

    # Ending

    def _kill(self, number: int, cause: Cause) -> None:
        super()._kill(number, cause)
        if number == signal.SIGTERM and self.record["stdin"]:
            self._after(_HANG_UP_AFTER, self._hang_up)

    def _hang_up(self) -> None:
        """An interactive shell ignores TERM and goes back to its prompt. One that is clearing up is left to finish."""
        if self._ended or not self.record["stdin"]:
            return
        reading = self._sample() == "blocked"
        if reading and self._still_reading:
            self._signal_tree(signal.SIGHUP)
        else:
            self._after(_HANG_UP_AFTER, self._hang_up)
        self._still_reading = reading

    def _signal_tree(self, number: int) -> None:
        if self._guest:
            self._guest.signal(b"tree", number)
            return
        pids = self._tree.pids() if number == signal.SIGKILL else self._pids()
        program.signal_all(pids, self._child.pid, number)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                if reaped[0] == self._child.pid and not self._ended:
                    self._ended = (reaped[1], time.time())
                elif self._killing_since is None and os.waitstatus_to_exitcode(reaped[1]) == -signal.SIGHUP:
                    self.record["hungUp"] = self.record.get("hungUp", 0) + 1
        if reporter := self._enclosure or self._guest:
            reporter.listen()
            if reporter.status is not None and not self._ended:
                self._ended = (reporter.status, time.time())
        if not self._ended:
            return
        alive = self._tree.alive()
        if alive and self._may_linger():
            self._after(SETTLE, self._reap)
            return
        leftovers = self._guest.leftovers if self._guest else len(self._pids()) if alive else 0
        if alive and self._enclosure and not leftovers:
            self._after(SETTLE, self._reap)  # the empty sandbox is being taken down
            return
        leftovers = max(leftovers, alive)
        if alive and not self._tree.exits_are_signalled:
            self._after(1.0, self._look_again)
        if self.record["exit"] and leftovers == self.record["leftovers"]:
            return
        self._drain()
        code = os.waitstatus_to_exitcode(self._ended[0])
        self._report_exit(code if code >= 0 else None, -code if code < 0 else None, self._ended[1], leftovers)

    def _look_again(self) -> None:
        if isinstance(self._tree, tree_posix.ProcessTree) and self._tree.seems_unchanged():
            self._after(1.0, self._look_again)
        else:
            self._reap()

    # Requests

    def _is_confined(self, peer: Peer) -> bool:
        return peer is not self._home and confinement.would_escape(peer.socket)

    def _mend_folder(self) -> None:
        if os.path.exists(os.path.join(self._folder, records.STATUS)):
            return
        with suppress(OSError), socket.socket(socket.AF_UNIX) as listener:
            status = records.open_status(self._folder)
            os.dup2(status, self._status, inheritable=False)
            os.close(status)
            disk.lock(self._status, wait=True)
            self._log.start_again()
            self._save()
            listen(listener, self._folder)
            os.dup2(listener.fileno(), self._listener, inheritable=False)

    def _resize(self, cols: int, rows: int) -> None:
        spawn.set_size(self._child.terminal, cols, rows)

    def _signal_command(self, number: int) -> None:
        if self._guest:
            self._guest.signal(b"group", number)
        elif not self._ended:
            os.killpg(self._child.pid, number)

    def _launch(self, argv: list[str], env: dict[str, str]) -> None:
        with ProcessTree.letting_go():
            os.waitpid(program.run(argv, env), 0)
