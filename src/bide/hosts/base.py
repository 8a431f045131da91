"""What a host's file has to say. A part that has no default here must be given, or mypy refuses the table."""

from __future__ import annotations

import json
import os
import sys
from abc import abstractmethod
from typing import TYPE_CHECKING, Any, Literal, Protocol, runtime_checkable

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping
    from pathlib import Path

    from bide.hosts.route import HostRoute
    from bide.hosts.setup import Edits, Setup

    Connect = Callable[[str], "HookLink"]  # takes a conversation's id

# The argument in which a hook tells the MCP server who is calling. It is a query string, because hosts show it when
# they ask for approval, and that takes one line.
STAMP = "_bide"
REOPENED = "BIDE_REOPENED"  # set for a turn that bide has started
USUAL_PATIENCE = 50.0
LISTEN_SECONDS = 24 * 86400  # about the longest that a JavaScript timer holds

Json = dict[str, Any]
Shows = Literal["text", "structure", "both"]  # which parts of a result a host's model sees
Stamp = dict[str, Any]  # a conversation's `id`, and the fields of a Presence if it can be woken


class Host(Protocol):
    name: str
    title: str
    program: str
    client_name: str | None = None  # as it introduces itself over MCP
    patience: float = USUAL_PATIENCE  # in seconds, a little under its limit on one call
    shows: Shows = "text"
    own_arguments: tuple[str, ...] = ()  # it adds these to every tool, and passes them on
    filters_environment: bool = False  # an MCP server gets some variables only if its entry names them
    approves: bool = False  # `bide setup --approve` can allow one tool in its settings

    @abstractmethod
    def folder(self, setup: Setup) -> Path:
        """Where it keeps the user's settings."""

    @abstractmethod
    def settings(self, setup: Setup) -> Edits:
        """What `bide setup` changes in each of its files."""

    def notes(self, setup: Setup) -> Iterator[str]:
        """What the person who sets it up should know."""
        yield from ()

    def faults(self, setup: Setup) -> Iterator[tuple[str, str]]:
        """What in its own settings keeps bide's from working, each with the fix."""
        yield from ()

    def stamp_of(self, args: Json, written: object) -> object:
        """A call's stamp, given its other arguments and what was written among them as one."""
        return written

    def allows_only_park(self, setup: Setup) -> bool:
        """Whether its settings let the model call park unasked, and not exec."""
        return False

    def conversation(self, meta: Mapping[str, Any], stamp: Stamp | None) -> Stamp | None:
        """Who is making a call. The model could have written `stamp`, unless one of the host's hooks overwrites it."""
        return None

    def shell_command(self, event: Json) -> str:
        """The command that a call of its own shell tool would wait for. Empty if that is for the background."""
        args = event["tool_input"]
        return "" if args.get("run_in_background") or args.get("is_background") else str(args.get("command", ""))

    def denial(self, event: Json, reason: str) -> Json:
        """What a hook prints to turn a call back."""
        decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}


@runtime_checkable
class WakeableHost(Host, Protocol):
    announces_conversations: bool = True  # a hook runs when one is resumed
    never_closes: bool = False  # a server has its conversations, and takes them up again when it restarts
    narrowing_options: tuple[str, ...] = ()  # a reopened turn would lack them, so a conversation with one stays closed

    def conversation(self, meta: Mapping[str, Any], stamp: Stamp | None) -> Stamp | None:
        return stamp

    def is_open(self, route: HostRoute) -> bool:
        return self.never_closes or route.is_present

    def queueing(self, route: HostRoute, text: str) -> list[str] | None:
        """The arguments that hand the text to an open conversation. None if a hook listens there instead."""
        return None

    @abstractmethod
    def reopening(self, route: HostRoute) -> list[str] | None:
        """The arguments that run one more turn, with the wake on stdin. They must allow no more than it had."""

    def environment(self, route: HostRoute) -> dict[str, str]:
        """For those two commands."""
        return route.place.env

    def hook(self, connect: Connect, approve: bool) -> int:
        """Be `bide mcp --hook NAME`, and return its exit code."""
        from bide.hosts.listener import listen

        return listen(connect, json.loads(sys.stdin.readline()))


class HookLink(Protocol):
    """What a hook can tell the daemon of one conversation, and ask of it."""

    def present(self, pid: int, attended: bool, mode: str) -> None: ...

    def left(self, pid: int) -> None: ...

    def listen(self, *, parks_only: bool = False) -> str:
        """Wait for wakes, and return their text. It is empty if none can come, or with `parks_only` none of a park."""

    def delivered(self) -> None:
        """The host has the wakes that `listen` returned."""


def owner_of(host: str, name: str) -> str:
    return f"{host}:{name}"


def stamped(event: Json, **presence: object) -> Json:
    """The arguments of the call that a hook is shown, with its stamp."""
    from urllib.parse import urlencode

    stamp = {"id": event["session_id"], **presence}
    if agent := event.get("agent_id"):  # a subagent that ends its turn is finished
        stamp = {"id": f"{event['session_id']}/{agent}"}
    return {**event["tool_input"], STAMP: urlencode(stamp)}


def option(pid: int, *names: str) -> str | None:
    """The word after one of these options on a process's command line. None if it has none of them."""
    from bide.system import processes

    words = [part for word in processes.command_line(pid) for part in word.split("=", 1)]
    return next((value for name, value in zip(words, [*words[1:], ""], strict=False) if name in names), None)


def is_reopened() -> bool:
    return REOPENED in os.environ


def reply(answer: Json) -> None:
    print(json.dumps(answer), flush=True)
