"""The `park` tool."""

import os
import shlex
from collections import deque
from typing import Any

from bide.core import limits
from bide.core.arguments import check_command, parse
from bide.core.caller import AGENT_PREFIX
from bide.core.conditions import ProcessCondition
from bide.core.errors import Refusal, shown
from bide.core.jobs import Group, Job, Park
from bide.core.times import local_text, rfc3339, span
from bide.policy.gate import refuse_if_denied
from bide.schedule.conditions import describe
from bide.schedule.jobs import new_job_id
from bide.schedule.views import job_view
from bide.tools import park_args as modes
from bide.tools import sites
from bide.tools.call import Result, ToolCall, paragraphs
from bide.tools.park_plan import Planner

DESCRIPTION = """\
Wait for free. You stop, and are woken once with the result: after a delay, at a time, when a background \
command ends (for_process), or when a URL, command, port, file or signal meets a condition. Up to 14 days. \
Use it instead of sleep or polling. When you wait for a build or deploy to succeed, also set fail_when, or a \
failure will leave you waiting until the deadline."""

_LONG_SECONDS = 3600.0
_LISTED, _DETAILED = 100, 1000


async def run(call: ToolCall, raw: dict[str, Any], *, then: str | None = None, attended: bool = False) -> Result:
    """`then` is a command to run on success. `attended` says that the caller will wait for the outcome."""
    mode, fields = modes.split(raw)
    if mode not in modes.CONDITIONS:
        if then is not None:
            raise Refusal(f"--then goes with a time or a condition, not with {mode}. Leave it out.")
        return await _manage(call, mode, parse(fields, modes.ManageArgs))
    ahead = parse({"approve_ahead": modes.take(fields, "approve_ahead")}, modes.AheadArgs).approve_ahead
    if len(ahead) > limits.CONDITIONS:
        raise Refusal(f"approve_ahead lists {len(ahead)} commands, over the limit of {limits.CONDITIONS}.")
    for command in ahead:
        check_command(command, "approve_ahead")
    services, caller = call.services, call.caller
    steps = (
        await call.touch(None, lambda: [sites.choose(call, None, None, None).subject(c, {}) for c in ahead])
        if ahead
        else []
    )
    for step in steps:
        await refuse_if_denied(step, call.settings)
    job = services.store.jobs.for_key(call.key) or await _arm(call, mode, fields, then)
    approvals = await services.gate.ask_ahead(steps, caller, call.settings)
    park = job.park
    details = {"status": "parked", "token": park.token, "job": job.id, "resumeAt": rfc3339(park.resume_at)}
    result: dict[str, Any] = details | {"mode": park.mode, "note": park.note}
    if approvals:
        result["approvals"] = [services.gate.view(approval) for approval in approvals]
    return Result(paragraphs(park.announcement, not attended and _delivery(call, job), _reboot(call, job)), result)


async def _arm(call: ToolCall, mode: str, fields: dict[str, Any], then: str | None) -> Job:
    planner = Planner(call)
    services, caller, now = call.services, call.caller, planner.now
    root = await planner.plan(mode, fields)
    if then is not None:
        check_command(then, "--then")
        where = await call.touch(None, lambda: sites.local(call))
        planner.subjects.append(where.subject(then, {}))
        planner.runs_commands = True
    purpose = "check again and again" if then is None else "run"  # a probe's approval still says that it repeats
    await services.gate.authorize(planner.subjects, purpose, caller, call.settings, call.key, "off")
    conditions = [watch.condition for watch in planner.watches]
    resume_at, token = planner.ends_at(root), os.urandom(16).hex()
    summary = f"{mode} of {len(conditions)} conditions" if isinstance(root, Group) else describe(conditions[0])
    when = f"{local_text(resume_at, planner.zone)}, in {span(max(resume_at - now, 0))}"
    lead = f"Parked on {summary}. The deadline is {when}."
    if mode in ("delay", "until"):
        summary = f"a delay of {span(resume_at - now)}" if mode == "delay" else local_text(resume_at, planner.zone)
        lead = f"Parked until {when}."
    if then:
        planner.remarks.append(f"On success it runs {shown(then, 200)}.")
    park = Park(
        token=token,
        mode=mode,
        summary=summary,
        announcement=paragraphs(f"{lead} Token {token}.", *planner.remarks),
        group=root if isinstance(root, Group) else Group("any", (root,)),
        watches=planner.watches,
        resume_at=resume_at,
        note=planner.note,
        then=then,
    )
    job = Job(id=new_job_id(), key=call.key, owner=caller.owner, plan=park, created_at=now, sealed=planner.sealed())
    if twin := services.store.jobs.for_key(call.key):
        return twin
    services.scheduler.parks.add(job)
    return job


def _delivery(call: ToolCall, job: Job) -> str:
    """Never promise a wake that nothing will deliver."""
    if job.owner.startswith(AGENT_PREFIX):
        return ""
    if route := call.services.store.wakes.route(job.owner):
        return f"The wake will go to {route.shown}."
    return (
        f'Owner "{job.owner}" has no route, so nothing will wake it: the wake stays in its inbox. '
        f"Collect it with `bide inbox --owner {shlex.quote(job.owner)} --wait`, or set one with `bide route`."
    )


def _reboot(call: ToolCall, job: Job) -> str:
    # A reboot ends those.
    on_processes = all(isinstance(watch.condition, ProcessCondition) for watch in job.park.watches)
    if not call.services.scheduler.needs_this_daemon(job):
        return ""
    return "" if on_processes or job.park.resume_at - job.created_at <= _LONG_SECONDS else reboot_advice(call)


def reboot_advice(call: ToolCall) -> str:
    if os.path.exists(call.services.paths.service):
        return ""
    return "No service is installed, so after a reboot this waits for the next bide command. See `bide daemon install`."


async def _manage(call: ToolCall, mode: str, args: modes.ManageArgs) -> Result:
    scheduler, store = call.services.scheduler, call.services.store
    if mode == "list":
        waiting: list[Job] = []
        over: deque[Job] = deque(maxlen=_DETAILED)
        async for job in scheduler.each(call.caller.scope):
            if job.is_park:
                (waiting if job.pending else over).append(job)
            if len(waiting) == _DETAILED:  # there may be a million
                break
        views = [job_view(job, store) for job in (*waiting, *over)]
        cut = _DETAILED in (len(waiting), len(over))
        lines = [
            f"{v['token']} {v['outcome'] or v['status']}: {v['summary']}, until {v['resumeAt']}. {v['note']}".strip()
            for v in views[:_LISTED]
        ]
        more = len(views) > _LISTED and f"[… {'at least ' * cut}{len(views) - _LISTED} more left out …]"
        listing = {"status": "completed", "parks": views, "truncated": cut}
        return Result(paragraphs(*lines, more) or "No parks.", listing)
    if not args.token:
        raise Refusal(f'token is required for {mode}. Mode "list" shows the parks.')
    job = scheduler.parks.find(args.token, call.caller.scope)
    details = {"status": "completed", "token": job.park.token, "job": job.id}
    if mode == "note":
        if not args.text:
            raise Refusal("text is required for note.")
        scheduler.parks.add_note(job, args.text, call.key)
        return Result(f"The note will arrive with the wake of park {job.park.token}.", details)
    scheduler.parks.cancel(job)
    if job.status == "done":
        return Result(f"Park {job.park.token} had ended already: {job.outcome}.", details | {"outcome": job.outcome})
    return Result(f"Park {job.park.token} is cancelled, and will wake nobody.", details | {"status": "cancelled"})
