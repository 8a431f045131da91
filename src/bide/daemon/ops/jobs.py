"""Operations on parks and schedules."""

from functools import partial
from typing import Any

from bide.core import limits
from bide.core.approvals import Subject
from bide.core.arguments import check_command
from bide.core.errors import Refusal, shown
from bide.core.jobs import Job, Schedule, Secrets
from bide.core.recurrence import check_cron
from bide.core.times import caller_zone, load_zone, parse_duration, parse_when
from bide.daemon.operations import Request, operation
from bide.schedule import schedules
from bide.schedule.jobs import new_job_id
from bide.schedule.views import job_view, trail_view
from bide.secrets.masking import Masker
from bide.tools import park as park_tool
from bide.tools import registry
from bide.tools.call import Result

View = dict[str, Any]
_SIGNAL_CHARS = 65_536
_LONGEST_EVERY = 366 * limits.DAY


def _view(request: Request, job: Job) -> View:
    return job_view(job, request.app.store) | ({"machine": job.machine} if job.machine else {})


def _park(request: Request, token: str) -> Job:
    return request.app.scheduler.parks.find(token, request.caller.scope)


def _job(request: Request, name: str) -> Job:
    return request.app.scheduler.jobs.find(name, request.caller.scope)


@operation("park")
async def park(request: Request, args: Any, then: str | None = None, attended: bool = False) -> Result:
    run = partial(park_tool.run, then=then, attended=attended)
    return await registry.call_tool(request.tool_call, "park", args, run)


@operation("park.wait")
async def park_wait(request: Request, job: str, seconds: float | None = None) -> View | None:
    """Wait for a park to end. Returns its view and wake, or None if it has been removed."""
    store = request.app.store

    def over() -> bool:
        found = store.jobs.get(job)
        return not found or not (found.pending or found.owes_command)

    await request.app.scheduler.jobs.changes.until(job, over, seconds)
    found, wake = store.jobs.get(job), store.wakes.get(f"park-{job}")
    return _view(request, found) | {"wake": wake and wake.public()} if found else None


@operation("park.resume")
async def resume(request: Request, token: str) -> View:
    job = _park(request, token)
    ended = await request.app.scheduler.parks.finish(job, "manual")
    return _view(request, ended) | {"changed": job.pending}


@operation("park.cancel")
async def cancel_park(request: Request, token: str) -> View:
    job = _park(request, token)
    changed = job.pending
    return _view(request, request.app.scheduler.parks.cancel(job)) | {"changed": changed}


@operation("park.note")
async def note(request: Request, token: str, text: str) -> View:
    job = _park(request, token)
    request.app.scheduler.parks.add_note(job, Masker.of(request.caller.place.env).text(text), request.key)
    return _view(request, job)


@operation("park.gc")
async def collect(request: Request, age: str) -> View:
    cancelled, removed = await request.app.scheduler.collect(request.caller.scope, parse_duration(age, "age"))
    return {"cancelled": [_view(request, j) for j in cancelled], "removed": [_view(request, j) for j in removed]}


@operation("signal")
async def send_signal(request: Request, name: str, text: str = "") -> list[View]:
    if len(text) > _SIGNAL_CHARS:
        raise Refusal(f"the text is {len(text):,} characters, over the limit of {_SIGNAL_CHARS:,}. Send less.")
    store, text = request.app.store, Masker.of(request.caller.place.env).text(text)
    with store.transaction():
        # Sent again, it would end the next park on this name too, or report that none was waiting.
        if (ids := store.job_answers.get(request.key)) is None:
            ids = [job.id for job in request.app.scheduler.parks.signal(name, text, request.caller.scope)]
            store.job_answers.put(request.key, ids)
    return [_view(request, job) for job in map(store.jobs.get, ids) if job]


@operation("job.page")
async def page(request: Request, after: int = 0) -> View:
    jobs, following = request.app.store.jobs.page(request.caller.scope, after)
    return {"jobs": [_view(request, job) for job in jobs], "after": following}


@operation("job.show")
async def show(request: Request, job: str, output: bool = False) -> View:
    app, found = request.app, _job(request, job)
    view = _view(request, found) | {"trail": [trail_view(line) for line in app.store.jobs.trail(found.id)]}
    if output:
        latest = found.park.then_session if found.is_park else found.schedule.latest
        session = app.sessions.get(latest) if latest else None
        limit = request.settings().tools.exec.max_output_chars
        view["output"] = (await session.read(lambda out: out.everything(limit))).text if session else None
        if latest and not app.scheduler.jobs.here(found):
            view["elsewhere"] = True
        if not found.is_park and found.schedule.action == "agent":
            view["conversation"] = latest
    return view


@operation("job.pause")
async def pause(request: Request, job: str, paused: bool) -> View:
    found = _job(request, job)
    request.app.scheduler.jobs.set_paused(found, paused)
    return _view(request, found)


@operation("job.cancel")
async def cancel(request: Request, job: str) -> View:
    found = _job(request, job)
    changed = found.pending
    request.app.scheduler.cancel(found)
    return _view(request, request.app.store.jobs.get(found.id) or found) | {"changed": changed}


@operation("job.prune")
async def prune(request: Request, parks_only: bool, age: str = "0") -> list[View]:
    seconds = parse_duration(age, "age")
    removed = await request.app.scheduler.prune(request.caller.scope, age=seconds, parks_only=parks_only)
    return [_view(request, job) for job in removed]


@operation("schedule")
async def schedule(
    request: Request,
    name: str,
    run: str | None = None,
    agent: str | None = None,
    at: str | None = None,
    every: str | None = None,
    cron: str | None = None,
    tz: str | None = None,
    timeout: str | None = None,
    model: str | None = None,
    yes: bool = False,
) -> View:
    app, caller, call = request.app, request.caller, request.tool_call()
    if not name.strip() or len(name) > 100 or not name.isprintable():
        raise Refusal(f"name {shown(name)} must be one line of 1 to 100 characters.")
    if [at, every, cron].count(None) != 2 or (run is None) == (agent is None):
        raise Refusal("give one of --at, --every and --cron, and one of --run and --agent.")
    if (timeout is not None and run is None) or ((model is not None or yes) and agent is None):
        raise Refusal("--timeout goes with --run, and --model and --yes go with --agent.")
    text, cwd = run or agent or "", call.directory(None)
    check_command(text, "--run" if agent is None else "--agent")
    if run:
        subject = Subject(kind="command", text=run, cwd=cwd, host=call.settings.tools.local_host)
        await app.gate.authorize([subject], "run on a schedule", caller, call.settings, request.key, "off")
    if job := app.store.jobs.for_key(request.key):
        return _view(request, job) | {"advice": park_tool.reboot_advice(call)}
    if any(job.pending for job in app.store.jobs.by_name(name, caller.owner)):
        raise Refusal(f"a job named {shown(name)} exists. Choose another name, or `bide jobs cancel` it first.")
    now = app.clock.now()
    plan = Schedule(
        name=name,
        action="run" if run else "agent",
        text=text,
        zone=tz or caller_zone(caller.place.env),
        next_at=None,
        every=None if every is None else parse_duration(every, "--every"),
        cron=cron,
        timeout=parse_duration(timeout, "--timeout") if timeout else 0,
        model=app.conversations.choose_model(model, caller.place, call.settings) if agent else None,
        yes=yes,
    )
    load_zone(plan.zone)
    if cron is not None:
        check_cron(cron)
    if plan.every is not None and plan.every < limits.MIN_EVERY_SECONDS:
        raise Refusal(f"--every {shown(every)} is below the 1s minimum. For a tighter loop, use `bide exec`.")
    if plan.every is not None and plan.every > _LONGEST_EVERY:
        raise Refusal(f"--every {shown(every)} is over the 366d maximum. Use --at or --cron.")
    plan.next_at = schedules.next_run(plan, now, now) if at is None else parse_when(at, now, plan.zone, "--at")
    assert plan.next_at is not None
    job = Job(id=new_job_id(), key=request.key, owner=caller.owner, plan=plan, created_at=now)
    job.sealed = app.sealer.seal(Secrets(caller.place))
    app.scheduler.jobs.add(job, schedules.describe(plan), plan.next_at)
    return _view(request, job) | {"advice": park_tool.reboot_advice(call)}
