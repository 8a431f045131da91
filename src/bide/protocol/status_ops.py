"""Operations that treat sessions, parks, schedules, conversations and approvals alike, for a person."""

from typing import Literal, NotRequired, TypedDict

from bide.protocol import op

ItemKind = Literal["session", "park", "schedule", "conversation", "approval", "wake"]
Section = Literal["needsYou", "running", "waiting", "finished"]

SECTIONS: tuple[Section, ...] = ("needsYou", "running", "waiting", "finished")
MOST_ITEMS = 1000


class Item(TypedDict):
    id: str  # a park's is its token
    kind: ItemKind
    owner: str
    title: str
    detail: str  # perhaps several lines, of which the first says most
    section: Section
    state: str  # a word or two
    at: str | None  # when it began or ended; if it is waiting, when that ends
    action: str  # the command that acts on it
    label: NotRequired[str]  # the title that it was given, which serves as its id
    job: NotRequired[str]  # of a park or a schedule
    timeout: NotRequired[float]  # of a session, in seconds


class Overview(TypedDict):
    needsYou: list[Item]
    running: list[Item]
    waiting: list[Item]
    finished: list[Item]
    counts: dict[Section, int]  # with those that the lists leave out


@op("status.overview", masked=True, needs_user=False, reach="none")
def overview(*, limit: int) -> Overview:
    """Up to `limit` items in each section."""


@op("status.find", masked=True, needs_user=False, reach="none")
def find(*, name: str, kinds: list[ItemKind] | None = ...) -> list[Item]:
    """What an id, the start of one or a title names. If that is several, they are the candidates."""


@op("status.changes", masked=False, needs_user=False, reach="none")
def changes(*, after: str = ..., seconds: float | None = ...) -> str:
    """Wait until anything may have changed since this returned `after`."""


def short(item_id: str) -> str:
    """As a person is shown it."""
    return item_id[:8]
