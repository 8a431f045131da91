"""Writes a command's raw output: a head that stays, and a tail that rolls.

Output lies in files named `log.OFFSET`, by the offset of their first byte. Whatever is dropped joins a
single gap after the head, with its lines counted, so that offsets and line numbers never shift.
"""

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from . import disk
from . import record as records
from .record import Gap, Record

_BLOCK = 1 << 20
_LEAST_HEAD = 1 << 16  # what a full disk leaves of the head
_MODE = re.compile(rb"\x1b\[\?([\d;]{1,40})([hl])|\x1b([=>])")
# Cursor keys, cursor shown, keypad, alternate screen and bracketed paste: what keys and screens depend on.
_KEPT_MODES = (b"1", b"25", b"66", b"47", b"1047", b"1049", b"2004")


def segment_path(folder: str, offset: int) -> str:
    return os.path.join(folder, f"log.{offset}")


def segment_offsets(folder: str) -> list[int]:
    return sorted(int(name[4:]) for name in os.listdir(folder) if name.startswith("log."))


def last_word(folder: str) -> Record | None:
    """What a holder that is gone left behind, or None if one is still there.

    A holder writes its record under the lock before it starts anything. So with no record the command has
    not started, and one that says so is written now. No order that was sent before can then start it.
    """
    fd = records.open_status(folder)
    try:
        if not disk.lock(fd):
            return None
        record = records.read(fd) or records.blank(time.time())
        for offset in segment_offsets(folder)[-1:]:  # a holder that was killed had not saved its count
            record["size"] = max(record["size"], offset + os.stat(segment_path(folder, offset)).st_size)
        if not os.fstat(fd).st_size and not record["size"]:
            record["unstarted"] = os.urandom(8).hex()
            with suppress(OSError):
                records.write(fd, record)
        return record
    finally:
        os.close(fd)


def widen_gap(record: Record, start: int, data: bytes, why: Literal["cap", "disk", "total"]) -> None:
    """Account for `data`, at offset `start`, as dropped."""
    gap = record["gap"] or Gap(start=start, end=start, lines=0, why=why)
    gap["end"] = start + len(data)
    gap["lines"] += data.count(b"\n")
    if why != "cap":
        gap["why"] = why
    if record["sizes"]:
        modes = gap.setdefault("modes", {})
        for numbers, setting, keypad in _MODE.findall(data):
            if keypad:
                modes["66"] = keypad == b"="
            modes.update({n.decode(): setting == b"h" for n in numbers.split(b";") if n in _KEPT_MODES})
    record["gap"] = gap


class LogWriter:
    def __init__(self, folder: str, cap: int, record: Record, save: Callable[[], None]) -> None:
        self._folder = folder
        self._record = record
        self._save = save
        self._head_size = cap // 4
        self._segment_size = cap // 16
        self._tail: list[int] = []
        self._fd = -1
        self._room = 0

    def append(self, data: "bytes | memoryview") -> None:
        view = memoryview(data)
        while view:
            try:
                if not self._room:
                    self._next_segment()
                written = os.write(self._fd, view[: self._room])
            except OSError:
                # Most likely the disk is full. The newest output matters most, so the oldest makes way.
                if self._tail and self._drop_oldest("disk"):
                    continue
                self.close()
                if self._shorten_head():
                    continue
                widen_gap(self._record, self._record["size"], bytes(view), "disk")
                self._record["size"] += len(view)
                self._save()
                return
            self._record["size"] += written
            self._room -= written
            view = view[written:]

    def start_again(self) -> None:
        """In a folder that was deleted and has been made again."""
        self.close()
        self._tail = []
        if size := self._record["size"]:
            self._record["gap"] = Gap(start=0, end=size, lines=0, why="deleted")

    def sync(self) -> None:
        if self._fd >= 0:
            disk.sync(self._fd)

    def close(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)
        self._fd, self._room = -1, 0

    def _next_segment(self) -> None:
        self.close()
        if len(self._tail) == 12:  # with the head's four sixteenths, that is the cap
            self._drop_oldest("cap")
        offset = self._record["size"]
        self._fd = disk.open_fd(segment_path(self._folder, offset), os.O_WRONLY | os.O_CREAT, 0o600)
        self._room = self._segment_size if offset else self._head_size
        if offset:
            self._tail.append(offset)

    def _shorten_head(self) -> bool:
        """Give most of the head to the gap, to make room for a tail. Returns whether any was freed."""
        record = self._record
        try:
            with open(segment_path(self._folder, 0), "r+b", buffering=0) as head:
                size = head.seek(0, os.SEEK_END)
                if size <= _LEAST_HEAD:
                    return False
                head.seek(_LEAST_HEAD)
                lines = sum(block.count(b"\n") for block in iter(lambda: head.read(_BLOCK), b""))
                gap = record["gap"] = record["gap"] or Gap(start=size, end=size, lines=0, why="disk")
                gap.update({"start": _LEAST_HEAD, "lines": gap["lines"] + lines, "why": "disk"})
                self._save()
                head.truncate(_LEAST_HEAD)
        except OSError:
            return False
        return True

    def _drop_oldest(self, why: Literal["cap", "disk"]) -> bool:
        """Returns whether that freed anything."""
        offset = start = self._tail.pop(0)
        if not self._tail:
            self.close()
        path = segment_path(self._folder, offset)
        try:
            with open(path, "rb", buffering=0) as segment:
                while block := segment.read(_BLOCK):
                    widen_gap(self._record, offset, block, why)
                    offset += len(block)
            self._save()  # first, so that a reader never finds a hole that the record does not explain
            os.unlink(path)
        except OSError:
            return False  # somebody removed the folder; the command must still be drained
        return offset > start
