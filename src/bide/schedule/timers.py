"""Ends in one transaction the plain timers that fall due together, which would otherwise each wait for the disk."""

import asyncio
from contextlib import suppress

from bide.core.conditions import TimerCondition
from bide.core.crash import crash_point
from bide.core.jobs import Job
from bide.schedule.jobs import Jobs
from bide.schedule.parks import Parks


class DueTimers:
    def __init__(self, jobs: Jobs, parks: Parks) -> None:
        self._jobs = jobs
        self._parks = parks
        self._gathered: list[str] = []

    async def end_early(self, job: Job) -> None:
        """Before a park's tick, which then has nothing to do if it was one of these."""
        if not self._has_elapsed(job):
            return
        self._gathered.append(job.id)
        await asyncio.sleep(0)  # for the other ticks that began with this one
        job_ids, self._gathered = self._gathered, []
        if len(job_ids) > 1:
            crash_point("before-outcome")
            with suppress(Exception):  # each one's own tick meets the trouble again, and deals with it
                self._end(job_ids)
            crash_point("after-outcome")

    def _end(self, job_ids: list[str]) -> None:
        with self._jobs.store.transaction():
            for job in filter(None, map(self._jobs.store.jobs.get, job_ids)):
                if self._has_elapsed(job):
                    job.park.watches[0].verdict = "elapsed"
                    self._parks.record_outcome(job, "elapsed")

    def _has_elapsed(self, job: Job) -> bool:
        if not job.is_park or job.status != "waiting" or job.park.then or job.machine:
            return False
        watch, *others = job.park.watches
        if others or watch.verdict or not isinstance(watch.condition, TimerCondition) or job.park.mode == "all":
            return False
        return watch.condition.at <= min(watch.deadline, self._jobs.clock.now())
