"""What is stored about a command. Its folder has the rest."""

from typing import Literal

from msgspec import Struct, field

from bide.core.states import SESSION_MOVES, SessionState, SessionStatus, check_move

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
    site: str = field(default="gateway", name="host")
    title: str | None = None
    args_digest: str = ""  # if it was started with a `key`
    cols: int = 0  # the width that its terminal started with; 0 on pipes
    desktop: dict[str, str] | None = None  # what a desktop notification needs of the caller's environment
    tell_person: bool = False  # of its end, as --notify asks
    secrets: str = ""  # sealed: the values to mask in its output
    typed: str = ""  # sealed: the part of a shell command that has been written to it so far
    cursor: int = 0  # polls have shown the output before this offset
    previewed: int = 0  # the result of `exec` showed all of it before this one
    exit_seen: bool = False
    asked: int = -1  # the owner knows that it wants input after this many inputs
    ending_size: int = 0  # the output up to the exit; processes left behind may add more
    expires_at: float | None = None
    log_bytes: int = 0  # what trimming could still free
    space: str = ""  # that of its caller's Context
    boot: str = ""  # names the boot of this machine in which it was to start
    synced: bool = False  # its holder syncs its record before it starts
    started: bool = False  # it is known to have, though a quick command's row may never say so
    launch: str = ""  # sealed: how to start it, until it has started
    # These three are how `state` is stored. Only the methods below change them.
    _held: bool = field(default=True, name="held")
    _removed: bool = field(default=False, name="removed")
    _ending: Ending | None = field(default=None, name="ending")

    @property
    def state(self) -> SessionState:
        if self._removed:
            return "removing" if self._held else "removed"
        if self._held:
            return "lingering" if self._ending else "running"
        return "finished"

    @property
    def held(self) -> bool:
        """Whether a holder may be alive."""
        return self._held

    @property
    def removed(self) -> bool:
        return self._removed

    @property
    def ending(self) -> Ending | None:
        return self._ending

    def end(self, ending: Ending, size: int, expires_at: float) -> None:
        """The command has exited."""
        if self.state != "removing":
            self._move("lingering")
            self.expires_at = expires_at
        self._ending, self.ending_size, self.launch = ending, size, ""

    def release(self) -> None:
        """Its holder is gone."""
        self._move("removed" if self._removed else "finished")

    def remove(self) -> None:
        self._move("removing" if self._held else "removed")
        self.expires_at = 0
        if self._held:
            self.role = "internal"

    def _move(self, target: SessionState) -> None:
        check_move(SESSION_MOVES, self.state, target)
        self._held = target in ("lingering", "removing")
        self._removed = target in ("removing", "removed")
