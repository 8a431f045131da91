"""Plays a terminal session's output into a screen, and answers the queries that the program makes."""

import asyncio
import base64
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from bide.core.errors import BideError
from bide.holder.record import Record
from bide.sessions.rawlog import RawLog
from bide.sessions.screen import Screen, emulator
from bide.sessions.session import Session
from bide.system.replacing import replace_file
from bide.wakes.leases import Reader

_STEP = 1 << 22
_MOST_REPLY_BYTES = 2048  # more than this is binary junk that happens to look like queries


class Mirror:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._checkpoint = os.path.join(session.folder, "screen")
        self._lock = asyncio.Lock()
        self._screen: Screen | None = None
        self._saved_at = 0
        self._answered = 0  # every query before this offset has had its answer
        self._blocked_at: int | None = None  # how much it had printed when it began to wait, until that is believed
        self.offset = 0
        self.viewers: set[Reader] = set()  # attached people, whose own terminals answer queries

    async def follow(self) -> None:
        session = self._session
        while session.row.held:
            await session.output_after(self.offset, None)
            before = self.offset
            async with self.screen():
                pass
            if self.offset == before:
                await session.until(lambda: not session.row.held, 1.0)  # its files are gone

    def vetted(self, record: Record) -> Record:
        """A program that may be waiting for the answer to a query is not yet said to be waiting for input."""
        if record["reading"] != "blocked" or self._session.blocked:
            self._blocked_at = None
            return record
        if self._blocked_at is None:
            self._blocked_at = record["size"]
        return record if self._answered >= self._blocked_at else {**record, "reading": "busy"}

    @asynccontextmanager
    async def screen(self) -> AsyncIterator[Screen]:
        """The screen with all known output on it, which stays still within the block."""
        # Shielded, because a thread cannot be cancelled and must not be left feeding the screen unlocked.
        await asyncio.shield(self._catch_up())
        async with self._lock:
            assert self._screen
            yield self._screen

    async def _catch_up(self) -> None:
        async with self._lock:
            record = self._session.record
            await self._play(record)
            self._answered = record["size"]
        if self._blocked_at is not None and not self._session.blocked:
            await self._session.refresh()

    async def _play(self, record: Record) -> None:
        while True:
            before = self.offset
            replies = await asyncio.to_thread(self._advance, record)
            self.viewers = {viewer for viewer in self.viewers if viewer.open}
            if replies and self._session.stdin_writable:
                data = b"" if self.viewers or len(replies) > _MOST_REPLY_BYTES else replies
                with suppress(BideError):
                    await self._session.ask("reply", upTo=self.offset, data=base64.b64encode(data).decode())
            if self.offset in (before, record["size"]):
                return

    def _advance(self, record: Record) -> bytes:
        """Feed the next stretch of output, and return the replies that the program has not yet had."""
        screen = self._screen = self._screen or self._restore(record)
        replies = b""
        with RawLog(self._session.folder) as log:
            # Only up to the record's size, because a resize after that is not yet known.
            end = min(record["size"], log.size) if self._session.row.held else log.size
            end = min(end, log.advance(self.offset, _STEP))
            while True:
                size = [(cols, rows) for at, cols, rows in record["sizes"] if at <= self.offset][-1:]
                if size and size[0] != screen.size:
                    screen.resize(*size[0])
                if self.offset >= end:
                    break
                if log.gap and log.gap["start"] <= self.offset < log.gap["end"]:
                    screen.feed(_mode_changes(screen, log.gap.get("modes", {})))
                    self.offset = log.gap["end"]
                    continue
                stops = [end, record["answered"], log.gap["start"] if log.gap else 0]
                stop = min(at for at in stops + [size[0] for size in record["sizes"]] if at > self.offset)
                answers = screen.feed(log.read(self.offset, stop))
                replies += answers if stop > record["answered"] else b""
                self.offset = stop
        # Often enough that the output after the checkpoint is still on disk when it is needed.
        if self.offset - self._saved_at >= min(self._session.row.cap // 16, _STEP):
            self._save(screen)
        return replies

    def _restore(self, record: Record) -> Screen:
        with suppress(OSError, ValueError), open(self._checkpoint, "rb") as file:
            offset, screen = int(file.readline()), emulator().restore(file.read())
            self.offset = self._saved_at = offset
            return screen
        return emulator()(*(record["sizes"][0][1:] if record["sizes"] else (self._session.row.cols, 30)))

    def _save(self, screen: Screen) -> None:
        self._saved_at = self.offset
        with suppress(OSError, ValueError):
            replace_file(self._checkpoint, b"%d\n%s" % (self.offset, screen.save()), sync=False)


def _mode_changes(screen: Screen, modes: dict[str, bool]) -> bytes:
    """Stands in for dropped output. CAN first abandons any sequence that the gap cut short."""
    changes = [
        f"\x1b[?{number}{'h' if on else 'l'}"
        for number, on in modes.items()
        if number not in ("47", "1047", "1049") or on != screen.alternate
    ]
    return ("\x18" + "".join(changes)).encode()
