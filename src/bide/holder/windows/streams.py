"""The holder's ends of pipes. None of them ever blocks: each gives the events that the holder waits on."""

import _winapi
import json
from collections import deque
from contextlib import suppress

from ..feeding import Unsendable, check_room
from ..record import Message, encode
from . import pipes, users

_PIECE = 1 << 16


class Stream:
    def __init__(self, handle: int) -> None:
        self.closed = False
        self.pending = bytearray()  # what is yet to be written
        self._handle = handle
        self._reading: _winapi.Overlapped | None = None
        self._writing: _winapi.Overlapped | None = None

    def events(self) -> list[int]:
        return [operation.event for operation in (self._reading, self._writing) if operation]

    def read(self) -> bytes:
        """What has arrived, if anything. The next read is then under way."""
        data = b""
        try:
            if self._reading and pipes.finished(self._reading) is not None:
                data, self._reading = self._reading.getbuffer() or b"", None
            if not self._reading and not self.closed:
                self._reading = _winapi.ReadFile(self._handle, _PIECE, overlapped=True)[0]
        except OSError:
            self.close()
        return data

    def flush(self) -> bool:
        """Write what fits. Returns False if the other end has closed."""
        try:
            while self.pending:
                self._writing = self._writing or _winapi.WriteFile(self._handle, bytes(self.pending[:_PIECE]), True)[0]
                if (count := pipes.finished(self._writing)) is None:
                    break
                del self.pending[:count]
                self._writing = None
        except OSError:
            self.close()
            return False
        return True

    def close(self) -> None:
        if self.closed:
            return
        for operation in filter(None, (self._reading, self._writing)):
            with suppress(OSError):
                operation.cancel()
                operation.GetOverlappedResult(True)
        self.closed, self._reading, self._writing = True, None, None
        self.pending.clear()
        _winapi.CloseHandle(self._handle)


class Peer(Stream):
    """One connection to the holder, in JSON lines."""

    def __init__(self, handle: int) -> None:
        super().__init__(handle)
        self.messages: deque[Message] = deque()
        self._partial = bytearray()

    def receive(self) -> None:
        self._partial += (data := self.read())
        if b"\n" in data:
            *lines, self._partial = self._partial.split(b"\n")
            try:
                self.messages.extend(json.loads(line) for line in lines)
            except ValueError:
                self.close()

    def send(self, message: Message) -> None:
        if not self.closed:
            self.pending += encode(message).encode() + b"\n"
            self.flush()


class Feeder(Stream):
    """Feeds a command its input."""

    def __init__(self, handle: int, *, terminal: bool) -> None:
        super().__init__(handle)
        self.open, self.closed = bool(handle), not handle
        self._terminal = terminal

    def secret(self) -> bool:
        return False  # a console does not tell its host that it has stopped echoing

    def send(self, data: bytes, *, eof: bool = False, checked: bool = True) -> None:
        check_room(self.open, self.pending, data)
        if self._terminal:
            data = data.replace(b"\r\n", b"\r").replace(b"\n", b"\r") if checked else data  # only \r is Enter
            data += b"\x1a\r" if eof else b""  # Ctrl-Z on a line of its own
        elif eof:
            self.open = False
        self.pending += data
        if not self.flush() and data:
            raise Unsendable("it has closed its input")

    def flush(self) -> bool:
        flushed = super().flush()
        if not flushed or not (self.open or self.pending):
            self.close()
        return flushed

    def close(self) -> None:
        self.open = False
        if not self._terminal:  # a console ends its programs when its input closes
            super().close()


class Listener:
    def __init__(self, path: str) -> None:
        self._name = pipes.new_name()
        self._listen(first=True)
        pipes.publish(self._name, path)

    def events(self) -> list[int]:
        return [self._arrival.event]

    def accept(self) -> Peer | None:
        """Whoever has connected, unless that is another user."""
        if _winapi.WaitForSingleObject(self._arrival.event, 0) != _winapi.WAIT_OBJECT_0:
            return None
        handle = self._handle
        with suppress(OSError):
            self._arrival.GetOverlappedResult(False)
        self._listen(first=False)
        with suppress(OSError):
            if users.may_command(users.of_process(pipes.client_pid(handle))):
                return Peer(handle)
        _winapi.CloseHandle(handle)
        return None

    def _listen(self, *, first: bool) -> None:
        while True:
            self._handle = pipes.create(self._name, first=first)
            try:
                self._arrival = _winapi.ConnectNamedPipe(self._handle, overlapped=True)
                return
            except BrokenPipeError:  # a client has come and gone already
                _winapi.CloseHandle(self._handle)
