"""A conversation as lines of text, which can be brought up to date."""

from typing import Any

import msgspec

from bide.agent.console import Console, replay
from bide.cli.items import Piece
from bide.client.sync import Client
from bide.core.journal import Entry
from bide.core.style import Style
from bide.protocol import conversation_ops


class Transcript:
    def __init__(self, client: Client, conversation_id: str) -> None:
        self._client = client
        self._id = conversation_id
        self._console = _Collector(bell=False)
        self.entries: list[Entry] = []

    def catch_up(self) -> list[Piece]:
        """The lines that are new."""
        start = len(self.entries)
        while True:
            page = self._client.send(conversation_ops.read(id=self._id, start=len(self.entries), masked=True))
            self.entries += msgspec.convert(page["entries"], list[Entry])
            self._view = page["conversation"]
            if len(self.entries) >= self._view["length"]:
                break
        self._console.lines = []
        replay(self.entries, self._console, start)
        return self._console.lines

    def as_json(self, start: int) -> dict[str, Any]:
        return {**self._view, "entries": msgspec.to_builtins(self.entries[start:])}


class _Collector(Console):
    lines: list[Piece]

    def put(self, text: str, style: Style | None = None, *, aside: bool = True) -> None:
        self.lines += [Piece(line, style) for line in text.split("\n")]
