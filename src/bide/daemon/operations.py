"""The table of operations. Each is a function, and its keyword parameters are its validated arguments."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import msgspec

from bide.core.caller import Caller
from bide.core.errors import Refusal
from bide.core.settings import Settings
from bide.daemon.app import App
from bide.daemon.server import Connection
from bide.tools.call import ToolCall

Operation = Callable[..., Awaitable[Any]]
F = TypeVar("F", bound=Operation)

OPERATIONS: dict[str, Operation] = {}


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


def operation(name: str) -> Callable[[F], F]:
    """A client repeats a request whose reply was lost, with the same key, so every operation must allow that."""

    def register(function: F) -> F:
        OPERATIONS[name] = function
        return function

    return register


def arguments(function: Operation, given: dict[str, Any]) -> dict[str, Any]:
    try:
        return msgspec.structs.asdict(msgspec.convert(given, _shape(function)))
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Refusal(f"the request is malformed: {error}.") from None


@cache
def _shape(function: Operation) -> type[msgspec.Struct]:
    parameters = list(inspect.signature(function).parameters.values())[1:]
    fields = [(p.name, p.annotation, *([] if p.default is p.empty else [p.default])) for p in parameters]
    return msgspec.defstruct(function.__name__, fields, kw_only=True)  # type: ignore[arg-type]
