"""Operations for the MCP server, and for the hooks that it installs in its hosts."""

from typing import Any

from msgspec.structs import replace

from bide.core.wakes import Wake, as_events
from bide.daemon.operations import Request, operation
from bide.hosts import commands
from bide.hosts.route import HostRoute, Presence, WakeableHost
from bide.schedule.views import job_view
from bide.tools.call import Receipt


def _batch(wakes: list[Wake]) -> dict[str, Any]:
    return {"wakes": [wake.public() for wake in wakes], "text": as_events(wakes)}


@operation("host.attach")
async def attach(
    request: Request, host: WakeableHost, conversation: str, presence: Presence, program: str | None, reopen: bool
) -> dict[str, bool]:
    """Note how to reach the calling conversation. Returns whether a wake would reach it open, and closed."""
    app, caller = request.app, request.caller
    route = HostRoute(
        host=host,
        conversation=conversation,
        program=program,
        reopen=reopen,
        place=caller.place,
        presence=presence,
        birth=commands.birth(presence.pid),
    )
    chosen = app.store.wakes.route(caller.owner)
    usable = commands.codex_has_it_loaded(route) and program if host == "codex" else route.birth is not None
    if not usable or (chosen and chosen.kind != "host"):
        return {"open": False, "closed": False}
    app.hosts.remember(caller.owner, route)
    app.courier.poke(caller.owner)
    return {"open": presence.attended, "closed": route.reopens}


@operation("host.started")
async def started(request: Request, host: WakeableHost) -> None:
    """A host has loaded a conversation without saying which. It may be one whose wakes were put off."""
    for owner in request.app.store.wakes.waiting_counts():
        if owner.startswith(f"{host}:"):
            request.app.courier.retry(owner)


@operation("host.present")
async def present(request: Request, pid: int, attended: bool, mode: str | None, restricted: bool) -> None:
    """The conversation is running in this process. One that has never used bide is of no interest."""
    hosts, owner = request.app.hosts, request.caller.owner
    # A slow hook can outlast its host, and must not displace the next one.
    if (birth := commands.birth(pid)) is not None and (route := hosts.route(owner)):
        mode = mode or route.presence.mode
        presence = replace(route.presence, pid=pid, attended=attended, mode=mode, restricted=restricted)
        hosts.remember(owner, replace(route, presence=presence, birth=birth))


@operation("host.left")
async def left(request: Request, pid: int) -> None:
    app, owner = request.app, request.caller.owner
    if (route := app.hosts.route(owner)) and route.presence.pid == pid:
        app.hosts.remember(owner, replace(route, birth=None))
        app.courier.retry(owner)


@operation("host.collect")
async def collect(request: Request, job: str | None, receipt: Receipt | None) -> dict[str, Any]:
    """Claim the wakes that can ride along on a result. `told` are those whose news is in that result already."""
    hosts, ready = request.app.hosts, request.app.inbox.ready(request.caller.owner)
    told = hosts.claim([wake for wake in ready if job and wake.job == job], request.connection)
    news = [wake for wake in ready if not (job and wake.job == job) and not (receipt and _covers(receipt, wake))]
    return _batch(hosts.claim(news, request.connection)) | {"told": [wake.public() for wake in told]}


def _covers(receipt: Receipt, wake: Wake) -> bool:
    """Confirming the receipt will withdraw this wake."""
    same = wake.kind == "exec" and wake.session_id == receipt.session
    return same and (receipt.exit_seen or wake.id.endswith(f"-input{receipt.asked}"))


@operation("host.park")
async def find_park(request: Request, token: str) -> dict[str, Any]:
    return job_view(request.app.scheduler.parks.find(token, request.caller.scope), request.app.store)


@operation("host.listen")
async def listen(request: Request) -> dict[str, Any]:
    app, owner = request.app, request.caller.owner
    pending = [job.id async for job in app.scheduler.each(owner) if job.pending]

    def expecting() -> bool:
        return (
            any((job := app.store.jobs.get(job_id)) and job.pending for job_id in pending)
            or any(s.row.owner == owner and s.row.role != "internal" for s in app.sessions.active.values())
            or bool(app.store.wakes.waiting(owner, 1))
        )

    return _batch(await app.hosts.listen(owner, request.connection, expecting))
