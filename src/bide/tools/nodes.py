"""`bide node`: adds, lists and removes the machines that commands can run on."""

import asyncio
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from bide.core.errors import Refusal, shown
from bide.protocol.node_ops import NodeView, RemovedNode
from bide.sessions.manager import Sessions
from bide.sessions.nodes import ssh_env
from bide.sessions.session import Session
from bide.sessions.sites.node import node_directory
from bide.sessions.ssh import Hello, Node, NodeUnreachable, SshConnection
from bide.tools.call import ToolCall

_NAME = re.compile(r"\w[\w.-]{0,63}", re.ASCII)
# ssh puts the host and the user into a ProxyCommand's shell line, so they must be plain words.
_DESTINATION = re.compile(r"[\w\[][\w.@:%/\[\]+-]{0,254}", re.ASCII)
_OPTION = re.compile(r"[A-Za-z0-9]+[= ].+")
_PATIENCE = 10.0


def new_node(
    name: str, destination: str, options: tuple[str, ...], python: str, workdir: str, env: dict[str, str]
) -> Node:
    if not _NAME.fullmatch(name):
        raise Refusal(f"name {shown(name)} must be one plain word. Use `bide node add NAME USER@HOST`.")
    if not _DESTINATION.fullmatch(destination) or "@-" in destination:
        raise Refusal(f"destination {shown(destination)} is not a host. Give HOST, USER@HOST or an alias of ssh's.")
    if not python or not python.isprintable() or python.startswith("-"):
        raise Refusal(f"--python {shown(python)} is not a program. Give its name or its path on the node.")
    return Node(
        name=name,
        id=os.urandom(8).hex(),
        destination=destination,
        options=options,
        python=python,
        workdir=node_directory("~", workdir),
        env=ssh_env(env),
    )


async def add(sessions: Sessions, node: Node, env: dict[str, str], *, check: bool) -> NodeView:
    nodes, name = sessions.nodes, node.name
    hello = await _try(node, env) if check and name not in nodes.known() else None
    known = nodes.known().get(name)
    if known and replace(known, id=node.id, env=node.env) != node:
        raise Refusal(f"a node named {shown(name)} exists. Choose another name, or `bide node remove` it first.")
    nodes.put(replace(node, id=known.id) if known else node)
    view = _view(sessions, nodes.get(name))
    return view | {"system": hello.system, "pythonVersion": hello.python} if hello else view


async def listed(sessions: Sessions, env: dict[str, str], *, check: bool) -> list[NodeView]:
    nodes = sessions.nodes

    async def look(name: str) -> None:
        with suppress(Refusal):
            await (await nodes.reach(name, env)).ask("ping")

    if check:
        await asyncio.gather(*map(look, nodes.known()))
    return [_view(sessions, node) for node in nodes.known().values()]


async def remove(sessions: Sessions, name: str, env: dict[str, str], *, force: bool) -> RemovedNode:
    view = _view(sessions, sessions.nodes.get(name))
    if (live := _live(sessions, name)) and not force:
        ids = ", ".join(session.id for session in live[:5])
        raise Refusal(f"node {name} has live sessions ({ids}). End them first, or give --force to kill them.")

    async def kill(session: Session) -> None:
        await session.until_reachable(_PATIENCE)
        await sessions.kill(session)

    async def given_up(session: Session) -> None:
        await session.until(lambda: not session.row.held, _PATIENCE)

    cleaned = False
    with suppress(NodeUnreachable):
        connection = await sessions.nodes.reach(name, env)
        await asyncio.gather(*map(kill, live))
        connection.tell("sweep", keep=[], everything=True)
        await connection.ask("ping")
        cleaned = True
    abandoned = _live(sessions, name)
    sessions.nodes.remove(name)
    await asyncio.gather(*map(given_up, abandoned))
    return {**view, "state": "removed", "cleaned": cleaned, "abandoned": [session.id for session in abandoned]}


async def ssh_options(
    call: ToolCall, port: int | None, identity: str | None, config: str | None, options: Sequence[str]
) -> tuple[str, ...]:
    words = []
    if port is not None:
        if not 1 <= port <= 65535:
            raise Refusal(f"--port is {port}. Give a number from 1 to 65535.")
        words += ["-p", str(port)]
    for flag, name, file in (("-i", "--identity", identity), ("-F", "--ssh-config", config)):
        if file is not None:
            path = "" if "\0" in file else await call.touch(file, partial(call.path, file))
            if not await call.touch(file, partial(os.path.exists, path)):
                raise Refusal(f"{name} {shown(file, 500)} does not exist. Give the path of a file on this machine.")
            words += [flag, path]
    for option in options:
        if not _OPTION.fullmatch(option) or not option.isprintable():
            raise Refusal(f"--option {shown(option)} is not an option of ssh's. Write it as NAME=VALUE.")
        words += ["-o", option]
    return tuple(words)


async def _try(node: Node, env: dict[str, str]) -> Hello:
    connection = SshConnection(node)
    try:
        await connection.connect(env)
    except NodeUnreachable as error:
        raise Refusal(
            f"{error}, so it was not added. `ssh {node.destination} {node.python} -V` must work with no prompt: "
            "accept the host's key, load yours into ssh-agent, or name another Python with --python. "
            "--no-check adds it all the same."
        ) from None
    serving = asyncio.create_task(connection.serve(lambda: False))
    try:
        if not await connection.ask("isdir", path=connection.hello.path(node.workdir)):
            raise Refusal(f"--workdir {shown(node.workdir, 500)} is not a directory on the node. Create it first.")
    finally:
        serving.cancel()
        connection.close()
    return connection.hello


def _live(sessions: Sessions, name: str) -> list[Session]:
    return [s for s in sessions.at_site(f"node:{name}") if s.row.held]


def _view(sessions: Sessions, node: Node) -> NodeView:
    line = sessions.nodes.line(node.name)
    view = NodeView(
        name=node.name,
        destination=node.destination,
        workdir=node.workdir,
        python=node.python,
        state="unreachable" if line.failure else "idle",
        sessions=len(_live(sessions, node.name)),
    )
    if line.live:
        return view | {"state": "connected", "system": line.live.hello.system, "pythonVersion": line.live.hello.python}
    return view | {"error": line.failure} if line.failure else view
