"""Operations for the MCP server, and for the hooks that it installs in its hosts."""

from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

from bide.protocol import op

if TYPE_CHECKING:  # a hook runs at every turn
    from bide.protocol.job_ops import JobView
    from bide.protocol.views import WakeView


class PresenceView(TypedDict):
    """Where and how a conversation is running."""

    pid: int
    attended: bool
    mode: str
    model: NotRequired[str]
    restricted: NotRequired[bool]


class Reachable(TypedDict):
    """Whether a wake would reach a conversation while it is open, and once it is closed."""

    open: bool
    closed: bool


class WakeBatch(TypedDict):
    wakes: list["WakeView"]
    text: str  # the same, for a model


class StalledWake(TypedDict):
    id: str
    owner: str
    host: str  # its title
    seconds: float


class CollectedWakes(WakeBatch):
    told: list["WakeView"]  # those whose news is in the result already


@op("host.attach", masked=False, needs_user=False)
def attach(*, host: str, conversation: str, presence: PresenceView, program: str | None, reopen: bool) -> Reachable:
    """Note how to reach the calling conversation."""


@op("host.started", masked=False, needs_user=False)
def started(*, host: str) -> None:
    """A host has loaded a conversation without saying which. It may be one whose wakes were put off."""


@op("host.present", masked=False, needs_user=False)
def present(*, pid: int, attended: bool, mode: str | None, restricted: bool) -> None:
    """The conversation is running in this process. One that has never used bide is of no interest."""


@op("host.left", masked=False, needs_user=False)
def left(*, pid: int) -> None: ...


@op("host.collect", masked=True, needs_user=False)
def collect(*, job: str | None, receipt: Any) -> CollectedWakes:
    """Claim the wakes that can ride along on a result, which came with `receipt` or tells of the end of `job`."""


@op("host.park", masked=True, needs_user=False)
def find_park(*, token: str) -> "JobView": ...


@op("host.listen", masked=True, needs_user=False, reach="none")
def listen(*, parks_only: bool = ...) -> WakeBatch:
    """Wait for the conversation's wakes, for as long as any can come, or with `parks_only` any of a job's."""


@op("host.follow", masked=False, needs_user=False)
def follow_as_task(*, job: str) -> bool:
    """Leave a park's wake for the host to fetch as a task's result. Returns whether it may be a task."""


@op("host.task", masked=True, needs_user=False)
def find_task(*, token: str) -> "JobView":
    """By its whole token, whoever owns it: a host does not say which conversation is asking."""


@op("host.cancel", masked=False, needs_user=False)
def cancel_task(*, token: str) -> None:
    """Cancel its park, unless the host has left the conversation, and was only clearing its tasks away."""


@op("host.stalled", masked=False, needs_user=False)
def stalled() -> list[StalledWake]:
    """Parks' wakes that an open conversation should have taken by now."""
