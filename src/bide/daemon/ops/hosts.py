"""Operations for the MCP server, and for the hooks that it installs in its hosts."""

from typing import Any

from bide.core import wake_ids
from bide.core.errors import Refusal, shown
from bide.core.wakes import Wake, as_events
from bide.daemon.operations import Request, operation
from bide.hosts.route import HostRoute, Presence
from bide.hosts.table import WAKEABLE
from bide.schedule.views import job_view
from bide.system import processes
from bide.tools.call import Receipt


def _batch(wakes: list[Wake]) -> dict[str, Any]:
    return {"wakes": [wake.public() for wake in wakes], "text": as_events(wakes)}


@operation("host.attach")
async def attach(
    request: Request, host: str, conversation: str, presence: Presence, program: str | None, reopen: bool
) -> dict[str, bool]:
    """Note how to reach the calling conversation. Returns whether a wake would reach it open, and closed."""
    app, caller = request.app, request.caller
    if host not in WAKEABLE:
        raise Refusal(f"bide cannot wake {shown(host)}.")
    route = HostRoute(
        host=host,
        conversation=conversation,
        program=program,
        reopen=reopen,
        place=caller.place,
        presence=presence,
        birth=processes.birth(presence.pid),
    )
    if not (stored := await app.routes.host.attach(caller.owner, route)):
        return {"open": False, "closed": False}
    app.courier.poke(caller.owner)
    return {"open": presence.attended, "closed": stored.reopens}


@operation("host.started")
async def started(request: Request, host: str) -> None:
    """A host has loaded a conversation without saying which. It may be one whose wakes were put off."""
    for owner in request.app.store.wakes.waiting_counts():
        if owner.startswith(f"{host}:"):
            request.app.courier.retry(owner)


@operation("host.present")
async def present(request: Request, pid: int, attended: bool, mode: str | None, restricted: bool) -> None:
    request.app.routes.host.present(request.caller.owner, pid, attended, mode, restricted)


@operation("host.left")
async def left(request: Request, pid: int) -> None:
    if request.app.routes.host.left(request.caller.owner, pid):
        request.app.courier.retry(request.caller.owner)


@operation("host.collect")
async def collect(request: Request, job: str | None, receipt: Receipt | None) -> dict[str, Any]:
    """Claim the wakes that can ride along on a result. `told` are those whose news is in that result already."""
    hosts, ready = request.app.routes.host, request.app.inbox.ready(request.caller.owner)
    told = hosts.claim([wake for wake in ready if job and wake.job == job], request.connection)
    news = [wake for wake in ready if not (job and wake.job == job) and not (receipt and _covers(receipt, wake))]
    return _batch(hosts.claim(news, request.connection)) | {"told": [wake.public() for wake in told]}


def _covers(receipt: Receipt, wake: Wake) -> bool:
    """Confirming the receipt will withdraw this wake."""
    if receipt.exit_seen:
        return wake.kind == "exec" and wake.session_id == receipt.session
    return receipt.asked is not None and wake.id == wake_ids.session_input(receipt.session, receipt.asked)


@operation("host.park")
async def find_park(request: Request, token: str) -> dict[str, Any]:
    return job_view(request.app.scheduler.parks.find(token, request.caller.scope), request.app.store)


@operation("host.listen")
async def listen(request: Request) -> dict[str, Any]:
    app, owner = request.app, request.caller.owner
    pending = [job.id async for job in app.scheduler.each(owner) if job.pending]

    def has_jobs() -> bool:
        return any((job := app.store.jobs.get(job_id)) and job.pending for job_id in pending)

    return _batch(await app.routes.host.listen(owner, request.connection, has_jobs))
