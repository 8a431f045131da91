"""Operations on remote nodes."""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict

from bide.protocol import op


class NodeView(TypedDict):
    name: str
    destination: str
    workdir: str
    python: str
    state: Literal["idle", "connected", "unreachable", "removed"]
    sessions: int
    system: NotRequired[str]  # once it has answered
    pythonVersion: NotRequired[str]
    error: NotRequired[str]


class RemovedNode(NodeView):
    cleaned: bool  # bide's files there are gone
    abandoned: list[str]  # the sessions that could not be killed


@op("node.add", masked=False, needs_user=False, reach="everyone")
def add(
    *,
    name: str,
    destination: str | None = ...,
    port: int | None = ...,
    identity: str | None = ...,
    config: str | None = ...,
    options: Sequence[str] = ...,
    python: str = ...,
    workdir: str = ...,
    check: bool = ...,
) -> NodeView: ...


@op("node.list", masked=False, needs_user=False, reach="none")
def list_nodes(*, check: bool = ...) -> list[NodeView]:
    """With `check`, connect to each first."""


@op("node.remove", masked=False, needs_user=False, reach="everyone")
def remove(*, name: str, force: bool = ...) -> RemovedNode: ...
