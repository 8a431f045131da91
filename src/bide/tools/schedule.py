"""`bide schedule` and `bide jobs edit`: check what was asked for, and make or change the job."""

from dataclasses import dataclass

from bide.core import limits
from bide.core.approvals import Subject
from bide.core.arguments import check_command
from bide.core.errors import Refusal, shown
from bide.core.jobs import Job, Schedule, Secrets
from bide.core.models import choose_model
from bide.core.recurrence import check_cron
from bide.core.times import caller_zone, load_zone, parse_duration, parse_when
from bide.schedule import schedules
from bide.schedule.jobs import Jobs, new_job_id
from bide.tools.call import ToolCall

_LONGEST_EVERY = 366 * limits.DAY


@dataclass(frozen=True)
class Timing:
    """As the user wrote it."""

    at: str | None
    every: str | None
    cron: str | None
    tz: str | None


@dataclass(frozen=True)
class Action:
    run: str | None
    agent: str | None
    timeout: str | None
    model: str | None
    yes: bool
    notify: bool | None = None


async def add(call: ToolCall, name: str, timing: Timing, action: Action) -> Job:
    jobs, caller = call.services.scheduler.jobs, call.caller
    if not name.strip() or len(name) > 100 or not name.isprintable():
        raise Refusal(f"name {shown(name)} must be one line of 1 to 100 characters.")
    if [timing.at, timing.every, timing.cron].count(None) != 2 or (action.run is None) == (action.agent is None):
        raise Refusal("give one of --at, --every and --cron, and one of --run and --agent.")
    misplaced = action.model is not None or action.yes if action.agent is None else action.timeout is not None
    if misplaced:
        raise Refusal("--timeout goes with --run, and --model and --yes go with --agent.")
    text, cwd = action.run or action.agent or "", await call.own_directory()
    check_command(text, "--run" if action.agent is None else "--agent")
    if action.run:
        subject = Subject(kind="command", text=text, cwd=cwd, site=call.settings.tools.local_site)
        await call.services.gate.authorize([subject], "run on a schedule", caller, call.settings, call.key, "off")
    if job := jobs.store.jobs.for_key(call.key):
        return job
    if any(job.pending for job in jobs.store.jobs.by_name(name, caller.owner)):
        raise Refusal(f"a job named {shown(name)} exists. Choose another name, or `bide jobs edit` that one.")
    now = call.now()
    plan = Schedule(
        name=name,
        action="run" if action.run else "agent",
        text=text,
        zone=timing.tz or caller_zone(caller.place.env),
        next_at=None,
        every=None if timing.every is None else parse_duration(timing.every, "--every"),
        cron=timing.cron,
        timeout=parse_duration(action.timeout, "--timeout") if action.timeout else 0,
        model=choose_model(action.model, caller.place.env, call.settings.agent.model) if action.agent else None,
        yes=action.yes,
        notify=bool(action.notify),
    )
    plan.next_at = _first_run(plan, timing, now)
    job = Job(id=new_job_id(), key=call.key, owner=caller.owner, plan=plan, created_at=now)
    job.sealed = jobs.sealer.seal(Secrets(caller.place))
    jobs.add(job, schedules.describe(plan), plan.next_at)
    return job


async def edit(call: ToolCall, job: Job, timing: Timing, action: Action) -> Job:
    jobs = call.services.scheduler.jobs
    require_pending_schedule(job, "edited", jobs)
    runs_command = job.schedule.action == "run"
    if [timing.at, timing.every, timing.cron].count(None) < 2:
        raise Refusal("give only one of --at, --every and --cron.")
    if (action.agent, action.model) != (None, None) if runs_command else (action.run, action.timeout) != (None, None):
        does, flags = ("a command", "--run and --timeout") if runs_command else ("the agent", "--agent and --model")
        raise Refusal(f"{shown(job.schedule.name)} runs {does}, so it takes {flags}. For the other, make a new job.")
    if (text := action.run if runs_command else action.agent) is not None:
        check_command(text, "--run" if runs_command else "--agent")
    if action.run and job.sealed:
        cwd = jobs.secrets(job).place.cwd
        subject = Subject(kind="command", text=action.run, cwd=cwd, site=call.settings.tools.local_site)
        await call.services.gate.authorize([subject], "run on a schedule", call.caller, call.settings, call.key, "off")
    with jobs.store.transaction():
        jobs.store.jobs.refresh(job)
        if jobs.store.job_answers.get(call.key):
            return job
        require_pending_schedule(job, "edited", jobs)
        plan = job.schedule
        plan.text, plan.model = text or plan.text, action.model or plan.model
        if action.timeout is not None:
            plan.timeout = parse_duration(action.timeout, "--timeout")
        _retime(plan, timing, call.now())
        jobs.store.jobs.update(job, durable=True)
        jobs.store.job_answers.put(call.key, [job.id])
        jobs.record(job, "edited", schedules.describe(plan))
        jobs.poke(job.id)
    return job


def _retime(plan: Schedule, timing: Timing, now: float) -> None:
    plan.zone = timing.tz or plan.zone
    load_zone(plan.zone)
    if (timing.at, timing.every, timing.cron) != (None, None, None):
        plan.every = None if timing.every is None else parse_duration(timing.every, "--every")
        plan.cron = timing.cron
    elif not (timing.tz and plan.cron):
        return
    plan.next_at = _first_run(plan, timing, now)


def require_pending_schedule(job: Job, done: str, jobs: Jobs) -> None:
    if job.is_park:
        token = job.park.token[:8]
        raise Refusal(f"{token} is a park, which cannot be {done}. `bide resume {token}` ends it now.")
    if not job.pending:
        raise Refusal(f"job {shown(job.schedule.name)} is over, so it cannot be {done}. Use `bide schedule` again.")
    if not jobs.store.peers.here(job.machine):
        raise Refusal(f"job {shown(job.schedule.name)} belongs to machine {job.machine}. Run this there.")


def _first_run(plan: Schedule, timing: Timing, now: float) -> float:
    load_zone(plan.zone)
    if plan.cron is not None:
        check_cron(plan.cron)
    if plan.every is not None and plan.every < limits.MIN_EVERY_SECONDS:
        raise Refusal(f"--every {shown(timing.every)} is below the 1s minimum. For a tighter loop, use `bide exec`.")
    if plan.every is not None and plan.every > _LONGEST_EVERY:
        raise Refusal(f"--every {shown(timing.every)} is over the 366d maximum. Use --at or --cron.")
    first = schedules.next_run(plan, now, now) if timing.at is None else parse_when(timing.at, now, plan.zone, "--at")
    assert first is not None
    return first
