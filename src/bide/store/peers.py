"""The other machines that share a store. The embedded store has none, which is what this class says."""

from bide.core.conversations import Conversation
from bide.core.jobs import Job
from bide.core.wakes import Wake


class Peers:
    machine: str | None = None  # this one's name

    def here(self, machine: str | None) -> bool:
        """Whether this machine may act on what belongs to that one. None is no machine in particular."""
        return machine is None or self.machine in (None, machine)

    def absence(self, machine: str | None) -> str | None:
        """Says so, if that machine is gone."""
        return None

    def ended(self, job: Job) -> bool:
        """Mark what a job that is ending leaves for its own machine. Returns whether it needs one more tick."""
        return False

    def place(self, job: Job) -> None:
        """Mark the parts of a new job that only this machine can see to."""

    def lease(self, wakes: list[Wake]) -> list[Wake]:
        """Those that no other machine is handing over, as they now are. None will, until they are released."""
        return wakes

    def adopt(self, conversation: Conversation) -> bool:
        """Make a conversation this machine's, or refuse. Returns whether it was another's. The caller saves it."""
        return False
