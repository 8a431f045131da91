"""Operations on the inbox and on routes."""

import os
import re
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from bide.core.approvals import Subject
from bide.core.arguments import check_command
from bide.core.caller import AGENT_PREFIX
from bide.core.errors import Refusal, only_match, shown
from bide.core.wakes import Route, RouteSecrets
from bide.daemon.operations import Request, operation
from bide.schedule.http import check_url, fill_headers, network_env

# The whole id of a wake that can go while a reader has it: its news came another way, or newer ones pushed it out.
_WITHDRAWABLE = re.compile(r"exec-\w+-(exit|input\d+)|job-[0-9a-f]{16}-\d+")
_COMMAND_BYTES = 1 << 16  # it travels in one environment variable


@operation("inbox.take")
async def take(request: Request, until: float = 0, peek: bool = False) -> list[dict[str, Any]]:
    wakes = await request.app.inbox.take(request.caller.owner, None if peek else request.connection, until)
    return [wake.public() | {"delivery": wake.delivery()} for wake in wakes]


@operation("inbox.ack")
async def acknowledge(request: Request, ids: list[str]) -> list[str]:
    table, owner = request.app.store.wakes, request.caller.owner
    found = []
    for given in ids:
        if (wake := table.get(given)) and wake.owner == owner:
            found.append(wake.id)
        elif wake or not _WITHDRAWABLE.fullmatch(given):
            found.append(only_match(table.matching(given, owner), "wake", given, "`bide inbox --peek` lists them.").id)
    request.app.inbox.acknowledge(found, "collected from the inbox")
    return found


@operation("wake.failing")
async def failing(request: Request) -> list[dict[str, Any]]:
    wakes = request.app.store.wakes.failing(request.caller.scope)
    return [{"id": wake.id, "owner": wake.owner} | wake.delivery() for wake in wakes]


@operation("route.show")
async def show_route(request: Request) -> dict[str, Any]:
    table, owner = request.app.store.wakes, request.caller.owner
    route = table.route(owner)
    waiting = [{"id": wake.id} | wake.delivery() for wake in table.waiting(owner)]
    kind = "agent" if owner.startswith(AGENT_PREFIX) else route.kind if route else "inbox"
    return {"owner": owner, "kind": kind, "target": route.shown if route else None, "waiting": waiting}


@operation("route.set")
async def set_route(
    request: Request, cmd: str | None = None, url: str | None = None, headers: dict[str, str] | None = None
) -> dict[str, Any]:
    app, place = request.app, request.caller.place
    if request.caller.owner.startswith(AGENT_PREFIX):
        raise Refusal("a conversation's wakes always go to its agent. Choose another --owner.")
    route = None
    if cmd is not None:
        check_command(cmd, "--cmd")
        if len(os.fsencode(cmd)) > _COMMAND_BYTES:
            raise Refusal("--cmd is over the limit of 64 KiB. Put it in a script, and run that.")
        cwd = request.tool_call().directory(None)
        label, host = f"the command {shown(_program(cmd))}", request.settings().tools.local_host
        await _clear(request, Subject(kind="command", text=cmd, cwd=cwd, host=host, label=label))
        secrets = RouteSecrets(cmd, cwd, place.env, place.umask)
        route = Route("cmd", label, app.sealer.seal(secrets))
    elif url is not None:
        check_url(url, "--url")
        filled, variables = fill_headers(headers or {}, place.env)
        label = f"the webhook at {urlsplit(url).netloc.rpartition('@')[2]}"
        subject = Subject(kind="url", text=url, method="POST", variables=variables, headers=headers or {}, label=label)
        await _clear(request, subject)
        secrets = RouteSecrets(url, "", network_env(place.env, place.cwd), place.umask, filled)
        route = Route("url", label, app.sealer.seal(secrets))
    app.courier.set_route(request.caller.owner, route)
    return await show_route(request)


async def _clear(request: Request, subject: Subject) -> None:
    subject = replace(subject, repeats=True)
    await request.app.gate.authorize([subject], "receive wakes", request.caller, request.settings(), request.key, "off")


def _program(command: str) -> str:
    """The first word alone, since an argument or an assignment may be a secret."""
    first, *rest = command.split()
    name, equals, _ = first.partition("=")
    return name + ("=…" if equals else " …" if rest else "")
