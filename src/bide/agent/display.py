"""What a runner tells the front that shows it."""

from collections.abc import Callable
from typing import Literal, Protocol

from msgspec import Struct

from bide.core.journal import Call
from bide.protocol.views import ApprovalView, Details, WakeView

Answer = Literal["yes", "task", "rule", "always", "no"]


class Display(Protocol):
    """The conversation itself."""

    def text(self, piece: str) -> None: ...
    def replied(self, text: str) -> None: ...
    def calling(self, call: Call) -> None: ...
    def answered(self, text: str, details: Details) -> None: ...
    def parked(self, text: str, token: str) -> None: ...
    def woke(self, wake: WakeView) -> None: ...
    def notice(self, text: str) -> None: ...

    async def ask(self, approval: ApprovalView) -> Answer | None:
        """None if there is nobody here to ask."""


class _Progress(Struct, frozen=True, tag_field="type", rename="camel"):
    """News that a front may ignore. Whatever a person must know also comes as a notice."""


class Thinking(_Progress, frozen=True, tag="thinking"):
    """A request is on its way to the model."""


class Running(_Progress, frozen=True, tag="running"):
    """A call is being made. A session that it starts has the same key."""

    name: str
    key: str


class Heard(_Progress, frozen=True, tag="heard"):
    """A message of the user's has entered the conversation."""

    text: str


class Spent(_Progress, frozen=True, tag="usage"):
    """The tokens of one request. The conversation's view has the totals."""

    input: int
    output: int
    cached: int


class Compacting(_Progress, frozen=True, tag="compacting"):
    """The older part of the conversation is being summarised."""


class Retrying(_Progress, frozen=True, tag="retry"):
    """The request failed, so any text streamed since `Thinking` is void."""

    reason: str
    attempt: int
    retry_at: str | None


Progress = Thinking | Running | Heard | Spent | Compacting | Retrying
OnProgress = Callable[[Progress], None]
