"""Connections on the event loop.

asyncio's own pipe server lets other users in, so this one is built from the same private parts of its proactor.
"""

import asyncio
import concurrent.futures
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from bide.holder.windows import pipes
from bide.system.windows.sockets import Connection

_T = TypeVar("_T")


class Server:
    def __init__(self, path: str, protocol: Callable[[], asyncio.Protocol]) -> None:
        self._name = pipes.new_name()
        self._protocol = protocol
        self._waiting = Connection(pipes.create(self._name, first=True))
        pipes.publish(self._name, path)
        self._task = asyncio.create_task(self._accept())

    def close(self) -> None:
        self._task.cancel()

    async def _accept(self) -> None:
        loop: Any = asyncio.get_running_loop()
        try:
            while True:
                with suppress(OSError):  # a client that has come and gone is a connection that ends at once
                    await loop._proactor.accept_pipe(self._waiting)
                arrived, self._waiting = self._waiting, Connection(pipes.create(self._name, first=False))
                loop._make_duplex_pipe_transport(arrived, self._protocol())
        finally:
            self._waiting.close()


async def serve(path: str, protocol: Callable[[], asyncio.Protocol]) -> Server:
    return Server(path, protocol)


def is_served(path: str) -> bool:
    return os.path.lexists(path)


def pair() -> tuple[Any, Any]:
    raise OSError("nodes are not available on Windows. Run ssh as a command, or use bide in WSL")


async def attach(connection: Connection, protocol: asyncio.BaseProtocol) -> asyncio.Transport:
    loop: Any = asyncio.get_running_loop()
    attached = loop.create_future()
    transport: asyncio.Transport = loop._make_duplex_pipe_transport(connection, protocol, attached)
    await attached
    return transport


async def send(connection: Connection, data: bytes) -> None:
    await _in_own_thread(lambda: connection.sendall(data))


async def receive(connection: Connection, most: int) -> bytes:
    return await _in_own_thread(lambda: connection.recv(most))


async def _in_own_thread(work: Callable[[], _T]) -> _T:
    """A library's caller may have any kind of loop, and any number of long waits. Closing the pipe ends the thread."""
    result: concurrent.futures.Future[_T] = concurrent.futures.Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work())
        except OSError as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)
