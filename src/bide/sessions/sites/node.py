"""Runs commands on a node. To the rest of the daemon they differ only in being away at times."""

import asyncio
import os
import posixpath
from collections.abc import Mapping
from contextlib import suppress

from bide.core.arguments import check_text
from bide.core.errors import Refusal, shown
from bide.holder import record as records
from bide.secrets.masking import Masker
from bide.sessions import secrets
from bide.sessions.launch import Launch
from bide.sessions.link import Link
from bide.sessions.nodes import Nodes, UnknownNode
from bide.sessions.rawlog import RawLog
from bide.sessions.replica import Replica
from bide.sessions.session import Session
from bide.sessions.sites.base import Call, Folders, LastWord, Site
from bide.sessions.ssh import NodeUnreachable
from bide.system.sandbox import within


class NodeSite(Site):
    def __init__(self, nodes: Nodes, node: str) -> None:
        self._nodes = nodes
        self._node = node
        self.name, self.label = f"node:{node}", f"node {node}"

    def folders(self, call: Call, workdir: str | None) -> Folders:
        if (context := call.caller.place.context) and context.confined:
            raise Refusal(f"this caller is confined, and {self.label} is outside that. Leave host and node out.")
        return Folders(node_directory(self._nodes.get(self._node).workdir, workdir or "."))

    async def start(self, session: Session, launch: Launch) -> Link:
        """Once the node has been told, only its own record can show that the command did not start."""
        row = session.row
        os.close(records.open_status(session.folder))
        connection = await self._nodes.reach(self._node)
        hello = connection.hello
        row.cwd = hello.path(row.cwd)
        session.masker |= Masker.of(hello.env)
        secrets.keep(row, session.masker, session.sealer)
        # Of the caller's environment, only what the call names goes to a node.
        env = hello.env | {"SHLVL": "1"}  # or bash would take itself for sshd's own shell, and read .bashrc again
        spec = launch.spec(row.cwd, env, hello.shell)
        spec = session.order(spec | {"umask": hello.umask}, f"{hello.root}/{row.id}")
        link = Replica(connection, session)
        connection.tell("start", session=row.id, spec=spec)
        return link

    async def find(self, session: Session) -> Link | LastWord:
        while True:
            try:
                connection = await self._nodes.regain(self._node)
            except UnknownNode:
                return LastWord(session.record, "Its node was removed, and it may still be running.")
            except Refusal as error:
                session.unreachable = error.reason if isinstance(error, NodeUnreachable) else str(error).rstrip(".")
                session.changed()
                await asyncio.sleep(0 if isinstance(error, NodeUnreachable) else 1)  # the list of nodes cannot be read
                continue
            with RawLog(session.folder) as log:
                connection.tell("follow", session=session.id, offset=log.size)
            return Replica(connection, session)

    async def kill_strays(self, session: Session) -> int:
        with suppress(Refusal):
            return int(await (await self._nodes.reach(self._node)).ask("strays", record=session.record))
        return 0

    def release(self, session: Session) -> None:
        """Delete its folder on the node. If that is away, the next connection sweeps it."""
        if connection := self._nodes.line(self._node).live:
            connection.tell("release", session=session.id)

    def fields(self) -> dict[str, str]:
        return {"host": "node", "node": self._node}

    def fails_for_good(self, error: str) -> bool:
        return "[Errno 2]" in error  # its directory is gone

    async def reach(self) -> None:
        await self._nodes.reach(self._node)

    async def check_directory(self, cwd: str, env: Mapping[str, str]) -> None:
        """A round trip before the start, so that a connection which has died does not leave the start in doubt."""
        for last_try in (not self._nodes.line(self._node).live, True):
            try:
                connection = await self._nodes.reach(self._node, env)
                if await connection.ask("isdir", path=(path := connection.hello.path(cwd))):
                    return
                fix = "Create it, or give another."
                raise Refusal(f"workdir {shown(path, 500)} is not a directory on {self.label}. {fix}")
            except NodeUnreachable as error:
                if last_try:
                    fix = "`bide node list --check` tries it again."
                    raise Refusal(f"{error}, so nothing was started. {fix}") from None

    def hurry(self, env: Mapping[str, str]) -> None:
        self._nodes.hurry(self._node, env)


def node_directory(base: str, workdir: str) -> str:
    """A path on a node: absolute, or from ~, which only the node can expand."""
    check_text(workdir, "workdir")
    path = workdir if within(workdir, "~") else posixpath.join(base, workdir)
    if path.startswith("/"):
        return posixpath.normpath(path)
    return f"~/{posixpath.normpath(path[1:].lstrip('/'))}".removesuffix("/.")
