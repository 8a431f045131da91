"""Operations for the MCP server, and for the hooks that it installs in its hosts."""

from bide.core import wake_ids
from bide.core.errors import Refusal, shown
from bide.core.jobs import Job
from bide.core.wakes import Wake, as_events
from bide.daemon.operations import Request, handles
from bide.hosts.route import HostRoute, Presence
from bide.hosts.table import WAKEABLE
from bide.protocol import host_ops
from bide.protocol.host_ops import CollectedWakes, PresenceView, Reachable, StalledWake, WakeBatch
from bide.protocol.job_ops import JobView
from bide.schedule.views import job_view
from bide.system import processes
from bide.tools.call import Receipt
from bide.wakes.views import wake_view


def _batch(wakes: list[Wake]) -> WakeBatch:
    return {"wakes": [wake_view(wake) for wake in wakes], "text": as_events(wakes)}


@handles(host_ops.attach)
async def attach(
    request: Request, host: str, conversation: str, presence: PresenceView, program: str | None, reopen: bool
) -> Reachable:
    app, caller = request.app, request.caller
    if host not in WAKEABLE:
        raise Refusal(f"bide cannot wake {shown(host)}.")
    route = HostRoute(
        host=host,
        conversation=conversation,
        program=program,
        reopen=reopen,
        place=caller.place,
        presence=Presence(**presence),
        birth=processes.birth(presence["pid"]),
    )
    if not (stored := await app.routes.host.attach(caller.owner, route)):
        return {"open": False, "closed": False}
    app.courier.poke(caller.owner)
    return {"open": presence["attended"], "closed": stored.reopens or WAKEABLE[host].never_closes}


@handles(host_ops.started)
async def started(request: Request, host: str) -> None:
    for owner in request.app.store.wakes.waiting_counts():
        if owner.startswith(f"{host}:"):
            request.app.courier.retry(owner)


@handles(host_ops.present)
async def present(request: Request, pid: int, attended: bool, mode: str | None, restricted: bool) -> None:
    request.app.routes.host.present(request.caller.owner, pid, attended, mode, restricted)


@handles(host_ops.left)
async def left(request: Request, pid: int) -> None:
    if request.app.routes.host.left(request.caller.owner, pid):
        request.app.courier.retry(request.caller.owner)


@handles(host_ops.collect)
async def collect(request: Request, job: str | None, receipt: Receipt | None) -> CollectedWakes:
    hosts, ready = request.app.routes.host, request.app.inbox.ready(request.caller.owner)
    told = hosts.claim([wake for wake in ready if job and wake.job == job], request.connection)
    news = [wake for wake in ready if not (job and wake.job == job) and not (receipt and _covers(receipt, wake))]
    news = hosts.without_tasks(request.caller.owner, news)
    return {**_batch(hosts.claim(news, request.connection)), "told": [wake_view(wake) for wake in told]}


def _covers(receipt: Receipt, wake: Wake) -> bool:
    """Confirming the receipt will withdraw this wake."""
    if receipt.exit_seen:
        return wake.kind == "exec" and wake.session_id == receipt.session
    return receipt.asked is not None and wake.id == wake_ids.session_input(receipt.session, receipt.asked)


@handles(host_ops.find_park)
async def find_park(request: Request, token: str) -> JobView:
    return job_view(request.app.scheduler.parks.find(token, request.caller.scope), request.app.store)


@handles(host_ops.listen)
async def listen(request: Request, parks_only: bool = False) -> WakeBatch:
    app, owner = request.app, request.caller.owner
    pending = [job.id async for job in app.scheduler.each(owner) if job.pending]

    def has_jobs() -> bool:
        return any((job := app.store.jobs.get(job_id)) and job.pending for job_id in pending)

    return _batch(await app.routes.host.listen(owner, request.connection, has_jobs, parks_only))


@handles(host_ops.follow_as_task)
async def follow_as_task(request: Request, job: str) -> bool:
    found = request.app.store.jobs.get(job)
    # A task has no room for the warnings that follow the first line.
    if not found or found.owner != request.caller.owner or "\n" in found.park.announcement:
        return False
    return request.app.routes.host.follow_as_task(found.owner, job)


@handles(host_ops.find_task)
async def find_task(request: Request, token: str) -> JobView:
    return job_view(_task(request, token), request.app.store)


@handles(host_ops.cancel_task)
async def cancel_task(request: Request, token: str) -> None:
    job = _task(request, token)
    if request.app.routes.host.is_present(job.owner):
        request.app.scheduler.parks.cancel(job)


def _task(request: Request, token: str) -> Job:
    job = request.app.scheduler.parks.find(token, None) if len(token) == 32 else None
    if not job or not request.app.routes.host.is_task(job.owner, job.id):
        raise Refusal(f"there is no task {shown(token)}.")
    return job


@handles(host_ops.stalled)
async def stalled(request: Request) -> list[StalledWake]:
    now = request.app.clock.now()
    return [
        {"id": wake.id, "owner": wake.owner, "host": title, "seconds": now - wake.at}
        for title, wake in request.app.routes.host.stalled()
    ]
