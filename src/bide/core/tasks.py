"""Small asyncio tools that the services share."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any

log = logging.getLogger("bide")


class Tasks:
    """Background tasks that are kept from the collector, logged if they break, and stopped together."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def spawn(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    async def stop(self) -> None:
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)

    def _finished(self, task: "asyncio.Task[None]") -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("a background task broke", exc_info=error)


class Topics:
    """Tells those who wait on a name that something about it has changed."""

    def __init__(self) -> None:
        self._events: dict[str | None, set[asyncio.Event]] = {}
        self.count = 0  # of notifications so far

    @contextmanager
    def listen(self, name: str | None, event: asyncio.Event | None = None) -> Iterator[asyncio.Event]:
        """None is every name. One `event` can listen to several `Topics`."""
        event = event or asyncio.Event()
        self._events.setdefault(name, set()).add(event)
        try:
            yield event
        finally:
            self._events[name].discard(event)
            if not self._events[name]:
                del self._events[name]

    def notify(self, name: str | None) -> bool:
        """Returns whether anybody was listening for that name."""
        self.count += 1
        for event in (*self._events.get(name, ()), *self._events.get(None, ())):
            event.set()
        return name in self._events

    def notify_all(self) -> None:
        for name in self._events:
            self.notify(name)

    async def until(self, name: str, condition: Callable[[], object], seconds: float | None) -> bool:
        """Wait for a condition that is looked at whenever the name is notified. Returns whether it holds."""
        with self.listen(name) as event, suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    await event.wait()
                    event.clear()
        return bool(condition())
