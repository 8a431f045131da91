"""Decides where a call's command runs: on this machine, in the sandbox or on a node."""

from bide.core.errors import Refusal, shown
from bide.sessions.sites.base import Destination
from bide.tools.call import ToolCall


def choose(
    call: ToolCall, host: str | None, node: str | None, workdir: str | None, *, elevated: bool = False
) -> Destination:
    tools = call.settings.tools
    if node and host not in (None, "auto", "node"):
        raise Refusal(f'node {shown(node)} does not go with host "{host}". Give host "node", or leave node out.')
    wanted = "node" if node else tools.exec.host if host is None or host == "auto" else host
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
    site = call.services.sessions.sites.named(
        f"node:{_node(call, node or tools.exec.node)}" if wanted == "node" else wanted
    )
    return Destination(site, *site.folders(call, workdir), elevated=tools.sandboxed and wanted != "sandbox")


def local(call: ToolCall) -> Destination:
    """For the commands that cannot name a site."""
    return choose(call, call.settings.tools.local_site, None, None)


def _node(call: ToolCall, name: str | None) -> str:
    known = list(call.services.sessions.nodes.known())
    if not name and len(known) != 1:
        fix = f"Give one of {', '.join(known)}." if known else "The user adds one with `bide node add`."
        raise Refusal(f'host "node" needs node, the name of one. {fix}')
    return name or known[0]
