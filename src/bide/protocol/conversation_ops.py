"""Operations on the conversations of bide's own agent. `id` may be the start of one."""

from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

from bide.core.states import ConversationState, Effort, Mode, StopCause
from bide.protocol import GIVES_YES, STEERS, UserOnly, op
from bide.protocol.views import ToolDefinition, WakeView

Entries = list[Any]  # those of core/journal.py, as JSON


class Tokens(TypedDict):
    input: int
    output: int
    cached: int
    total: int
    context: int


class ConversationView(TypedDict):
    id: str
    owner: str
    title: str
    model: str
    mode: Mode
    cwd: str
    machine: str | None
    yes: bool
    maxTurns: int
    state: ConversationState
    awaiting: str | None
    reason: str
    cause: StopCause | None
    length: int
    seen: int
    queued: int  # the user's messages that it has yet to read
    parks: list[str]
    ready: bool
    attempts: int
    retryAt: str | None
    tokens: Tokens
    updatedAt: str


class JournalPage(TypedDict):
    conversation: ConversationView
    entries: Entries


class DueWake(WakeView):
    digest: str  # changes when the wake does


class MessageView(TypedDict):
    id: str
    text: str
    revives: bool


class Work(TypedDict):
    conversation: ConversationView
    ready: bool
    wakes: list[DueWake]
    told: list[MessageView]


class AgentDefaults(TypedDict):
    mode: Mode
    maxTurns: int
    bell: bool
    guessed: bool  # nobody named the model
    model: str | None
    advice: NotRequired[str]  # why there is no model


class ModelSetup(TypedDict):
    tools: list[ToolDefinition]
    textCalls: bool
    promptCache: bool
    contextTokens: int
    maxTokens: int
    maxParks: int
    reasoningEffort: Effort | None


@op("agent.settings", masked=False, needs_user=False)
def defaults(*, model: str | None = ...) -> AgentDefaults:
    """What a new conversation would go by."""


@op("agent.setup", masked=False, needs_user=False)
def setup(*, id: str) -> ModelSetup:
    """What its next request to the model goes by."""


@op("conversation.create", masked=False, needs_user=[GIVES_YES])
def create(
    *, id: str, title: str, model: str, yes: bool, max_turns: int, mode: Mode | None = ..., starter: str | None = ...
) -> ConversationView:
    """`starter` is the owner to wake when it has no terminal. The default is the caller's BIDE_OWNER, else cli."""


@op("conversation.list", masked=False, needs_user=False, reach="none")
def recent(*, limit: int = ...) -> list[ConversationView]: ...


@op("conversation.read", masked=False, needs_user=False, reach="none")
def read(*, id: str, start: int = ..., masked: bool = ...) -> JournalPage:
    """Masked entries are for showing. A runner needs them as they are."""


@op("conversation.adopt", masked=False, needs_user=[GIVES_YES, STEERS])
def adopt(*, id: str, model: str | None, yes: bool) -> ConversationView:
    """A person has taken it up again, so later headless runs use their environment, with its key."""


@op("conversation.configure", masked=False, needs_user=[STEERS])
def configure(
    *,
    id: str,
    mode: Mode | None = ...,
    model: str | None = ...,
    max_turns: int | None = ...,
    max_tokens: int | None = ...,
) -> ConversationView:
    """These apply from its next request to the model."""


@op("conversation.tell", masked=False, needs_user=[STEERS])
def tell(*, id: str, text: str) -> ConversationView:
    """The user's words, for a conversation in any state, wherever it is running."""


@op("conversation.seen", masked=False, needs_user=[STEERS])
def seen(*, id: str, length: int) -> ConversationView:
    """A person has been shown this much of the journal."""


@op("conversation.write", masked=False, needs_user=[STEERS])
def write(
    *,
    id: str,
    seq: int,
    entries: Entries,
    state: ConversationState,
    awaiting: str | None = ...,
    reason: str = ...,
    cause: StopCause = ...,
    taken: dict[str, str] | None = ...,
    heard: Sequence[str] = ...,
    unless_told: bool = ...,
    answers: str | None = ...,
    unattended: bool = ...,
) -> ConversationView:
    """Nothing is written if the step rests on news that is out of date. The runner then looks again."""


@op("conversation.stop", masked=False, needs_user=False)
def stop(*, id: str) -> ConversationView: ...


@op("conversation.delete", masked=False, needs_user=[UserOnly("delete a conversation")])
def delete(*, id: str) -> ConversationView:
    """One whose task is over."""


@op("conversation.prune", masked=False, needs_user=[UserOnly("delete a conversation")])
def prune(*, age: str) -> list[str]:
    """Delete each that has been over for this long, and return their ids."""


@op("conversation.set_back", masked=False, needs_user=[STEERS])
def set_back(*, id: str, reason: str, tries: int, wait: float | None = ..., unattended: bool = ...) -> ConversationView:
    """A request to the model failed. Try it again later, or stop after this many `tries`."""


@op("conversation.ask_elsewhere", masked=False, needs_user=False)
def ask_elsewhere(*, id: str) -> None:
    """Its runner has no terminal to ask on, so the person is told of its open questions."""


@op("conversation.wait", masked=False, needs_user=False, reach="none")
def wait(*, id: str, block: bool) -> Work:
    """Whether it has something to do, and its wakes. With `block`, wait until it has, or until it stops."""
