"""How long to wait before trying again."""

from typing import NamedTuple


class Backoff(NamedTuple):
    """A wait, in seconds, that doubles with each failure in a row."""

    first: float = 1.0
    longest: float = 600.0

    def delay(self, failures: int) -> float:
        return min(self.first * 2.0 ** min(failures - 1, 30), self.longest)

    def due_at(self, retry_at: float, now: float) -> float:
        """A retry further off than the longest wait means that the clock was set back, so it is due now."""
        return retry_at if retry_at <= now + self.longest else now
