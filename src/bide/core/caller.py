"""Who is asking, and from where. The daemon has no environment or directory of its own for commands."""

from typing import Any, Literal

from msgspec import Struct

from bide.core.errors import Refusal

AGENT_PREFIX = "agent:"


class Context(Struct, frozen=True, omit_defaults=True):
    """What the kernel says of a caller's process. `sessions/contexts.py` gives its commands the same."""

    space: str  # the same for all processes with the same namespaces, groups and privileges
    spawner: str  # the name of the spawner that can start its commands, if the daemon cannot
    limits: dict[str, Any] = {}
    restrictions: tuple[str, ...] = ()
    confined: bool = False  # in some way that the daemon was not
    offline: bool = False  # it may lack the daemon's network


class Place(Struct, frozen=True, omit_defaults=True):
    """What a command inherits."""

    cwd: str
    env: dict[str, str]
    umask: int
    context: Context | None = None  # the daemon fills this in, whatever a client sends

    @property
    def is_bides_command(self) -> bool:
        """By the mark that bide puts in the environment of whatever it runs."""
        return "BIDE_SHELL" in self.env

    def require_network(self, what: str) -> None:
        """For a connection that the daemon would make on this caller's behalf."""
        if self.context and self.context.offline:
            raise Refusal(
                f"{what} would use the daemon's network, and this caller is confined to another. "
                "Use a command instead, as for_cmd does: that runs inside the confinement."
            )


class Caller(Struct, frozen=True, rename="camel"):
    owner: str
    place: Place
    actor: Literal["person", "program", "agent", "mcp"] = "program"
    all_owners: bool = False  # a person who named no owner
    yes: bool = False  # the user has granted whatever policy would ask about
    resources: dict[str, list[int]] = {}  # its resource limits, on a system where only it can read them

    @property
    def scope(self) -> str | None:
        """The one owner whose things this caller sees, or None for all."""
        return None if self.all_owners else self.owner
