"""Keeps `bide top` told of what changes. Each wait is a request that the daemon answers when there is news."""

import asyncio
import time
from collections.abc import AsyncIterator

from bide.client.aio import AsyncClient
from bide.client.passive import connect_if_running
from bide.core.errors import BideError
from bide.protocol import session_ops, status_ops
from bide.protocol.status_ops import Overview
from bide.system import sockets

_ITEMS = 200
_SHORTEST_PAUSE, _RECONNECT_SECONDS = 0.2, 1.0


class PassiveAsyncClient(AsyncClient):
    """`bide daemon stop` must not be undone by a window that is merely open."""

    async def _connect(self) -> sockets.Connection:
        connection = await asyncio.to_thread(connect_if_running, self.paths)
        connection.setblocking(False)
        return connection


async def overviews(client: AsyncClient) -> AsyncIterator[Overview | BideError]:
    revision = ""
    while True:
        try:
            revision = await client.send(status_ops.changes(after=revision))
            began = time.monotonic()
            yield await client.send(status_ops.overview(limit=_ITEMS))
            await pause_after(began)
        except BideError as error:
            revision = ""
            yield error
            await asyncio.sleep(_RECONNECT_SECONDS)


async def output_events(client: AsyncClient, session: str) -> AsyncIterator[None]:
    """Once at the start, and then whenever the session has printed more, until it ends."""
    while True:
        began = time.monotonic()
        view = await client.send(session_ops.attach(session=session, lines=0))
        yield
        if not view["running"]:
            return
        await pause_after(began)
        await client.send(session_ops.follow(session=session, offset=view["end"]))


async def pause_after(began: float) -> None:
    """However much is going on, the daemon spends most of its time on other things."""
    await asyncio.sleep(min(max(4 * (time.monotonic() - began), _SHORTEST_PAUSE), 2.0))
