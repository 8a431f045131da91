"""The blocking client."""

from __future__ import annotations

import os
import time

from bide.client.connect import connect
from bide.client.hello import read_line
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
from bide.protocol import Message, tool_ops

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any, Self, Unpack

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
    from bide.protocol import R
    from bide.protocol.views import ToolResult
    from bide.system import sockets


class Client(BaseClient):
    """Calls bide's tools. It starts the daemon when needed, rides out its crashes, and is thread-safe."""

    _idle: dict[int, list[sockets.Connection]] | None = None  # by pid: a forked child must not share a connection

    def tool(self, name: str, args: Any = None) -> dict[str, Any]:
        """Call `exec`, `process` or `park`. A refusal is returned as a result, not raised."""
        return dict(self.send_tool(tool_ops.call(name=name, args=args)))

    def exec(self, command: str, **options: Unpack[ExecOptions]) -> SessionResult:
        """Run a command. Like `process` and `park`, this raises `Refusal` for a call that cannot be made."""
        result: SessionResult = flattened(self.tool("exec", {"command": command, **options}))
        return result

    def process(
        self, action: ProcessAction, session_id: str | None = None, **options: Unpack[ProcessOptions]
    ) -> ProcessResult:
        args = {"action": action, "sessionId": session_id, **options}
        found = flattened(self.tool("process", args))
        while rest := rest_of_list(args, found):
            add_page(found, flattened(self.tool("process", rest)))
        result: ProcessResult = found
        return result

    def park(self, mode: ParkMode, **options: Unpack[ParkOptions]) -> ParkResult:
        """This returns at once. The outcome arrives as a wake."""
        result: ParkResult = flattened(self.tool("park", {"mode": mode, **options}))
        return result

    def definitions(self, provider: ToolFormat) -> list[dict[str, Any]]:
        """The tools, as that provider's `tools` parameter takes them. "openai" is the Responses API."""
        return in_format(self.send(tool_ops.definitions()), provider)

    def wakes(self) -> Iterator[Wake]:
        """This owner's wakes, for ever. Each is acknowledged when the next is asked for, so a crash loses none."""
        from bide.protocol import wake_ops

        with self._apart() as reader:
            while True:
                # One at a time, since a later one may be withdrawn while this one is being handled.
                for wake in (reader.send(wake_ops.take(until=time.time() + LONG_WAIT, single=True)))[:1]:
                    yield wake
                    reader.ack(wake["id"])

    def inbox(self, wait: float = 0, *, peek: bool = False) -> list[dict[str, Any]]:
        """This owner's wakes, waiting up to `wait` seconds for one. Unless `peek`, they are acknowledged."""
        from bide.protocol import wake_ops

        with self._apart() as reader:
            wakes = reader.send(wake_ops.take(until=time.time() + wait, peek=peek))
            if wakes and not peek:
                reader.ack(*(wake["id"] for wake in wakes))
        return [dict(wake) for wake in wakes]

    def ack(self, *wake_ids: str) -> None:
        from bide.protocol import wake_ops

        self.send(wake_ops.acknowledge(ids=list(wake_ids)))

    def send(self, message: Message[R]) -> R:
        """One operation of the daemon. These serve bide's own fronts, and may change between releases."""
        reply: R = self._exchange(message.op, message.args)["result"]
        return reply

    def send_tool(self, message: Message[ToolResult], show: Callable[[ToolResult], object] | None = None) -> ToolResult:
        """The same for one that answers like a tool. Its output counts as read only once `show` has returned."""
        try:
            reply = self._exchange(message.op, message.args)
        except Refusal as error:
            reply = {"result": refused(error)}
        result: ToolResult = reply["result"]
        if show:
            show(result)
        if reply.get("receipt"):
            self.send(tool_ops.confirm(receipt=reply["receipt"]))
        return result

    def request(self, op: str, /, **args: Any) -> Any:
        """`send`, by the operation's name on the wire."""
        return self.send(Message(op, args))

    def result(self, op: str, args: dict[str, Any], show: Callable[[Any], object] | None = None) -> dict[str, Any]:
        """`send_tool`, by the operation's name on the wire."""
        return dict(self.send_tool(Message(op, args), show))

    def close(self) -> None:
        idle, self._idle = self._idle or {}, None
        for connections in idle.values():
            for connection in connections:
                connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()

    def _connect(self) -> sockets.Connection:
        return connect(self.paths)

    def _apart(self) -> Self:
        """This client with connections of its own. A wake is lent to a connection, so readers must not share one."""
        import copy

        twin = copy.copy(self)
        twin._idle = None
        return twin

    def _exchange(self, op: str, args: dict[str, Any]) -> dict[str, Any]:
        line = self._pack(op, args, None)
        self._idle = self._idle or {}
        idle = self._idle.setdefault(os.getpid(), [])
        failures = 0
        while failures < TRIES:
            try:
                connection, fresh = idle.pop(), False
            except IndexError:
                connection, fresh = self._connect(), True
            began = time.monotonic()
            try:
                connection.sendall(line)
                reply = read_line(connection)
            except BaseException as error:
                connection.close()
                if not isinstance(error, ConnectionError):
                    raise
                failures = failures + fresh if time.monotonic() - began < STEADY_SECONDS else 0
            else:
                idle.append(connection)
                try:
                    return unpack(reply)
                except SpawnerWanted as wanted:
                    failures += TRIES // 4
                    wanted.satisfy(last_try=failures >= TRIES)
        raise self._gave_up()
