"""The scheduler: `tick` for the driver, and what people do to jobs of either kind."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from bide.core import limits, wake_ids
from bide.core.errors import TemporaryRefusal
from bide.core.jobs import Job
from bide.core.tasks import log
from bide.schedule import holding
from bide.schedule.jobs import Jobs
from bide.schedule.parks import Parks
from bide.schedule.persisting import persist
from bide.schedule.schedules import AgentTasks, Schedules
from bide.schedule.timers import DueTimers
from bide.store.database import StoreError


class Scheduler:
    parks_class = Parks
    schedules_class = Schedules

    def __init__(self, jobs: Jobs, agents: AgentTasks, on_cancel: Callable[[str], None]) -> None:
        """`on_cancel` is given the owner of each park that is cancelled."""
        self.jobs = jobs
        self._store = jobs.store
        self.parks = self.parks_class(jobs, on_cancel)
        self.schedules = self.schedules_class(jobs, agents)
        self._timers = DueTimers(jobs, self.parks)

    async def run(self) -> None:
        try:
            await persist(self._recover)
            await self.jobs.driver.run(self.tick)
        finally:
            await self.jobs.tasks.stop()

    def _recover(self) -> None:
        for job_id in self._store.jobs.waiting_for("then"):
            with suppress(StoreError, TemporaryRefusal):  # its tick tries again
                self.parks.start_command(job_id)
        # Only a running daemon listens to output and to folders, so parks on those must look again.
        for job_id in self._store.jobs.waiting_for_any("exit:") + self._store.jobs.waiting_for("files"):
            self.jobs.poke(job_id)

    async def tick(self, job_id: str) -> float | None:
        """Do whatever the job needs now, and return when it next needs anything. Safe to repeat at any time."""
        if not (job := self._store.jobs.get(job_id)):
            return None
        await self._timers.end_early(job)
        try:
            return await (self.parks.tick(job_id) if job.is_park else self.schedules.tick(job))
        except StoreError:
            raise
        except Exception as error:
            if trouble := holding.trouble_of(error):
                return holding.hold(self.jobs, job_id, trouble)
            log.exception("job %s broke", job_id)
            cause = f"{type(error).__name__}: {error}"
            if job.is_park:
                await self.parks.finish(job, "error", cause)
            else:
                self.schedules.fail(job, cause)
            return None

    def cancel(self, job: Job) -> None:
        if job.is_park:
            self.parks.cancel(job)
        else:
            self.schedules.cancel(job)

    async def each(self, owner: str | None) -> AsyncIterator[Job]:
        """Every job, oldest first, letting other work run in between."""
        after = 0
        while True:
            page, after = self._store.jobs.page(owner, after)
            if not page:
                return
            for job in page:
                yield job
            await asyncio.sleep(0)

    async def prune(self, owner: str | None, *, age: float = 0, parks_only: bool) -> list[Job]:
        """Forget the jobs that are over, apart from parks whose wakes have not arrived."""
        removed = []
        async for job in self.each(owner):
            wake = self._store.wakes.get(wake_ids.park(job.id))
            over = job.ended_at is not None and (not age or job.ended_at <= self.jobs.clock.now() - age)
            if (
                over
                and self._removable(job)
                and (job.is_park or not parks_only)
                and (not wake or wake.state == "delivered")
            ):
                self._store.jobs.delete(job.id)
                if not job.is_park:
                    self.schedules.forget(job)
                removed.append(job)
        return removed

    async def collect(self, owner: str | None, age: float) -> tuple[list[Job], list[Job]]:
        """Remove the parks older than `age`, cancelling those that wait. Returns the cancelled and the rest."""
        cancelled: list[Job] = []
        finished: list[Job] = []
        async for job in self.each(owner):
            if job.is_park and job.created_at <= self.jobs.clock.now() - age:
                (cancelled if job.pending else finished).append(job)
                self.parks.cancel(job)
                if self._removable(job):
                    self._store.jobs.delete(job.id)
        return cancelled, finished

    def _removable(self, job: Job) -> bool:
        """For a job that is over."""
        return True

    def needs_this_daemon(self, job: Job) -> bool:
        return True

    def expire(self) -> None:
        before = self.jobs.clock.now() - limits.KEEP_UNREAD_SECONDS
        for job in self._store.jobs.ended_before(before):
            self._store.jobs.delete(job.id)
        self._store.wakes.forget_delivered(before)
