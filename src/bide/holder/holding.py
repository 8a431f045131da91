"""What a holder does on every system: it keeps the record, the log and the timers, and answers the daemon."""

import binascii
import os
import signal
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, Protocol, TypeVar

from . import disk
from . import record as records
from .feeding import Unsendable
from .log import LogWriter
from .record import Cause, Exit, Message, Record
from .spec import Spec

KILL_AFTER = 5.0
SETTLE = 0.05  # helpers such as `tee >(…)` get this long to follow the shell out
FLOOD = 1 << 20
_FIRST_CHECK, _CHATTY_CHECK, _SLOWEST_CHECK = 0.04, 0.2, 30.0
_BRIEF = 0.005
_SYNC_AFTER = 2.0
_SIGKILL = 9


class AnyPeer(Protocol):
    closed: bool
    messages: deque[Message]

    def send(self, message: Message) -> None: ...

    def receive(self) -> None: ...


class AnyFeeder(Protocol):
    open: bool
    pending: bytearray

    def send(self, data: bytes, *, eof: bool = False, checked: bool = True) -> None: ...

    def secret(self) -> bool: ...

    def close(self) -> None: ...


_Peer = TypeVar("_Peer", bound=AnyPeer)
_Feeder = TypeVar("_Feeder", bound=AnyFeeder)


def claim(status: int, spec: Spec, home: AnyPeer) -> None:
    """Take the session's lock, or exit if this order to start it is no longer the one that counts."""
    while True:
        locked = disk.lock(status)
        if os.fstat(status).st_size:
            found = records.read(status)
            if not found or found.get("unstarted", "") != spec.get("replaces"):
                os._exit(0)
        if locked:
            break
        time.sleep(0.001)
    if spec.get("repeated"):
        home.receive()
        if home.closed:
            os._exit(0)  # the next daemon forgets this session, and its caller asks again


def note_failed_start(status: int, record: Record, spec: Spec, error: Exception) -> None:
    reason = (str(error) if isinstance(error, (OSError, ValueError)) else repr(error))[:300]
    if getattr(error, "errno", None) in records.SHORTAGES:
        record.update({"unstarted": spec.get("replaces") or os.urandom(8).hex(), "trouble": reason})
    else:
        record["exit"] = Exit(cause="spawn", at=time.time(), code=None, signal=None, error=reason)
    with suppress(OSError):
        records.write(status, record)


class Holding(ABC, Generic[_Peer, _Feeder]):
    def __init__(self, spec: Spec, status: int, record: Record, home: _Peer, feeder: _Feeder) -> None:
        """The record has the command's pid and birth."""
        self.record = record
        self._status = status
        self._peers = [home]
        self._feeder = feeder
        self._synced = 0 if spec.get("synced") else None  # how much output is safe from a power cut
        self._log = LogWriter(spec["folder"], spec["cap"], record, self._save)
        self._errors = b""
        self._watchers: list[tuple[_Peer, Message]] = []
        self._recent_keys: deque[str] = deque(maxlen=64)
        self._timers: dict[Callable[[], None], float] = {}
        self._cause: Cause = "exit"
        self._sent = 0
        self._ended: tuple[int, float] | None = None  # the system's exit status, and when
        self._killing_since: float | None = None
        self._check_every = _FIRST_CHECK
        self._suspect = False
        self._pausable = spec.get("pausable", False)
        self._paused: tuple[_Peer, float] | None = None  # who has stopped the timeout, and what is left of it
        record["stdin"] = spec["stdin"]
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

    @abstractmethod
    def _sample(self) -> str:
        """Whether the command is reading its input, as a record says it."""

    @abstractmethod
    def _signal_tree(self, number: int) -> None: ...

    @abstractmethod
    def _signal_command(self, number: int) -> None: ...

    @abstractmethod
    def _resize(self, cols: int, rows: int) -> None: ...

    @abstractmethod
    def _launch(self, argv: list[str], env: dict[str, str]) -> None:
        """Run a program outside the command's tree, and wait for it."""

    @abstractmethod
    def _reap(self) -> None:
        """Look for the exit, and for what the command has left."""

    def _is_confined(self, peer: _Peer) -> bool:
        return False

    def _mend_folder(self) -> None:
        """Make it again if somebody has deleted it, where the system allows that of open files."""

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        self._timers[action] = time.monotonic() + seconds

    def _patience(self) -> float | None:
        """How long to wait for something to happen."""
        if any(peer.messages for peer in self._peers):
            return 0
        return min(max(min(self._timers.values()) - time.monotonic(), 0), 3600) if self._timers else None

    def _attend(self) -> None:
        """Do what is due, and answer what has been asked."""
        if self._paused and self._paused[0].closed:
            self._pause_timeout(None)
        for action in [action for action, due in self._timers.items() if due <= time.monotonic()]:
            del self._timers[action]
            action()
        for peer in self._peers:
            while peer.messages:
                self._answer(peer, peer.messages.popleft())
        self._release_watchers()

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
            if self.record["size"] - (self._synced or 0) <= FLOOD:
                self._log.sync()
                self._save()
                disk.sync(self._status)
        self._synced = self.record["size"]

    # Output

    def _keep(self, data: "bytes | memoryview") -> None:
        self._log.append(data)
        self.record["outputAt"] = time.time()
        if self._synced is not None and self._sync not in self._timers:
            self._after(_SYNC_AFTER, self._sync)
        self._touch()

    def _keep_errors(self, data: "bytes | memoryview") -> None:
        self._errors = (self._errors + data)[-300:]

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

    def _kill(self, number: int, cause: Cause) -> None:
        self._reap()
        if self._killing_since is None:
            self._killing_since = time.monotonic()
            self._after(KILL_AFTER, self._kill_hard)
            if not self._ended:
                self._cause, self._sent = cause, number
        self._signal_tree(number)

    def _kill_hard(self) -> None:
        self._signal_tree(_SIGKILL)
        self._after(0.05 if self._may_linger() else KILL_AFTER, self._kill_hard)
        self._reap()

    def _time_out(self) -> None:
        self._reap()
        if not self._ended:
            self._kill(signal.SIGTERM, "timeout")

    def _pause_timeout(self, peer: "_Peer | None") -> None:
        """It stands still until this is called with None, or the peer goes."""
        if self._paused:
            self._after(self._paused[1], self._time_out)
            self._paused = None
        if peer and self._pausable and self._time_out in self._timers:
            self._paused = peer, self._timers.pop(self._time_out) - time.monotonic()

    def _may_linger(self) -> bool:
        """Whether the rest of the tree is still expected to go, so that the exit is not yet reported."""
        if self._killing_since is not None:
            return time.monotonic() < self._killing_since + 2 * KILL_AFTER
        return self._ended is not None and time.time() < self._ended[1] + SETTLE

    def _report_exit(self, code: "int | None", number: "int | None", at: float, leftovers: int) -> None:
        """It ended with this code, or by the signal with this number."""
        exit_ = Exit(cause=self._cause, at=at, code=code, signal=number)
        if not number and self._cause != "exit":
            exit_["sent"] = self._sent
        if self._errors:
            exit_["error"] = self._errors.decode(errors="replace")
        self._feeder.close()
        self.record.update({"exit": self.record["exit"] or exit_, "leftovers": leftovers})
        self.record.update({"stdin": False, "reading": "busy", "secret": False})
        self._announce()

    # Requests

    def _answer(self, peer: _Peer, request: Message) -> None:
        reply: Message = {"id": request.get("id"), "state": self.record}
        op = request.get("op")
        try:
            if op in ("write", "reply", "launch") and self._is_confined(peer):
                reply["error"] = "a confined process cannot act through a command that runs outside its confinement"
            elif op == "status":
                self._mend_folder()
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
                    if request["data"]:
                        self.record["reading"], self._suspect = "busy", False  # it may have been waiting for this
                    self._touch()
            elif op == "resize":
                self._resize(request["cols"], request["rows"])
                size = [self.record["size"], request["cols"], request["rows"]]
                self.record["sizes"] = [*self.record["sizes"][-15:], size]
                self._save()
            elif op == "pause":
                self._pause_timeout(peer if request["paused"] else None)
            elif op == "signal":
                self._signal_command(request["signal"])
            elif op == "kill":
                self._kill(request["signal"], "kill")
                self._reap()
            elif op == "launch":
                self._launch(request["argv"], request["env"])
            else:
                reply["error"] = f"its holder is from an older bide, which has no {op}"
        except (Unsendable, OSError) as error:
            reply["error"] = str(error)
        self.record["unsent"] = len(self._feeder.pending)
        peer.send(reply)
