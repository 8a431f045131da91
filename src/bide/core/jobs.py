"""Jobs: parks, which wait for conditions, and schedules, which run something."""

from typing import Literal

from msgspec import Struct, field

from bide.core.caller import Place
from bide.core.conditions import Condition, ProbeSecrets
from bide.core.states import SUCCESSES, JobStatus, Outcome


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
    hit_line: str = ""  # the line of output that satisfied the last of them
    signals: list[str] = []  # the texts of signals not yet judged


class Group(Struct, frozen=True):
    """How watches combine. A number is an index into a park's watches."""

    kind: Literal["any", "all"]
    of: "tuple[int | Group, ...]"


class Secrets(Struct, frozen=True):
    place: Place
    requests: dict[int, ProbeSecrets] = {}  # by index of watch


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
    note_key: str = ""  # of the request that added the last note, so that asking again adds nothing
    cause: str = ""  # of an `error` that was no one condition's
    then: str | None = None
    then_owed: bool = False  # it has ended well, and its command has yet to be started
    then_session: str | None = None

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
    runs: int = 0
    current: str | None = None  # the session or conversation of the run in progress
    latest: str | None = None  # that of the last run to start
    recent: list[str] = []  # the sessions or conversations of the runs that are still kept
    dropped: int = 0  # wakes that newer ones pushed out, since the inbox last had room
    last: str = ""
    last_outcome: str = ""  # completed, or how the last run went wrong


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
        if isinstance(self.plan, Park) and not self.plan.then and not any(w.local for w in self.plan.watches):
            return None
        return self.machine

    def topics(self) -> set[str]:
        """The events that it still waits for. One is its machine's return."""
        return self._events() | ({f"machine:{self.machine}"} if self.needs else set())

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
