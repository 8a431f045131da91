"""The library's arguments and results. They are plain dictionaries, spelt as the tools spell them."""

from typing import Any, Literal, Required, TypedDict

from bide.core.sites import SiteKind
from bide.protocol.views import WakeView

ProcessAction = Literal[
    "list", "poll", "log", "write", "send-keys", "submit", "paste", "screen", "resize", "kill", "clear", "remove"
]
ParkMode = Literal[
    "delay",
    "until",
    "for_url",
    "for_cmd",
    "for_process",
    "for_port",
    "for_file",
    "for_event",
    "for_ci",
    "every",
    "any",
    "all",
    "list",
    "note",
    "cancel",
]
ToolFormat = Literal["anthropic", "openai", "openai-chat"]
Duration = str | float
Wake = WakeView


class ExecOptions(TypedDict, total=False):
    workdir: str
    env: dict[str, str]
    yield_ms: float
    background: bool
    timeout: float
    pty: bool
    cols: int
    rows: int
    stdin: bool
    title: str
    host: Literal["auto", SiteKind]
    node: str
    elevated: bool
    ask: Literal["off", "on-miss", "always"]
    notify: bool
    key: str
    await_results: bool


class ProcessOptions(TypedDict, total=False):
    timeout: float
    offset: int
    limit: int
    grep: str
    data: str
    eof: bool
    literal: str
    hex: list[str]
    keys: list[str]
    text: str
    bracketed: bool
    cols: int
    rows: int
    signal: str


class ParkOptions(TypedDict, total=False):
    note: str
    notify: bool
    duration: Duration
    when: str
    tz: str
    url: str
    method: str
    headers: dict[str, str]
    body: Any
    command: str
    workdir: str
    env: dict[str, str]
    host: str
    node: str
    session_id: str
    port: int
    path: str
    name: str
    of: list[dict[str, Any]]
    deadline: Duration
    interval: Duration
    probe_now: bool
    probe_timeout: Duration
    success_when: str | list[str]
    fail_when: str | list[str]
    since: Literal["start", "now", "last"]
    repeat: bool
    cooldown: Duration
    changed: bool | str
    gone: bool
    steady: Duration
    quiet: Duration
    whole_tree: bool
    pid: int
    stream: Literal["stdout", "stderr", "both"]
    fail_fast: bool
    insecure: bool
    ca_file: str
    cron: str
    ref: str
    repo: str
    checks: str | list[str]
    key: str
    token: str
    text: str


class Outcome(TypedDict, total=False):
    """A result's `details`, and its text."""

    status: Required[str]
    text: Required[str]
    approvals: list[dict[str, Any]]


class SessionResult(Outcome, total=False):
    sessionId: str
    pid: int
    cwd: str
    startedAt: str
    tail: str
    exitCode: int | None
    exitSignal: str | None
    durationMs: int
    timedOut: bool
    failureKind: str
    aggregated: str
    truncated: bool
    leftovers: int
    stdinWritable: bool
    idleMs: int
    lastOutputAt: int
    waitingForInput: bool
    needsHuman: bool
    host: str
    node: str
    unreachable: bool


class ProcessResult(SessionResult, total=False):
    sessions: list[dict[str, Any]]
    output: str
    totalLines: int
    screen: str
    cursor: dict[str, Any]


class ParkResult(Outcome, total=False):
    token: str
    job: str
    resumeAt: str
    repeat: bool
    mode: str
    note: str
    outcome: str
    parks: list[dict[str, Any]]
