"""Decides when jobs are ticked. What a tick does is none of its business."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Protocol

from bide.core.clock import Clock
from bide.core.tasks import Tasks, log
from bide.schedule.persisting import persist
from bide.store.database import StoreError
from bide.store.store import Store

Tick = Callable[[str], Awaitable[float | None]]

_BATCH = 16  # small, so that callers are served between the batches of a large backlog
_MOST_UNCLAIMED, _QUICK_SECONDS = 128, 0.5
_RETRY_SECONDS = 5.0
_SET_BACK_SECONDS = 2.0


class Driver(Protocol):
    """A job has one tick at a time. One that is armed or poked during its tick gets another."""

    def arm(self, job_id: str, due: float) -> None:
        """Tick the job no later than this. It is called inside the transaction that makes it so."""

    def poke(self, job_id: str) -> None:
        """Tick the job now."""

    async def run(self, tick: Tick) -> None:
        """Tick jobs as they fall due, and again at the time that each tick returns."""


class EmbeddedDriver:
    """One timer over the table of due times.

    A job that is being ticked simply stays due, which costs no write. It is claimed in the store only if its tick
    lasts, or it is armed meanwhile, or there are many such.
    """

    def __init__(self, store: Store, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        self._changed = asyncio.Event()
        self._unclaimed: set[str] = set()

    def arm(self, job_id: str, due: float) -> None:
        self._claim([job_id])
        self._store.jobs.arm(job_id, due)
        self._changed.set()

    def poke(self, job_id: str) -> None:
        self.arm(job_id, 0)

    async def run(self, tick: Tick) -> None:
        tasks = Tasks()
        await persist(self._store.jobs.release_all)
        latest: float | None = None
        try:
            while True:
                try:
                    # Polls keep their pace when the clock is set back, and only a tick can move them.
                    if self._clock.now() < (latest or self._store.jobs.latest_time()) - _SET_BACK_SECONDS:
                        self._store.jobs.arm_all()
                    latest = self._clock.now()
                    due, next_due = self._take_due(latest), self._store.jobs.next_due(latest)
                except StoreError:
                    due, next_due = [], self._clock.now() + _RETRY_SECONDS
                for job_id in due:
                    tasks.spawn(self._tick(tick, job_id))
                if due:
                    asyncio.get_running_loop().call_later(_QUICK_SECONDS, self._claim_slow, due)
                await (asyncio.sleep(0) if due else self._clock.wait(self._changed, next_due))
        finally:
            await tasks.stop()
            self._unclaimed.clear()

    def _take_due(self, now: float) -> list[str]:
        if len(self._unclaimed) > _MOST_UNCLAIMED:
            self._claim(self._unclaimed)
        due = self._store.jobs.due(now, len(self._unclaimed) + _BATCH)
        new = [job_id for job_id in due if job_id not in self._unclaimed][:_BATCH]
        self._unclaimed.update(new)
        return new

    def _claim(self, job_ids: Iterable[str]) -> None:
        if ids := self._unclaimed.intersection(job_ids):
            self._store.jobs.claim(ids)
            self._store.after_commit(lambda: self._unclaimed.difference_update(ids))

    def _claim_slow(self, job_ids: list[str]) -> None:
        with suppress(StoreError):  # they stay due, which is as safe
            self._claim(job_ids)

    async def _tick(self, tick: Tick, job_id: str) -> None:
        try:
            due = await tick(job_id)
        except Exception as error:
            unforeseen = not isinstance(error, StoreError)
            log.error("job %s could not be ticked, and will be tried again: %s", job_id, error, exc_info=unforeseen)
            due = self._clock.now() + _RETRY_SECONDS
        await persist(lambda: self._store.jobs.release(job_id, due))
        self._unclaimed.discard(job_id)
        self._changed.set()
