"""What bide needs of a user's service manager, whichever it is."""

import subprocess
from dataclasses import dataclass
from typing import Protocol

from bide.core.errors import BideError

_PATIENCE = 60.0


class ServiceError(BideError):
    pass


@dataclass(frozen=True)
class Definition:
    """How the daemon is run."""

    argv: list[str]
    env: dict[str, str]
    log: str


@dataclass(frozen=True)
class ServiceGap:
    """A reason why the daemon may not be running when a job falls due."""

    what: str
    fix: str


class Manager(Protocol):
    """One service of one manager."""

    kind: str
    program: str
    name: str
    file: str
    start: list[str]
    stop: list[str] | None  # where the manager can also call off a restart that is pending
    when: str  # it starts by itself

    def check(self) -> None:
        """Raise unless the manager is there for this user."""

    def text(self, definition: Definition) -> bytes: ...

    def load(self) -> None:
        """Have the manager read the file, start the daemon, and start it from now on."""

    def unload(self) -> None:
        """Undo as much of `load` as can be undone."""

    def loaded(self) -> bool: ...

    def pid(self) -> int | None: ...

    def gap(self) -> ServiceGap | None: ...


def ask(*argv: str) -> str:
    """Run a manager's program, and return what it printed."""
    try:
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=_PATIENCE
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ServiceError(f"`{' '.join(argv)}` failed: {error}") from None
    if done.returncode:
        said = " ".join((done.stderr or done.stdout).split())[:300].rstrip(".") or f"exit code {done.returncode}"
        raise ServiceError(f"`{' '.join(argv)}` failed: {said}")
    return done.stdout.strip()


def answer(*argv: str) -> str | None:
    """Like `ask`, but None if it fails."""
    try:
        return ask(*argv)
    except ServiceError:
        return None
