"""Looks for text in output of any length, a block at a time."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from bide.core.cleaning import clean
from bide.core.events import Events
from bide.core.jobs import Hit
from bide.core.matchers import Location, Matcher, Observation, Term
from bide.secrets.masking import Masker
from bide.sessions.rawlog import BLOCK

OVERLAP_BYTES = 4096  # text is scanned again from this far back, for a match that straddles two scans
UNFINISHED_SECONDS = 5.0  # after this long, a line that has no newline yet counts as an event all the same
_LINE_CHARS = 300
_MASKING_REACH = 2000


def shown_line(line: str, masker: Masker, column: int = 0) -> str:
    """Masked, and cut down to the part around `column`."""
    start = max(column - _LINE_CHARS // 3, 0) if len(line) > _LINE_CHARS else 0
    text = masker.screen(masker.text(line[start : start + _MASKING_REACH])).strip()  # a cut may fall inside a value
    return "…" * bool(start) + text[:_LINE_CHARS] + "…" * (len(text) > _LINE_CHARS)


def line_at(text: str, location: Location, masker: Masker) -> str:
    line = text.split("\n", location.first_line + 1)[location.first_line]
    return shown_line(line, masker, location.column)


class TextSearch:
    """Finds the first match of each text matcher, in the text as a person would have seen it."""

    def __init__(
        self, terms: Iterable[Term], masker: Masker, offset: int = 0, *, cols: int = 0, raw_too: bool = False
    ) -> None:
        """`raw_too` also tries the text with its escapes and carriage returns."""
        self.unmet = [term for term in terms if term.reads_text]
        self.found: dict[str, Hit] = {}
        self._masker, self._cols, self._raw_too = masker, cols, raw_too
        self._start, self._buffer = offset, b""

    @property
    def offset(self) -> int:
        """Where the next bytes belong."""
        return self._start + len(self._buffer)

    def add(self, data: bytes, offset: int | None = None) -> None:
        if offset is not None and offset != self.offset:  # some were dropped
            self.finish()
            self._start, self._buffer = offset, b""
        self._buffer += data
        if len(self._buffer) < BLOCK:
            return
        newline = self._buffer.rfind(b"\n", 2 * OVERLAP_BYTES)
        end = newline + 1 if newline >= 0 else len(self._buffer)
        self._scan(self._buffer[:end])
        keep = self._buffer.find(b"\n", end - OVERLAP_BYTES, end) + 1 or end - OVERLAP_BYTES
        self._start, self._buffer = self._start + keep, self._buffer[keep:]

    def finish(self) -> dict[str, Hit]:
        """Scan what is left, with any unfinished line. More may be added afterwards."""
        self._scan(self._buffer)
        return self.found

    def _scan(self, raw: bytes) -> None:
        if not self.unmet:
            return
        unmarked = raw if self._start else raw.removeprefix(b"\xef\xbb\xbf")
        texts = [clean(unmarked, final=False, cols=self._cols)]
        if self._raw_too and (b"\r" in raw or b"\x1b" in raw):
            texts.append(unmarked.decode(errors="replace"))
        for text in texts:
            for term in list(self.unmet):
                if location := term.locate(text):
                    start, end = (_line_offset(raw, line) for line in (location.first_line, location.last_line + 1))
                    line = clean(line_at(text, location, self._masker).encode())
                    self.found[term.text] = Hit(line, self._start + start, self._start + end)
                    self.unmet.remove(term)


def _line_offset(raw: bytes, line: int) -> int:
    """Cleaning never shifts line numbers, so they lead back to the raw bytes."""
    pieces = raw.split(b"\n", line)
    return len(raw) - len(pieces[line]) if line < len(pieces) else len(raw)


class LineScan(NamedTuple):
    offset: int  # where the next scan begins
    failure: str | None = None  # the line at which fail_when held
    holds_back: bool = False  # it ends in an unfinished line that matches


def scan_lines(
    blocks: Iterable[tuple[int, bytes]],
    offset: int,
    matchers: tuple[Matcher, Matcher],
    masker: Masker,
    events: Events,
    *,
    cols: int = 0,
    take_unfinished: bool,
) -> LineScan:
    """Count an event for each line on which success_when holds, up to one on which fail_when does.

    Each block ends at a line end, apart from the last and those inside a line that is longer than a block.
    """
    success, failure = matchers
    show = partial(shown_line, masker=masker)
    for start, raw in blocks:
        whole = len(raw) if len(raw) >= BLOCK and b"\n" not in raw else raw.rfind(b"\n") + 1
        for piece, finished in ((raw[:whole], True), (raw[whole:], False)):
            text = clean(piece if start else piece.removeprefix(b"\xef\xbb\xbf"), cols=cols)
            if failed := failure.terms and _matching_lines(text, failure):
                lines = text.split("\n")
                number = lines.index(failed[0])
                events.add(_matching_lines("\n".join(lines[:number]), success), show)
                return LineScan(start + _line_offset(piece, number + 1), show(failed[0]))
            found = _matching_lines(text, success)
            if not finished and not (found and take_unfinished):
                if piece and found:
                    return LineScan(start, holds_back=True)
                continue
            events.add(found, lambda line: shown_line(line, masker, _column(line, success)))
            offset = start = start + len(piece)
    return LineScan(offset)


def _matching_lines(text: str, matcher: Matcher) -> list[str]:
    """With no terms, that is every line which is not blank."""
    if not all(term.holds(Observation(text)) for term in matcher.terms if term.reads_text):
        return []
    lines = [line for line in text.split("\n") if line.strip()]
    for term in matcher.terms:
        if term.literal:  # many times quicker, in a flood
            lines = [line for line in lines if term.literal in line]
        else:
            lines = [line for line in lines if term.holds(Observation(line))]
    return lines


def _column(line: str, matcher: Matcher) -> int:
    return next((location.column for term in matcher.terms if (location := term.locate(line))), 0)
