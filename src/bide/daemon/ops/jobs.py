"""Operations on parks and schedules."""

from contextlib import suppress

from bide.core import wake_ids
from bide.core.errors import Refusal
from bide.core.jobs import Job
from bide.core.recurrence import step_warning
from bide.core.times import parse_duration
from bide.daemon.operations import Request, handles
from bide.protocol import job_ops
from bide.protocol.job_ops import (
    AwaitedPark,
    Collected,
    EndedJob,
    JobDetails,
    JobPage,
    JobView,
    LatestRun,
    NewSchedule,
)
from bide.protocol.views import WakeView
from bide.schedule import repeats
from bide.schedule.views import job_view, trail_view
from bide.secrets.masking import Masker
from bide.store.database import StoreError
from bide.tools import park as park_tool
from bide.tools import schedule as schedule_tool
from bide.tools.call import paragraphs
from bide.tools.schedule import Action, Timing
from bide.wakes.views import wake_view

_SIGNAL_CHARS = 65_536


def _view(request: Request, job: Job) -> JobView:
    view = job_view(job, request.app.store)
    return {**view, "machine": job.machine} if job.machine else view


def _park(request: Request, token: str) -> Job:
    return request.app.scheduler.parks.find(token, request.caller.scope)


def _job(request: Request, name: str) -> Job:
    return request.app.scheduler.jobs.find(name, request.caller.scope)


@handles(job_ops.wait_for_park)
async def park_wait(
    request: Request, job: str, seconds: float | None = None, after: int | None = None
) -> AwaitedPark | None:
    store = request.app.store

    def events(found: Job) -> list[WakeView]:
        return [] if after is None else [wake_view(wake) for wake in repeats.wakes_after(store, found, after)]

    def over() -> bool:
        found = store.jobs.get(job)
        return not found or not (found.pending or found.owes_command) or bool(events(found))

    await request.app.scheduler.jobs.changes.until(job, over, seconds)
    found, wake = store.jobs.get(job), store.wakes.get(wake_ids.park(job))
    if not found:
        return None
    return {**_view(request, found), "wake": wake_view(wake) if wake else None, "events": events(found)}


@handles(job_ops.resume_park)
async def resume(request: Request, token: str) -> EndedJob:
    job = _park(request, token)
    ended = await request.app.scheduler.parks.finish(job, "manual")
    return {**_view(request, ended), "changed": job.pending}


@handles(job_ops.cancel_park)
async def cancel_park(request: Request, token: str) -> EndedJob:
    job = _park(request, token)
    changed = job.pending
    return {**_view(request, request.app.scheduler.parks.cancel(job)), "changed": changed}


@handles(job_ops.add_note)
async def note(request: Request, token: str, text: str) -> JobView:
    job = _park(request, token)
    place = request.caller.place
    text = Masker.of(place.env).text(text)
    request.app.scheduler.parks.add_note(job, text, "command" if place.is_bides_command else "user", request.key)
    return _view(request, job)


@handles(job_ops.collect_parks)
async def collect(request: Request, age: str) -> Collected:
    cancelled, removed = await request.app.scheduler.collect(request.caller.scope, parse_duration(age, "age"))
    await _free_space(request)
    return {"cancelled": [_view(request, j) for j in cancelled], "removed": [_view(request, j) for j in removed]}


@handles(job_ops.signal)
async def send_signal(request: Request, name: str, text: str = "") -> list[JobView]:
    if len(text) > _SIGNAL_CHARS:
        raise Refusal(f"the text is {len(text):,} characters, over the limit of {_SIGNAL_CHARS:,}. Send less.")
    store, text = request.app.store, Masker.of(request.caller.place.env).text(text)
    with store.transaction():
        # Sent again, it would end the next park on this name too, or report that none was waiting.
        if (ids := store.job_answers.get(request.key)) is None:
            ids = [job.id for job in request.app.scheduler.parks.signal(name, text, request.caller.scope)]
            store.job_answers.put(request.key, ids)
    return [_view(request, job) for job in map(store.jobs.get, ids) if job]


@handles(job_ops.page)
async def page(request: Request, after: int = 0) -> JobPage:
    jobs, following = request.app.store.jobs.page(request.caller.scope, after)
    return {"jobs": [_view(request, job) for job in jobs], "after": following}


@handles(job_ops.show)
async def show(request: Request, job: str, output: bool = False) -> JobDetails:
    found = _job(request, job)
    trail = [trail_view(line) for line in request.app.store.jobs.trail(found.id)]
    return {**_view(request, found), "trail": trail, **(await _latest_run(request, found) if output else LatestRun())}


async def _latest_run(request: Request, job: Job) -> LatestRun:
    latest = job.park.then_session if job.is_park else job.schedule.latest
    session = request.app.sessions.get(latest) if latest else None
    limit = request.settings().tools.exec.max_output_chars
    run = LatestRun(output=(await session.read(lambda out: out.everything(limit))).text if session else None)
    if latest and not request.app.store.peers.here(job.machine):
        run["elsewhere"] = True
    if not job.is_park and job.schedule.action == "agent":
        run["conversation"] = latest
    return run


@handles(job_ops.pause)
async def pause(request: Request, job: str, paused: bool) -> JobView:
    found = _job(request, job)
    request.app.scheduler.jobs.set_paused(found, paused)
    return _view(request, found)


@handles(job_ops.cancel)
async def cancel(request: Request, job: str) -> EndedJob:
    found = _job(request, job)
    changed = found.pending
    request.app.scheduler.cancel(found)
    return {**_view(request, request.app.store.jobs.get(found.id) or found), "changed": changed}


@handles(job_ops.run_now)
async def run_now(request: Request, job: str) -> JobView:
    found = _job(request, job)
    if not request.app.store.job_answers.get(request.key):
        schedule_tool.require_pending_schedule(found, "run", request.app.scheduler.jobs)
        found = await request.app.scheduler.schedules.run_now(found, request.key)
    return _view(request, found)


@handles(job_ops.edit)
async def edit(
    request: Request,
    job: str,
    run: str | None = None,
    agent: str | None = None,
    at: str | None = None,
    every: str | None = None,
    cron: str | None = None,
    tz: str | None = None,
    timeout: str | None = None,
    model: str | None = None,
) -> JobView:
    timing, action = Timing(at, every, cron, tz), Action(run, agent, timeout, model, False)
    return _view(request, await schedule_tool.edit(request.tool_call(), _job(request, job), timing, action))


@handles(job_ops.prune)
async def prune(request: Request, parks_only: bool, age: str = "0") -> list[JobView]:
    seconds = parse_duration(age, "age")
    removed = await request.app.scheduler.prune(request.caller.scope, age=seconds, parks_only=parks_only)
    await _free_space(request)
    return [_view(request, job) for job in removed]


async def _free_space(request: Request) -> None:
    wiper = request.app.store.wiper
    with suppress(StoreError):  # the jobs are gone all the same, and housekeeping tries again
        await wiper.shrink()
        wiper.wipe(request.app.clock.now())


@handles(job_ops.schedule)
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
    notify: bool = False,
) -> NewSchedule:
    call = request.tool_call()
    action = Action(run, agent, timeout, model, yes, notify)
    job = await schedule_tool.add(call, name, Timing(at, every, cron, tz), action)
    advice = paragraphs(cron and step_warning(cron, "--every"), park_tool.reboot_advice(call))
    return {**_view(request, job), "advice": advice}
