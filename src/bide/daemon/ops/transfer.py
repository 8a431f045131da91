"""Operations that bring a park in from a ChatCLI snapshot, and write one out."""

import asyncio
import hashlib
import os
import re
from typing import Any

import msgspec
from msgspec import Struct

from bide.chatcli import export, snapshot
from bide.chatcli.redaction import Redactor
from bide.core import limits
from bide.core.caller import AGENT_PREFIX, Place
from bide.core.conditions import CommandCondition, ProbeSecrets, TimerCondition, UrlCondition
from bide.core.crash import crash_point
from bide.core.errors import Refusal
from bide.core.jobs import Group, Job, Park, Secrets
from bide.core.journal import Entry, Parked
from bide.core.states import Mode
from bide.core.times import local_text, rfc3339, span
from bide.daemon.operations import Request, operation
from bide.policy.gate import refuse_if_denied
from bide.schedule.conditions import describe
from bide.secrets.probes import url_secrets
from bide.tools.park import reboot_advice
from bide.tools.park_plan import Planner

View = dict[str, Any]


class Arrival(Struct, kw_only=True):
    """A snapshot's park. The client reads the file, which can be large, and turns its history into entries."""

    token: str
    mode: str
    created_at: float
    due_at: float
    fields: dict[str, Any]
    notes: list[str]

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.token.encode()).hexdigest()

    @property
    def conversation(self) -> str:
        """It follows from the token, and so records the import long after the job has been pruned."""
        return self.digest[-8:]

    @property
    def job(self) -> str:
        """This is the only record for a park that has no conversation."""
        return self.digest[32:48]

    @property
    def wanted_token(self) -> str:
        return self.token.lower() if re.fullmatch("[0-9a-fA-F]{32}", self.token) else self.digest[:32]


@operation("import.check")
async def check(request: Request, park: Arrival) -> View:
    """Refuse whatever `import.add` would, and say what it would probe. Nothing changes."""
    if known := _known(request, park):
        return known
    job, planner = await _plan(request, park)
    probe: View | None = None
    match condition := job.park.watches[0].condition:
        case UrlCondition():
            url = re.sub(r"^([^/]*//)[^/?#]*@", r"\1", planner.requests[0].url)  # all but its user and password
            probe = {"url": url, "method": condition.method, "body": None, "interval": condition.interval}
            probe |= {"headers": list(planner.requests[0].headers), "variables": planner.subjects[0].variables}
        case CommandCondition():
            probe = {
                "command": planner.subjects[0].text,
                "cwd": condition.cwd,
                "env": {},
                "interval": condition.interval,
            }
    return {"status": "ready", "resumeAt": rfc3339(job.park.resume_at), "probe": probe}


@operation("import.add")
async def add(
    request: Request, park: Arrival, entries: list[Entry], title: str, model: str, mode: Mode | None = None
) -> View:
    """The user has agreed to the probe, and to nothing that the agent may do afterwards."""
    app = request.app
    if job := app.store.jobs.for_key(request.key):
        return _imported(request, job)
    job, _ = await _plan(request, park)
    if known := _known(request, park):
        return known
    if app.store.jobs.by_token(job.park.token, None):  # the cancelled park that this was exported from
        job.park.token = os.urandom(16).hex()
    with app.store.transaction():
        if entries:
            turns = request.settings().agent.max_turns
            conversation = app.conversations.create(
                park.conversation, title, request.caller.place, model, False, turns, mode
            )
            journal = [*entries, Parked(job.park.token, job.park.announcement)]
            app.conversations.write(conversation, journal, "parked", awaiting=job.park.token)
            job.owner = conversation.owner
        crash_point("import")
        app.scheduler.parks.add(job)
    return _imported(request, job)


@operation("export")
async def export_park(request: Request, token: str) -> View:
    app = request.app
    job = app.scheduler.parks.find(token, request.caller.scope)
    short = job.park.token[:8]
    if not job.pending:
        raise Refusal(f"park {short} is over ({job.outcome or job.status}), and only a waiting park can be exported.")
    secrets = app.sealer.unseal(job.sealed, Secrets) if job.sealed else Secrets(request.caller.place)
    probe = secrets.requests.get(0, ProbeSecrets())
    places, model, sealed, coder = [request.caller.place, secrets.place], "", [], False
    if job.owner.startswith(AGENT_PREFIX):
        conversation = app.conversations.find(job.owner)
        if conversation.state != "parked" or conversation.awaiting != job.park.token:
            raise Refusal(f"conversation {conversation.id} is not waiting in park {short} now. Export it when it is.")
        coder = conversation.mode == "coder"
        places.append(app.sealer.unseal(conversation.sealed, Place))
        model, sealed = conversation.model, app.store.conversations.entries(conversation.id, 0, conversation.length)

    def build() -> View:
        entries = [msgspec.convert(app.sealer.unseal(text, dict[str, Any]), Entry) for text in sealed]
        redactor = Redactor(job.park.token)
        for place in places:
            redactor.learn_environment(place.env)
        for value in (*url_secrets(probe.url), *probe.filled):
            redactor.remember(value)
        made, left_out = export.build(job, probe, entries, model, redactor)
        made.is_coder_mode = coder
        return {"token": made.token, "text": snapshot.write(made), "leftOut": left_out}

    return await asyncio.to_thread(build)


def _known(request: Request, park: Arrival) -> View | None:
    store = request.app.store
    job = next(iter(store.jobs.by_token(park.wanted_token, None)), None)
    if conversation := store.conversations.get(park.conversation):
        reason = f"it was imported before, as conversation {conversation.id}"
    elif earlier := store.jobs.get(park.job):
        reason = f"it was imported before, as park {earlier.park.token[:8]}"
    elif job and job.status != "cancelled":
        reason = f"park {job.park.token[:8]} is here already"
    else:
        return None
    return {"status": "skipped", "reason": reason}


async def _plan(request: Request, park: Arrival) -> tuple[Job, Planner]:
    call = request.tool_call()
    call.directory(None)
    planner, fields = Planner(call), dict(park.fields)
    mode = fields.pop("mode")
    await planner.plan(mode, fields)
    for subject in planner.subjects:
        await refuse_if_denied(subject, call.settings, call.caller.place.env)
    if len(park.notes) > limits.NOTES or any(len(note) > limits.NOTE_CHARS for note in park.notes):
        raise Refusal(
            f"a park takes {limits.NOTES} notes of up to {limits.NOTE_CHARS} characters. "
            "Shorten pending_user_directives."
        )
    (watch,) = planner.watches
    if not isinstance(watch.condition, TimerCondition):
        # A poll has been waiting all this while, so it has no reason to let one more interval pass.
        watch.deadline, watch.due_at = park.due_at, call.now()
    when = local_text(park.due_at, planner.zone)
    summaries = {"delay": f"a delay of {span(park.due_at - park.created_at)}", "until": when}
    summary = summaries.get(park.mode) or describe(watch.condition)
    plan = Park(
        token=park.wanted_token,
        mode=park.mode,
        summary=summary,
        announcement=f"Parked on {summary}. It was imported from a snapshot.",
        group=Group("any", (0,)),
        watches=[watch],
        resume_at=park.due_at,
        note=planner.note,
        notes=park.notes,
    )
    job = Job(id=park.job, key=request.key, owner=call.caller.owner, plan=plan, created_at=park.created_at)
    job.sealed = planner.sealed()
    return job, planner


def _imported(request: Request, job: Job) -> View:
    call, park = request.tool_call(), job.park
    return {
        "status": "imported",
        "token": park.token,
        "job": job.id,
        "owner": job.owner,
        "conversation": job.owner.removeprefix(AGENT_PREFIX) if job.owner.startswith(AGENT_PREFIX) else None,
        "mode": park.mode,
        "summary": park.summary,
        "createdAt": rfc3339(job.created_at),
        "resumeAt": rfc3339(park.resume_at),
        "advice": reboot_advice(call) if park.resume_at - call.now() > 3600 else "",
    }
