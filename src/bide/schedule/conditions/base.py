"""What every kind of condition provides, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Annotated, Any, Generic, NamedTuple, TypeVar, get_args

from msgspec import Struct

from bide.core import limits
from bide.core.approvals import Subject
from bide.core.arguments import about
from bide.core.caller import Caller
from bide.core.conditions import Condition, ProbeSecrets
from bide.core.errors import Refusal, shown
from bide.core.events import Events
from bide.core.jobs import Job, Repeats, Watch
from bide.core.settings import Settings
from bide.core.times import caller_zone, local_text, parse_duration, parse_when, span
from bide.schedule.jobs import Jobs
from bide.sessions.sites.base import Destination
from bide.system.paths import Paths


class ConditionArgs(Struct, kw_only=True):
    note: Annotated[str, about("A reminder, returned with the wake.")] = ""
    tz: Annotated[str | None, about("", "timezone")] = None


class DeadlineArgs(ConditionArgs, kw_only=True):
    deadline: Annotated[
        str | None, about("Give up after this duration. Default 1h if polled once, else 14d.", "timeout")
    ] = None


Repeat = Annotated[bool, about("Wake at each line that success_when matches, change or signal. Returns at once.")]
Cooldown = Annotated[str | None, about()]
_COOLDOWN_SECONDS = 5.0


class Draft(ABC):
    """A park that is being planned."""

    def __init__(self, caller: Caller, settings: Settings, paths: Paths, now: float) -> None:
        self.caller, self.settings, self.paths, self.now = caller, settings, paths, now
        self.zone = caller_zone(caller.place.env)
        self.watches: list[Watch] = []
        self.requests: dict[int, ProbeSecrets] = {}  # by index of watch
        self.subjects: list[Subject] = []  # what policy must allow
        self.remarks: list[str] = []  # for the caller
        self.runs_commands = False  # so the caller's environment is kept
        self.repeats: Repeats | None = None

    @abstractmethod
    def path(self, name: str) -> str:
        """As the caller would read it."""

    @abstractmethod
    def site(self, host: str | None, node: str | None, workdir: str | None) -> Destination: ...

    def seal(self, secrets: ProbeSecrets) -> None:
        """Keep these for the probes of the condition that is being planned."""
        self.requests[len(self.watches)] = secrets

    def repeat(self, wanted: bool, cooldown: str | None) -> None:
        if cooldown and not wanted:
            raise Refusal("cooldown spaces the wakes of a repeating park. Add repeat: true, or leave it out.")
        if wanted:
            self.repeats = Repeats(cooldown=parse_duration(cooldown, "cooldown") if cooldown else _COOLDOWN_SECONDS)

    def instant(self, text: str, zone: str | None, field: str, longest: float = limits.PARK_SECONDS) -> float:
        zone = zone or self.zone
        at = parse_when(text, self.now, zone, field)
        check_length(at - self.now, text, field, longest)
        if at < self.now:
            what = "it wakes at once" if field == "when" else "the condition is checked just once"
            self.remarks.append(
                f"The {'time' if field == 'when' else field} {local_text(at, zone)} has passed, so {what}."
            )
        return at

    def watch(self, condition: Condition, deadline: float | None, latest: float | None = None) -> Watch:
        """For a condition that is not polled. It ends by `latest`, which defaults to as late as a park can."""
        latest = self.now + limits.PARK_SECONDS if latest is None else latest
        deadline = latest if deadline is None else min(deadline, latest)
        return Watch(condition=condition, deadline=deadline, due_at=deadline)


def check_length(seconds: float, text: str, field: str, longest: float = limits.PARK_SECONDS) -> None:
    if seconds > longest + 0.001:
        raise Refusal(
            f"{field} {shown(text)} is {span(seconds)} away, and it lasts {longest / limits.DAY:g} days at most. "
            "Park for less, or use `bide schedule`."
        )


class Check(NamedTuple):
    """One look at one of a park's conditions."""

    job: Job
    position: int  # among the park's watches
    watch: Watch  # a copy, which the check updates
    events: Events  # for a repeating park, what this check finds. They are stored together with the watch.

    @property
    def repeating(self) -> bool:
        return self.job.park.repeats is not None


Args = TypeVar("Args", bound=ConditionArgs)
Stored = TypeVar("Stored", bound=Condition)


class ConditionKind(ABC, Generic[Args, Stored]):
    """One kind of condition. Mark a subclass `@final`, which makes a missing part a type error.

    The class methods need no scheduler. For the rest, each scheduler makes one instance.
    """

    args: type[Args]
    stored: type[Stored]
    longest = limits.PARK_SECONDS
    checked_when_poked = False  # its topics bring news that is not kept in its watch

    def __init_subclass__(cls) -> None:
        """Take `args` and `stored` from the type parameters. A base class may have fixed the second."""
        super().__init_subclass__()
        cls.args, *stored = get_args(vars(cls)["__orig_bases__"][0])
        cls.stored = stored[0] if stored else cls.stored

    def __init__(self, jobs: Jobs) -> None:
        self.jobs = jobs

    @classmethod
    @abstractmethod
    def plan(cls, args: Args, draft: Draft, deadline: float | None) -> Watch:
        """Refuse now whatever could only fail later. It runs in a thread."""

    @classmethod
    @abstractmethod
    def describe(cls, condition: Stored) -> str:
        """Completes "waited for …"."""

    @classmethod
    @abstractmethod
    def is_local(cls, condition: Stored, secrets: ProbeSecrets | None, shared: Collection[str]) -> bool:
        """Whether only the machine that it was made on can check it. `core/addresses.py` explains `shared`."""

    @abstractmethod
    async def check(self, condition: Stored, check: Check) -> None:
        """Look, and put what was seen in the watch, with any verdict."""

    # What only some kinds need

    async def bind(self, condition: Stored, watch: Watch, draft: Draft) -> None:
        """Finish the plan, with the services at hand."""

    def needs_baseline(self, condition: Stored) -> bool:
        """Whether it waits for news since its first probe, so that the call must not return before that."""
        return False

    def armed(self, condition: Stored) -> None:
        """Called in the transaction that stores the park."""

    def restate(self, condition: Stored, watch: Watch) -> None:
        """Bring what the watch says up to date, since its wake is about to be written."""

    def stop(self, job: Job, position: int) -> None:
        """End the probe in flight, if there is one."""

    def release(self, condition: Stored, *, told: bool) -> None:
        """Undo `armed`, for a park that is over. `told` says that its wake reported how this condition ended."""


AnyKind = ConditionKind[Any, Any]
