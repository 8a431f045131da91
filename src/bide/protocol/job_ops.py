"""Operations on parks and schedules. `token` and `job` may be the start of one, and `job` a schedule's name."""

from typing import Literal, Required, TypedDict

from bide.core.states import Author, JobStatus, Outcome
from bide.protocol import GIVES_YES, UserOnly, op
from bide.protocol.views import DeliveryView, WakeView


class TrailView(TypedDict):
    event: str
    detail: str
    at: str
    lastAt: str
    count: int


class ConditionView(TypedDict):
    summary: str
    state: str  # waiting, its outcome, or "dropped" once it can no longer matter
    probes: int
    lastProbe: str | None
    lastProbeAt: str | None


class JobView(TypedDict, total=False):
    job: Required[str]
    kind: Required[Literal["park", "schedule"]]
    owner: Required[str]
    status: Required[JobStatus]
    outcome: Required[Outcome | None]
    createdAt: Required[str]
    endedAt: Required[str | None]
    nextAt: str | None  # a schedule's next run, or the next turn of a park on the clock
    summary: str
    delivery: DeliveryView | None  # of its wake
    machine: str  # in a cluster, the only one that can run it

    # A park
    token: str
    mode: str
    note: str
    notes: list[str]
    noteAuthors: list[Author]  # of each of those
    conditions: list[ConditionView]
    resumeAt: str
    probes: int
    lastProbe: str | None
    lastProbeAt: str | None
    nextProbeAt: str | None
    then: str | None
    otherwise: str | None  # the command given with --else
    thenSessionId: str | None  # of either command
    repeat: bool
    wakes: int  # how many it has sent while it goes on
    needsYou: str | None  # why its probes cannot work

    # A schedule
    name: str
    run: str
    agent: str
    zone: str
    runs: int
    running: bool
    lastResult: str | None
    lastOutcome: str | None


class EndedJob(JobView):
    changed: bool  # false if it had ended already


class AwaitedPark(JobView):
    wake: WakeView | None
    events: list[WakeView]


class NewSchedule(JobView):
    advice: str


class LatestRun(TypedDict, total=False):
    output: str | None
    elsewhere: bool  # its output is on another machine
    conversation: str | None


class JobDetails(JobView, LatestRun):
    trail: list[TrailView]


class JobPage(TypedDict):
    jobs: list[JobView]
    after: int  # gives the next page


class Collected(TypedDict):
    cancelled: list[JobView]
    removed: list[JobView]


@op("park.wait", masked=True, needs_user=False, reach="none")
def wait_for_park(*, job: str, seconds: float | None = ..., after: int | None = ...) -> AwaitedPark | None:
    """Wait for the park with this whole job id to end. Returns None if it has been removed.

    With `after`, also return once a repeating park has sent more wakes than that. They are in `events`.
    """


@op("park.resume", masked=True, needs_user=False)
def resume_park(*, token: str) -> EndedJob: ...


@op("park.cancel", masked=True, needs_user=False, reach="none")
def cancel_park(*, token: str) -> EndedJob: ...


@op("park.note", masked=True, needs_user=False)
def add_note(*, token: str, text: str) -> JobView:
    """In the user's own words. A model's note comes through the tool."""


@op("park.gc", masked=True, needs_user=False)
def collect_parks(*, age: str) -> Collected:
    """Remove the parks older than `age`, even those that are waiting."""


@op("signal", masked=True, needs_user=False, reach="none")
def signal(*, name: str, text: str = ...) -> list[JobView]:
    """Returns the parks that were waiting for this event."""


@op("job.page", masked=True, needs_user=False, reach="none")
def page(*, after: int = ...) -> JobPage: ...


@op("job.show", masked=True, needs_user=False, reach="none")
def show(*, job: str, output: bool = ...) -> JobDetails: ...


@op("job.pause", masked=True, needs_user=False)
def pause(*, job: str, paused: bool) -> JobView: ...


@op("job.cancel", masked=True, needs_user=False, reach="none")
def cancel(*, job: str) -> EndedJob: ...


@op("job.run", masked=True, needs_user=False)
def run_now(*, job: str) -> JobView:
    """Start a schedule's run. One that repeats keeps its rhythm, and one that does not is then over."""


@op("job.edit", masked=True, needs_user=[UserOnly("change a schedule")])
def edit(
    *,
    job: str,
    run: str | None = ...,
    agent: str | None = ...,
    at: str | None = ...,
    every: str | None = ...,
    cron: str | None = ...,
    tz: str | None = ...,
    timeout: str | None = ...,
    model: str | None = ...,
) -> JobView:
    """Change what is given. It keeps the directory and the environment that it was made with."""


@op("job.prune", masked=True, needs_user=False)
def prune(*, parks_only: bool, age: str = ...) -> list[JobView]:
    """Remove the jobs that have been over for `age`, and return them."""


@op("schedule", masked=True, needs_user=[GIVES_YES])
def schedule(
    *,
    name: str,
    run: str | None = ...,
    agent: str | None = ...,
    at: str | None = ...,
    every: str | None = ...,
    cron: str | None = ...,
    tz: str | None = ...,
    timeout: str | None = ...,
    model: str | None = ...,
    yes: bool = ...,
    notify: bool = ...,
) -> NewSchedule: ...
