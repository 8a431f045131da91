"""Connections on the event loop."""

import asyncio
import os
import socket
from collections.abc import Callable

from bide.system.posix.sockets import Connection, bind

Server = asyncio.AbstractServer


async def serve(path: str, protocol: Callable[[], asyncio.Protocol]) -> Server:
    listener = socket.socket(fileno=bind(path).detach())
    return await asyncio.get_running_loop().create_unix_server(protocol, sock=listener, backlog=1024)


def is_served(path: str) -> bool:
    """False once somebody has deleted what `serve` made."""
    return os.path.lexists(path)


def pair() -> tuple[Connection, Connection]:
    """The second can be a program's input and output."""
    return socket.socketpair()


async def attach(connection: Connection, protocol: asyncio.BaseProtocol) -> asyncio.Transport:
    return (await asyncio.get_running_loop().create_unix_connection(lambda: protocol, sock=connection))[0]


async def send(connection: Connection, data: bytes) -> None:
    await asyncio.get_running_loop().sock_sendall(connection, data)


async def receive(connection: Connection, most: int) -> bytes:
    return await asyncio.get_running_loop().sock_recv(connection, most)
