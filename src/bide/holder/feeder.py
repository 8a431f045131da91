"""Feeds a command its input without ever blocking, and refuses what would not arrive whole."""

import os
import re
import sys
import termios

from .feeding import Unsendable, check_room

_LINE_LIMIT = 4095 if sys.platform == "linux" else 1023
_LINE_END = re.compile(rb"[\n\r\x03\x04\x15]")


class Feeder:
    def __init__(self, fd: int, terminal: int) -> None:
        self.fd = fd
        self.pending = bytearray()
        self.open = fd >= 0
        self._terminal = terminal
        self._line = 0  # bytes typed since the last line end
        try:
            self.source = os.fstat(max(terminal if terminal >= 0 else fd, 0))
        except OSError:  # macOS revokes a terminal when its command exits, which a quick one has
            self.source = os.fstat(0)

    def secret(self) -> bool:
        """Whether the terminal is set up as for a password: whole lines, with no echo."""
        return self._flags() & (termios.ICANON | termios.ECHO) == termios.ICANON

    def send(self, data: bytes, *, eof: bool = False, checked: bool = True) -> None:
        check_room(self.open, self.pending, data)
        self._count_line(data, checked)
        self.pending += data
        if eof and self._terminal >= 0:
            # The first Ctrl-D only hands over an unfinished line.
            self.pending += b"\x04\x04" if self._line else b"\x04"
            self._line = 0
        elif eof:
            self.open = False
        if not self.flush() and data:
            raise Unsendable("it has closed its input")

    def flush(self) -> bool:
        """Write what fits. Returns False if the command has closed its end."""
        try:
            if self.pending:
                del self.pending[: os.write(self.fd, self.pending)]
        except BlockingIOError:
            pass
        except OSError:
            self.close()
            return False
        if not self.open and not self.pending:
            self.close()
        return True

    def close(self) -> None:
        if self.fd >= 0:
            os.close(self.fd)
        self.fd, self.open = -1, False
        self.pending.clear()

    def _flags(self) -> int:
        try:
            return int(termios.tcgetattr(self._terminal)[3]) if self._terminal >= 0 else 0
        except termios.error:
            return 0

    def _count_line(self, data: bytes, checked: bool) -> None:
        if not self._flags() & termios.ICANON:
            self._line = 0
            return
        lengths = [len(line) for line in _LINE_END.split(data)]
        lengths[0] += self._line
        if checked and max(lengths) > _LINE_LIMIT:
            raise Unsendable(
                f"the terminal would cut a line of {max(lengths)} bytes at {_LINE_LIMIT}. "
                "Send shorter lines, pass the text in a file, or run the command without pty"
            )
        self._line = min(lengths[-1], _LINE_LIMIT)
