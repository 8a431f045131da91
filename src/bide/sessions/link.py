"""The daemon's end of a connection to a holder."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

from bide.core import codec
from bide.core.errors import BideError, Refusal
from bide.holder.record import Message, Record
from bide.system import sockets, streams


class Gone(BideError):
    """The holder finished or died before it answered."""


class Unanswered(Gone):
    """A node was asked and then fell silent, so it may have done what it was asked."""


class Link(asyncio.Protocol):
    def __init__(self) -> None:
        self.open = True
        self.on_state: Callable[[Record, bool], None] | None = None
        self.on_lost: Callable[[], None] | None = None
        self._transport: asyncio.Transport
        self._partial = b""
        self._answers: dict[int, asyncio.Future[None]] = {}
        self._last_id = 0

    @classmethod
    async def over(cls, connection: sockets.Connection) -> "Link":
        await streams.attach(connection, link := cls())
        return link

    def tell(self, op: str, **fields: Any) -> None:
        if self.open:
            self._transport.write(json.dumps({"op": op, **fields}).encode() + b"\n")

    async def ask(self, op: str, **fields: Any) -> None:
        """Every answer carries the holder's state, which goes to `on_state` before this returns."""
        if not self.open:
            raise Gone("its holder is gone")
        self._last_id = number = self._last_id + 1
        answer = self._answers[number] = asyncio.get_running_loop().create_future()
        self.tell(op, id=number, **fields)
        try:
            await answer
        finally:
            self._answers.pop(number, None)

    def close(self) -> None:
        self.on_state = self.on_lost = None
        self.open = False
        self._transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in lines:
            message = codec.decode(line, Message)
            self._answered(message)
            self._heard(message["state"], bool(message.get("done")))

    def connection_lost(self, exc: Exception | None) -> None:
        self.open = False
        self._abandon_answers()
        if self.on_lost:
            self.on_lost()

    def _answered(self, message: dict[str, Any]) -> None:
        answer = self._answers.pop(message.get("id", 0), None)
        if not answer or answer.done():
            return
        if "error" in message or "gone" in message:
            answer.set_exception(Refusal(message["error"]) if "error" in message else Gone("it has ended"))
        else:
            answer.set_result(None)

    def _heard(self, state: Record, done: bool) -> None:
        if done:
            self._abandon_answers()
        if self.on_state:
            self.on_state(state, done)

    def _abandon_answers(self) -> None:
        for answer in self._answers.values():
            if not answer.done():
                answer.set_exception(Gone("it has ended"))
        self._answers.clear()
