"""What is stored about a conversation with bide's own agent."""

from msgspec import Struct, field

from bide.core.caller import AGENT_PREFIX
from bide.core.errors import Refusal
from bide.core.journal import Usage
from bide.core.states import CONVERSATION_MOVES, ConversationState, Mode, StopCause


class QueuedMessage(Struct, frozen=True):
    """A message from the user that no runner has put in the journal yet."""

    id: str
    sealed: str
    revives: bool = False  # the conversation had stopped, so a call that it left open is not to be taken up again


class Conversation(Struct, kw_only=True):
    id: str
    title: str
    model: str
    cwd: str
    sealed: str  # the Place of the caller who last spoke, with the model's key
    created_at: float
    updated_at: float
    yes: bool = False
    mode: Mode = "agent"
    max_turns: int = 100
    max_tokens: int = 0  # 0 leaves it to the settings
    state: ConversationState = "idle"
    awaiting: str | None = None  # a park's token, or an approval's id
    reason: str = ""  # why it stopped, or why it must try again
    cause: StopCause | None = None
    attempts: int = 0  # tries since the journal last grew
    retry_at: float = 0.0
    length: int = 0
    seen: int = 0  # how much of the journal a person has been shown
    usage: Usage = Usage()
    context: int = 0  # the tokens of the last request and its reply
    queued: tuple[QueuedMessage, ...] = field(default=(), name="told")
    message_ids: tuple[str, ...] = field(default=(), name="told_ids")  # the latest, so that a repeat adds nothing
    parks: tuple[str, ...] = ()  # the tokens of those whose wakes it may still be owed
    starter: str = "cli"  # the owner that is woken when it has no terminal, and asks or ends
    scheduled: bool = False  # it is a run of a schedule, which no person has taken up
    machine: str | None = None  # in a cluster, the only one on which it may take a step
    wiped: bool = False  # `sealed` no longer holds an environment
    revision: int = 0

    @property
    def owner(self) -> str:
        return AGENT_PREFIX + self.id

    def move(self, state: ConversationState, awaiting: str | None = None, reason: str = "") -> None:
        if state != self.state and state not in CONVERSATION_MOVES[self.state]:
            raise Refusal(f"conversation {self.id} cannot go from {self.state} to {state}. Open it again.")
        self.state, self.awaiting, self.reason = state, awaiting, reason
