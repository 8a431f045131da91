"""Starts and follows sessions on nodes. To the rest of the daemon they differ only in being away at times."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress

from bide.core.errors import Refusal
from bide.holder import record as records
from bide.secrets.masking import Masker
from bide.sessions import secrets
from bide.sessions.launch import Launch
from bide.sessions.link import Link
from bide.sessions.nodes import Nodes, UnknownNode
from bide.sessions.rawlog import RawLog
from bide.sessions.replica import Replica
from bide.sessions.session import Session
from bide.sessions.ssh import NodeUnreachable

Follow = Callable[[Session, Link], None]


async def start(nodes: Nodes, session: Session, launch: Launch, follow: Follow) -> None:
    """If this raises, the node has been told nothing. Once it has been told, it is only ever asked what happened."""
    row = session.row
    os.close(records.open_status(session.folder))
    connection = await nodes.reach(row.node)
    hello = connection.hello
    row.cwd = hello.path(row.cwd)
    session.masker |= Masker.of(hello.env)
    secrets.keep(row, session.masker, session.sealer)
    spec = launch.node_spec(row, hello)
    follow(session, Replica(connection, session))
    connection.tell("start", session=row.id, spec=spec)


async def find(nodes: Nodes, session: Session, follow: Follow) -> None:
    """Return once it is being followed again, however long that takes. Refuses if its node has been removed."""
    while session.row.held:
        try:
            connection = await nodes.regain(session.row.node)
        except UnknownNode:
            raise
        except Refusal as error:
            session.unreachable = error.reason if isinstance(error, NodeUnreachable) else str(error).rstrip(".")
            session.changed()
            await asyncio.sleep(0 if isinstance(error, NodeUnreachable) else 1)  # the list of nodes cannot be read
            continue
        with RawLog(session.folder) as log:
            connection.tell("follow", session=session.id, offset=log.size)
        follow(session, Replica(connection, session))
        return


def release(nodes: Nodes, session: Session) -> None:
    """Delete its folder on the node. If that is away, the next connection sweeps it."""
    if connection := nodes.line(session.row.node).live:
        connection.tell("release", session=session.id)


async def kill_strays(nodes: Nodes, session: Session) -> int:
    with suppress(Refusal):
        return int(await (await nodes.reach(session.row.node)).ask("strays", record=session.record))
    return 0
