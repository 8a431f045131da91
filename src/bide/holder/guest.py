"""A command that a caller's spawner has started, as its holder sees it. It stands in for the process tree."""

import json
import os
import signal
import socket
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress

from .reading_linux import reading
from .tree_linux import birth, descendants

GONE = "its caller was confined, and that confinement no longer exists. bide does not run it outside"
_START_SECONDS = 30.0
_CREDENTIALS = struct.Struct("iII")


def connect(path: str) -> socket.socket:
    folder, name = os.path.split(path)
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    try:
        connection.settimeout(_START_SECONDS)
        fd = os.open(folder, os.O_RDONLY)
        try:
            connection.connect(f"/proc/self/fd/{fd}/{name}")  # a socket's path must be short
        finally:
            os.close(fd)
    except OSError:
        connection.close()
        raise
    return connection


class Guest:
    exits_are_signalled = True

    def __init__(self, spawner: str, order: Mapping[str, object], streams: Sequence[int]) -> None:
        """Returns once the command has started, on these three streams."""
        self.pid = 0
        self.birth = ""
        self.status: int | None = None
        self.leftovers = 0
        self.open = True
        self._keeper = 0  # stays 0 if its processes cannot be seen from here
        try:
            self._socket = connect(spawner)
        except (FileNotFoundError, ConnectionError):
            raise OSError(GONE) from None
        try:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)  # pids arrive as this side knows them
            source, sink = os.pipe()
            with open(sink, "wb") as pipe:
                try:
                    socket.send_fds(self._socket, [b"s"], [source, *streams])
                finally:
                    os.close(source)
                pipe.write(json.dumps(order).encode())
            while self.open and not self.pid:
                self._receive()
            if not self.pid:
                raise OSError(GONE)
        except OSError:
            self.close()
            raise
        self._socket.setblocking(False)

    def fileno(self) -> int:
        return self._socket.fileno()

    def listen(self) -> None:
        with suppress(BlockingIOError):
            while self.open:
                self._receive()

    def close(self) -> None:
        self._socket.close()

    def signal(self, whom: bytes, number: int) -> None:
        """`whom` is b"tree" or b"group"."""
        with suppress(OSError):
            self._socket.send(b"%s %d" % (whom, number))

    def alive(self) -> bool:
        return self.open and (self.status is None or bool(self.leftovers))

    def pids(self, *, thorough: bool = True) -> list[int]:
        return descendants(self._keeper) if self._keeper else []

    def reading(self, pids: list[int], source: os.stat_result) -> str:
        return reading(pids, source) if pids else "unknown"

    def _receive(self) -> None:
        try:
            data, extras, _, _ = self._socket.recvmsg(4096, socket.CMSG_SPACE(_CREDENTIALS.size))
        except ConnectionError:
            # The keeper ended with a signal unread. What it had sent can still be read.
            return
        word, _, rest = data.partition(b" ")
        sender = _CREDENTIALS.unpack(extras[0][2])[0] if extras else 0
        if not data:
            # With no exit before it, the keeper was killed, as everything is when a pid namespace ends.
            self.open, self.leftovers = False, 0
            self.status = signal.SIGKILL if self.status is None else self.status
        elif word == b"init":
            self._keeper = sender
        elif word == b"command":
            self.pid, self.birth = sender or int(rest), birth(sender)
        elif word == b"left":
            self.leftovers = int(rest)
        elif word == b"exit":
            self.status = int(rest)
        elif word == b"error":
            raise OSError(rest.decode(errors="replace"))
