"""Decides where a call's command runs: on this machine, in the sandbox or on a node."""

import posixpath
from collections.abc import Mapping
from typing import NamedTuple

from bide.core.approvals import Subject
from bide.core.arguments import check_text
from bide.core.errors import Refusal, shown
from bide.core.sandbox import SandboxView, within
from bide.sessions import sandbox
from bide.sessions.ssh import Node, NodeUnreachable
from bide.tools.call import ToolCall


class Site(NamedTuple):
    host: str  # "gateway", "sandbox" or "node:NAME"
    cwd: str
    project: str = ""  # what the sandbox lets it write
    elevated: bool = False  # it leaves an enabled sandbox

    def subject(self, command: str, env: Mapping[str, str], *, repeats: bool = False) -> Subject:
        return Subject(
            kind="command",
            text=command,
            cwd=self.cwd,
            env=dict(env),
            host=self.host,
            repeats=repeats,
            elevated=self.elevated,
        )


def choose(call: ToolCall, host: str | None, node: str | None, workdir: str | None, *, elevated: bool = False) -> Site:
    tools = call.settings.tools
    if node and host in ("gateway", "sandbox"):
        raise Refusal(f'node {shown(node)} does not go with host "{host}". Give host "node", or leave node out.')
    wanted = "node" if node else tools.exec.host if host in (None, "auto") else host
    if elevated and (tools.sandboxed or wanted == "sandbox"):
        if not tools.elevated.enabled:
            raise Refusal(
                "elevated is true, but leaving the sandbox is switched off. "
                "Leave it out, or ask the user to set tools.elevated.enabled in config.toml."
            )
        wanted = "node" if wanted == "node" else "gateway"
    elif tools.sandboxed and wanted != "sandbox":
        way = "; exec can leave it with elevated: true" if tools.elevated.enabled else ""
        raise Refusal(f'host "{wanted}" is outside the sandbox, which is enabled. Leave host and node out{way}.')
    if wanted == "sandbox":
        return _in_sandbox(call, call.directory(workdir))
    if wanted == "node":
        found = _node(call, node or tools.exec.node)
        return Site(f"node:{found.name}", node_directory(found.workdir, workdir or "."), elevated=tools.sandboxed)
    return Site("gateway", call.directory(workdir), elevated=tools.sandboxed)


def local(call: ToolCall) -> Site:
    """For the commands that cannot name a host."""
    return choose(call, call.settings.tools.local_host, None, None)


def node_directory(base: str, workdir: str) -> str:
    """A path on a node: absolute, or from ~, which only the node can expand."""
    check_text(workdir, "workdir")
    path = workdir if within(workdir, "~") else posixpath.join(base, workdir)
    if path.startswith("/"):
        return posixpath.normpath(path)
    return f"~/{posixpath.normpath(path[1:].lstrip('/'))}".removesuffix("/.")


async def check_node(call: ToolCall, site: Site) -> None:
    """A round trip before the start, so that a connection which has died does not leave the start in doubt."""
    if not (name := site.host.partition(":")[2]):
        return
    nodes = call.services.sessions.nodes
    for last_try in (not nodes.line(name).live, True):
        try:
            connection = await nodes.reach(name, call.caller.place.env)
            if await connection.ask("isdir", path=(path := connection.hello.path(site.cwd))):
                return
            raise Refusal(f"workdir {shown(path, 500)} is not a directory on node {name}. Create it, or give another.")
        except NodeUnreachable as error:
            if last_try:
                raise Refusal(f"{error}, so nothing was started. `bide node list --check` tries it again.") from None


def _node(call: ToolCall, name: str | None) -> Node:
    nodes = call.services.sessions.nodes
    known = list(nodes.known())
    if not name and len(known) != 1:
        fix = f"Give one of {', '.join(known)}." if known else "The user adds one with `bide node add`."
        raise Refusal(f'host "node" needs node, the name of one. {fix}')
    return nodes.get(name or known[0])


def _in_sandbox(call: ToolCall, cwd: str) -> Site:
    """The caller's own directory is what it can write, since `workdir` may be a model's choice."""
    place = call.caller.place
    # A person or a program that could have named the gateway gains nothing by naming a folder.
    free = call.caller.actor in ("person", "program") and not call.settings.tools.sandboxed
    project = cwd if free and not (place.cwd and within(cwd, place.cwd)) else place.cwd or "/"
    view = SandboxView(call.services.paths, call.settings, project, place.env)
    sandbox.find_bubblewrap(view, place.env)
    sandbox.check_directory(view, cwd)
    return Site("sandbox", cwd, project)
