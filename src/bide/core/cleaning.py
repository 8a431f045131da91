"""Turn a command's raw output into the text that a person would have seen."""

import codecs
import re
from functools import lru_cache

from bide.core.width import text_width

# A sequence cannot take the cursor into empty space beyond this, so a few bytes cannot ask for megabytes.
_MARGIN = 512
# One edit touches at most this many cells, which keeps a huge line linear. A terminal would have wrapped it.
_REACH = 4096
_MAX_MARKS = 32  # combining marks on one character
_BLANK = "\0"  # a cell that was skipped or erased, as opposed to a written space

# 0xC2 leads every C1 control.
_ORDINARY = b"\t\n" + bytes(byte for byte in range(0x20, 0x100) if byte not in (0x7F, 0xC2))
_ACTING = r"\[[0-9;]{0,32}+[@A-HJKPX`abdef]|\[[su]|\[\?(?:47|1047|1049)[hl]|[78DEMc]"
# Unfinished sequences match too. So every escape that is left is whole, and removing one cannot make another.
_INERT = re.compile(
    rf"\x1b(?:\[[0-9;:]*+m|(?!{_ACTING})"
    r"(?:\[[ -?]*+[@-~]?|\][^\a\x18\x1a\x1b\x9c\n]*+|[PX^_][^\x18\x1a\x1b\x9c\n]*+|[ -/]*+[0-~]?))"
)
_CONTROLS = re.compile(r"[\x00-\x07\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f-\x9f]")
# The 8-bit forms, only where a sequence plainly follows: text in a wrong encoding is full of these characters.
_EIGHT_BIT_CSI = re.compile(r"[\x9b\udc9b](?=[0-9;:?]{1,64}[A-Za-z]|[mHJK])")
_EIGHT_BIT_STRING = re.compile(r"(?:\x9d[0-9]{1,4};|\x90)[^\a\x1b\x90-\x9f\n]*+(?:[\a\x9c]|\x1b\\)")
# grep and gcc follow each colour with one of these. It does nothing unless the cursor has moved back.
_ERASE_AHEAD = re.compile(r"\x1b\[0?[JK]")
_MOVES = re.compile(r"[\r\x08\x1b](?!(?<=\x1b)\[0?[JK])")
_NOT_ERASE = re.compile(r"\x1b(?!\[[012]?K)")
_UPWARD = re.compile(r"\x1b\[[0-9;]*+[AF]")
_TOKENS = re.compile(r"([^\r\x08\t\x1b]+)|\x1b(\[[?0-9;]*+.|.)|(.)")
# Spares the usual progress bar (Latin, boxes, blocks, braille) a width look-up for each character.
_ONE_CELL_EACH = re.compile(r"[ -\u02ff\u2500-\u25fc\u2800-\u28ff]*")
_AS_CSI = {"7": "[s", "8": "[u", "D": "[B", "E": "[E", "c": "[2J"}

_UNUSUAL = re.compile(r"[^\t\n -~]")
# Python calls these printable, yet they draw nothing: joiners, fillers and variation selectors.
_UNSEEN = re.compile(r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def clean(raw: bytes, *, final: bool = True, cols: int = 0) -> str:
    """Clean each line on its own, so that line numbers never shift.

    With `final` false, a character that is cut off at the end is held back instead of replaced. `cols` is the
    width of the terminal, if there was one: a carriage return in a line that wrapped goes back only one row.
    """
    text, plain = _prepare(raw, final)
    return text if plain else _replay_lines(text, cols)


def settle(raw: bytes, *, final: bool = True, cols: int = 0) -> str:
    """Like `clean`, but follow the cursor between lines, so that a redrawn display leaves its last frame."""
    text, plain = _prepare(raw, final)
    if plain:
        return text
    return _Page(cols).replay(text) if _UPWARD.search(text) else _replay_lines(text, cols)


def redraws(raw: bytes) -> bool:
    """Whether the cursor goes back to earlier lines, so that `settle` and `clean` differ."""
    return bool(_UPWARD.search(raw.decode("latin-1")))


def visible(text: str) -> str:
    """Spell out whatever could hide or reorder untrusted text on a screen. Newlines and tabs stay."""

    def spell(match: re.Match[str]) -> str:
        char = match[0]
        return char if char.isprintable() and not _UNSEEN.match(char) else ascii(char)[1:-1]

    return _UNUSUAL.sub(spell, text)


def _prepare(raw: bytes, final: bool) -> tuple[str, bool]:
    """Decode, and drop all that neither prints nor moves nor erases. Also say whether only text is left."""
    text = codecs.utf_8_decode(raw, "replace", final)[0]
    if "\x9b" in text or ("\ufffd" in text and b"\x9b" in raw):
        text = _EIGHT_BIT_CSI.sub("\x1b[", raw.decode(errors="surrogateescape"))
        raw = text.encode(errors="surrogateescape")
        text = codecs.utf_8_decode(raw, "replace", final)[0]
    special = raw.translate(None, _ORDINARY)
    if b"\xc2" in special:
        text = _EIGHT_BIT_STRING.sub("", text)
    if b"\x1b" in special:
        text = _INERT.sub("", text)
    if special.translate(None, b"\r\x08\x1b"):
        text = _CONTROLS.sub("", text)
    if b"\r" in special:
        text = text.replace("\r\n", "\n")
    return text, not any(char in text for char in "\r\x08\x1b")


def _replay_lines(text: str, cols: int) -> str:
    parts: list[str] = []
    done = 0
    while move := _MOVES.search(text, done):
        start = text.rfind("\n", 0, move.start()) + 1
        end = text.find("\n", start)
        end = len(text) if end < 0 else end
        line = _Line(cols)
        line.play(_last_frames(text[start:end], cols))
        parts += text[done:start], line.render()
        done = end
    parts.append(text[done:])
    return _ERASE_AHEAD.sub("", "".join(parts))


def _last_frames(line: str, cols: int) -> str:
    """Skip the frames of a simple progress display that leave no trace. This is only for speed."""
    frames = line.rstrip("\r").split("\r")
    if len(frames) < 4 or (cols and max(map(len, frames)) > cols) or _NOT_ERASE.search(line):
        return line
    if not _ONE_CELL_EACH.fullmatch("".join(frames)):
        return line[max(0, *map(line.rfind, ("\r\x1b[K", "\r\x1b[2K", "\x1b[2K\r"))) :]
    showing = [frames.pop()]
    for frame in reversed(frames):
        if len(frame) > len(showing[-1]):
            showing.append(frame)
    return "\r".join(reversed(showing))


@lru_cache(maxsize=1024)
def _parse(sequence: str) -> tuple[str, int, int]:
    """The final letter and the first two parameters, 0 where absent."""
    sequence = _AS_CSI.get(sequence, sequence)
    first, second, _ = (sequence[1:-1].lstrip("?") + ";;").split(";", 2)
    return sequence[-1], int(first[:6] or 0), int(second[:6] or 0)


class _Line:
    """One line of output, as terminal cells.

    The right half of a wide character is "", and empty cells that a tab passed over are "\\t".
    """

    def __init__(self, cols: int) -> None:
        self.cols = cols
        self.cells: list[str] = []
        self.col = 0
        self.screen_row = 0  # known only after an absolute jump
        self.saved_col: int | None = None
        self.earlier: list[str] = []  # what stood on the rows that the cursor jumped away from

    def play(self, text: str) -> None:
        for token in _TOKENS.findall(text.rstrip("\r")):
            self.take(*token)

    def take(self, text: str, sequence: str, control: str) -> None:
        if text:
            self.write(text)
        elif sequence:
            self.act(*_parse(sequence))
        elif control == "\r":
            self.col = self.row_start()
        elif control == "\b":
            self.col = max(self.col - 1, 0)
        else:
            self.pad()
            self.col += 8 - self.col % 8
            self.cells += "\t" * (self.col - len(self.cells))

    def act(self, letter: str, first: int, second: int) -> None:
        cells, col, count = self.cells, self.col, first or 1
        if letter in "KJ" and first == 0:
            self.split(col)
            del cells[col:]
        elif letter in "KJ" and first == 1:
            self.erase(max(col - _REACH, 0), col + 1)
        elif letter == "K":
            if first == 2:
                cells.clear()
        elif letter == "D":
            self.col = max(col - count, 0)
        elif letter in "Ca":
            self.move(col + count)
        elif letter in "G`":
            self.move(self.row_start() + count - 1)
        elif letter == "X":
            self.erase(col, col + min(count, _REACH))
        elif letter == "P":
            if len(cells) - col <= _REACH:
                self.erase(col, col + count)
                del cells[col : col + count]
        elif letter == "@":
            if 0 < len(cells) - col <= _REACH:
                self.split(col)
                cells[col:col] = _BLANK * min(count, max(_MARGIN - len(cells), 1))
        elif letter == "b":
            if 0 < col <= len(cells) and (last := cells[col - 1][:1]).isprintable():
                self.write(last * min(count, _MARGIN - col))
        elif letter == "s":
            self.saved_col = col
        elif letter == "u" and self.saved_col is not None:
            self.col = self.saved_col
        elif letter in "Hf":
            if count != self.screen_row:
                self.jump(count)
            self.move((second or 1) - 1)
        elif letter == "A" and 0 < count * self.cols <= self.row_start():
            self.col -= count * self.cols
        else:
            self.jump(0)
            self.move(0 if letter in "EF" else col)

    def row_start(self) -> int:
        # A character in the last column leaves the cursor on its row: wrapping waits for the next one.
        return max(self.col - 1, 0) // self.cols * self.cols if self.cols else 0

    def move(self, col: int) -> None:
        self.col = min(col, max(len(self.cells), _MARGIN))

    def pad(self) -> None:
        if self.col > len(self.cells):
            self.move(self.col)
            self.cells += _BLANK * (self.col - len(self.cells))

    def jump(self, screen_row: int) -> None:
        self.earlier.append(self.text())
        self.cells, self.col, self.screen_row, self.saved_col = [], 0, screen_row, None

    def write(self, text: str) -> None:
        self.pad()
        new = text if text.isascii() or _ONE_CELL_EACH.fullmatch(text) else self.shape(text)
        if new:
            start, self.col = self.col, self.col + len(new)
            self.split(start)
            self.split(self.col)
            self.cells[start : self.col] = new

    def shape(self, text: str) -> list[str]:
        new: list[str] = []
        for char in text:
            if width := text_width(char):
                new += (char, "")[:width]
                continue
            cells, at = (new, len(new) - 1) if new else (self.cells, self.col - 1)
            if at >= 0 and not cells[at]:
                at -= 1
            if at >= 0 and len(cells[at]) <= _MAX_MARKS and cells[at] not in (_BLANK, "\t"):
                cells[at] += char
        return new

    def split(self, col: int) -> None:
        """Blank a wide character that an edit at `col` would cut in two."""
        if col < len(self.cells) and not self.cells[col]:
            self.cells[col - 1 : col + 1] = _BLANK * 2

    def erase(self, start: int, end: int) -> None:
        self.split(start)
        self.split(end)
        self.cells[start:end] = _BLANK * (min(end, len(self.cells)) - start)

    def text(self) -> str:
        cells = self.cells
        # Spaces past the cursor were written to rub something out. Those before it may end a prompt.
        text = "".join(cells[: self.col]) + "".join(cells[self.col :]).rstrip(" \0")
        if "\t" in text:
            text = "".join(_with_tab(cells[at : at + 8]) for at in range(0, len(cells), 8))
        text = text.strip(_BLANK) if self.earlier else text.rstrip(_BLANK)
        return text.replace(_BLANK, " ") if text.strip(" \0") else ""

    def render(self) -> str:
        *earlier, last = [row for row in (*self.earlier, self.text()) if row] or [""]
        if not earlier:
            return last
        return " ".join([earlier[0].rstrip(), *(row.strip() for row in earlier[1:]), last.lstrip()])


def _with_tab(cells: list[str]) -> str:
    """Join the cells between two tab stops. A tab is kept only while it still reaches the next stop."""
    text = "".join(cells)
    head = text.rstrip("\t") if len(cells) == 8 else text
    return head.replace("\t", _BLANK) + ("\t" if head != text else "")


class _Page:
    """Lines that the cursor can go back to. Those with negative numbers were printed before this output."""

    def __init__(self, cols: int) -> None:
        self.cols = cols
        self.lines: dict[int, _Line | str] = {}
        self.at = self.bottom = 0
        self.top = -_MARGIN

    def replay(self, text: str) -> str:
        for raw in text.split("\n"):
            self.bottom = max(self.bottom, self.at)
            if self.at in self.lines or _MOVES.search(raw):
                line = self.line()
                line.col = 0
                for token in _TOKENS.findall(raw.rstrip("\r")):
                    if token[1] and self.act(line, *_parse(token[1])[:2]):
                        line = self.line()
                    else:
                        line.take(*token)
            else:
                self.lines[self.at] = _ERASE_AHEAD.sub("", raw)
            self.at += 1
        rows = [(at, line if isinstance(line, str) else line.render()) for at, line in self.lines.items()]
        # Rows that were wiped, below where the cursor came to rest, are not part of the last frame.
        last = max([self.at - 1, *(at for at, row in rows if row)])
        return "\n".join(row for at, row in sorted(rows) if at <= last and (row or at >= 0))

    def line(self) -> _Line:
        line = self.lines.get(self.at, "")
        if isinstance(line, str):
            text, line = line, _Line(self.cols)
            line.play(text)
            self.lines[self.at] = line
        return line

    def act(self, line: _Line, letter: str, first: int) -> bool:
        """Carry out what reaches past the current line, and say whether the cursor left it."""
        count = first or 1
        if letter in "Hfdhl" or (letter == "J" and first == 2):
            # After an absolute jump, the row above the cursor is no longer the line before this one.
            self.top = self.at
        elif letter == "J" and first == 0:
            for at in range(self.at + 1, self.bottom + 1):
                self.lines.pop(at, None)
            self.bottom = self.at
        elif letter in "AFBEe":
            start = line.row_start()
            wrapped = start // self.cols if self.cols else 0
            if letter == "A" and count <= wrapped:
                return False
            target = self.at - count if letter in "AF" else min(self.at + count, max(self.bottom, 0))
            if target >= self.top and target != self.at:
                self.at = target
                self.bottom = max(self.bottom, target)
                self.line().move(0 if letter in "EF" else line.col - start)
                return True
        return False
