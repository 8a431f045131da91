"""A park's outcome, in words."""

from bide.core.conditions import ProcessCondition
from bide.core.jobs import Job
from bide.core.states import Outcome
from bide.core.times import span
from bide.schedule.conditions import describe

_MEANINGS: dict[Outcome, str] = {
    "elapsed": "the time has come",
    "matched": "the condition holds",
    "failed": "what was awaited went wrong",
    "timeout": "the deadline passed and the condition never held",
    "manual": "it was resumed by hand, so the condition may not hold",
    "error": "bide could not keep waiting",
}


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
            whole = watch.verdict or isinstance(watch.condition, ProcessCondition)
            last = watch.last if whole else watch.last.partition("\n")[0]
            state = watch.verdict or "not met"
            lines.append(f"{number}. {describe(watch.condition)}: {state}" + (f": {last}" if last else ""))
    elif (watch := park.watches[0]).last:
        lines.append(f"{'Last probe' if watch.probes else 'Result'}: {watch.last}")
    return "\n".join(lines)
