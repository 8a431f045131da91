"""A session's output as clean text: excerpts, what is new, pages and searches. Each reads a bounded amount."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from bide.core.cleaning import clean, redraws, settle
from bide.core.errors import Refusal, shown
from bide.secrets.masking import Masker
from bide.sessions.rawlog import BLOCK, RawLog
from bide.sessions.secrets import masked

_REACH = 1 << 16  # how far back the start of an unfinished line is looked for
_GREP_LINE_CHARS = 2000
GREP_COUNT = 10_000  # a search stops once more lines than this have matched
_NOTICE_CHARS = 50  # what saying how much was left out takes
_CONTINUATION = bytes(range(0x80, 0xC0))
_SAMPLE_BYTES = 4096
_UTF_16 = re.compile(rb"(?:[\t-~]\0){8}|(?:\0[\t-~]){8}")
_WHY = {
    "cap": "the log is capped by tools.exec.maxLogBytes",
    "disk": "the disk was full",
    "total": "old logs are trimmed past tools.exec.maxTotalLogBytes",
}


class Excerpt(NamedTuple):
    text: str
    truncated: bool = False
    replaces_line: bool = False  # it begins with a new version of a line that was shown unfinished


class Page(NamedTuple):
    text: str
    first: int
    next: int | None  # where to go on, if the page was cut short
    truncated: bool


@dataclass
class Output:
    log: RawLog
    final: bool  # no more will be written
    cols: int = 0
    masker: Masker = field(default_factory=Masker)  # for all text from here; `log` itself stays raw

    def everything(self, limit: int) -> Excerpt:
        """As a person would have been left seeing it: a display of several lines leaves only its last frame."""
        return self._excerpt(0, self.log.size, limit, settle)

    def tail(self, lines: int, limit: int) -> str:
        spans = self.log.spans(max(self.log.size - 4 * limit, 0), self.log.size)
        if not spans:
            return self.gap_notice().strip()
        raw = self._read(*spans[-1])
        if spans[-1][0] and b"\n" in raw.rstrip():
            raw = raw.partition(b"\n")[2]
        text = self._clean(raw, settle, self.final).rstrip("\n")
        return "\n".join(text.split("\n")[-lines:])[-limit:]

    def since(self, cursor: int, limit: int, *, flushed: bool = False) -> Excerpt:
        """What is new after `cursor`. `flushed` says that the text before it was cleaned as final."""
        start = self.log.line_start(cursor, _REACH)
        seen = masked(self.log, start, self.log.read(start, cursor), self.masker, None if flushed else cursor)
        before = self._clean(seen, clean, flushed)
        if start == cursor:
            return self._excerpt(start, self.log.size, limit, clean)
        # The rest of a line means nothing by itself: it may finish a character, or overwrite what was shown.
        spans = self.log.spans(start, cursor + _REACH)
        line = self._read(*spans[0])
        now = self._clean(line[: line.find(b"\n") + 1 or None], clean, self.final)
        if now.startswith(before):
            return self._excerpt(start, self.log.size, limit, clean, skip=len(before))
        return self._excerpt(start, self.log.size, limit, clean)._replace(replaces_line=True)

    def last_frame(self, cursor: int, limit: int) -> Excerpt | None:
        """What is new after `cursor`, with a display that was redrawn shown once. None if none was."""
        size = self.log.size
        if not any(redraws(self.log.read(*span)) for span in self.log.spans(max(cursor, size - _REACH), size)):
            return None
        return self._excerpt(self.log.line_start(cursor, _REACH), size, limit, settle)

    def encoding_notice(self, text: str) -> str:
        """For a text from here, if the output is in another encoding. Only its two ends are looked at."""
        spans = self.log.spans(0, _SAMPLE_BYTES) + self.log.spans(max(self.log.size - _SAMPLE_BYTES, 0), self.log.size)
        sample = b"".join(self.log.read(*span) for span in dict.fromkeys(spans)) if text else b""
        if b"\0" in sample and _UTF_16.search(sample):
            return "[The output is not UTF-8. It looks like UTF-16: convert it, as with `iconv -f UTF-16`.]"
        if "\ufffd" in text and "\ufffd".encode() not in sample:
            return "[The output is not UTF-8, so some is shown as \ufffd. If it is text, convert it, as with iconv.]"
        return ""

    def page(self, first: int, count: int | None, limit: int) -> Page:
        """Whole lines from `first`, as many as fit."""
        log = self.log
        start = log.offset_of(first)
        end = log.size if count is None else log.offset_of(first + count)
        if log.gap and end == log.gap["start"] and count and first + count > log.line_at(end):
            end = log.gap["end"]
        stop = log.advance(start, max(limit - len(self.gap_notice()), 1))
        if stop < end:
            line = log.line_at(stop)
            stop = log.offset_of(line)
            if stop <= start:
                stop = log.offset_of(line + 1)
            if log.gap and stop == log.gap["start"]:
                stop = log.gap["end"]
        excerpt = self._excerpt(start, min(stop, end), limit, clean)
        following = max(log.line_at(stop), first + 1) if stop < end else None
        return Page(excerpt.text, first, following, excerpt.truncated or stop < end)

    def last_lines(self, count: int, limit: int) -> Page:
        first = max(self.log.total_lines() - count, 0)
        excerpt = self._excerpt(self.log.offset_of(first), self.log.size, limit, clean)
        return Page(excerpt.text, first, None, excerpt.truncated)

    def grep(self, pattern: str, first: int | None, count: int) -> tuple[list[tuple[int, str]], int]:
        """Matching lines with their numbers: the first from `first` on, or else the last. And how many match."""
        regex = _compile(pattern)
        if first is not None:
            found = list(islice(self._matches(regex, first, self.log.size), GREP_COUNT + 1))
            return found[:count], len(found)
        found, stop, lines = [], self.log.total_lines(), 1024
        while stop and len(found) <= GREP_COUNT:
            start, lines = max(stop - lines, 0), min(2 * lines, 1 << 17)
            gap = self.log.gap
            if gap and self.log.offset_of(start) == gap["start"]:  # skip the dropped lines in one step
                start = min(start, self.log.line_at(gap["start"]))
            end = self.log.offset_of(stop)
            found[:0] = self._matches(regex, start, end)
            stop = start
        return found[-count:], min(len(found), GREP_COUNT + 1)

    def _matches(self, regex: Any, first: int, until: int) -> Iterator[tuple[int, str]]:
        log = self.log
        reported = first - 1
        for start, end in log.spans(log.offset_of(first), until):
            number = log.line_at(start)
            carry = b""  # the end of a line too long for a block, so that a match across the cut is found
            for offset, raw in log.blocks(start, end):
                text = carry + self._clean(self._masked(offset, raw), clean, True).encode()
                carry = text[-1000:].rpartition(b"\n")[2]
                position = 0
                while position < len(text) and (found := regex.search(text, position)):
                    at = found.start()
                    if at == len(text) and not carry:
                        break
                    number += text.count(b"\n", position, at)
                    line_start = text.rfind(b"\n", 0, at) + 1
                    position = text.find(b"\n", at) if text.find(b"\n", at) >= 0 else len(text)
                    if number > reported:
                        reported = number
                        yield number, _around(text, line_start, at, position)
                    number += position < len(text)
                    position += 1
                number += text.count(b"\n", position)

    def _excerpt(self, start: int, end: int, limit: int, cleaner: Callable[..., str], skip: int = 0) -> Excerpt:
        """The range in at most `limit` characters: its head and tail, if it is longer."""
        log = self.log
        tidy = partial(self._clean, cleaner=cleaner, final=self.final)
        spans = log.spans(start, end)
        dropped = log.gap is not None and start < log.gap["end"] and end > log.gap["start"]
        notice = self.gap_notice() if dropped else ""
        window = max(2 * limit, BLOCK) + skip
        if sum(last - first for first, last in spans) <= 2 * window:
            texts = [tidy(self._read(*span)) for span in spans]
            if dropped and len(texts) < 2:
                texts.insert(len(texts) if spans and spans[0][0] == start else 0, "")
                texts += [""] * (2 - len(texts))
            if texts:
                texts[0] = texts[0][skip:]
            if sum(map(len, texts)) + len(notice) <= limit:
                return Excerpt(notice.join(texts).removeprefix("\n" if dropped else ""), dropped)
            head, tail = texts[0], texts[-1]
            total, unit = sum(map(len, texts)), "characters"
        else:
            (first, head_end), (tail_start, last) = spans[0], spans[-1]
            raw = self._read(first, min(first + window, head_end))
            if b"\r" in raw[raw.rfind(b"\n") + 1 : -1]:
                raw = raw[: raw.rfind(b"\n") + 1]  # a progress line, cut off before its last frame
            head = self._clean(raw, cleaner, False)[skip:]
            tail = tidy(self._read(max(last - window, tail_start), last).lstrip(_CONTINUATION))
            total, unit = sum(last - first for first, last in spans), "bytes"
        limit = max(limit - _NOTICE_CHARS - len(notice), limit // 2)
        head = _whole_lines(head[: limit // 3], keep_start=True)
        tail = _whole_lines(tail[max(len(tail) - limit + len(head), 0) :], keep_start=False)
        left_out = f"[… {total - len(head) - len(tail):,} {unit} left out …]"
        head = head and head.removesuffix("\n") + "\n"
        return Excerpt(head + left_out + (notice or "\n") + tail, True)

    def _read(self, start: int, end: int) -> bytes:
        return self._masked(start, self.log.read(start, end))

    def _masked(self, start: int, raw: bytes) -> bytes:
        return masked(self.log, start, raw, self.masker, None if self.final else self.log.size)

    def _clean(self, raw: bytes, cleaner: Callable[..., str], final: bool) -> str:
        """Masked once more, for a value that had colours or cursor moves inside it."""
        return self.masker.text(cleaner(raw, final=final, cols=self.cols))

    def gap_notice(self) -> str:
        gap = self.log.gap
        if not gap:
            return ""
        size = gap["end"] - gap["start"]
        if gap["why"] == "deleted":
            return f"\n[… {size:,} bytes were dropped: the session's folder was deleted …]\n"
        return f"\n[… {size:,} bytes ({gap['lines']:,} lines) were dropped: {_WHY[gap['why']]} …]\n"


def _whole_lines(text: str, *, keep_start: bool) -> str:
    """Drop the part of a line at the cut end, unless that is most of the text."""
    kept = text[: text.rfind("\n") + 1] if keep_start else text[text.find("\n") + 1 :]
    return kept if len(kept) * 2 > len(text) else text


def _around(text: bytes, start: int, at: int, end: int) -> str:
    first = start if end - start <= _GREP_LINE_CHARS else max(start, at - _GREP_LINE_CHARS // 2)
    last = min(end, first + _GREP_LINE_CHARS)
    return "…" * (first > start) + text[first:last].decode(errors="ignore") + "…" * (last < end)


def _compile(pattern: str) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    options.never_nl = True
    try:
        return re2.compile(b"(?m)" + pattern.encode(errors="replace"), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise Refusal(
            f"grep {shown(pattern)} is not an RE2 regular expression: {shown(cause)}. "
            "To find plain text, write it as \\QTEXT\\E."
        ) from None
