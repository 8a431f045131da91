"""What has become of a park or a schedule, as lines for a person."""

from collections.abc import Iterator
from datetime import datetime
from itertools import zip_longest

from bide.cli.show import one_line, relative, seconds_until
from bide.cli.wording import for_person, with_local_times
from bide.core.cleaning import visible
from bide.core.states import SUCCESSES
from bide.core.times import span
from bide.protocol import job_text
from bide.protocol.job_ops import JobDetails, JobView, TrailView
from bide.protocol.status_ops import short


def local(instant: str) -> str:
    return f"{datetime.fromisoformat(instant).astimezone():%Y-%m-%d %H:%M:%S}"


def trail_line(entry: TrailView) -> str:
    repeats = f" ({entry['count']} times, until {local(entry['lastAt'])})" if entry["count"] > 1 else ""
    return visible(f"{local(entry['at'])}  {entry['event']} {entry['detail']}".rstrip() + repeats)


def condition_lines(view: JobView) -> Iterator[str]:
    """Each condition of a park, with all of its last probe."""
    for member in view.get("conditions", ()):
        yield f"{member['state']}: {one_line(with_local_times(member['summary']))}"
        if member["lastProbe"]:
            count = f"probe {member['probes']}, " if member["probes"] else ""
            first, *rest = visible(member["lastProbe"]).split("\n")
            yield f"  {count}{relative(member['lastProbeAt'])}: {first}"
            yield from (f"  │ {line}" for line in rest)
    yield from map(visible, job_text.command_lines(view))
    yield from (f"note: {one_line(note)}" for note in notes_of(view))


def notes_of(view: JobView) -> list[str]:
    """Each with who wrote it, unless that was the user."""
    notes = zip_longest(view.get("notes", ()), view.get("noteAuthors", ()))
    return [text if author in ("user", "unknown", None) else f"(from a {author}) {text}" for text, author in notes]


def outcome_lines(view: JobView) -> Iterator[str]:
    """A line or two for a park that ended well. For one that did not, also all that it last saw."""
    waited = span(max(seconds_until(view["endedAt"] or view["createdAt"]) - seconds_until(view["createdAt"]), 0))
    if view["outcome"] == "elapsed":
        yield f"Waited {waited}."
        return
    members, went_well = job_text.member_lines(view), view["outcome"] in SUCCESSES
    seen = (view["lastProbe"] or "").strip()
    headline = job_text.first_line(seen)
    if view["mode"] == "for_process" and view["outcome"] in ("matched", "failed") and " exited with code " in headline:
        yield f"Waited {waited}."  # the next line names the command, and says how it ended
    else:
        awaited = view["conditions"][0]["summary"] if len(view["conditions"]) == 1 else view["summary"]
        yield f"Waited {waited} for {one_line(with_local_times(awaited))}: {job_text.state_of(view)}."
    yield from (one_line(with_local_times(line)) for line in members if not went_well or view["mode"] == "any")
    worth_showing = headline if went_well else seen
    if worth_showing and not (members and worth_showing == headline):  # a member's line has its headline
        yield for_person(worth_showing)


def latest_run(view: JobDetails, lines: int | None = None) -> str:
    if view.get("conversation"):
        return f"The latest run is a conversation: bide agent --continue {view['conversation']}"
    if view.get("elsewhere"):
        return visible(f"Its output is on machine {view['machine']}. Run this there.")
    if not (output := view.get("output")):
        return ""
    kept = output.rstrip().split("\n")
    return visible("\n".join(["Output of the latest run:", *kept[0 if lines is None else max(len(kept) - lines, 0) :]]))


def job_story(view: JobDetails, lines: int | None, *, following: bool) -> Iterator[tuple[object, str]]:
    """Its conditions, trail and latest output. Each has a key that is the same for as long as it is not news."""
    if described := list(condition_lines(view)):
        name = short(view["token"]) if view["kind"] == "park" else one_line(view["name"])
        yield "head", "\n".join([f"{view['kind'].capitalize()} {name}: {one_line(view['summary'])}", *described, ""])
    for entry in view["trail"]:
        yield (entry["at"], entry["event"], entry["detail"]), trail_line(entry)
    in_progress = view.get("running") or view.get("thenSessionId")
    if (output := latest_run(view, lines)) and not (following and in_progress):
        yield (view.get("runs"), "output"), f"\n{output}"
