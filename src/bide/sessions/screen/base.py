"""What bide needs of a terminal emulator."""

from abc import ABC, abstractmethod
from typing import Self

MAX_SIDE = 4096
MAX_UNFINISHED = 1 << 16  # bytes kept of a sequence in progress, so that it can be saved
SWALLOW = b"\x1b]99999;"  # stands in for a longer one: an unknown sequence, which swallows the rest
CELL_PIXELS = (8, 16)

TO_PRIMARY, TO_ALTERNATE = b"\x1b[?1049l", b"\x1b[?1049h"
# What painting relies on: no margins, overwrite, wrap, ASCII, no colour, and an empty screen.
CLEAR = b"\x1b[?6l\x1b[r\x1b[4l\x1b[?7h\x1b(B\x0f\x1b[0m\x1b[H\x1b[2J"
# Cursor keys, wrap, cursor visibility, mouse, focus and paste. Others would disturb a real terminal.
_REPAINTED_MODES = (1, 7, 25, 9, 1000, 1002, 1003, 1004, 1005, 1006, 1015, 2004)


class Screen(ABC):
    """A terminal with no scrollback. Not safe to share between threads without a lock."""

    @abstractmethod
    def __init__(self, cols: int, rows: int) -> None: ...

    @abstractmethod
    def feed(self, data: bytes) -> bytes:
        """Take a program's output, and return the terminal's answers to the queries in it."""

    @abstractmethod
    def resize(self, cols: int, rows: int) -> None: ...

    @abstractmethod
    def text(self) -> str:
        """One line for each row, without trailing spaces or trailing empty rows."""

    @property
    @abstractmethod
    def cursor(self) -> tuple[int, int]:
        """Row and column, from 0."""

    @property
    @abstractmethod
    def size(self) -> tuple[int, int]:
        """Columns and rows."""

    @property
    @abstractmethod
    def alternate(self) -> bool: ...

    @abstractmethod
    def save(self) -> bytes:
        """The whole state, with both screens and any half-received sequence or character."""

    @classmethod
    @abstractmethod
    def restore(cls, saved: bytes) -> Self:
        """Raises ValueError unless `saved` is intact, and from an emulator and version that this one can read."""

    @abstractmethod
    def repaint(self) -> bytes:
        """Bytes that put a real terminal of this size into this state, ready for the output that follows."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _mode(self, number: int) -> bool:
        """Whether one of DEC's private modes is set."""

    @property
    def application_cursor(self) -> bool:
        return self._mode(1)

    @property
    def application_keypad(self) -> bool:
        return self._mode(66)

    @property
    def bracketed_paste(self) -> bool:
        return self._mode(2004)

    def _painted_modes(self) -> bytes:
        # Resets go first: resetting any one mouse mode turns the mouse off.
        modes = sorted((self._mode(mode), mode) for mode in _REPAINTED_MODES)
        keypad = b"\x1b=" if self.application_keypad else b"\x1b>"
        return b"".join(b"\x1b[?%d%s" % (mode, b"h" if on else b"l") for on, mode in modes) + keypad


def check_size(cols: int, rows: int) -> None:
    if not (0 < cols <= MAX_SIDE and 0 < rows <= MAX_SIDE):
        raise ValueError(f"a screen of {cols} by {rows} is outside 1 to {MAX_SIDE}")
