"""Who is asking, and from where. The daemon has no environment or directory of its own for commands."""

from typing import Literal

from msgspec import Struct

AGENT_PREFIX = "agent:"


class Place(Struct, frozen=True):
    """What a command inherits."""

    cwd: str
    env: dict[str, str]
    umask: int


class Caller(Struct, frozen=True, rename="camel"):
    owner: str
    place: Place
    actor: Literal["person", "program", "agent", "mcp"] = "program"
    all_owners: bool = False  # a person who named no owner
    yes: bool = False  # the user has granted whatever policy would ask about

    @property
    def scope(self) -> str | None:
        """The one owner whose things this caller sees, or None for all."""
        return None if self.all_owners else self.owner
