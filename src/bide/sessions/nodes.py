"""The nodes that the user has added, and one connection to each that is in use."""

import asyncio
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from bide.core.errors import Refusal, shown, suggestion
from bide.core.tasks import Tasks, Topics
from bide.sessions.ssh import IDLE, Node, NodeUnreachable, SshConnection
from bide.system.paths import Paths
from bide.system.replacing import replace_file

_SSH_ENV = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "SSH_AUTH_SOCK", "KRB5CCNAME", "XDG_RUNTIME_DIR")
_FIRST_PAUSE, _LONGEST_PAUSE, _HURRIED_PAUSE = 0.25, 30.0, 2.0
_REFUSED_PAUSE = 300.0  # servers ban a client that keeps failing to log in
_SETTLED_SECONDS, _IDLE_SECONDS = 10.0, 120.0


class UnknownNode(Refusal):
    pass


@dataclass
class NodeState:
    """How it stands with one node."""

    connection: SshConnection | None = None
    attempt: "asyncio.Task[None] | None" = None
    failure: str = ""
    failed_at: float = 0.0
    pause: float = 0.0
    env: Mapping[str, str] = field(default_factory=dict)  # the latest caller's, whose agent may hold the key

    @property
    def live(self) -> SshConnection | None:
        return self.connection if self.connection and self.connection.open else None

    def failed(self, reason: str) -> None:
        self.failure, self.failed_at = reason, time.monotonic()
        self.pause = min(max(2 * self.pause, _FIRST_PAUSE), _LONGEST_PAUSE)
        if "Permission denied" in reason:
            self.pause = _REFUSED_PAUSE


def ssh_env(env: Mapping[str, str]) -> dict[str, str]:
    """The little of an environment that is stored for ssh."""
    return {name: env[name] for name in _SSH_ENV if name in env}


class Nodes:
    def __init__(self, paths: Paths, tasks: Tasks, needed: Callable[[str], list[str]]) -> None:
        """`needed` gives the sessions whose folders a node must keep."""
        self._path = os.path.join(paths.state, "nodes.json")
        self._tasks = tasks
        self._needed = needed
        self._known: dict[str, Node] | None = None
        self._lines: dict[str, NodeState] = {}
        self._changes = Topics()

    def known(self) -> dict[str, Node]:
        if self._known is None:
            try:
                with open(self._path, "rb") as file:
                    self._known = {node.name: node for node in msgspec.json.decode(file.read(), type=list[Node])}
            except FileNotFoundError:
                self._known = {}
            except (OSError, msgspec.MsgspecError) as error:
                raise Refusal(f"{self._path} cannot be read: {error}. Mend it or remove it.") from None
        return self._known

    def get(self, name: str) -> Node:
        if not (node := self.known().get(name)):
            hint = suggestion(name, list(self.known())) if self.known() else "The user adds one with `bide node add`."
            raise UnknownNode(f"there is no node {shown(name)}. {hint}")
        return node

    def put(self, node: Node) -> None:
        self._save(self.known() | {node.name: node})

    def remove(self, name: str) -> None:
        self._save({other: node for other, node in self.known().items() if other != name})
        if connection := self._lines.pop(name, NodeState()).live:
            connection.close("the node was removed")
        self._changes.notify(name)

    def close(self) -> None:
        for line in self._lines.values():
            if line.connection:
                line.connection.close()

    def line(self, name: str) -> NodeState:
        return self._lines.setdefault(name, NodeState())

    async def reach(self, name: str, env: Mapping[str, str] | None = None) -> SshConnection:
        """The connection, made now if there is none. However many ask at once, ssh runs once."""
        node, line = self.get(name), self.line(name)
        line.env = env or line.env
        if not line.live:
            line.attempt = line.attempt or self._tasks.spawn(self._connect(node, line))
            await asyncio.shield(line.attempt)
        if not (connection := line.live):
            raise NodeUnreachable(name, line.failure or "the connection was lost")
        connection.used_at = time.monotonic()
        return connection

    async def regain(self, name: str) -> SshConnection:
        """As `reach`, but only once the pause after the last failure is over."""
        while True:
            line = self.line(self.get(name).name)
            if line.connection and not line.live:
                await asyncio.sleep(0.01)  # it has just dropped, and that has yet to be counted
            elif not line.live and (left := line.failed_at + line.pause - time.monotonic()) > 0:
                with self._changes.listen(name) as changed, suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), left)
            else:
                return await self.reach(name)

    def hurry(self, name: str, env: Mapping[str, str]) -> None:
        """Somebody is asking after a node, so if it is away it is worth another try soon, with their agent."""
        line = self.line(name)
        line.env, line.pause = env, min(line.pause, _LONGEST_PAUSE if line.pause > _LONGEST_PAUSE else _HURRIED_PAUSE)
        self._changes.notify(name)

    async def _connect(self, node: Node, line: NodeState) -> None:
        connection, env = SshConnection(node), {**node.env, **line.env}
        if "SSH_AUTH_SOCK" in node.env and not os.path.exists(env["SSH_AUTH_SOCK"]):
            env["SSH_AUTH_SOCK"] = node.env["SSH_AUTH_SOCK"]  # that caller's login has ended
        try:
            await connection.connect(env)
        except NodeUnreachable as error:
            line.failed(error.reason)
            return
        finally:
            line.attempt = None
        if self._lines.get(node.name) is not line:
            connection.close("the node was removed")
            return
        line.connection, line.failure = connection, ""
        connection.tell("sweep", keep=self._needed(node.name))
        self._tasks.spawn(self._serve(connection, line))
        self._changes.notify(node.name)
        if (agent := env.get("SSH_AUTH_SOCK")) and agent != node.env.get("SSH_AUTH_SOCK"):
            with suppress(Refusal):  # each login has a new one, and the next daemon must find the latest
                self.put(replace(node, env=node.env | {"SSH_AUTH_SOCK": agent}))

    async def _serve(self, connection: SshConnection, line: NodeState) -> None:
        began = time.monotonic()
        try:
            await connection.serve(
                lambda: not connection.receivers and time.monotonic() > connection.used_at + _IDLE_SECONDS
            )
        finally:
            if line.connection is connection:
                line.connection = None
                line.pause *= time.monotonic() < began + _SETTLED_SECONDS
                line.failed("" if connection.reason == IDLE else connection.reason)

    def _save(self, nodes: dict[str, Node]) -> None:
        try:
            replace_file(self._path, msgspec.json.format(msgspec.json.encode(list(nodes.values()))))
        except (OSError, UnicodeError) as error:
            raise Refusal(f"{self._path} cannot be written: {error}.") from None
        self._known = nodes
