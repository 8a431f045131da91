"""The `park` tool."""

import os
import shlex
from dataclasses import replace
from typing import Any, NamedTuple

from bide.core import idempotency, limits, wake_ids
from bide.core.approvals import Grant, Subject
from bide.core.arguments import check_command, parse
from bide.core.caller import AGENT_PREFIX
from bide.core.conditions import ProcessCondition
from bide.core.errors import Refusal, shown
from bide.core.jobs import Group, Job, Park
from bide.core.times import local_text, rfc3339, span
from bide.policy import grants
from bide.policy.gate import refuse_if_denied
from bide.schedule.conditions import describe
from bide.schedule.jobs import new_job_id
from bide.schedule.verdicts import wake_text
from bide.sessions import contexts
from bide.tools import park_args as modes
from bide.tools import park_manage, sites
from bide.tools.call import Result, ToolCall, paragraphs
from bide.tools.park_plan import Planner

DESCRIPTION = """\
Wait for free. You stop, and are woken with the result: after a delay, at a time, when a background command \
ends or prints something (for_process), when GitHub CI passes or fails (for_ci), or when a URL, command, port, \
file or signal meets a condition. Up to 14 days. Use it instead of sleep or polling. When you wait for a build or \
deploy to succeed, also set fail_when, or a failure will leave you waiting until the deadline. To wait again on \
the same output, set since to "last", or the old line matches. To hear of every error or change, set repeat; for \
recurring work, use mode every. Those two go on until cancelled."""

_LONG_SECONDS = 3600.0


class Commands(NamedTuple):
    """What a person has it do when it ends."""

    then: str | None = None
    otherwise: str | None = None
    notify: bool = False

    def given(self) -> dict[str, str]:
        both = {"--then": self.then, "--else": self.otherwise}
        return {flag: command for flag, command in both.items() if command is not None}


_NO_COMMANDS = Commands()


async def run(
    call: ToolCall, raw: dict[str, Any], *, commands: Commands = _NO_COMMANDS, attended: bool = False
) -> Result:
    """`attended` says that the caller will wait for the outcome."""
    mode, fields = modes.split(raw)
    key = parse({"key": modes.take(fields, "key") or modes.take(fields, "idempotency_key")}, modes.KeyArgs).key
    commands = commands._replace(notify=parse({"notify": modes.take(fields, "notify")}, modes.NotifyArgs).notify)
    if mode not in modes.CONDITIONS:
        for flag in commands.given():
            raise Refusal(f"{flag} goes with a time or a condition, not with {mode}. Leave it out.")
        return await park_manage.run(call, mode, parse(fields, modes.ManageArgs))
    ahead, rules = modes.take_ahead(fields)
    wanted = await _grant_wanted(call, rules)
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
    digest = idempotency.digest(mode, modes.parse_condition(mode, fields), commands) if key else ""
    if key:
        call = replace(call, key=idempotency.request_key("park", caller.owner, key))
    job = services.store.jobs.for_key(call.key) or await _arm(call, mode, fields, commands, digest, wanted)
    idempotency.require_same(key, job.park.args_digest, digest, f"park {job.park.token}")
    approvals = await services.gate.ask_ahead(steps, caller, call.settings)
    if wanted:
        approvals += await services.gate.ask_for_grant(wanted, caller, call.settings)
    park = job.park
    details = {"status": "parked", "token": park.token, "job": job.id, "resumeAt": rfc3339(park.resume_at)}
    result: dict[str, Any] = details | {"mode": park.mode, "note": park.note}
    if key and (over := _already_over(call, job)):
        return Result(over.text, result | over.details)
    watches = (await services.scheduler.parks.take_baselines(job)).park.watches
    unready = [w.last or "it is still running" for w in watches if getattr(w.condition, "changed", "") and not w.digest]
    warning = unready and f"Warning: the first probe gave nothing to compare with: {unready[0][:500]}"
    if park.repeats:
        result["repeat"] = True
    if approvals:
        result["approvals"] = [services.approvals.view(approval) for approval in approvals]
    return Result(
        paragraphs(park.announcement, warning, not attended and _delivery(call, job), _reboot(call, job)), result
    )


async def _grant_wanted(call: ToolCall, rules: modes.GrantArgs) -> Grant | None:
    """Only bide's agent has a task for a grant to end with."""
    grant = grants.checked(rules.commands, rules.urls, rules.edits, call.caller.place.env)
    if not grant or not call.caller.owner.startswith(AGENT_PREFIX):
        return None
    where = await call.touch(None, lambda: sites.choose(call, None, None, None))
    for rule in grant.commands:
        await refuse_if_denied(where.subject(rule, {}), call.settings)
    return Grant(grant.commands, grant.urls, grant.edits, where.site.name)


def _already_over(call: ToolCall, job: Job) -> Result | None:
    """For a park that its key has found, and from which no wake is left to come."""
    wake = call.services.store.wakes.get(wake_ids.park(job.id))
    if job.pending or (wake and wake.state != "delivered"):
        return None
    if not job.outcome:
        return Result(f"This key made park {job.park.token}, which was cancelled.", {"status": "cancelled"})
    text = f"This key made a park that is over, so no wake will come.\n{wake_text(job)}"
    return Result(text, {"status": "completed", "outcome": job.outcome})


async def _arm(
    call: ToolCall, mode: str, fields: dict[str, Any], commands: Commands, digest: str, wanted: Grant | None
) -> Job:
    planner = Planner(call)
    services, caller, now = call.services, call.caller, planner.now
    root = await planner.plan(mode, fields)
    if planner.repeats and commands.then:
        raise Refusal(
            "--then runs once, and this park repeats. To run a command at each wake, set one with `bide route --cmd`; "
            "on the clock, use `bide schedule`."
        )
    for flag, command in commands.given().items():
        check_command(command, flag)
        where = await call.touch(None, lambda: sites.local(call))
        planner.subjects.append(where.subject(command, {}))
        planner.runs_commands = True
    purpose = "run" if commands.given() else "check again and again"  # a probe's approval still says that it repeats
    purpose = "be woken again and again" if mode == "every" else purpose
    if call.waits_only and not all(map(_only_looks, planner.subjects)):
        raise Refusal(
            "this would run a command or send data, and park is approved only for waiting. "
            "Call park_cmd with the same arguments, and the user is asked."
        )
    await services.gate.authorize(planner.subjects, purpose, caller, call.settings, call.key, "off", wanted=wanted)
    conditions = [watch.condition for watch in planner.watches]
    resume_at, token = planner.ends_at(root), os.urandom(16).hex()
    summary = f"{mode} of {len(conditions)} conditions" if isinstance(root, Group) else describe(conditions[0])
    when = f"{local_text(resume_at, planner.zone)}, in {span(max(resume_at - now, 0))}"
    lead = f"Parked on {summary}. The deadline is {when}."
    if mode in ("delay", "until"):
        summary = f"a delay of {span(resume_at - now)}" if mode == "delay" else local_text(resume_at, planner.zone)
        lead = f"Parked until {when}."
    elif planner.repeats:
        lead = f"Following {summary}. Each event brings a wake, until {when}, or until it is cancelled."
    if commands.then:
        planner.remarks.append(f"On success it runs {shown(commands.then, 200)}.")
    if commands.otherwise:
        planner.remarks.append(f"If it fails or times out, it runs {shown(commands.otherwise, 200)}.")
    planner.remarks += [contexts.warning(caller.place.context)] if planner.runs_commands else []
    park = Park(
        token=token,
        mode=mode,
        summary=summary,
        announcement=paragraphs(f"{lead} Token {token}.", *planner.remarks),
        group=root if isinstance(root, Group) else Group("any", (root,)),
        watches=planner.watches,
        resume_at=resume_at,
        note=planner.note,
        then=commands.then,
        otherwise=commands.otherwise,
        notify=commands.notify,
        zone=planner.zone,
        args_digest=digest,
        repeats=planner.repeats,
    )
    planner.runs_commands |= commands.notify  # its environment is kept, for the desktop and the secrets to mask
    job = Job(id=new_job_id(), key=call.key, owner=caller.owner, plan=park, created_at=now, sealed=planner.sealed())
    if twin := services.store.jobs.for_key(call.key):
        return twin
    services.scheduler.parks.add(job)
    return job


def _only_looks(subject: Subject) -> bool:
    sends = subject.method not in ("GET", "HEAD") or subject.body or subject.variables
    return subject.kind != "command" and not sends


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
