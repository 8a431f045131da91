"""Holds one command from start to exit: drains its output, feeds its input and ends its job."""

import _winapi
import errno
import time

from ..holding import FLOOD, KILL_AFTER, SETTLE, Holding
from ..record import Record
from ..spec import Spec
from . import console, detached
from .spawn import Child
from .streams import Feeder, Listener, Peer, Stream

_SIGINT, _SIGKILL, _SIGBREAK = 2, 9, 21
_INTERRUPTED = 0xC000013A  # the exit code of a program that Ctrl-C ended
_TERMINATED = 0xE0B1DE09  # bide's own, for one that it terminated
_MOST_PEERS = 24  # one wait takes 64 events, and each peer has up to two
_LAST_OUTPUT_SECONDS = 2.0


def wait(events: list[int], seconds: float | None) -> None:
    _winapi.WaitForMultipleObjects(events, False, _winapi.INFINITE if seconds is None else int(seconds * 1000 + 0.999))


class Hold(Holding[Peer, Feeder]):
    def __init__(self, spec: Spec, child: Child, status: int, record: Record, home: Peer) -> None:
        self._child = child
        self._output = Stream(child.output)
        self._streams = [self._output, *([Stream(child.errors)] if child.errors else [])]
        feeder = Feeder(child.input, terminal=bool(child.terminal))
        record.update({"pid": child.pid, "birth": child.job.name})
        super().__init__(spec, status, record, home, feeder)
        if child.terminal and not spec["stdin"]:
            feeder.send(b"", eof=True)

    def run(self, listener: Listener) -> list[Peer]:
        """Return, with those who are connected, once the exit is recorded and no process is left."""
        while True:
            if len(self._peers) < _MOST_PEERS and (arrived := listener.accept()):
                self._peers.append(arrived)
            for peer in self._peers:
                peer.receive()
                peer.flush()
            self._feeder.flush()
            self._read()
            if not self._ended and self._has_exited():
                self._reap()
            self._attend()
            self._peers = [peer for peer in self._peers if not peer.closed]
            if self.record["exit"] and not self.record["leftovers"]:
                self._log.close()
                return self._peers
            events = [event for source in (*self._streams, *self._peers, self._feeder) for event in source.events()]
            events += listener.events() if len(self._peers) < _MOST_PEERS else []
            wait(events if self._ended else [*events, self._child.process], self._patience())

    def _read(self) -> int:
        count = 0
        for stream in self._streams:
            if data := stream.read():
                (self._keep if stream is self._output else self._keep_errors)(data)
                count += len(data)
        return count

    def _drain(self, *, to_end: bool) -> None:
        """Read what the command wrote before it exited. A survivor that writes for ever cannot hold this up."""
        if to_end and self._child.terminal:
            self._child.terminal.close()
        budget, deadline = 2 * FLOOD, time.monotonic() + (_LAST_OUTPUT_SECONDS if to_end else SETTLE)
        while (budget := budget - self._read()) > 0 and (left := deadline - time.monotonic()) > 0:
            if not (events := [event for stream in self._streams for event in stream.events()]):
                return
            wait(events, left)

    def _sample(self) -> str:
        return "busy" if self._feeder.pending else "unknown"

    def _has_exited(self) -> bool:
        return _winapi.WaitForSingleObject(self._child.process, 0) == _winapi.WAIT_OBJECT_0

    def _reap(self) -> None:
        if not self._ended and self._has_exited():
            self._ended = (_winapi.GetExitCodeProcess(self._child.process), time.time())
            if self._killing_since is not None:
                self._after(KILL_AFTER / 5, self._kill_hard)  # the shell has waited for all that heard Ctrl-C
        if not self._ended:
            return
        leftovers = len(self._child.job.running())
        if leftovers and self._may_linger():
            self._after(SETTLE, self._reap)
            return
        if leftovers:
            self._after(1.0, self._reap)
        if self.record["exit"] and leftovers == self.record["leftovers"]:
            return
        self._drain(to_end=not leftovers)
        code, at = self._ended
        if code in (_INTERRUPTED, _TERMINATED):
            self._report_exit(None, self._sent or _SIGINT if code == _INTERRUPTED else _SIGKILL, at, leftovers)
        else:
            self._report_exit(code - (1 << 32) if code >> 31 else code, None, at, leftovers)  # as PowerShell shows it

    def _signal_tree(self, number: int) -> None:
        """Ctrl-C is the one way to ask a console's programs to end."""
        if number == _SIGKILL or not self._press(console.CTRL_C):
            self._child.job.terminate(_TERMINATED)

    def _signal_command(self, number: int) -> None:
        if number not in (_SIGINT, _SIGBREAK):
            self._child.job.terminate(_TERMINATED)
        elif not self._ended and not self._press(console.CTRL_C if number == _SIGINT else console.CTRL_BREAK):
            raise OSError(errno.ENOTTY, "it has left its console, so no key can reach it")

    def _press(self, key: int) -> bool:
        try:
            if self._child.terminal:
                self._child.terminal.press(key, self._child.pid)
            else:
                console.press(key)
        except OSError:
            return False
        return True

    def _resize(self, cols: int, rows: int) -> None:
        if self._child.terminal:
            self._child.terminal.resize(cols, rows)

    def _launch(self, argv: list[str], env: dict[str, str]) -> None:
        detached.start(argv, env).wait()
