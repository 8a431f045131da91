"""Operations on the inbox and on routes."""

from typing import Any
from urllib.parse import urlsplit

from bide.core.caller import AGENT_PREFIX
from bide.core.errors import Refusal, only_match, shown
from bide.core.wakes import Route, RouteSecrets
from bide.daemon.operations import Request, operation
from bide.schedule.http import check_url, network_env
from bide.tools.call import check_command
from bide.tools.park_plan import fill_headers


@operation("inbox.take")
async def take(request: Request, until: float = 0, peek: bool = False) -> list[dict[str, Any]]:
    wakes = await request.app.inbox.take(request.caller.owner, None if peek else request.connection, until)
    return [wake.public() | {"delivery": wake.delivery()} for wake in wakes]


@operation("inbox.ack")
async def acknowledge(request: Request, ids: list[str]) -> list[str]:
    table, owner = request.app.store.wakes, request.caller.owner
    found = []
    for prefix in ids:
        matches = table.matching(prefix, owner)
        exact = [wake for wake in matches if wake.id == prefix]
        # A whole id that is gone was withdrawn, because its news arrived another way.
        if exact or (not prefix.endswith("-exit") and "-input" not in prefix):
            found.append(only_match(exact or matches, "wake", prefix, "`bide inbox --peek` lists them.").id)
    request.app.inbox.acknowledge(found, "collected from the inbox")
    return found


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
        secrets = RouteSecrets(cmd, place.cwd, place.env, place.umask)
        route = Route("cmd", f"the command {shown(cmd, 200)}", app.sealer.seal(secrets))
    elif url is not None:
        check_url(url, "--url")
        filled, _ = fill_headers(headers or {}, place.env)
        secrets = RouteSecrets(url, "", network_env(place.env), place.umask, filled)
        route = Route("url", f"the webhook at {urlsplit(url).netloc.rpartition('@')[2]}", app.sealer.seal(secrets))
    app.courier.set_route(request.caller.owner, route)
    return await show_route(request)
