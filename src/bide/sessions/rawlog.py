"""Reads a session's raw log by byte offset and by line number, a block at a time."""

import bisect
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Self

from bide.holder import record as records
from bide.holder.log import segment_offsets, segment_path, widen_gap
from bide.holder.record import Gap
from bide.system import files

BLOCK = 1 << 18
TRIMMED_BYTES = 1 << 16

# Known (offset, newlines before it), about a block apart. It stays true as the log grows and rolls.
LineIndex = list[tuple[int, int]]


class RawLog:
    """The log as it was when opened. Its files stay readable while the holder rolls them away."""

    def __init__(self, folder: str, index: LineIndex | None = None, printed: int = 0) -> None:
        """`printed` is how much the command is known to have, which tells when the folder has been deleted."""
        self._index = index if index is not None else [(0, 0)]
        self._segments: list[tuple[int, int, int]] = []  # start, end, descriptor
        with suppress(FileNotFoundError):
            for start in segment_offsets(folder):
                with suppress(FileNotFoundError):
                    fd = files.open_fd(segment_path(folder, start), os.O_RDONLY)
                    self._segments.append((start, start + os.fstat(fd).st_size, fd))
        # Read last: a holder records a gap before it removes the files, so this explains any that were missed.
        record = records.load(folder)
        self.gap: Gap | None = record["gap"] if record else None
        if printed and not self.gap and not self._segments:
            self.gap = Gap(start=0, end=printed, lines=0, why="deleted")
        self.size = max([end for _, end, _ in self._segments] + [self.gap["end"] if self.gap else 0])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for _start, _end, fd in self._segments:
            os.close(fd)

    def spans(self, start: int, end: int) -> list[tuple[int, int]]:
        """The parts of a range that are on disk."""
        end = min(end, self.size)
        gap = self.gap
        parts = [(start, min(end, gap["start"])), (max(start, gap["end"]), end)] if gap else [(start, end)]
        return [(first, last) for first, last in parts if first < last]

    def read(self, start: int, end: int) -> bytes:
        """The range must lie within one span."""
        pieces = []
        for first, last, fd in self._segments:
            if first <= start < min(last, end):
                pieces.append(files.read_at(fd, min(last, end) - start, start - first))
                start += len(pieces[-1])
        return b"".join(pieces)

    def blocks(self, start: int, end: int) -> Iterator[tuple[int, bytes]]:
        """Pieces with their offsets. Each ends at a line end, unless its line is longer than a block."""
        for offset, last in self.spans(start, end):
            while offset < last and (data := self.read(offset, min(offset + BLOCK, last))):
                if offset + len(data) < last:
                    data = data[: data.rfind(b"\n") + 1 or None]
                yield offset, data
                offset += len(data)

    def advance(self, start: int, count: int) -> int:
        """The offset that lies `count` bytes of kept output after `start`."""
        for first, last in self.spans(start, self.size):
            if count <= last - first:
                return first + count
            count -= last - first
        return self.size

    def line_start(self, offset: int, reach: int) -> int:
        """Where the line that holds `offset` starts, looking back no further than `reach`."""
        spans = self.spans(max(offset - reach, 0), offset)
        if not spans or spans[-1][1] != offset:
            return offset
        return spans[-1][0] + self.read(*spans[-1]).rfind(b"\n") + 1

    def total_lines(self) -> int:
        unfinished = self.size and self.read(self.size - 1, self.size) not in (b"\n", b"")
        return self.line_at(self.size) + bool(unfinished)

    def line_at(self, offset: int) -> int:
        """The number of the line that holds `offset`, which must not be inside the gap."""
        start, line = self._mark(0, offset)
        for at, data in self.blocks(start, offset):
            line += data.count(b"\n")
            self._remember(at + len(data), line)
        return line

    def offset_of(self, line: int) -> int:
        """Where a line starts. For one that starts in the gap, where the gap does."""
        if line <= 0:
            return 0
        start, seen = self._mark(1, line - 1)
        end = self.gap["start"] if self.gap and start < self.gap["end"] else self.size
        for at, data in self.blocks(start, end):
            count = data.count(b"\n")
            if seen + count >= line:
                return at + len(data) - len(data.split(b"\n", line - seen)[-1])
            seen += count
            self._remember(at + len(data), seen)
        return end

    def _mark(self, by: int, most: int) -> tuple[int, int]:
        """The last known (offset, line) outside the gap whose field `by` is at most `most`."""
        gap = self.gap
        marks = [m for m in self._index if m[0] <= self.size and not (gap and gap["start"] < m[0] < gap["end"])]
        if gap and (by or most > gap["start"]):
            bisect.insort(marks, (gap["end"], self.line_at(gap["start"]) + gap["lines"]))
            self._index[:] = sorted(set(marks))
        return marks[bisect.bisect_right(marks, most, key=lambda mark: mark[by]) - 1]

    def _remember(self, offset: int, line: int) -> None:
        at = bisect.bisect_right(self._index, (offset, line))
        if offset - self._index[at - 1][0] >= BLOCK // 2:
            self._index.insert(at, (offset, line))


def trim(folder: str) -> None:
    """Cut a finished session's log down to its head and tail. Safe to repeat if interrupted."""
    status = records.open_status(folder)
    try:
        record = records.read(status)
        with RawLog(folder) as log:
            old = log.gap
            start = min(TRIMMED_BYTES, old["start"] if old else log.size)
            end = max(log.size - TRIMMED_BYTES, old["end"] if old else 0)
            if not record or start >= end:
                return
            gap = record["gap"] = Gap(start=start, end=start, lines=old["lines"] if old else 0, why="total")
            gap["modes"] = old.get("modes", {}) if old else {}
            for offset, data in log.blocks(start, end):
                widen_gap(record, offset, data, "total")
            gap["end"] = end
            tail = log.read(end, log.size)
        # The tail gets a file of its own before the others go. Until then it overlaps them, which reads allow.
        draft = os.path.join(folder, "tail")
        with open(draft, "wb") as file:
            file.write(tail)
        files.replace(draft, segment_path(folder, end))
        records.write(status, record)
        for offset in segment_offsets(folder):
            path = segment_path(folder, offset)
            if offset < start:
                os.truncate(path, min(start - offset, os.stat(path).st_size))
            elif offset != end:
                os.unlink(path)
    finally:
        os.close(status)
