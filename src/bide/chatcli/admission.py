"""Makes a park, and its conversation, from a snapshot. This half of an import runs in the daemon."""

import hashlib
import os
import re
from typing import NamedTuple

from bide.conversations.manager import Conversations
from bide.core import limits
from bide.core.caller import AGENT_PREFIX
from bide.core.conditions import CommandCondition, TimerCondition, UrlCondition
from bide.core.crash import crash_point
from bide.core.errors import Refusal
from bide.core.jobs import Group, Job, Park
from bide.core.journal import Entry, Parked
from bide.core.states import Mode
from bide.core.times import local_text, rfc3339, span
from bide.policy.gate import refuse_if_denied
from bide.protocol.transfer_ops import ImportView, ProbeView, SnapshotPark
from bide.schedule.conditions import describe
from bide.tools.call import ToolCall
from bide.tools.park import reboot_advice
from bide.tools.park_plan import Planner


class _Ids(NamedTuple):
    """They follow from the snapshot's token, and so record the import long after the job has been pruned."""

    token: str
    job: str
    conversation: str


def _ids(park: SnapshotPark) -> _Ids:
    token, digest = park["token"], hashlib.sha256(park["token"].encode()).hexdigest()
    return _Ids(token.lower() if re.fullmatch("[0-9a-fA-F]{32}", token) else digest[:32], digest[32:48], digest[-8:])


async def check(call: ToolCall, park: SnapshotPark) -> ImportView:
    if known := _known(call, park):
        return known
    job, planner = await _plan(call, park)
    probe: ProbeView | None = None
    match condition := job.park.watches[0].condition:
        case UrlCondition():
            url = re.sub(r"^([^/]*//)[^/?#]*@", r"\1", planner.requests[0].url)  # all but its user and password
            probe = {"url": url, "method": condition.method, "body": None, "interval": condition.interval}
            probe |= {"headers": list(planner.requests[0].headers), "variables": list(planner.subjects[0].variables)}
        case CommandCondition():
            probe = {
                "command": planner.subjects[0].text,
                "cwd": condition.cwd,
                "env": {},
                "interval": condition.interval,
            }
    return {"status": "ready", "resumeAt": rfc3339(job.park.resume_at), "probe": probe}


async def add(
    call: ToolCall,
    conversations: Conversations,
    park: SnapshotPark,
    entries: list[Entry],
    title: str,
    model: str,
    mode: Mode | None,
) -> ImportView:
    services = call.services
    if job := services.store.jobs.for_key(call.key):
        return _imported(call, job)
    job, _ = await _plan(call, park)
    if known := _known(call, park):
        return known
    if services.store.jobs.by_token(job.park.token, None):  # the cancelled park that this was exported from
        job.park.token = os.urandom(16).hex()
    with services.store.transaction():
        if entries:
            turns = call.settings.agent.max_turns
            conversation = conversations.create(
                _ids(park).conversation, title, call.caller.place, model, False, turns, mode, starter=call.caller.owner
            )
            journal = [*entries, Parked(job.park.token, job.park.announcement)]
            conversations.write(conversation, journal, "parked", awaiting=job.park.token)
            job.owner = conversation.owner
        crash_point("import")
        services.scheduler.parks.add(job)
    return _imported(call, job)


def _known(call: ToolCall, park: SnapshotPark) -> ImportView | None:
    store = call.services.store
    job = next(iter(store.jobs.by_token(_ids(park).token, None)), None)
    if conversation := store.conversations.get(_ids(park).conversation):
        reason = f"it was imported before, as conversation {conversation.id}"
    elif earlier := store.jobs.get(_ids(park).job):
        reason = f"it was imported before, as park {earlier.park.token[:8]}"
    elif job and job.status != "cancelled":
        reason = f"park {job.park.token[:8]} is here already"
    else:
        return None
    return {"status": "skipped", "reason": reason}


async def _plan(call: ToolCall, park: SnapshotPark) -> tuple[Job, Planner]:
    await call.own_directory()
    planner, fields = Planner(call), dict(park["fields"])
    mode = fields.pop("mode")
    await planner.plan(mode, fields)
    for subject in planner.subjects:
        await refuse_if_denied(subject, call.settings, call.caller.place.env)
    if len(park["notes"]) > limits.NOTES or any(len(note) > limits.NOTE_CHARS for note in park["notes"]):
        raise Refusal(
            f"a park takes {limits.NOTES} notes of up to {limits.NOTE_CHARS} characters. "
            "Shorten pending_user_directives."
        )
    (watch,) = planner.watches
    if not isinstance(watch.condition, TimerCondition):
        # A poll has been waiting all this while, so it has no reason to let one more interval pass.
        watch.deadline, watch.due_at = park["due_at"], call.now()
    when = local_text(park["due_at"], planner.zone)
    summaries = {"delay": f"a delay of {span(park['due_at'] - park['created_at'])}", "until": when}
    summary = summaries.get(park["mode"]) or describe(watch.condition)
    plan = Park(
        token=_ids(park).token,
        mode=park["mode"],
        summary=summary,
        announcement=f"Parked on {summary}. It was imported from a snapshot.",
        group=Group("any", (0,)),
        watches=[watch],
        resume_at=park["due_at"],
        note=planner.note,
        notes=park["notes"],
        authors=dict.fromkeys(range(len(park["notes"])), "user"),
    )
    job = Job(id=_ids(park).job, key=call.key, owner=call.caller.owner, plan=plan, created_at=park["created_at"])
    job.sealed = planner.sealed()
    return job, planner


def _imported(call: ToolCall, job: Job) -> ImportView:
    park = job.park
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
