"""The socket server: one JSON line in, one JSON line out, one request at a time on each connection."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import islice
from typing import Any

from bide.core import codec, limits
from bide.core.errors import BideError, Refusal
from bide.core.tasks import Tasks, log
from bide.sessions.contexts import SpawnerNeeded
from bide.system import identity, streams

_AHEAD_BYTES = 1 << 16
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[,\[{]', re.DOTALL)

Handler = Callable[[Any, "Connection"], Awaitable[dict[str, Any]]]


class Listener:
    def __init__(self, path: str, connect: Callable[[], "Connection"]) -> None:
        self._path = path
        self._connect = connect
        self._server: streams.Server | None = None

    async def mend(self) -> None:
        """Listen, unless it does already and its socket is still there."""
        if self._server and streams.is_served(self._path):
            return
        if self._server:
            log.warning("%s had been deleted, and is made again", self._path)
            self.close()
        self._server = await streams.serve(self._path, self._connect)

    def close(self) -> None:
        if self._server:
            self._server.close()


class Connection(asyncio.Protocol):
    """Closing the connection cancels its request. That is how a caller gives up."""

    def __init__(self, handler: Handler, tasks: Tasks) -> None:
        self.open = True
        self.name = os.urandom(12).hex()
        self.peer: identity.PeerIdentity | None = None
        self.in_session: bool | None = None  # whether the peer is one of bide's commands, once that is known
        self._handler = handler
        self._tasks = tasks
        self._buffer = bytearray()
        self._searched = 0
        self._hungry = True  # the next request is not all here yet
        self._arrived = asyncio.Event()
        self._writable = asyncio.Event()
        self._writable.set()
        self._transport: asyncio.Transport
        self._task: asyncio.Task[None]

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport
        with suppress(OSError):
            self.peer = identity.peer(transport)
        self._task = self._tasks.spawn(self._serve())

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        self._arrived.set()
        # A client that sends without reading waits in the kernel's buffer, not in the daemon's memory.
        if len(self._buffer) > (limits.REQUEST_BYTES if self._hungry else _AHEAD_BYTES):
            self._transport.pause_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self.open = False
        self._task.cancel()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    async def _serve(self) -> None:
        try:
            # The socket's mode keeps others out already, unless they are root or the file system ignores it.
            if objection := identity.objection(self.peer):
                await self._arrived.wait()  # or the client would take the closed socket for a daemon that has died
                self._transport.write(_line({"error": objection}))
                return
            while (line := await self._next_line()) is not None:
                self._transport.write(await self._answer(line))
                await self._writable.wait()  # so that a client that never reads costs one reply's memory
                if self._buffer:
                    await asyncio.sleep(0)  # a flood of lines must take turns with other clients
            self._transport.write(_line({"refusal": "the request is over the limit of 16 MiB. Send less at a time."}))
        finally:
            self._transport.close()

    async def _next_line(self) -> bytes | None:
        while (end := self._buffer.find(b"\n", self._searched)) < 0:
            self._searched = len(self._buffer)
            if self._searched > limits.REQUEST_BYTES:
                return None
            self._hungry = True
            self._transport.resume_reading()
            self._arrived.clear()
            await self._arrived.wait()
        if end > limits.REQUEST_BYTES:
            return None
        self._hungry = False
        line, self._searched = bytes(self._buffer[:end]), 0
        del self._buffer[: end + 1]
        return line

    async def _answer(self, line: bytes) -> bytes:
        try:
            return _line(await self._handler(_parse(line), self))
        except SpawnerNeeded as error:
            return _line({"refusal": str(error), "spawner": error.path})
        except Refusal as error:
            return _line({"refusal": str(error)})
        except BideError as error:
            return _line({"error": str(error)})
        except Exception as error:
            log.exception("a request broke")
            return _line({"error": f"the daemon broke on this request ({error!r}). Its log has the details."})


def _line(reply: dict[str, Any]) -> bytes:
    return codec.encode(reply).encode() + b"\n"


def _parse(line: bytes) -> Any:
    # Parsed, a long list of tiny values would take many times the memory of its text.
    many = len(line) > limits.JSON_VALUES and sum(map(line.count, (b",", b"[", b"{"))) > limits.JSON_VALUES
    if many and any(islice(_TOKEN.finditer(line), limits.JSON_VALUES, None)):
        raise Refusal(f"the request has over {limits.JSON_VALUES:,} parts, which is the limit. Send less at a time.")
    try:
        return codec.decode(line, object)
    except RecursionError:
        raise codec.too_deep() from None
    except ValueError as error:
        raise Refusal(f"the request is not JSON: {error}.") from None
