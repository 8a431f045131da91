"""What is stored about a command. Its folder has the rest."""

from typing import Literal

from msgspec import Struct

from bide.core.states import SessionStatus

# A foreground session has a caller waiting for it. An internal one is a probe or a delivery, and is never listed.
Role = Literal["foreground", "background", "internal"]
FailureKind = Literal["timeout", "signal", "not-found", "not-executable", "spawn"]


class Ending(Struct, frozen=True, omit_defaults=True):
    status: SessionStatus
    at: float
    code: int | None = None
    signal: str | None = None
    failure: FailureKind | None = None
    detail: str = ""


class SessionRow(Struct, kw_only=True, omit_defaults=True):
    id: str
    key: str  # of the request that started it, so that asking again starts nothing
    owner: str
    role: Role
    command: str
    cwd: str
    started_at: float
    timeout: float
    cap: int
    keep_seconds: float
    notify: Literal["always", "unless-silent", "never"]
    host: str = "gateway"  # or "sandbox", or "node:NAME"
    title: str | None = None
    cols: int = 0  # the width that its terminal started with; 0 on pipes
    desktop: dict[str, str] | None = None  # what a desktop notification needs of the caller's environment
    secrets: str = ""  # sealed: the values to mask in its output
    typed: str = ""  # sealed: the part of a shell command that has been written to it so far
    held: bool = True  # a holder may be alive
    removed: bool = False
    cursor: int = 0  # polls have shown the output before this offset
    exit_seen: bool = False
    asked: int = -1  # the owner knows that it wants input after this many inputs
    ending: Ending | None = None
    ending_size: int = 0  # the output up to the exit; processes left behind may add more
    expires_at: float | None = None
    log_bytes: int = 0  # what trimming could still free

    @property
    def node(self) -> str:
        """The name of the node that it runs on, if any."""
        return self.host.partition(":")[2]
