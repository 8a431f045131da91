"""A screen on pyghostty."""

import re
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, Self

from pyghostty._ffi import GhosttyError, check, ffi, lib
from pyghostty.core import init_sized

from bide.sessions.screen.base import (
    CELL_PIXELS,
    CLEAR,
    MAX_UNFINISHED,
    SWALLOW,
    TO_ALTERNATE,
    TO_PRIMARY,
    Screen,
    check_size,
)

_MAGIC = b"bide screen 1\n"
_CANCEL = b"\x18"
_UNPROTECT = b'\x1b[1"q\x1b[0"q'  # selects DEC's kind of protected cell, which ordinary erasing ignores
_ORIGIN, _WRAP = 6, 7

# Ghostty offers more than bide provides. Silence is how a terminal says that it lacks these.
_WITHHELD = re.compile(
    rb"\x1b\[\?\d+u|\x1bP1\+r66756C6C6B6264"  # the kitty keyboard, by query and as the capability "fullkbd"
    rb"|\x1b_"  # graphics and glyphs
    rb"|\x1b\[48;[0-9;]+t"  # in-band resize reports: programs get SIGWINCH
)
_REWORDED = {
    b"\x1bP>|libghostty\x1b\\": b"\x1bP>|bide\x1b\\",  # programs infer the kitty protocols from the name
    b"\x1b[?2048;1$y": b"\x1b[?2048;0$y",
    b"\x1b[?2048;2$y": b"\x1b[?2048;0$y",
}


class GhosttyScreen(Screen):
    def __init__(self, cols: int, rows: int) -> None:
        check_size(cols, rows)
        made = ffi.new("GhosttyTerminal*")
        check(lib.ghostty_terminal_new(ffi.NULL, made, cols, rows), "new")
        self._adopt(made[0])

    def _adopt(self, terminal: Any) -> None:
        self._pointer = terminal
        self._free = weakref.finalize(self, lib.ghostty_terminal_free, terminal)
        self._free.atexit = False  # another thread may still be feeding it
        self._answers: list[bytes] = []
        answers = self._answers  # the callback must not hold `self`, or only the cycle collector could free it
        self._on_answer = ffi.callback(
            "GhosttyTerminalWritePtyFn", lambda _t, _u, data, size: answers.append(ffi.buffer(data, size)[:])
        )
        for option, value in {
            "WRITE_PTY": self._on_answer,
            "SIZE": _on_size,
            "COLOR_SCHEME": _on_color_scheme,
            "COLOR_FOREGROUND": ffi.new("GhosttyColorRgb*", (229, 229, 229)),
            "COLOR_BACKGROUND": ffi.new("GhosttyColorRgb*", (0, 0, 0)),
            "SCROLLBACK_MAX_BYTES": ffi.new("size_t*", 0),
            "KITTY_IMAGE_STORAGE_LIMIT": ffi.new("uint64_t*", 0),
            "GLYPH_PROTOCOL": ffi.new("bool*", False),
            "CONTINUATION_MAX_BYTES": ffi.new("size_t*", MAX_UNFINISHED),
        }.items():
            check(
                lib.ghostty_terminal_set(terminal, getattr(lib, f"GHOSTTY_TERMINAL_OPT_{option}"), value),
                option,
            )

    def feed(self, data: bytes) -> bytes:
        self._answers.clear()
        lib.ghostty_terminal_vt_write(self._terminal, ffi.from_buffer(data), len(data))
        return b"".join(_REWORDED.get(each, each) for each in self._answers if not _WITHHELD.match(each))

    def resize(self, cols: int, rows: int) -> None:
        check_size(cols, rows)
        # Where the library crops rows instead of reflowing them, it can keep half of a wide character and
        # then refuse to save. It reflows only the primary screen, and only while wrapping is on.
        if cols < self.size[0]:
            self._crop_alternate(cols)
        with self._forced(_WRAP, True):
            check(lib.ghostty_terminal_resize(self._terminal, cols, rows, *CELL_PIXELS), "resize")

    def text(self) -> str:
        rows = self._format(lib.GHOSTTY_FORMATTER_FORMAT_PLAIN).decode(errors="replace").split("\n")
        return "\n".join(row.rstrip(" ") for row in rows).rstrip("\n")

    @property
    def cursor(self) -> tuple[int, int]:
        return _get(self._terminal, "CURSOR_Y"), _get(self._terminal, "CURSOR_X")

    @property
    def size(self) -> tuple[int, int]:
        return _get(self._terminal, "COLS"), _get(self._terminal, "ROWS")

    @property
    def alternate(self) -> bool:
        return bool(_get(self._terminal, "ACTIVE_SCREEN", "GhosttyTerminalScreen"))

    def save(self) -> bytes:
        encode = partial(lib.ghostty_snapshot_encode_alloc, self._terminal, ffi.NULL)
        for _ in range(2):
            if snapshot := _collect(encode):
                return _MAGIC + zlib.compress(snapshot, 1)
            self._abandon_sequence()
        raise GhosttyError("the screen could not be saved")

    @classmethod
    def restore(cls, saved: bytes) -> Self:
        if not saved.startswith(_MAGIC):
            raise ValueError("not a saved screen")
        try:
            snapshot = ffi.from_buffer(zlib.decompress(saved[len(_MAGIC) :]))
        except zlib.error as error:
            raise ValueError("the saved screen is damaged") from error
        decoder, made = ffi.new("GhosttySnapshotDecoder*"), ffi.new("GhosttyTerminal*")
        failed = lib.ghostty_snapshot_decoder_new_buf(ffi.NULL, decoder, snapshot, len(snapshot))
        if not failed:
            # Without this, a screen that is restored mid-sequence could not be saved again until it ends.
            retain = lib.GHOSTTY_SNAPSHOT_DECODER_OPT_RETAIN_CONTINUATION
            failed = lib.ghostty_snapshot_decoder_set(decoder[0], retain, ffi.new("bool*", True))
            failed = failed or lib.ghostty_snapshot_decoder_decode(decoder[0], made)
            lib.ghostty_snapshot_decoder_free(decoder[0])
        if failed:
            raise ValueError("the saved screen is damaged, or from another version")
        screen = cls.__new__(cls)
        screen._adopt(made[0])
        return screen

    def repaint(self) -> bytes:
        parts = [TO_PRIMARY, CLEAR]
        if self.alternate:
            # The library formats only the active screen, so a copy is taken back to the one beneath.
            with closing(self.restore(self.save())) as copy:
                copy.feed(_CANCEL + TO_PRIMARY)
                parts += copy._format(lib.GHOSTTY_FORMATTER_FORMAT_VT), TO_ALTERNATE, CLEAR
        parts.append(painted := self._format(lib.GHOSTTY_FORMATTER_FORMAT_VT))
        if self._mode(_ORIGIN):
            # Origin mode homes the cursor, and then counts rows from the top margin.
            margin = re.search(rb"\x1b\[(\d+);\d+r", painted)
            row, col = self.cursor
            parts.append(b"\x1b[?6h\x1b[%d;%dH" % (row + 2 - int(margin[1] if margin else 1), col + 1))
        parts.append(self._painted_modes())
        parts.append(b"\x1b[4h" if self._mode(4, ansi=True) else b"")
        return b"".join(parts) + self._unfinished()

    def close(self) -> None:
        self._free()

    @property
    def _terminal(self) -> Any:
        if not self._free.alive:
            raise ValueError("the screen is closed")
        return self._pointer

    def _mode(self, number: int, *, ansi: bool = False) -> bool:
        mode = ffi.new("GhosttyTerminalModeConfig*", (number | ansi << 15, False))
        check(lib.ghostty_terminal_get(self._terminal, lib.GHOSTTY_TERMINAL_DATA_MODE, mode), "mode")
        return bool(mode.value)

    @contextmanager
    def _forced(self, number: int, value: bool) -> Iterator[None]:
        """Hold a mode at a value, with none of the side effects of its escape sequence."""

        def put(value: bool) -> None:
            mode = ffi.new("GhosttyTerminalModeConfig*", (number, value))
            check(lib.ghostty_terminal_set(self._terminal, lib.GHOSTTY_TERMINAL_OPT_MODE, mode), "mode")

        before = self._mode(number)
        put(value)
        try:
            yield
        finally:
            put(before)

    def _crop_alternate(self, cols: int) -> None:
        unfinished, (row, col) = self._unfinished(), self.cursor
        with self._forced(_ORIGIN, False):
            if self.alternate:
                # Erasing the first column to go takes the whole of a character that straddles the edge.
                erases = (b"\x1b[%d;%dH\x1b[X" % (n + 1, cols + 1) for n in range(self.size[1]))
                self.feed(_CANCEL + _UNPROTECT + b"".join(erases))
            else:
                self.feed(_CANCEL + b"\x1b[?1047h" + _UNPROTECT + b"\x1b[?1047l")  # leaving clears it
            if self.cursor != (row, col):
                self.feed(b"\x1b[%d;%dH" % (row + 1, col + 1))
        self.feed(unfinished)

    def _unfinished(self) -> bytes:
        """The start of the sequence or character that the output stopped in."""
        start = _collect(partial(lib.ghostty_terminal_continuation_alloc, self._terminal, ffi.NULL))
        return self._abandon_sequence() if start is None else start

    def _abandon_sequence(self) -> bytes:
        """Swap a sequence too long or malformed to save for an unknown one, which swallows the rest."""
        start = b"" if _get(self._terminal, "VT_GROUND", "bool") else SWALLOW
        self.feed(_CANCEL + start)
        return start

    def _format(self, style: int) -> bytes:
        options = init_sized("GhosttyFormatterTerminalOptions")
        options.emit = style
        extra = options.extra
        extra.scrolling_region = extra.screen.cursor = extra.screen.style = extra.screen.charsets = True
        formatter = ffi.new("GhosttyFormatter*")
        check(lib.ghostty_formatter_terminal_new(ffi.NULL, formatter, self._terminal, options[0]), "format")
        formatted = _collect(partial(lib.ghostty_formatter_format_alloc, formatter[0], ffi.NULL))
        lib.ghostty_formatter_free(formatter[0])
        if formatted is None:
            raise GhosttyError("the screen could not be formatted")
        return formatted


def _get(terminal: Any, key: str, ctype: str = "uint16_t") -> int:
    value = ffi.new(f"{ctype}*")
    check(lib.ghostty_terminal_get(terminal, getattr(lib, f"GHOSTTY_TERMINAL_DATA_{key}"), value), key)
    return int(value[0])


def _collect(call: Callable[..., int]) -> bytes | None:
    """Copy and free the result of a call that allocates it. None if the call failed."""
    data, size = ffi.new("uint8_t**"), ffi.new("size_t*")
    if call(data, size):
        return None
    result = bytes(ffi.buffer(data[0], size[0])) if size[0] else b""
    lib.ghostty_free(ffi.NULL, data[0], size[0])
    return result


def _report_size(terminal: Any, _user: Any, size: Any) -> bool:
    size[0] = (_get(terminal, "ROWS"), _get(terminal, "COLS"), *CELL_PIXELS)
    return True


def _report_color_scheme(_terminal: Any, _user: Any, scheme: Any) -> bool:
    scheme[0] = lib.GHOSTTY_COLOR_SCHEME_DARK
    return True


_on_size = ffi.callback("GhosttyTerminalSizeFn", _report_size)
_on_color_scheme = ffi.callback("GhosttyTerminalColorSchemeFn", _report_color_scheme)
