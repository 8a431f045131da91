"""Jobs: parks, which wait for conditions, and schedules, which run something."""

import hashlib
from typing import Literal

from msgspec import Struct, field

from bide.core.caller import Place
from bide.core.conditions import Condition, ProbeSecrets
from bide.core.events import Events
from bide.core.states import SUCCESSES, Author, JobStatus, Outcome

NEEDS_YOU = "needs-you"  # the topic of the parks that cannot go on without a person
ENVIRONMENT = "env:"  # with a name, the topic of the jobs that still need that environment


class Mark(Struct, frozen=True, omit_defaults=True):
    """A place in a session's output or in a file."""

    offset: int = 0
    fingerprint: str = ""  # of the file up to there, which shows whether it has been replaced
    terms: tuple[str, ...] = ()  # the matchers whose match ends there


class Hit(Struct, frozen=True):
    """Where a text matcher held."""

    line: str  # masked and cut short
    start: int = 0  # the offsets of the lines that it spans
    end: int = 0


def mark_topic(owner: str, target: str) -> str:
    """Of the parks that have reported a match in this session or file."""
    return "reported:" + hashlib.sha256(ascii((owner, target)).encode()).hexdigest()[:32]


class Watch(Struct, kw_only=True, omit_defaults=True):
    """One condition of a park, and how far it has got."""

    condition: Condition
    deadline: float
    due_at: float
    local: bool = False  # in a cluster, only the job's own machine can check it
    not_before: float = 0.0  # as a server asked
    verdict: Outcome | None = None
    probes: int = 0
    last: str = ""  # the last probe's result: a line, then perhaps an excerpt
    last_at: float | None = None
    longest: float = 0.0  # the slowest probe that ran to its end
    validators: dict[str, str] = {}  # headers that make the next request conditional
    scanned: int = 0  # how much of a process's output the matchers have seen
    skipped: bool = False  # some was dropped from the log before they could
    hits: list[str] = []  # the matchers that it has satisfied
    found: dict[str, Hit] = {}  # and where
    hit_line: str = ""  # what its wake leads with: the line or the value that decided it
    signals: list[str] = []  # the texts of signals not yet judged
    # By session id or path: where matchers begin, where the match ends, and where the owner's last report of one did.
    starts: dict[str, Mark] = {}
    matched: dict[str, Mark] = {}
    earlier: dict[str, Mark] = {}
    stale: bool = False  # its match is no later than that last report
    holding: bool = False  # the last probe matched, so a repeating park waits for it to turn true again
    digest: str = ""  # of the value that `changed` compares with
    baseline: bytes = b""  # that value, masked and compressed, to show a difference from
    still: tuple[str, float] | None = None  # what `steady` or `quiet` watches, and since when it has been so
    hopeless: int = 0  # probes in a row that could not work
    problem: str = ""  # why, once there have been enough of them
    turn_at: float | None = None  # the next turn of `every`
    held: str = ""  # the passing trouble that kept its last check from being made
    grace_until: float = 0.0  # its last probe came late, and is repeated until then while nothing answers

    def still_since(self, state: str, now: float) -> float:
        """When it was first seen in this state."""
        if not self.still or self.still[0] != state:
            self.still = state, now
        return self.still[1]


class Group(Struct, frozen=True):
    """How watches combine. A number is an index into a park's watches."""

    kind: Literal["any", "all"]
    of: "tuple[int | Group, ...]"


class Secrets(Struct, frozen=True):
    place: Place
    requests: dict[int, ProbeSecrets] = {}  # by index of watch


class Repeats(Struct, kw_only=True, omit_defaults=True):
    """What a repeating park has reported, and has yet to."""

    cooldown: float
    pending: Events = field(default_factory=Events)
    wakes: int = 0
    events: int = 0  # in those wakes
    notes: int = 0  # how many of the park's notes they carried
    woke_at: float = 0.0


class Park(Struct, kw_only=True, omit_defaults=True, tag="park", tag_field="kind"):
    token: str
    mode: str
    summary: str
    announcement: str  # what its maker was told, and is told again if they ask again
    group: Group
    watches: list[Watch]
    resume_at: float
    note: str = ""
    notes: list[str] = []
    authors: dict[int, Author] = {}  # by the note's place in `notes`
    note_key: str = ""  # of the request that added the last note, so that asking again adds nothing
    cause: str = ""  # of an `error` that was no one condition's
    held: str = ""  # the passing trouble that keeps it from ending
    then: str | None = None
    otherwise: str | None = None  # the command given with --else
    notify: bool = False  # the person is told of each wake
    then_owed: bool = False  # it has ended, and one of those two has yet to be started
    then_session: str | None = None
    zone: str = "UTC"
    args_digest: str = ""  # if it was made with a `key`
    repeats: Repeats | None = None
    reported: dict[str, dict[str, Mark]] = {}  # the `matched` that its wakes have reported, by a condition's target
    reported_at: float = 0.0

    def authored_notes(self) -> list[tuple[Author, str]]:
        return [(self.authors.get(place, "unknown"), text) for place, text in enumerate(self.notes)]

    def command_after(self, outcome: Outcome | None) -> str | None:
        return self.then if outcome in SUCCESSES else self.otherwise if outcome else None

    def note_reported(self, now: float) -> None:
        """A wake is reporting what its conditions have matched."""
        for watch in self.watches:
            if watch.matched and (self.repeats or not watch.stale):  # an old match must not move `last` back
                self.reported[watch.condition.target], self.reported_at = watch.matched, now

    def problem(self) -> str:
        """Why it needs a person, if it does."""
        problems = (watch.held or watch.problem for watch in self.open_watches().values())
        return self.held or next(filter(None, problems), "")

    def verdict(self, part: int | Group | None = None) -> Outcome | None:
        """What the verdicts of its conditions add up to, so far."""
        part = self.group if part is None else part
        if isinstance(part, int):
            return self.watches[part].verdict
        verdicts = [self.verdict(member) for member in part.of]
        if "failed" in verdicts:
            return "failed"
        if part.kind == "any" and any(verdict in SUCCESSES for verdict in verdicts):
            return "matched" if "matched" in verdicts else "elapsed"
        if "error" in verdicts:
            return "error"
        if part.kind == "any":
            return "timeout" if all(verdicts) else None
        return "timeout" if "timeout" in verdicts else "matched" if all(verdicts) else None

    def open_watches(self, part: int | Group | None = None) -> dict[int, Watch]:
        """Those that can still matter, by index. A group that has its verdict keeps it, so its members drop out."""
        part = self.group if part is None else part
        if self.verdict(part):
            return {}
        if isinstance(part, int):
            return {part: self.watches[part]}
        return {index: watch for member in part.of for index, watch in self.open_watches(member).items()}


class Schedule(Struct, kw_only=True, omit_defaults=True, tag="schedule", tag_field="kind"):
    name: str
    action: Literal["run", "agent"]
    text: str
    zone: str
    next_at: float | None
    every: float | None = None
    cron: str | None = None
    timeout: float = 0.0
    model: str | None = None
    yes: bool = False
    notify: bool = False  # the person is told of each run's end
    runs: int = 0
    current: str | None = None  # the session or conversation of the run in progress
    latest: str | None = None  # that of the last run to start
    recent: list[str] = []  # the sessions or conversations of the runs that are still kept
    dropped: int = 0  # wakes that newer ones pushed out, since the inbox last had room
    last: str = ""
    last_outcome: str = ""  # completed, or how the last run went wrong
    held: str = ""  # the passing trouble that keeps a run from starting


class Job(Struct, kw_only=True, omit_defaults=True):
    id: str
    key: str  # of the request that made it, so that asking again makes nothing
    owner: str
    plan: Park | Schedule
    created_at: float
    status: JobStatus = "waiting"
    outcome: Outcome | None = None
    ended_at: float | None = None
    sealed: str | None = None  # its Secrets
    environment: str = ""  # names the part of those that it shares with other jobs
    # The rest is for clusters.
    machine: str | None = None  # where it was made
    # It was ended elsewhere, and its own machine has yet to clear up after it.
    needs_cleanup: bool = field(default=False, name="untidy")
    revision: int = 0

    @property
    def park(self) -> Park:
        assert isinstance(self.plan, Park)
        return self.plan

    @property
    def schedule(self) -> Schedule:
        assert isinstance(self.plan, Schedule)
        return self.plan

    @property
    def is_park(self) -> bool:
        return isinstance(self.plan, Park)

    @property
    def pending(self) -> bool:
        return self.status in ("waiting", "paused")

    @property
    def owes_command(self) -> bool:
        return isinstance(self.plan, Park) and self.plan.then_owed

    @property
    def needs(self) -> str | None:
        """The machine that its next step may need. None if any will do."""
        if not self.pending:
            return self.machine if self.owes_command or self.needs_cleanup else None
        if isinstance(park := self.plan, Park) and not (
            park.then or park.otherwise or any(w.local for w in park.watches)
        ):
            return None
        return self.machine

    def topics(self) -> set[str]:
        """The events that it still waits for, and whatever else it must be found by."""
        topics = self._events() | ({f"machine:{self.machine}"} if self.needs else set())
        if self.sealed and self.environment:
            topics.add(ENVIRONMENT + self.environment)
        if isinstance(park := self.plan, Park):
            topics |= {mark_topic(self.owner, target) for target in park.reported}
            if self.pending and park.repeats:
                topics.add(f"repeats:{self.owner}")
            if self.pending and park.problem():
                topics.add(NEEDS_YOU)
        elif self.pending and self.plan.held:
            topics.add(NEEDS_YOU)
        return topics

    def _events(self) -> set[str]:
        if not self.pending:
            return {"then"} if self.owes_command else set()
        if isinstance(self.plan, Schedule):
            return {f"exit:{self.plan.current}"} if self.plan.current else set()
        return {topic for watch in self.plan.open_watches().values() for topic in watch.condition.topics()}


class TrailEntry(Struct, frozen=True):
    """A line of a job's audit trail. Repeats of the same line are counted, not added."""

    what: str
    detail: str
    first_at: float
    last_at: float
    count: int
