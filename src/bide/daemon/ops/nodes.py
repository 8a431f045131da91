"""Operations on remote nodes."""

from collections.abc import Sequence

from bide.core.errors import Refusal
from bide.daemon.operations import Request, handles
from bide.protocol import node_ops
from bide.protocol.node_ops import NodeView, RemovedNode
from bide.system import WINDOWS
from bide.tools import nodes


@handles(node_ops.add)
async def add(
    request: Request,
    name: str,
    destination: str | None = None,
    port: int | None = None,
    identity: str | None = None,
    config: str | None = None,
    options: Sequence[str] = (),
    python: str = "python3",
    workdir: str = "~",
    check: bool = True,
) -> NodeView:
    _refuse_models(request)
    if WINDOWS:
        raise Refusal("nodes are not available on Windows. Run ssh as a command, or use bide in WSL.")
    env = request.caller.place.env
    words = await nodes.ssh_options(request.tool_call(), port, identity, config, options)
    node = nodes.new_node(name, name if destination is None else destination, words, python, workdir, env)
    return await nodes.add(request.app.sessions, node, env, check=check)


@handles(node_ops.list_nodes)
async def list_nodes(request: Request, check: bool = False) -> list[NodeView]:
    return await nodes.listed(request.app.sessions, request.caller.place.env, check=check)


@handles(node_ops.remove)
async def remove(request: Request, name: str, force: bool = False) -> RemovedNode:
    _refuse_models(request)
    return await nodes.remove(request.app.sessions, name, request.caller.place.env, force=force)


def _refuse_models(request: Request) -> None:
    if request.caller.actor in ("agent", "mcp"):
        raise Refusal("only the user adds and removes nodes, with `bide node`.")
