"""Operations on the inbox and on routes."""

from bide.core.caller import AGENT_PREFIX
from bide.core.errors import Refusal
from bide.core.wakes import ADDRESS_PREFIX
from bide.daemon.operations import Request, handles
from bide.protocol import wake_ops
from bide.protocol.wake_ops import FailingWake, RouteView, TakenWake, WaitingWake
from bide.wakes.views import delivery_view, wake_view


@handles(wake_ops.take)
async def take(request: Request, until: float = 0, peek: bool = False, single: bool = False) -> list[TakenWake]:
    reader = None if peek else request.connection
    wakes = await request.app.inbox.take(request.caller.owner, reader, until, single=single)
    return [{**wake_view(wake), "delivery": delivery_view(wake)} for wake in wakes]


@handles(wake_ops.acknowledge)
async def acknowledge(request: Request, ids: list[str]) -> list[str]:
    found = request.app.inbox.resolve(request.caller.owner, ids)
    request.app.inbox.acknowledge(found, "collected from the inbox")
    return found


@handles(wake_ops.failing)
async def failing(request: Request) -> list[FailingWake]:
    wakes = request.app.store.wakes.failing(request.caller.scope)
    return [{"id": wake.id, "owner": wake.owner, **delivery_view(wake)} for wake in wakes]


@handles(wake_ops.show_route)
async def show_route(request: Request) -> RouteView:
    table, owner = request.app.store.wakes, request.caller.owner
    route = table.route(owner)
    waiting = [WaitingWake(id=wake.id, **delivery_view(wake)) for wake in table.waiting(owner)]
    kind = "agent" if owner.startswith(AGENT_PREFIX) else route.kind if route else "inbox"
    return {"owner": owner, "kind": kind, "target": route.shown if route else None, "waiting": waiting}


@handles(wake_ops.set_route)
async def set_route(
    request: Request, cmd: str | None = None, url: str | None = None, headers: dict[str, str] | None = None
) -> RouteView:
    app, caller = request.app, request.caller
    if caller.owner.startswith(AGENT_PREFIX):
        raise Refusal("a conversation's wakes always go to its agent. Choose another --owner.")
    if caller.owner.startswith(ADDRESS_PREFIX):
        raise Refusal("that owner stands for one of the user's addresses. Use `bide notify`, or another --owner.")
    kind, target = ("cmd", cmd) if cmd is not None else ("url", url)
    route = None
    if target is not None:
        route = await app.routes.prepare(kind, target, headers or {}, caller, request.settings(), request.key)
    app.courier.set_route(caller.owner, route)
    return await show_route(request)
