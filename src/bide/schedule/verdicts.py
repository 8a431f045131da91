"""How the verdicts of a park's conditions make its outcome, and the words of its wake."""

from bide.core.errors import shown
from bide.core.jobs import Command, Condition, Event, File, Group, Job, Park, Port, Process, Timer, Url
from bide.core.states import SUCCESSES, Outcome
from bide.core.times import rfc3339, span

_MEANINGS: dict[Outcome, str] = {
    "elapsed": "the time has come",
    "matched": "the condition holds",
    "failed": "what was awaited went wrong",
    "timeout": "the deadline passed and the condition never held",
    "manual": "it was resumed by hand, so the condition may not hold",
    "error": "bide could not keep waiting",
}


def outcome_of(park: Park, part: int | Group | None = None) -> Outcome | None:
    part = park.group if part is None else part
    if isinstance(part, int):
        return park.watches[part].verdict
    verdicts = [outcome_of(park, member) for member in part.of]
    successes = [verdict for verdict in verdicts if verdict in SUCCESSES]
    if "failed" in verdicts:
        return "failed"
    if part.kind == "any" and successes:
        return "matched" if "matched" in successes else "elapsed"
    if "error" in verdicts:
        return "error"
    if part.kind == "any":
        return "timeout" if all(verdicts) else None
    return "timeout" if "timeout" in verdicts else "matched" if all(verdicts) else None


def describe(condition: Condition) -> str:
    match condition:
        case Timer():
            return f"the time {rfc3339(condition.at)}"
        case Url():
            return f"{condition.method} {condition.url[:200]} every {span(condition.interval)}"
        case Command():
            return f"{shown(condition.command, 120)} every {span(condition.interval)}"
        case Port():
            return f"port {condition.host}:{condition.port}"
        case File():
            return f"file {shown(condition.path, 200)}"
        case Process():
            return f"session {condition.session_id}"
        case Event():
            return f"signal {shown(condition.name)}"


def wake_text(job: Job) -> str:
    """What people wrote comes first, and what probes saw, which anybody may have written, comes last."""
    park = job.park
    assert job.outcome and job.ended_at is not None
    probes = sum(watch.probes for watch in park.watches)
    count = f", {probes} probe{'s' * (probes != 1)}" if probes else ""
    lines = [
        f"Park {park.token} ended: {job.outcome} ({_MEANINGS[job.outcome]}).",
        f"Waited {span(max(job.ended_at - job.created_at, 0))} for {park.summary}{count}.",
    ]
    lines += [f"Note: {park.note}"] if park.note else []
    lines += [f"Note added while parked: {note}" for note in park.notes]
    lines += [f"Cause: {park.cause}"] if park.cause else []
    lines += [f"Its command is running as session {park.then_session}."] if park.then_session else []
    if len(park.watches) > 1:
        for number, watch in enumerate(park.watches, 1):
            last = watch.last if watch.verdict else watch.last.partition("\n")[0]
            state = watch.verdict or "still waiting"
            lines.append(f"{number}. {describe(watch.condition)}: {state}" + (f": {last}" if last else ""))
    elif (watch := park.watches[0]).last:
        lines.append(f"{'Last probe' if watch.probes else 'Result'}: {watch.last}")
    return "\n".join(lines)
