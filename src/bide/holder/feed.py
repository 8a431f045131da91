"""One session on a node, as its relay tells the daemon of it: the log in order, and no news ahead of the log."""

import os
import socket
from contextlib import suppress

from . import record as records
from .log import last_word, segment_offsets, segment_path
from .peer import Message, Peer
from .record import Gap, Record

PIECE = 1 << 18


class Feed:
    def __init__(self, folder: str, offset: int) -> None:
        self.folder = folder
        self.peer: Peer | None = None
        self.done = False  # its holder has gone
        self._offset = offset  # the daemon has the output before this
        self._record: Record | None = None
        self._gap: Gap | None = None
        self._exit_size: int | None = None
        self._fresh = False
        self._watching = False
        self._asked: dict[int, Message] = {}
        self._answers: list[Message] = []

    @property
    def behind(self) -> bool:
        return self._record is not None and self._offset < self._record["size"]

    def ask(self, request: Message) -> None:
        self._asked[request["id"]] = request
        if self.peer:
            self.peer.send(request)

    def tend(self) -> None:
        """Take in what the holder has said. With no connection to it, make one, or learn how it ended."""
        while self.peer and self.peer.messages:
            message = self.peer.messages.popleft()
            self._heard(message["state"], bool(message.get("done")))
            self._watching &= message.get("id") != 0
            if self._asked.pop(message.get("id", 0), None):
                self._answers.append({name: message[name] for name in ("id", "error") if name in message})
        if self.peer and (self.done or self.peer.closed):
            self.peer.close()
            self.peer, self._watching = None, False
        if not self.peer and not self.done:
            self._find_holder()
        if self.done:
            self._answers += [{"id": number, "gone": True} for number in self._asked]
            self._asked.clear()

    def news(self, room: bool) -> tuple[Message, bytes] | None:
        """The next frame, if there is anything to tell. `room` says that it may carry output."""
        record = self._record
        if not record or not (self._fresh or self._answers or (room and self.behind)):
            return None
        place, data = self._read(record["size"]) if room and self.behind else (None, b"")
        state = record.copy()
        state["size"] = self._offset
        state["gap"] = self._gap if self._gap and self._gap["end"] <= self._offset else None
        if self.behind:
            state["reading"] = "busy"
            if self._offset < (self._exit_size or 0):
                state["exit"] = None
        elif self.peer and not self._watching:
            self._watching = True
            self.peer.send({"op": "watch", "id": 0, "offset": record["size"]})
        frame = {"state": state, "answers": self._answers, "place": place}
        self._fresh, self._answers = False, []
        return {**frame, "done": self.done and not self.behind, "draining": self.done and self.behind}, data

    def _heard(self, record: Record, done: bool) -> None:
        self._record, self.done, self._fresh = record, done, True
        self._note_gap(record)
        if record["exit"] and self._exit_size is None:
            self._exit_size = record["size"]

    def _note_gap(self, record: Record | None) -> None:
        gap = record["gap"] if record else None
        if gap and (not self._gap or gap["end"] >= self._gap["end"]):
            self._gap = gap
        if self._gap and self._gap["start"] <= self._offset:
            self._offset = max(self._offset, self._gap["end"])

    def _find_holder(self) -> None:
        with suppress(OSError):
            os.makedirs(self.folder, 0o700, exist_ok=True)
            if record := last_word(self.folder):
                self._heard(record, True)
                return
        connection = socket.socket(socket.AF_UNIX)
        try:
            os.chdir(self.folder)  # a socket's path must be short
            connection.connect(records.SOCKET)
        except OSError:
            connection.close()
            return
        finally:
            os.chdir("/")
        self.peer = Peer(connection)
        for request in ({"op": "status"}, *self._asked.values()):
            self.peer.send(request)

    def _read(self, size: int) -> tuple[list[int] | None, bytes]:
        """The next piece, with the offsets of its file and of itself."""
        start = self._offset
        end = min(size, start + PIECE, self._gap["start"] if self._gap and start < self._gap["start"] else size)
        with suppress(OSError, ValueError):
            segment = max(offset for offset in segment_offsets(self.folder) if offset <= start)
            with open(segment_path(self.folder, segment), "rb", buffering=0) as file:
                data = os.pread(file.fileno(), end - start, start - segment)
            if data:
                self._offset += len(data)
                self._note_gap(None)
                return [segment, start], data
        with suppress(OSError):
            self._note_gap(records.load(self.folder))  # the holder has just rolled that file away
        if self._offset == start:  # or else somebody removed it
            old = self._gap or Gap(start=start, end=start, lines=0, why="disk")
            self._gap = Gap(start=min(old["start"], start), end=max(old["end"], size), lines=old["lines"], why="disk")
            self._note_gap(None)
        return None, b""
