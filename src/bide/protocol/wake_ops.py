"""Operations on the inbox and on routes."""

from typing import TypedDict

from bide.protocol import op
from bide.protocol.views import DeliveryView, WakeView


class TakenWake(WakeView):
    delivery: DeliveryView


class WaitingWake(DeliveryView):
    id: str


class FailingWake(WaitingWake):
    owner: str


class RouteView(TypedDict):
    owner: str
    kind: str  # the route's, else "agent" or "inbox"
    target: str | None
    waiting: list[WaitingWake]


@op("inbox.take", masked=True, needs_user=False, reach="none")
def take(*, until: float = ..., peek: bool = ..., single: bool = ...) -> list[TakenWake]:
    """The owner's wakes. If there are none, wait for one `until` this Unix time.

    With `single` there is at most one, and it is this connection's for as long as that stays open.
    """


@op("inbox.ack", masked=False, needs_user=False, reach="none")
def acknowledge(*, ids: list[str]) -> list[str]:
    """Each may be the start of an id. Returns the whole ids."""


@op("wake.failing", masked=True, needs_user=False, reach="none")
def failing() -> list[FailingWake]: ...


@op("route.show", masked=True, needs_user=False, reach="none")
def show_route() -> RouteView: ...


@op("route.set", masked=True, needs_user=False)
def set_route(*, cmd: str | None = ..., url: str | None = ..., headers: dict[str, str] | None = ...) -> RouteView:
    """With neither `cmd` nor `url`, this clears the route."""
