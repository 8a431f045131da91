"""The parts of replies that several areas share. Instants are RFC 3339 text."""

from typing import Any, Literal, NotRequired, Required, TypedDict

from bide.core.states import ApprovalState, WakeState


class WakeView(TypedDict):
    id: str
    owner: str
    kind: Literal["park", "exec", "job", "agent"]
    outcome: str
    text: str
    at: str
    token: NotRequired[str]
    sessionId: NotRequired[str]
    job: NotRequired[str]
    exitCode: NotRequired[int]
    conversation: NotRequired[str]
    approval: NotRequired[str]
    repeat: NotRequired[bool]  # it is one of a repeating park's
    count: NotRequired[int]  # of the events in that


class DeliveryView(TypedDict):
    state: WakeState
    attempts: int
    error: str | None
    retryAt: str | None


class GrantView(TypedDict):
    commands: list[str]
    urls: list[str]
    edits: bool
    text: str  # those in one line
    covers: list[str]  # all that each allows, in words


class SubjectView(TypedDict, total=False):
    """What somebody asks to do: one of `command`, `url`, `path`, `input`, `grant` and `wakes`, with its fields."""

    purpose: str
    cwd: str
    host: str
    repeats: bool
    elevated: bool

    command: str
    env: dict[str, str]

    url: str
    method: str
    body: str | None
    variables: list[str]
    headers: dict[str, str]
    insecure: bool

    wakes: str  # when, and for how long

    path: str
    write: bool
    diff: str

    input: str
    sessionId: str
    screen: str

    grant: GrantView


class ApprovalView(SubjectView):
    id: str
    owner: str
    state: ApprovalState
    kind: Literal["command", "url", "file", "input", "grant", "wakes"]
    reason: str
    always: str | None  # what "always" would cover, in words
    rule: GrantView | None  # what can be granted, for the task or the project, to cover this and its like
    createdAt: str
    expiresAt: str


class ToolDefinition(TypedDict):
    name: str
    description: str
    parameters: dict[str, Any]  # a JSON Schema


class Text(TypedDict):
    type: Literal["text"]
    text: str


class Details(TypedDict, total=False):
    """The fields of a tool's result that bide's own fronts read. Which it has depends on the call."""

    status: Required[str]
    error: str
    approvals: list[ApprovalView]
    wakes: list[WakeView]

    sessionId: str
    owner: str
    pid: int
    command: str
    name: str
    title: str | None
    runtimeMs: int
    exitCode: int | None
    exitSignal: str | None
    timedOut: bool
    leftovers: int
    waitingForInput: bool
    needsHuman: bool
    unreachable: bool
    aggregated: str
    sessions: "list[Details]"

    output: str
    offset: int
    nextOffset: int
    totalLines: int
    matches: int
    lines: list[int]

    token: str
    job: str
    mode: str
    note: str
    resumeAt: str
    repeat: bool
    outcome: str | None

    path: str
    diff: str
    image: dict[str, str]  # the journal's `Image`


class ToolResult(TypedDict):
    content: list[Text]
    details: Details
