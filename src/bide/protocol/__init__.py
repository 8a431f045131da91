"""Every operation of the daemon, declared once: its name on the wire, arguments, reply, masking and consent.

A declaration is a function with no body, in the file for its area. Calling it makes a message for a client to send:

    view = client.send(job_ops.pause(job="nightly", paused=True))

The daemon gives it a handler in `daemon/ops/`, and mypy checks both ends against it. A default is written `...`
here, and has its value in the handler. Older clients and runners may be running, so an operation only ever gains
optional arguments and new fields.

`bide tool` loads this file and `tool_ops.py`, so those two import nothing, not even `typing`.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Generic, Literal, ParamSpec, TypeVar

    P = ParamSpec("P")
    R = TypeVar("R")
    Reach = Literal["none", "caller", "everyone"]
else:
    P = R = None

    class Generic:
        def __class_getitem__(cls, _):
            return cls


class UserOnly:
    """Refuses a command that bide runs, which "cannot `act`". With `when`, only if that argument is true."""

    def __init__(self, act: str, *, when: str | None = None) -> None:
        self.act = act
        self.when = when


class Steers:
    """Refuses a command that bide runs, unless the conversation `id` is one that such a command began."""


GIVES_YES = UserOnly("give --yes", when="yes")
STEERS = Steers()


class Message(Generic[R]):
    """An operation with its arguments. `R` is the type of its reply."""

    def __init__(self, op: str, args: dict[str, Any]) -> None:
        self.op = op
        self.args = args


class Op(Generic[P, R]):
    def __init__(
        self, name: str, signature: Callable[P, R], masked: bool, needs_user: list[UserOnly | Steers], reach: Reach
    ) -> None:
        self.name = name
        self.signature = signature
        self.masked = masked
        self.needs_user = needs_user
        self.reach = reach

    def __call__(self, *_: P.args, **args: P.kwargs) -> Message[R]:
        return Message(self.name, args)


def op(
    name: str, *, masked: bool, needs_user: list[UserOnly | Steers] | Literal[False], reach: Reach = "caller"
) -> Callable[[Callable[P, R]], Op[P, R]]:
    """Declare an operation. Its arguments must be keyword-only.

    `masked` has the caller's secrets masked in the reply. It is for replies that repeat what somebody wrote, perhaps
    with a variable expanded in it. Tools, approvals and session output are masked where they are made instead.

    `needs_user` says what in it only the user may do, and not a command that bide runs.

    `reach` says whose commands it can start or change, now or later. "caller" needs the caller's context to be kept,
    and "everyone" is refused to a confined caller.
    """
    return lambda signature: Op(name, signature, masked, needs_user or [], reach)
