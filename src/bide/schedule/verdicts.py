"""A park's outcome, in words."""

from bide.core.conditions import ProcessCondition
from bide.core.jobs import Job, Park, Watch
from bide.core.notes import indented, note_lines
from bide.core.states import Outcome
from bide.core.times import local_text, span
from bide.core.wakes import Wake
from bide.schedule.conditions import describe

_MEANINGS: dict[Outcome, str] = {
    "elapsed": "the time has come",
    "matched": "the condition holds",
    "failed": "what was awaited went wrong",
    "timeout": "the deadline passed and the condition never held",
    "manual": "it was resumed by hand, so the condition may not hold",
    "error": "bide could not keep waiting",
}
_REPEAT_MEANINGS: dict[Outcome, str] = {
    "matched": "what it followed is over",
    "timeout": "its deadline has come; park again to go on",
    "manual": "it was ended by hand",
}
_STALE = 'This match was reported before, or is older than one that was. For a new one, park with since: "last".'


def for_person(job: Job, wake: Wake) -> str:
    """A wake, under a title."""
    park = job.park
    said = {"elapsed": "Time is up", "matched": "Ready", "manual": "Resumed", "timeout": "Timed out"}
    title = f"{said.get(wake.outcome, 'Failed')}: {' '.join((park.note or park.summary).split())}"
    return f"{title}\n{wake.text.replace(park.token, park.token[:8])}"


def wake_text(job: Job) -> str:
    """The line that matched leads. Then comes what people wrote, and last what probes saw, which anybody may have."""
    park = job.park
    assert job.outcome and job.ended_at is not None
    probes = sum(watch.probes for watch in park.watches)
    count = f", {probes} probe{'s' * (probes != 1)}" if probes else ""
    meaning = (_MEANINGS | _REPEAT_MEANINGS if park.repeats else _MEANINGS)[job.outcome]
    decided = next((watch for watch in park.watches if watch.verdict == job.outcome and watch.hit_line), None)
    lines = [f"Park {park.token} ended: {job.outcome} ({meaning})." + (f" {_lead(decided)}" if decided else "")]
    lines += [_STALE] if decided and decided.stale else []
    lines.append(f"Waited {span(max(job.ended_at - job.created_at, 0))} for {park.summary}{count}.")
    lines.append(f"Time: {local_text(job.ended_at, park.zone)}.")
    lines += [f"It reported {_events(park.repeats.events)}."] if park.repeats else []
    lines += _notes(park, 0)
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


def repeat_text(job: Job, now: float) -> str:
    """For the events that a repeating park has yet to report. Each is marked, so that none can pass for a note."""
    park = job.park
    assert park.repeats
    events, watch = park.repeats.pending, park.watches[0]
    lines = [f"Park {park.token} has {_events(events.count)} from {park.summary}:"]
    lines += [f"> {line}" for text in events.lines() for line in text.splitlines()]
    lines += [_STALE] if watch.stale else []
    lines += ["Some output was dropped before the matchers saw it."] if watch.skipped else []
    lines += [f"Time: {local_text(now, park.zone)}.", *_notes(park, park.repeats.notes)]
    if not job.outcome:
        lines.append(f'It goes on for {span(max(park.resume_at - now, 0))}: do not park again. Mode "cancel" ends it.')
    return "\n".join(lines)


def _lead(watch: Watch) -> str:
    return " ".join(watch.hit_line.splitlines())


def _events(count: int) -> str:
    return f"{count:,} event{'s' * (count != 1)}"


def _notes(park: Park, first: int) -> list[str]:
    added = note_lines(park.authored_notes()[first:])
    return [f"Note: {indented(park.note)}", *added] if park.note else added
