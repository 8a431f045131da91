"""Operations that feed the prompt's display. None of them changes anything."""

from typing import TypedDict

from bide.protocol import op
from bide.protocol.conversation_ops import ConversationView


class RecentConversation(ConversationView):
    held: bool  # some runner has it


class PromptOverview(TypedDict):
    running: int
    parked: int
    partial: bool  # there are more parks than were counted
    nextWake: float | None
    nextIsDeadline: bool
    busyOwners: list[str]
    conversations: list[RecentConversation]


class Glimpse(TypedDict):
    size: int
    text: str


@op("prompt.overview", masked=False, needs_user=False, reach="none")
def overview() -> PromptOverview:
    """What the status line counts, and the latest conversations. It is asked often, so it reads a bounded amount."""


@op("prompt.glimpse", masked=False, needs_user=False)
def glimpse(*, call: str, size: int, lines: int) -> Glimpse | None:
    """The last lines of the command that a call started, once it has printed more than `size` bytes."""


@op("prompt.revived", masked=False, needs_user=False)
def revived(*, id: str) -> None:
    """Wait until a stopped conversation is set going again, from anywhere."""
