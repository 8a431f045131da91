"""What bide knows of a conversation in another agent, its host."""

from typing import Literal

from msgspec import Struct

from bide.core.caller import Place

WakeableHost = Literal["codex", "opencode", "claude-code"]
TITLES = {"codex": "Codex", "opencode": "opencode", "claude-code": "Claude Code"}


class Presence(Struct, frozen=True, kw_only=True):
    """Where and how the conversation last ran."""

    pid: int  # of the host
    attended: bool  # false for a one-off run, which ends with its turn
    mode: str  # Codex's sandbox, opencode's agent, or Claude Code's permission mode
    model: str = ""
    restricted: bool = False  # by options that a reopened run would not have


class HostRoute(Struct, frozen=True, kw_only=True):
    host: WakeableHost
    conversation: str
    program: str | None  # None if it was not found
    reopen: bool
    place: Place
    presence: Presence
    birth: str | None  # tells the host from a later process with its pid. None once it has left the conversation.

    @property
    def reopens(self) -> bool:
        return bool(self.reopen and self.program and not self.presence.restricted)
