"""Operations that call the three tools."""

from __future__ import annotations

from bide.protocol import op

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bide.protocol.views import ToolDefinition, ToolResult


@op("tool", masked=False, needs_user=False)
def call(*, name: str, args: Any = ...) -> ToolResult:
    """`args` are as a model sent them. The tool reads them leniently."""


@op("tools", masked=False, needs_user=False, reach="none")
def definitions() -> list[ToolDefinition]: ...


@op("confirm", masked=False, needs_user=False, reach="none")
def confirm(*, receipt: Any) -> None:
    """Hand back, unchanged, the receipt that came with a result."""


@op("abort", masked=False, needs_user=False, reach="none")
def abort(*, key: str) -> None:
    """Undo what an interrupted call had set going."""


@op("exec.start", masked=False, needs_user=False)
def start_exec(*, args: dict[str, Any], viewer: bool = ...) -> ToolResult:
    """Start a foreground command. Its caller goes on with `exec.wait`, or streams it and asks for `exec.result`."""


@op("exec.wait", masked=False, needs_user=False, reach="none")
def wait_for_exec(*, session: str, args: dict[str, Any]) -> ToolResult:
    """The rest of the tool call that `exec.start` began."""


@op("exec.result", masked=False, needs_user=False, reach="none")
def exec_result(*, session: str, streamed: bool = ...) -> ToolResult: ...


@op("park", masked=False, needs_user=False)
def park(
    *, args: Any, then: str | None = ..., otherwise: str | None = ..., attended: bool = ..., waits_only: bool = ...
) -> ToolResult:
    """The `park` tool, with what only a front can ask for. `waits_only` refuses one that would run or send anything."""
