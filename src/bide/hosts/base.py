"""What a host's file has to say. A part that has no default here must be given, or mypy refuses the table."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

if TYPE_CHECKING:
    from bide.hosts.route import HostRoute
    from bide.hosts.setup import Edits, Setup

# The argument in which a hook tells the MCP server who is calling. It is a query string, because hosts show it when
# they ask for approval, and that takes one line.
STAMP = "_bide"
USUAL_PATIENCE = 50.0

Stamp = dict[str, Any]  # a conversation's `id`, and the fields of a Presence if it can be woken


class Host(Protocol):
    name: str
    title: str
    client_name: str | None = None  # as it introduces itself over MCP
    patience: float = USUAL_PATIENCE  # in seconds, a little under its limit on one call
    shows_only_structure: bool = False  # its model sees a result's structuredContent in place of the text
    filters_environment: bool = False  # an MCP server gets only the variables that its entry names

    @abstractmethod
    def settings(self, setup: Setup) -> Edits:
        """What `bide setup` changes in each of its files."""

    def conversation(self, meta: Mapping[str, Any], stamp: Stamp | None) -> Stamp | None:
        """Who is making a call. The model could have written `stamp`, unless one of the host's hooks overwrites it."""
        return None


@runtime_checkable
class WakeableHost(Host, Protocol):
    program: str
    announces_conversations: bool = True  # a hook runs when one is resumed
    narrowing_options: tuple[str, ...] = ()  # a reopened turn would lack them, so a conversation with one stays closed

    def is_open(self, route: HostRoute) -> bool:
        return route.is_present

    def queueing(self, route: HostRoute) -> str | None:
        """The command that hands its stdin to an open conversation. None if a hook listens there instead."""
        return None

    @abstractmethod
    def reopening(self, route: HostRoute) -> list[str]:
        """The arguments that run one more turn, with the wake on stdin. They must allow no more than it had."""

    def environment(self, route: HostRoute) -> dict[str, str]:
        """For those two commands."""
        return route.place.env

    def hook(self, link: Callable[[str], HookLink]) -> int:
        """Be `bide mcp --hook NAME`, and return its exit code. `link` takes a conversation's id."""
        from bide.hosts.listener import listen

        return listen(link)


class HookLink(Protocol):
    """What a hook can tell the daemon of one conversation, and ask of it."""

    def present(self, pid: int, attended: bool, mode: str) -> None: ...

    def left(self, pid: int) -> None: ...

    def listen(self) -> str:
        """Wait for wakes, and return their text. It is empty if none can come."""

    def delivered(self) -> None:
        """The host has the wakes that `listen` returned."""


def owner_of(host: str, name: str) -> str:
    return f"{host}:{name}"
