"""A screen on pyavt. That only draws, so this file answers queries and follows the modes that keys depend on."""

import codecs
import re
import zlib
from typing import Self

import msgspec
from avt._avt import Vt  # the package exports it without its types

from bide.sessions.screen.base import CELL_PIXELS, CLEAR, MAX_UNFINISHED, SWALLOW, TO_PRIMARY, Screen, check_size

_MAGIC = b"bide screen avt 1\n"
_STRING = rb"\x1b[]PX^_][^\x07\x18\x1a\x1b]*+"
_UNFINISHED = re.compile(rb"(?:%s\x1b?|\x1b\[[ -?]*+|\x1b[ -/]*+)\Z" % _STRING)
_FOLLOWED = re.compile(
    rb"(?P<string>%s)(?P<end>\x07|\x1b\\)?|\x1b\[\?(?P<modes>[\d;]{1,64})(?P<set>[hl])|\x1b\[\?(?P<asked>\d{1,5})\$p"
    rb"|\x1b\[[>?]?\d{0,4}[ncqt]|\x1b[=>c]" % _STRING
)
_EIGHT_BIT_CONTROLS = re.compile("[\x80-\x9f]")  # a terminal that reads UTF-8 does not act on these
_ALTERNATE = {47, 1047, 1049}
_KNOWN_MODES = {1, 6, 7, 9, 25, 66, 1000, 1002, 1003, 1004, 1005, 1006, 1015, 2004, *_ALTERNATE}
_FIRST_MODES = frozenset({7, 25})
_COLOURS = {b"\x1b]10;?": b"\x1b]10;rgb:e5e5/e5e5/e5e5", b"\x1b]11;?": b"\x1b]11;rgb:0000/0000/0000"}
_ANSWERS = {
    b"\x1b[5n": b"\x1b[0n",
    b"\x1b[?996n": b"\x1b[?997;1n",  # the colours are dark
    b"\x1b[16t": b"\x1b[6;%d;%dt" % CELL_PIXELS[::-1],
    **dict.fromkeys((b"\x1b[c", b"\x1b[0c"), b"\x1b[?62;22c"),
    **dict.fromkeys((b"\x1b[>c", b"\x1b[>0c"), b"\x1b[>1;0;0c"),
    **dict.fromkeys((b"\x1b[>q", b"\x1b[>0q"), b"\x1bP>|bide\x1b\\"),
}


class _Saved(msgspec.Struct):
    size: tuple[int, int]
    painting: str
    modes: set[int]
    unfinished: bytes


class AvtScreen(Screen):
    def __init__(self, cols: int, rows: int) -> None:
        check_size(cols, rows)
        self._open: Vt | None = _new_terminal(cols, rows)
        self._modes = set(_FIRST_MODES)
        self._unfinished = b""

    def feed(self, data: bytes) -> bytes:
        data, answers, drawn = self._whole(self._unfinished + data), [], 0
        for found in _FOLLOWED.finditer(data):
            self._draw(data[drawn : found.start() if found["string"] else found.end()])
            drawn = found.end()
            answers.append(self._follow(found))
        self._draw(data[drawn:])
        return b"".join(answers)

    def resize(self, cols: int, rows: int) -> None:
        check_size(cols, rows)
        self._terminal.resize(max(cols, 2), rows)

    def text(self) -> str:
        return "\n".join(line.text.rstrip(" ") for line in self._terminal.view()).rstrip("\n")

    @property
    def cursor(self) -> tuple[int, int]:
        cursor = self._terminal.cursor  # past the last column, while a wrap is pending
        return cursor.row, min(cursor.col, self.size[0] - 1)

    @property
    def size(self) -> tuple[int, int]:
        return self._terminal.size

    @property
    def alternate(self) -> bool:
        return bool(self._modes & _ALTERNATE)

    def save(self) -> bytes:
        saved = _Saved(self.size, self._terminal.dump(), self._modes, self._unfinished)
        return _MAGIC + zlib.compress(msgspec.json.encode(saved), 1)

    @classmethod
    def restore(cls, saved: bytes) -> Self:
        if not saved.startswith(_MAGIC):
            raise ValueError("not a saved screen")
        try:
            state = msgspec.json.decode(zlib.decompress(saved[len(_MAGIC) :]), type=_Saved)
        except (zlib.error, msgspec.DecodeError) as error:
            raise ValueError("the saved screen is damaged") from error
        screen = cls(*state.size)
        screen._terminal.feed_str(state.painting)
        screen._modes, screen._unfinished = state.modes, state.unfinished
        return screen

    def repaint(self) -> bytes:
        painting = self._terminal.dump().replace("\x9b", "\x1b[").encode()
        return TO_PRIMARY + CLEAR + painting + self._painted_modes() + self._unfinished

    def close(self) -> None:
        self._open = None

    @property
    def _terminal(self) -> Vt:
        if self._open is None:
            raise ValueError("the screen is closed")
        return self._open

    def _mode(self, number: int) -> bool:
        return number in self._modes

    def _whole(self, data: bytes) -> bytes:
        """Keep back the sequence or character that the output stops in, and return the rest."""
        last = data.rfind(b"\x1b", 0, -1)  # the very last byte may begin the end of a string
        if found := _UNFINISHED.search(data, max(last, 0)):
            cut = found.start()
        else:
            tail = data[-3:]
            cut = len(data) - len(tail) + codecs.utf_8_decode(tail, "replace", False)[1]
        self._unfinished = data[cut:] if len(data) - cut <= MAX_UNFINISHED else SWALLOW
        return data[:cut]

    def _draw(self, data: bytes) -> None:
        self._terminal.feed_str(_EIGHT_BIT_CONTROLS.sub("", data.decode(errors="replace")))

    def _follow(self, found: re.Match[bytes]) -> bytes:
        """Note a change of mode, or answer a query."""
        (cols, rows), (row, col) = self.size, self.cursor
        if found["string"] in _COLOURS:
            return _COLOURS[found["string"]] + (found["end"] or b"\x1b\\")
        if found["asked"]:
            mode = int(found["asked"])
            return b"\x1b[?%d;%d$y" % (mode, 1 if mode in self._modes else 2 if mode in _KNOWN_MODES else 0)
        if found["modes"]:
            modes = {int(number) for number in found["modes"].split(b";") if number} & _KNOWN_MODES
            if found["set"] == b"h":
                self._modes |= modes
            else:
                self._modes -= modes | _ALTERNATE if modes & _ALTERNATE else modes
        match found[0]:
            case b"\x1b=":
                self._modes.add(66)
            case b"\x1b>":
                self._modes.discard(66)
            case b"\x1bc":
                self._modes = set(_FIRST_MODES)
            case b"\x1b[6n":
                return b"\x1b[%d;%dR" % (row + 1, col + 1)
            case b"\x1b[14t":
                return b"\x1b[4;%d;%dt" % (rows * CELL_PIXELS[1], cols * CELL_PIXELS[0])
            case b"\x1b[18t":
                return b"\x1b[8;%d;%dt" % (rows, cols)
        return _ANSWERS.get(found[0], b"")


def _new_terminal(cols: int, rows: int) -> Vt:
    return Vt(max(cols, 2), rows, 0)  # a wide character must fit
