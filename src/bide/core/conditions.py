"""What a park waits for, as it is stored. All else about a condition is in its file in `schedule/conditions/`."""

from typing import Literal

from msgspec import Struct, field


class _Condition(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="mode"):
    def topics(self) -> set[str]:
        """The events at which it must be checked."""
        return set()

    @property
    def target(self) -> str:
        """The session or path whose matches `since` counts from."""
        return ""


class TimerCondition(_Condition, frozen=True, kw_only=True, tag="timer"):
    at: float


class EveryCondition(_Condition, frozen=True, kw_only=True, tag="every"):
    zone: str
    start: float  # an interval counts from here
    interval: float | None = None
    cron: str | None = None


class MatcherCondition(_Condition, frozen=True, kw_only=True):
    success_when: tuple[str, ...] = ()
    fail_when: tuple[str, ...] = ()


class PolledCondition(MatcherCondition, frozen=True, kw_only=True):
    interval: float
    probe_timeout: float
    eager: bool = False  # cheap enough to try more often at first
    brisk: bool = False  # a person is waiting at a terminal, so it is tried every second at first
    fail_fast: bool = False
    changed: str = ""  # "true", or the JMESPath of the value to compare


class UrlCondition(PolledCondition, frozen=True, kw_only=True, tag="url"):
    url: str  # as shown: the real one is sealed, with the headers and body
    method: str = "GET"
    insecure: bool = False
    ca_file: bool = False  # its path is sealed, as SSL_CERT_FILE


class CiCondition(PolledCondition, frozen=True, kw_only=True, tag="ci"):
    repo: str  # its address in the API is sealed, with the token
    ref: str
    checks: tuple[str, ...] = ()


class CommandCondition(PolledCondition, frozen=True, kw_only=True, tag="command"):
    command: str
    cwd: str
    site: str = field(default="", name="host")  # if empty, this machine, in the sandbox whenever that is enabled
    project: str = ""  # what the sandbox lets it write, if not the directory of the park
    stream: Literal["stdout", "stderr", "both"] = "stdout"


class PortCondition(PolledCondition, frozen=True, kw_only=True, tag="port"):
    hostname: str = field(name="host")
    port: int
    gone: bool = False


class FileCondition(PolledCondition, frozen=True, kw_only=True, tag="file"):
    path: str
    pattern: str = ""  # for glob, if the path as it was given has *, ? or [
    since: Literal["start", "now", "last"] = "start"
    gone: bool = False
    steady: float | None = None

    def topics(self) -> set[str]:
        return {"files"}

    @property
    def target(self) -> str:
        return self.path


class ProcessCondition(MatcherCondition, frozen=True, kw_only=True, tag="process"):
    session_id: str
    own: bool  # it belongs to the park's owner, so the park replaces its exit wake
    since: Literal["start", "now", "last"] = "start"
    quiet: float | None = None
    whole_tree: bool = False
    pid: int = 0  # in place of a session
    birth: str = ""  # tells that process from a later one with its pid
    label: str = ""

    @property
    def target(self) -> str:
        return self.session_id

    def topics(self) -> set[str]:
        return {f"exit:{self.session_id}", f"claim:{self.session_id}"} if self.own else {f"exit:{self.session_id}"}


class EventCondition(MatcherCondition, frozen=True, kw_only=True, tag="event"):
    name: str

    def topics(self) -> set[str]:
        return {f"event:{self.name}"}


Condition = (
    TimerCondition
    | EveryCondition
    | UrlCondition
    | CiCondition
    | CommandCondition
    | PortCondition
    | FileCondition
    | ProcessCondition
    | EventCondition
)


class ProbeSecrets(Struct, frozen=True, omit_defaults=True):
    """The parts of one probe that may hold secrets."""

    url: str = ""
    headers: dict[str, str] = {}
    body: str | None = None
    env: dict[str, str] = {}
    filled: tuple[str, ...] = ()  # the values of the variables that went into the headers
    command: str = ""  # as it runs, where the condition has it with secrets masked
