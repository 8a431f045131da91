"""The table that gives each operation of `bide.protocol` its handler."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Concatenate, ParamSpec, TypeVar

import msgspec

from bide.core.caller import Caller
from bide.core.errors import Refusal, shown
from bide.core.settings import Settings
from bide.daemon.app import App
from bide.daemon.server import Connection
from bide.protocol import Op
from bide.protocol.views import ToolResult
from bide.tools.call import Result, ToolCall

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class Request:
    app: App
    caller: Caller
    key: str
    connection: Connection

    def settings(self) -> Settings:
        return self.app.settings.load(self.caller.place.env)

    def tool_call(self) -> ToolCall:
        return ToolCall(self.app.services, self.caller, self.settings(), self.key, self.connection)


def convert(value: object, kind: type[R]) -> R:
    """Part of a request, from its form on the wire."""
    try:
        return msgspec.convert(value, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Refusal(f"the request is malformed: {error}.") from None


@dataclass(frozen=True)
class Operation:
    declared: Op[..., Any]
    handler: Callable[..., Awaitable[Any]]

    def arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        """Checked against the handler's parameters. A misspelt one must not pass for one that was left out."""
        known = self._shape.__struct_fields__
        if unknown := [name for name in given if name not in known]:
            takes = ", ".join(known) or "none"
            raise Refusal(f"{self.declared.name} has no argument {shown(unknown[0])}. It takes {takes}.")
        return msgspec.structs.asdict(convert(given, self._shape))

    @cached_property
    def _shape(self) -> type[msgspec.Struct]:
        parameters = list(inspect.signature(self.handler).parameters.values())[1:]
        fields = [(p.name, p.annotation, *([] if p.default is p.empty else [p.default])) for p in parameters]
        return msgspec.defstruct("Arguments", fields, kw_only=True)  # type: ignore[arg-type]


OPERATIONS: dict[str, Operation] = {}

Handling = Callable[Concatenate[Request, P], Coroutine[Any, Any, R]]


def handles(declared: Op[P, R]) -> Callable[[Handling[P, R]], Handling[P, R]]:
    """A client repeats a request whose reply was lost, with the same key, so every handler must allow that."""
    return _register(declared)


def handles_tool(declared: Op[P, ToolResult]) -> Callable[[Handling[P, Result]], Handling[P, Result]]:
    """The same for an operation that answers like a tool, whose result may come with a receipt."""
    return _register(declared)


def _register(declared: Op[..., Any]) -> Callable[[Any], Any]:
    def register(handler: Any) -> Any:
        OPERATIONS[declared.name] = Operation(declared, handler)
        return handler

    return register
