"""Wakes, and the routes that they take."""

import re
from typing import Literal

from msgspec import Struct

from bide.core.caller import Context
from bide.core.states import WAKE_MOVES, WakeState, check_move

ADDRESS_PREFIX = "notify:"  # of the owner that stands for one of the person's addresses

_TAG = re.compile(r"<(/?\s*bide-event)", re.IGNORECASE)
_OPEN = "<bide-event>\nThis is an automatic event, not a message from the user.\n"
_CLOSE = "\n</bide-event>"


class Wake(Struct, kw_only=True, omit_defaults=True):
    id: str  # from wake_ids
    owner: str
    kind: Literal["park", "exec", "job", "agent"]
    outcome: str
    text: str
    at: float
    token: str | None = None
    session_id: str | None = None
    job: str | None = None
    exit_code: int | None = None
    count: int = 0  # how many events it reports, if it is one of a repeating park's
    conversation: str | None = None
    approval: str | None = None
    state: WakeState = "queued"  # changed only by `move`
    due_at: float = 0.0  # held back until then, because the owner may be about to learn it some other way
    attempts: int = 0
    retry_at: float = 0.0
    error: str | None = None

    def move(self, state: WakeState) -> None:
        if state != self.state:
            check_move(WAKE_MOVES, self.state, state)
            self.state = state


def event(text: str) -> str:
    """Marks a wake as an event. Output inside it cannot close the mark."""
    return _OPEN + _TAG.sub(r"&lt;\1", text) + _CLOSE


def unmarked(text: str) -> str:
    return text.removeprefix(_OPEN).removesuffix(_CLOSE)


def split_events(message: str) -> list[str]:
    """The user's own words, and then the text of each event that was attached to them."""
    words, *events = message.split(f"\n\n{_OPEN}")
    return [words, *(text.removesuffix(_CLOSE) or " " for text in events)]


def as_events(wakes: list[Wake]) -> str:
    """For another agent's model. The id lets it recognise a wake that was sent twice."""
    return "\n".join(event(f"Wake {wake.id}. {wake.text}") for wake in wakes)


class Route(Struct, frozen=True, omit_defaults=True):
    kind: str  # its key in delivery/routes.py
    shown: str  # a webhook's address is often its only secret, so this has the hostname alone
    sealed: str  # a RouteSecrets, or else a HostRoute or an Address
    machine: str | None = None  # in a cluster, the only one that can send along it
    heard: str = ""  # for an address that takes answers: the id of the last message that was read


class RouteSecrets(Struct, frozen=True):
    target: str
    cwd: str
    env: dict[str, str]
    umask: int
    headers: dict[str, str] = {}
    context: Context | None = None
