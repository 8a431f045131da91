"""The time, as something that can be replaced, so that a test can live through two weeks at once."""

import asyncio
import time
from contextlib import suppress

# Timers stand still while a laptop sleeps and know nothing of a changed clock, so no wait is longer than this.
LONGEST_SLEEP = 5.0


class Clock:
    def now(self) -> float:
        return time.time()

    async def wait(self, event: asyncio.Event, until: float | None) -> None:
        """Wait for the event or the time, and clear the event. It may return early, so look again."""
        seconds = None if until is None else min(until - self.now(), LONGEST_SLEEP)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
        event.clear()
