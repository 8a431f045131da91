"""Operations with which a person watches a session and types into it. `session` is an id, or the start of one."""

from typing import TypedDict

from bide.protocol import op


class Reach(TypedDict):
    away: bool  # its node is unreachable
    notice: str  # if that differs from what the caller last heard


class RawPiece(Reach):
    data: str  # base64
    offset: int  # of the next piece
    gap: str
    ended: str | None  # what became of it, once all of its output has been read


class TextPiece(Reach):
    text: str
    replacesLine: bool
    offset: int
    ended: str | None


class Viewpoint(TypedDict):
    sessionId: str
    running: bool
    pid: int
    writable: bool
    size: tuple[int, int] | None  # of its terminal, before it was fitted to the window
    paint: str  # base64
    offset: int
    end: int  # of its output so far


@op("session.read", masked=False, needs_user=False, reach="none")
def read(*, session: str, offset: int, mine: bool = ..., viewer: bool = ..., away: bool = ...) -> RawPiece:
    """Wait for raw output from `offset` on.

    `mine` says that the caller will report the exit itself, and `viewer` that its terminal will answer queries.
    `away` is whether the caller last heard that its node was unreachable.
    """


@op("session.follow", masked=False, needs_user=False, reach="none")
def follow(*, session: str, offset: int, away: bool = ...) -> TextPiece:
    """Wait for clean text from `offset` on. It moves no cursor."""


@op("session.look", masked=False, needs_user=False, reach="none")
def look(*, session: str, lines: int) -> str:
    """A full-screen program's screen, or else the last `lines` lines. It moves no cursor."""


@op("session.names", masked=False, needs_user=False, reach="none")
def names() -> dict[str, str]:
    """The newest sessions' ids and labels, for completion."""


@op("session.attach", masked=False, needs_user=False, reach="none")
def attach(*, session: str, lines: int = ..., window: tuple[int, int] | None = ...) -> Viewpoint:
    """Where a person starts watching: a terminal's picture, fitted to their `window`; else the last `lines` lines."""


@op("session.stay", masked=False, needs_user=False, reach="none")
def stay(*, session: str) -> None:
    """A person is attached for as long as this request is open, and the default timeout stands still."""


@op("session.detach", masked=False, needs_user=False, reach="none")
def detach(*, session: str, size: tuple[int, int]) -> bool:
    """Give the terminal its old size back. Returns whether the person was left on the alternate screen."""


@op("session.input", masked=False, needs_user=False, reach="none")
def give_input(*, session: str, data: str, eof: bool = ..., patient: bool = ...) -> None:
    """What a person types or pipes in, as base64. It is kept nowhere. `patient` waits for a node that is away."""


@op("session.resize", masked=False, needs_user=False, reach="none")
def resize(*, session: str, cols: int, rows: int) -> None: ...


@op("session.signal", masked=False, needs_user=False, reach="none")
def signal(*, session: str, name: str, fatal: bool = ...) -> bool:
    """Signal the command's process group, as a terminal would. A fatal signal goes to the tree, and KILL follows.

    Returns whether its node is away, and it has been removed instead, to be killed when the node is back.
    """
