"""One connection to the holder: JSON lines, buffered so that a stalled daemon cannot stall the command."""

import json
import socket
from collections import deque

from .record import Message as Message
from .record import encode

_decode = json.JSONDecoder().raw_decode  # json.loads touches more memory, which each holder would have to copy


class Peer:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self.socket = connection
        self.closed = False
        self.messages: deque[Message] = deque()
        self.unsent = bytearray()
        self._partial = bytearray()

    def fileno(self) -> int:
        return self.socket.fileno()

    def receive(self) -> None:
        try:
            data = self.socket.recv(65536)
            self._partial += data
            if b"\n" in data:
                *lines, self._partial = self._partial.split(b"\n")
                self.messages.extend(_decode(line.decode())[0] for line in lines)
        except BlockingIOError:
            return
        except (OSError, ValueError):
            data = b""
        if not data:
            self.close()

    def send(self, message: Message) -> None:
        self.unsent += encode(message).encode() + b"\n"
        self.flush()

    def flush(self) -> None:
        try:
            del self.unsent[: self.socket.send(self.unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self.close()

    def close(self) -> None:
        self.closed = True
        self.unsent.clear()
        self.socket.close()
