"""Turns each kind of thing into an item: where it belongs, what to call it and what to do about it."""

from bide.core import limits
from bide.core.conversations import Conversation
from bide.core.jobs import Job
from bide.core.times import rfc3339, span
from bide.core.wakes import ADDRESS_PREFIX, Wake
from bide.protocol import job_text
from bide.protocol.approval_text import approval_parts, subject_of
from bide.protocol.status_ops import Item, Section, short
from bide.protocol.views import ApprovalView
from bide.schedule.views import job_view
from bide.sessions import report
from bide.sessions.session import Session
from bide.store.store import Store
from bide.system import shells

STOP_MATTERS_SECONDS = 7 * limits.DAY
_TITLE_CHARS = 200


def session_section(session: Session, store: Store) -> Section:
    if session.row.ending:
        return "running" if session.leftovers else "finished"
    if session.needs_human or (session.blocked and not store.wakes.reach_a_model(session.row.owner)):
        return "needsYou"
    return "running"


def of_session(session: Session, store: Store, now: float) -> Item:
    row, name, section = session.row, short(session.id), session_section(session, store)
    command = _title(session.masker.text(row.command))
    state, detail = _session_state(session, now)
    if row.title:
        detail += f": {command}" if section == "running" else f"\n$ {command}"
    actions = {"needsYou": f"attach {name}", "running": f"kill {name}" if row.ending else f"logs {name} -f"}
    item = Item(
        id=session.id,
        kind="session",
        owner=row.owner,
        title=session.masker.text(row.title) if row.title else command,
        detail=detail,
        section=section,
        state=state,
        at=rfc3339(row.ending.at if row.ending else row.started_at),
        action="bide " + actions.get(section, f"logs {name}"),
        timeout=row.timeout,
    )
    return item | {"label": item["title"]} if row.title else item


def _session_state(session: Session, now: float) -> tuple[str, str]:
    row, where = session.row, report.where(session)
    if ending := row.ending:
        detail = f"{report.verdict(session)}{where}"
        if session.leftovers:
            return "leftovers", f"{detail}, and left {session.leftovers} running"
        if ending.failure == "timeout":
            return "timeout", detail
        state = f"exit {ending.code}" if ending.code and ending.status != "killed" else ending.status
        return state, detail if ending.status == "lost" else f"{detail} after {span(report.runtime(session, now))}"
    if session.unreachable:
        return "unreachable", report.verdict(session)
    if session.blocked:
        state, asks = ("password", "asks for a password") if session.needs_human else ("input", "waits for input")
        prompt = report.tail(session, 1).strip()
        return state, f"{asks}{where}" + (f": {_title(prompt)}" if prompt else "")
    return "running", f"pid {session.record['pid']}{where}" + (f", at most {span(row.timeout)}" if row.timeout else "")


def of_job(job: Job, store: Store) -> Item:
    view = job_view(job, store)
    state, name = job_text.state_of(view), short(view.get("token", job.id))
    sections: dict[str, Section] = {"running": "running", "stuck": "needsYou"}
    section = sections.get(state, "waiting") if job.pending else "finished"
    if job.is_park:
        title, label = job_text.title_of(view), view["note"]
        members = job_text.member_lines(view)
        facts = [label and job_text.summary_of(view), not members and job_text.first_line(view["lastProbe"])]
        lines = [view["needsYou"] if state == "stuck" else None, "; ".join(fact for fact in facts if fact), *members]
    else:
        title = label = view["name"]
        lines = [view.get("needsYou"), view["lastResult"] and f"last run {view['lastResult']}", view["summary"]]
    action = {"waiting": f"kill {name}", "paused": f"jobs resume {name}"}.get(state, f"logs {name}")
    since = f"parked at the time {view['createdAt']}"
    item = Item(
        id=view.get("token", job.id),
        kind=view["kind"],
        owner=job.owner,
        title=_title(title),
        detail="\n".join(filter(None, [*lines, *job_text.command_lines(view)])) or since,
        section=section,
        state=state,
        at=view["endedAt"] or (None if state in ("paused", "running") else view["nextAt"] or view.get("resumeAt")),
        action=f"bide {action}",
        job=job.id,
    )
    return item | {"label": label} if label else item


def conversation_section(conversation: Conversation, now: float, repeating: set[str]) -> Section:
    """`repeating` has the owners with a repeating park, whose tasks go on though they have replied."""
    if conversation.state in ("parked", "approval") or _follows(conversation, repeating):
        return "waiting"  # an approval is an item of its own
    if conversation.state == "running":
        return "running"
    gave_up = conversation.state == "stopped" and conversation.cause not in (None, "user")
    return "needsYou" if gave_up and conversation.updated_at > now - STOP_MATTERS_SECONDS else "finished"


def _follows(conversation: Conversation, repeating: set[str]) -> bool:
    return conversation.state == "idle" and conversation.owner in repeating


def of_conversation(conversation: Conversation, now: float, repeating: set[str]) -> Item:
    name, awaited, reason = conversation.id, short(conversation.awaiting or ""), conversation.reason
    state, detail, action = {
        "running": ("working", f"will try again: {reason}" if reason else "the agent is at work", f"logs {name} -f"),
        "parked": ("parked", f"the agent waits in park {awaited}", f"logs {name}"),
        "approval": ("waiting", f"the agent waits for approval {awaited}", f"approve {awaited}"),
        "idle": ("finished", "the agent has finished", f"logs {name}"),
        "stopped": ("stopped", reason or "it was interrupted", f"agent --continue {name}"),
    }[conversation.state]
    if _follows(conversation, repeating):
        state, detail, action = "waiting", "the agent wakes at each event of its repeating park", f"kill {name}"
    return Item(
        id=name,
        kind="conversation",
        owner=conversation.owner,
        title=conversation.title,
        detail=detail,
        section=conversation_section(conversation, now, repeating),
        state=state,
        at=rfc3339(conversation.updated_at),
        action=f"bide {action}",
    )


def of_approval(view: ApprovalView) -> Item:
    pending = view["state"] == "pending"
    return Item(
        id=view["id"],
        kind="approval",
        owner=view["owner"],
        title=_title(subject_of(view)),
        detail=f"{'asks' if pending else 'asked'} to {approval_parts(view)[0].removesuffix(':')}",
        section="needsYou" if pending else "finished",
        state="approval" if pending else view["state"],
        at=view["createdAt"],
        action=f"bide approve {view['id']}" if pending else "bide audit",
    )


def of_failing_wakes(wakes: list[Wake]) -> Item:
    """All of one owner's, oldest first."""
    latest = wakes[-1]
    noun, action = "wake", f"bide inbox --owner {shells.quote(latest.owner)}"
    if latest.owner.startswith(ADDRESS_PREFIX):
        noun, action = "notification", "bide notify list"
    return Item(
        id=latest.id,
        kind="wake",
        owner=latest.owner,
        title=f"{len(wakes)} {noun}{'' if len(wakes) == 1 else 's'} could not be delivered",
        detail=latest.error or "",
        section="needsYou",
        state="undelivered",
        at=rfc3339(latest.at),
        action=action,
    )


def _title(text: str) -> str:
    return " ".join(text[: 2 * _TITLE_CHARS].split())[:_TITLE_CHARS]
