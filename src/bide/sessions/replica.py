"""The link to a holder on a node. It keeps a copy of the session's folder here, which every reader then uses."""

import os
import signal
from typing import Any

from bide.holder import record as records
from bide.holder.log import segment_offsets, segment_path
from bide.holder.record import Gap, Record
from bide.sessions.link import Link
from bide.sessions.session import Session, signal_name
from bide.sessions.ssh import SshConnection


class Replica(Link):
    def __init__(self, connection: SshConnection, session: Session) -> None:
        super().__init__()
        self._connection = connection
        self._session = session
        self._applied: Gap | None = None
        connection.receivers[session.id] = self

    def tell(self, op: str, **fields: Any) -> None:
        if "signal" in fields:  # systems number them differently
            fields["signal"] = self._connection.hello.signals.get(signal_name(fields["signal"]), fields["signal"])
        if self.open and op != "watch":  # the relay sends output unasked
            self._connection.tell("ask", session=self._session.id, request={"op": op, **fields})

    def close(self) -> None:
        self.on_state = self.on_lost = None
        self.open = False
        self._connection.receivers.pop(self._session.id, None)

    def take(self, frame: dict[str, Any], data: bytes) -> None:
        session, state = self._session, frame["state"]
        if state["pid"] or state["exit"] or not session.record["pid"]:
            self._localise(state)
            self._store(state, frame["place"], data)
        else:
            state = session.record  # the node has lost the folder, so the copy is all that is left
        session.unreachable, session.draining = "", frame["draining"]
        for answer in frame["answers"]:
            self._answered(answer)
        self._heard(state, frame["done"])

    def drop(self, reason: str) -> None:
        self._session.unreachable = reason
        self.connection_lost(None)
        self._session.changed()

    def _localise(self, state: Record) -> None:
        skew, exit_ = self._connection.skew, state["exit"]
        state["startedAt"] += skew
        state["activeAt"] += skew
        if exit_:
            exit_["at"] += skew
            names = {number: name for name, number in self._connection.hello.signals.items()}
            if number := exit_["signal"]:
                exit_["signal"] = int(getattr(signal, names.get(number, ""), number))
            if number := exit_.get("sent"):
                exit_["sent"] = int(getattr(signal, names.get(number, ""), number))

    def _store(self, state: Record, place: list[int] | None, data: bytes) -> None:
        """At each step the folder reads as a whole log, so a crash only means asking again from its end."""
        folder, gap = self._session.folder, state["gap"]
        before = bool(place and gap and place[1] < gap["start"])
        if place and before:
            self._append(place, data)
        status = records.open_status(folder)
        try:
            records.write(status, state)
        finally:
            os.close(status)
        if place and not before:
            self._append(place, data)
        if gap and gap != self._applied:
            self._applied = gap
            for offset in segment_offsets(folder):
                path = segment_path(folder, offset)
                if gap["start"] <= offset < gap["end"]:
                    os.unlink(path)
                elif offset < gap["start"] < offset + os.stat(path).st_size:
                    os.truncate(path, gap["start"] - offset)

    def _append(self, place: list[int], data: bytes) -> None:
        segment, offset = map(int, place)
        fd = os.open(segment_path(self._session.folder, segment), os.O_WRONLY | os.O_CREAT, 0o600)
        with open(fd, "wb") as file:
            file.seek(offset - segment)
            file.write(data)
