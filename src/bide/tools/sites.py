"""Decides where a call's command runs: on this machine, in the sandbox or on a node."""

from collections.abc import Mapping
from typing import NamedTuple

from bide.core.approvals import Subject
from bide.core.errors import Refusal, shown
from bide.core.sandbox import View, within
from bide.sessions import sandbox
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
        raise Refusal('host "node" is not available in this version.')
    return Site("gateway", call.directory(workdir), elevated=tools.sandboxed)


def local(call: ToolCall) -> Site:
    """For the commands that cannot name a host."""
    return choose(call, call.settings.tools.local_host, None, None)


def _in_sandbox(call: ToolCall, cwd: str) -> Site:
    """The caller's own directory is what it can write, since `workdir` may be a model's choice."""
    place = call.caller.place
    # A person or a program that could have named the gateway gains nothing by naming a folder.
    free = call.caller.actor in ("person", "program") and not call.settings.tools.sandboxed
    project = cwd if free and not (place.cwd and within(cwd, place.cwd)) else place.cwd or "/"
    view = View(call.services.paths, call.settings, project, place.env)
    sandbox.find_bubblewrap(view, place.env)
    sandbox.check_directory(view, cwd)
    return Site("sandbox", cwd, project)
