"""What bide knows of a conversation in another agent, its host."""

from msgspec import Struct

from bide.core.caller import Place
from bide.system import processes


class Presence(Struct, frozen=True, kw_only=True):
    """Where and how the conversation last ran."""

    pid: int  # of the host
    attended: bool  # false for a one-off run, which ends with its turn
    mode: str  # Codex's sandbox, opencode's agent, or Claude Code's permission mode
    model: str = ""
    restricted: bool = False  # by options that a reopened run would not have


class HostRoute(Struct, frozen=True, kw_only=True):
    host: str
    conversation: str
    program: str | None  # None if it was not found
    reopen: bool
    place: Place
    presence: Presence
    birth: str | None  # tells the host from a later process with its pid. None once it has left the conversation.
    tasks: tuple[str, ...] = ()  # the jobs of the latest parks that the host follows as MCP tasks

    @property
    def reopens(self) -> bool:
        return bool(self.reopen and self.program and not self.presence.restricted)

    @property
    def is_present(self) -> bool:
        """Whether the process that last ran the conversation still has it."""
        return self.birth is not None and processes.is_alive(self.presence.pid, self.birth)

    @property
    def model_option(self) -> list[str]:
        return [f"--model={self.presence.model}"] if self.presence.model else []

    def environment_without(self, *prefixes: str) -> dict[str, str]:
        return {name: value for name, value in self.place.env.items() if not name.startswith(prefixes)}
