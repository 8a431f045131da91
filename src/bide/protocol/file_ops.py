"""Operations behind the agent's file tools. They judge paths; the agent's runner does the reading and writing."""

from typing import Any, TypedDict

from bide.protocol import op
from bide.protocol.views import ToolResult


class FileTarget(TypedDict):
    """The daemon's reading of a call."""

    args: dict[str, Any]
    path: str  # with links resolved
    cwd: str
    project: str
    room: int  # the most characters in a result


@op("file.prepare", masked=False, needs_user=False)
def prepare(*, name: str, args: Any) -> FileTarget:
    """Parse a call and resolve its path. Nothing of that path may be shown or changed until `file.clear` allows it."""


@op("file.clear", masked=False, needs_user=False)
def authorize(*, path: str, write: bool = ..., diff: str = ...) -> ToolResult:
    """May the caller read or write this? It answers like a tool, with the resolved `path` that was judged."""


@op("file.visible", masked=False, needs_user=False)
def visible(*, paths: list[str], under: str) -> list[str]:
    """Those of some resolved paths that may be read with no more asking, given that the folder `under` was cleared."""


@op("file.guides", masked=False, needs_user=False)
def guides() -> list[tuple[str, str]]:
    """Each AGENTS.md or CLAUDE.md that applies to the caller's directory, outermost first, with its resolved path."""
