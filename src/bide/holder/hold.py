"""Holds one command from start to exit: drains its output, feeds its input and ends its tree."""

import binascii
import fcntl
import os
import select
import signal
import socket
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from . import confinement, program, spawn, tree_posix
from . import record as records
from .enclosure import Enclosure
from .feeder import Feeder, Unsendable
from .log import LogWriter
from .peer import Message, Peer
from .record import Cause, Exit, Record

if sys.platform == "linux" and "--portable" not in sys.argv:
    from .tree_linux import ProcessTree
else:
    ProcessTree = tree_posix.ProcessTree  # type: ignore[assignment, misc]

__all__ = ["Hold", "ProcessTree"]

KILL_AFTER = 5.0
_SETTLE = 0.05  # helpers such as `tee >(…)` get this long to follow the shell out
_FIRST_CHECK, _CHATTY_CHECK, _SLOWEST_CHECK = 0.04, 0.2, 5.0
_SMALL_PIPE, _BIG_PIPE = 1 << 16, 1 << 20
_BRIEF = 0.005
_SYNC_AFTER = 2.0
_BIG_READ = 1 << 18


class Hold:
    def __init__(
        self, spec: spawn.Spec, child: spawn.Child, status: int, record: Record, home: Peer, signals: int
    ) -> None:
        self.record = record
        self._child = child
        self._status = status
        self._signals = signals
        self._peers = [home]
        self._home = home
        self._guest = child.guest
        self._tree = child.guest or ProcessTree(child.pid)
        self._synced = 0 if spec.get("synced") else None  # how much output is safe from a power cut
        self._enclosure = child.enclosure
        self._log = LogWriter(spec["folder"], spec["cap"], record, self._save)
        self._feeder = Feeder(child.input, child.terminal)
        self._streams = [fd for fd in (child.output, child.errors) if fd >= 0]
        self._buffer = memoryview(b"")  # a new one for each read of a flood would be mapped and faulted in each time
        self._errors = b""
        self._watchers: list[tuple[Peer, Message]] = []
        self._recent_keys: deque[str] = deque(maxlen=64)
        self._timers: dict[Callable[[], None], float] = {}
        self._cause: Cause = "exit"
        self._sent = 0
        self._ended: tuple[int, float] | None = None  # the wait status, and when
        self._killing_since: float | None = None
        self._check_every = _FIRST_CHECK
        self._suspect = False
        record.update({"pid": child.pid, "birth": self._tree.birth, "stdin": spec["stdin"]})
        if "pty" in spec:
            record["sizes"].append([0, *spec["pty"]])
        if "feed" in spec:
            with suppress(Unsendable):
                self._feeder.send(spec["feed"].encode(errors="replace"), eof=True)
            record["stdin"] = False
        if spec["timeout"]:
            self._after(spec["timeout"], self._time_out)
        self._touch()
        if spec.get("awaited"):
            self._save()
            self._after(_BRIEF, self._announce)  # a quick command's exit is then the only news
        else:
            self._announce()

    def run(self, listener: socket.socket) -> None:
        """Return once the exit is recorded and no process is left."""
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
            wait = min(max(min(self._timers.values()) - time.monotonic(), 0), 3600) if self._timers else None
            queued = any(peer.messages for peer in self._peers)
            readable, writable, _ = select.select(readers, writers, [], 0 if queued else wait)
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
                self._reap()
            for action in [action for action, due in self._timers.items() if due <= time.monotonic()]:
                del self._timers[action]
                action()
            for peer in self._peers:
                while peer.messages:
                    self._answer(peer, peer.messages.popleft())
            self._release_watchers()

    def close(self) -> list[Peer]:
        self._log.close()
        self._feeder.close()
        if reporter := self._enclosure or self._guest:
            reporter.close()
        for fd in {self._child.output, self._child.errors, self._child.terminal} - {-1}:
            os.close(fd)
        return self._peers

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        self._timers[action] = time.monotonic() + seconds

    def _pids(self, *, thorough: bool = True) -> list[int]:
        pids = self._tree.pids(thorough=thorough)
        return [pid for pid in pids if pid not in self._enclosure.frame] if self._enclosure else pids

    def _save(self) -> None:
        with suppress(OSError):  # a copy-on-write disk can be too full even for this; the daemon is still told
            records.write(self._status, self.record)

    def _announce(self) -> None:
        self._save()
        if not self.record["exit"] or self.record["leftovers"]:  # the last state goes out with the farewell
            for peer in self._peers:
                peer.send({"state": self.record})

    def _sync(self) -> None:
        """Not a flood, whose sync would hold the command up. The kernel is writing that out anyway."""
        with suppress(OSError):
            if self.record["size"] - (self._synced or 0) <= _BIG_PIPE:
                self._log.sync()
                self._save()
                os.fsync(self._status)
        self._synced = self.record["size"]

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
        elif fd == self._child.errors:
            self._errors = (self._errors + data)[-300:]
        else:
            self._log.append(data)
            if self._synced is not None and self._sync not in self._timers:
                self._after(_SYNC_AFTER, self._sync)
            self._touch()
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

    def _release_watchers(self) -> None:
        watchers, self._watchers = self._watchers, []
        for peer, request in watchers:
            if self.record["size"] > request["offset"]:
                peer.send({"id": request["id"], "state": self.record})
            elif not peer.closed:
                self._watchers.append((peer, request))

    # Input

    def _touch(self) -> None:
        """Note activity, after which the command is worth watching closely again."""
        self.record["activeAt"] = time.time()
        if self.record["stdin"]:
            self._check_every = _FIRST_CHECK
            due = time.monotonic() + _FIRST_CHECK
            # A chatty command is sampled a few times a second, not after every write.
            if self._timers.get(self._check_input, float("inf")) > due + _CHATTY_CHECK:
                self._timers[self._check_input] = due

    def _sample(self) -> str:
        if self._feeder.pending:
            return "busy"
        return self._tree.reading(self._pids(thorough=False), self._feeder.source)

    def _check_input(self) -> None:
        if not self.record["stdin"]:
            return
        reading = self._sample()
        # One sample can catch a program that only glances at its input, or away, so a change takes two.
        changed = (reading == "blocked") != (self.record["reading"] == "blocked")
        self._suspect = changed and not self._suspect
        if self._suspect:
            self._after(_FIRST_CHECK, self._check_input)
            return
        secret = self._feeder.secret()
        if (reading, secret) != (self.record["reading"], self.record["secret"]):
            self.record.update({"reading": reading, "secret": secret})
            self._announce()
        self._check_every = min(self._check_every * 1.5, _SLOWEST_CHECK)
        chatty = time.time() - self.record["activeAt"] < _FIRST_CHECK / 2
        self._after(_CHATTY_CHECK if chatty else self._check_every, self._check_input)

    def _write(self, request: Message) -> None:
        if request["key"] in self._recent_keys:
            return  # the reply was lost and the caller is asking again
        if not self.record["stdin"]:
            raise Unsendable("its input is closed")
        try:
            data = binascii.a2b_base64(request["data"])
            self._feeder.send(data, eof=request["eof"], checked=not request.get("person"))
        finally:
            self.record["stdin"] = self._feeder.open
        self._recent_keys.append(request["key"])
        self.record["inputKey"] = request["key"][-64:]
        # A person sends a key at a time, and the wait for the next key is not a new question.
        answer = not request.get("person") or b"\r" in data or b"\n" in data
        self.record.update({"inputs": self.record["inputs"] + answer, "reading": "busy"})
        self._suspect = False
        self._timers.pop(self._check_input, None)
        self._touch()

    # Ending

    def _signal_tree(self, number: int) -> None:
        if self._guest:
            self._guest.signal(b"tree", number)
            return
        pids = self._tree.pids() if number == signal.SIGKILL else self._pids()
        program.signal_all(pids, self._child.pid, number)

    def _kill(self, number: int, cause: Cause) -> None:
        self._reap()
        if self._killing_since is None:
            self._killing_since = time.monotonic()
            self._after(KILL_AFTER, self._kill_hard)
            if not self._ended:
                self._cause, self._sent = cause, number
        self._signal_tree(number)

    def _kill_hard(self) -> None:
        self._signal_tree(signal.SIGKILL)
        self._after(0.05 if self._may_linger() else KILL_AFTER, self._kill_hard)
        self._reap()

    def _time_out(self) -> None:
        self._reap()
        if not self._ended:
            self._kill(signal.SIGTERM, "timeout")

    def _may_linger(self) -> bool:
        """Whether the rest of the tree is still expected to go, so that the exit is not yet reported."""
        if self._killing_since is not None:
            return time.monotonic() < self._killing_since + 2 * KILL_AFTER
        return self._ended is not None and time.time() < self._ended[1] + _SETTLE

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                if reaped[0] == self._child.pid and not self._ended:
                    self._ended = (reaped[1], time.time())
        if reporter := self._enclosure or self._guest:
            reporter.listen()
            if reporter.status is not None and not self._ended:
                self._ended = (reporter.status, time.time())
        if not self._ended:
            return
        alive = self._tree.alive()
        if alive and self._may_linger():
            self._after(_SETTLE, self._reap)
            return
        leftovers = self._guest.leftovers if self._guest else len(self._pids()) if alive else 0
        if alive and self._enclosure and not leftovers:
            self._after(_SETTLE, self._reap)  # the empty sandbox is being taken down
            return
        leftovers = max(leftovers, alive)
        if alive and not self._tree.exits_are_signalled:
            self._after(1.0, self._reap)
        if self.record["exit"] and leftovers == self.record["leftovers"]:
            return
        self._drain()
        self._feeder.close()
        self.record.update({"exit": self.record["exit"] or self._exit(*self._ended), "leftovers": leftovers})
        self.record.update({"stdin": False, "reading": "busy", "secret": False})
        self._announce()

    def _exit(self, status: int, at: float) -> Exit:
        code = os.waitstatus_to_exitcode(status)
        exit_ = Exit(cause=self._cause, at=at, code=code if code >= 0 else None, signal=None)
        if code < 0:
            exit_["signal"] = -code
        elif self._cause != "exit":
            exit_["sent"] = self._sent
        if self._errors:
            exit_["error"] = self._errors.decode(errors="replace")
        return exit_

    # Requests

    def _answer(self, peer: Peer, request: Message) -> None:
        reply: Message = {"id": request.get("id"), "state": self.record}
        op = request.get("op")
        try:
            if op in ("write", "reply", "launch") and peer is not self._home and confinement.would_escape(peer.socket):
                reply["error"] = "a confined process cannot act through a command that runs outside its confinement"
            elif op == "status":
                if self.record["stdin"] and not self._suspect:
                    self._check_input()
            elif op == "watch":
                self._watchers.append((peer, request))
                return
            elif op == "write":
                self._write(request)
            elif op == "reply":
                if request["upTo"] > self.record["answered"]:
                    self.record["answered"] = request["upTo"]
                    self._feeder.send(binascii.a2b_base64(request["data"]), checked=False)
                    self._touch()
            elif op == "resize":
                spawn.set_size(self._child.terminal, request["cols"], request["rows"])
                size = [self.record["size"], request["cols"], request["rows"]]
                self.record["sizes"] = [*self.record["sizes"][-15:], size]
                self._save()
            elif op == "signal":
                if self._guest:
                    self._guest.signal(b"group", request["signal"])
                elif not self._ended:
                    os.killpg(self._child.pid, request["signal"])
            elif op == "kill":
                self._kill(request["signal"], "kill")
                self._reap()
            elif op == "launch":
                with ProcessTree.letting_go():
                    os.waitpid(program.run(request["argv"], request["env"]), 0)
            else:
                reply["error"] = f"its holder is from an older bide, which has no {op}"
        except (Unsendable, OSError) as error:
            reply["error"] = str(error)
        self.record["unsent"] = len(self._feeder.pending)
        peer.send(reply)
