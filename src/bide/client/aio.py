"""The asyncio client."""

import asyncio
import copy
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Self, TypeVar, Unpack

from bide.client.connect import connect
from bide.client.shapes import (
    ExecOptions,
    ParkMode,
    ParkOptions,
    ParkResult,
    ProcessAction,
    ProcessOptions,
    ProcessResult,
    SessionResult,
    ToolFormat,
    Wake,
)
from bide.client.wire import (
    LONG_WAIT,
    STEADY_SECONDS,
    TRIES,
    BaseClient,
    SpawnerWanted,
    add_page,
    flattened,
    in_format,
    refused,
    rest_of_list,
    unpack,
)
from bide.core.errors import Refusal
from bide.protocol import Message, tool_ops, wake_ops
from bide.protocol.views import ToolResult
from bide.system import sockets, streams

R = TypeVar("R")


class AsyncClient(BaseClient):
    """`Client` for asyncio. Calls may run side by side, and a cancelled one loses nothing."""

    _idle: list[sockets.Connection] | None = None

    async def tool(self, name: str, args: Any = None) -> dict[str, Any]:
        """Call `exec`, `process` or `park`. A refusal is returned as a result, not raised."""
        async with self.calling(name, args) as result:
            return result

    @asynccontextmanager
    async def calling(self, name: str, args: Any, *, key: str | None = None) -> AsyncIterator[dict[str, Any]]:
        """Call a tool, and count its result as read only if the block ends well.

        A call with the `key` of an earlier one picks that one up, and starts nothing new.
        """
        async with self.send_tool(tool_ops.call(name=name, args=args), key) as result:
            yield dict(result)

    async def exec(self, command: str, **options: Unpack[ExecOptions]) -> SessionResult:
        """Run a command. Like `process` and `park`, this raises `Refusal` for a call that cannot be made."""
        result: SessionResult = flattened(await self.tool("exec", {"command": command, **options}))
        return result

    async def process(
        self, action: ProcessAction, session_id: str | None = None, **options: Unpack[ProcessOptions]
    ) -> ProcessResult:
        args = {"action": action, "sessionId": session_id, **options}
        found = flattened(await self.tool("process", args))
        while rest := rest_of_list(args, found):
            add_page(found, flattened(await self.tool("process", rest)))
        result: ProcessResult = found
        return result

    async def park(self, mode: ParkMode, **options: Unpack[ParkOptions]) -> ParkResult:
        """This returns at once. The outcome arrives as a wake."""
        result: ParkResult = flattened(await self.tool("park", {"mode": mode, **options}))
        return result

    async def definitions(self, provider: ToolFormat) -> list[dict[str, Any]]:
        """The tools, as that provider's `tools` parameter takes them. "openai" is the Responses API."""
        return in_format(await self.send(tool_ops.definitions()), provider)

    async def wakes(self) -> AsyncIterator[Wake]:
        """This owner's wakes, for ever. Each is acknowledged when the next is asked for, so a crash loses none."""
        async with self._apart() as reader:
            while True:
                # One at a time, since a later one may be withdrawn while this one is being handled.
                for wake in (await reader.send(wake_ops.take(until=time.time() + LONG_WAIT, single=True)))[:1]:
                    yield wake
                    await reader.ack(wake["id"])

    async def inbox(self, wait: float = 0, *, peek: bool = False) -> list[dict[str, Any]]:
        """This owner's wakes, waiting up to `wait` seconds for one. Unless `peek`, they are acknowledged."""
        async with self._apart() as reader:
            wakes = await reader.send(wake_ops.take(until=time.time() + wait, peek=peek))
            if wakes and not peek:
                await reader.ack(*(wake["id"] for wake in wakes))
        return [dict(wake) for wake in wakes]

    async def ack(self, *wake_ids: str) -> None:
        await self.send(wake_ops.acknowledge(ids=list(wake_ids)))

    async def send(self, message: Message[R], key: str | None = None) -> R:
        """One operation of the daemon. These serve bide's own fronts, and may change between releases."""
        reply: R = (await self.exchange(message.op, message.args, key))["result"]
        return reply

    @asynccontextmanager
    async def send_tool(self, message: Message[ToolResult], key: str | None = None) -> AsyncIterator[ToolResult]:
        """The same for one that answers like a tool. Its output counts as read only if the block ends well."""
        try:
            reply = await self.exchange(message.op, message.args, key)
        except Refusal as error:
            reply = {"result": refused(error)}
        yield reply["result"]
        if reply.get("receipt"):
            await self.send(tool_ops.confirm(receipt=reply["receipt"]))

    async def request(self, op: str, /, **args: Any) -> Any:
        """`send`, by the operation's name on the wire."""
        return await self.send(Message(op, args))

    def close(self) -> None:
        idle, self._idle = self._idle or [], None
        for connection in idle:
            connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()

    async def exchange(self, op: str, args: dict[str, Any], key: str | None = None) -> dict[str, Any]:
        """`request` with the whole reply, for a front that confirms the receipt itself."""
        line = self._pack(op, args, key)
        failures = 0
        while failures < TRIES:
            fresh = not self._idle
            connection = self._idle.pop() if self._idle else await self._connect()
            began = time.monotonic()
            reply = bytearray()
            try:
                await streams.send(connection, line)
                while not reply.endswith(b"\n"):
                    if not (piece := await streams.receive(connection, 1 << 18)):
                        raise ConnectionResetError
                    reply += piece
            except BaseException as error:
                connection.close()
                if not isinstance(error, ConnectionError):
                    raise
                failures = failures + fresh if time.monotonic() - began < STEADY_SECONDS else 0
            else:
                self._idle = [*(self._idle or []), connection]
                try:
                    return unpack(bytes(reply))
                except SpawnerWanted as wanted:
                    failures += TRIES // 4
                    await asyncio.to_thread(wanted.satisfy, last_try=failures >= TRIES)
        raise self._gave_up()

    def _apart(self) -> Self:
        """This client with connections of its own. A wake is lent to a connection, so readers must not share one."""
        twin = copy.copy(self)
        twin._idle = None
        return twin

    async def _connect(self) -> sockets.Connection:
        connecting = asyncio.get_running_loop().run_in_executor(None, connect, self.paths)
        try:
            connection = await asyncio.shield(connecting)
        except asyncio.CancelledError:
            connecting.add_done_callback(lambda done: None if done.exception() else done.result().close())
            raise
        connection.setblocking(False)
        return connection
