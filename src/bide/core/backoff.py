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


def seconds_until(reset: float, now: float) -> float:
    """Servers give a rate limit's reset in Unix milliseconds, in Unix seconds, or as the seconds that are left."""
    if reset > 1e11:
        return reset / 1000 - now
    return reset - now if reset > 1e9 else reset
