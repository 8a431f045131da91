"""What is stored about a conversation with bide's own agent."""

from msgspec import Struct

from bide.core.caller import AGENT_PREFIX
from bide.core.states import ConversationState


class Conversation(Struct, kw_only=True):
    id: str
    title: str
    model: str
    cwd: str
    sealed: str  # the Place of the caller who last spoke, with the model's key
    created_at: float
    updated_at: float
    yes: bool = False
    max_turns: int = 100
    state: ConversationState = "idle"
    awaiting: str | None = None  # a park's token, or an approval's id
    reason: str = ""  # why it stopped, or why it must try again
    attempts: int = 0  # tries since the journal last grew
    retry_at: float = 0.0
    length: int = 0

    @property
    def owner(self) -> str:
        return AGENT_PREFIX + self.id
