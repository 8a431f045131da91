"""The scheduler of one machine among several. Any of them may tick a job, but some steps need the job's own."""

from bide.core import wake_ids
from bide.core.jobs import Job
from bide.core.states import SUCCESSES, Outcome
from bide.core.wakes import Wake
from bide.schedule.jobs import Jobs
from bide.schedule.parks import Parks
from bide.schedule.scheduler import Scheduler
from bide.schedule.schedules import Schedules

_TRY_MACHINE, _LOOK_FOR_MACHINE = 1.0, 600.0
_ROLL_CALL = 300.0


def _await_machine(jobs: Jobs, job: Job, deadline: float) -> float:
    """When to look again at a job that is waiting for its own machine. That pokes it when it comes back."""
    now = jobs.clock.now()
    if deadline > now and jobs.store.peers.absence(job.machine):
        return min(deadline, now + _LOOK_FOR_MACHINE)
    return now + _TRY_MACHINE


class ClusterParks(Parks):
    def _load(self, job_id: str) -> Job | None:
        """Fail the conditions whose deadlines have come while their machine is gone."""
        job = super()._load(job_id)
        if not job or job.status != "waiting" or self._store.peers.here(job.machine):
            return job
        late = [w for w in job.park.open_watches().values() if w.local and w.deadline <= self._clock.now()]
        if late and (absence := self._store.peers.absence(job.machine)):
            for watch in late:
                watch.verdict, watch.last_at = "error", self._clock.now()
                watch.last = f"only its own machine can check this, and {absence}"
            self._store.jobs.update(job)
        return job

    def _held(self, job: Job) -> dict[int, float]:
        if self._store.peers.here(job.machine):
            return super()._held(job)
        watches = job.park.open_watches().items()
        return {index: _await_machine(self._jobs, job, watch.deadline) for index, watch in watches if watch.local}

    def _finish_later(self, job: Job, outcome: Outcome) -> float | None:
        """A success that runs a command waits for the command's machine, as long as the deadline allows."""
        if self._store.peers.here(job.machine) or not job.park.then or outcome not in SUCCESSES:
            return super()._finish_later(job, outcome)
        if self._clock.now() >= job.park.resume_at and self._store.peers.absence(job.machine):
            return None
        return _await_machine(self._jobs, job, job.park.resume_at)

    async def _obstacle(self, job: Job, outcome: Outcome | None) -> str:
        if self._store.peers.here(job.machine):
            return await super()._obstacle(job, outcome)
        return self._store.peers.absence(job.machine) or ""

    def start_command(self, job_id: str, obstacle: str = "") -> Job | None:
        job = self._store.jobs.get(job_id)
        return super().start_command(job_id, obstacle) if job and self._store.peers.here(job.machine) else None

    async def _clear_up(self, job: Job) -> float | None:
        if self._store.peers.here(job.machine):
            self._stop_probes(job)
            if job.needs_cleanup:
                with self._store.transaction():
                    self._store.jobs.refresh(job)
                    self._release(job)
                    job.needs_cleanup = False
                    self._store.jobs.update(job)
            if job.owes_command:
                self.start_command(job.id, await self._obstacle(job, job.outcome))  # it may have ended elsewhere
        elif job.needs and not job.pending:
            if not (absence := self._store.peers.absence(job.machine)):
                return _await_machine(self._jobs, job, 0)
            self._write_off_command(job, absence)
        return None

    def _write_off_command(self, job: Job, absence: str) -> None:
        with self._store.transaction():
            self._store.jobs.refresh(job)
            if job.owes_command:
                job.park.cause = f"its command may never have started: {absence}"
                job.park.then_owed, job.sealed = False, None
                self._jobs.record(job, "command", job.park.cause)
                self._save(job)
                # Its wake told of success, and may be on its way or long read, so this needs one of its own.
                text, now = f"Park {job.park.token} ended, but {job.park.cause}.", self._clock.now()
                wake = Wake(
                    id=wake_ids.job(job.id, "then"), owner=job.owner, kind="job", outcome="error", text=text, at=now
                )
                self._jobs.inbox.post(wake)


class ClusterSchedules(Schedules):
    async def tick(self, job: Job) -> float | None:
        if not self._store.peers.here(job.machine):
            return self._tick_elsewhere(job)
        if job.needs_cleanup:
            with self._store.transaction():
                self._store.jobs.refresh(job)
                self._cut_short(job)
                job.needs_cleanup = False
                self._store.jobs.update(job)
        due = await super().tick(job)
        self._store.jobs.refresh(job)
        if job.status != "waiting" or not job.schedule.current:
            return due
        # A run is ticked meanwhile too, in case its machine has gone. It may also be over already: its key may have
        # found one that a crash kept off the job's record.
        return self._jobs.clock.now() + (0 if self._result(job.schedule) else _ROLL_CALL)

    def _tick_elsewhere(self, job: Job) -> float | None:
        """Only its own machine can run it. Any other can say that this one is gone."""
        plan, now = job.schedule, self._jobs.clock.now()
        if not (absence := self._store.peers.absence(job.machine)):
            return _await_machine(self._jobs, job, 0) if job.needs else None
        if job.status != "waiting":
            return None
        if plan.current:
            text = f"Job {plan.name} ({job.id}), run {plan.runs}, is out of sight: {absence}. It waits for the machine."
            wake_id = wake_ids.job(job.id, f"{plan.runs}-gone")
            wake = Wake(id=wake_id, owner=job.owner, kind="job", outcome="error", text=text, at=now, job=job.id)
            self._jobs.inbox.post(wake)
            return None
        if plan.next_at is None or plan.next_at > now:
            return plan.next_at
        return self._skip(job.id, f"could not start: {absence}")

    def _cut_short(self, job: Job) -> None:
        if self._store.peers.here(job.machine):
            super()._cut_short(job)

    def _forget_runs(self, job: Job, *, keep: int) -> None:
        if self._store.peers.here(job.machine):
            super()._forget_runs(job, keep=keep)


class ClusterScheduler(Scheduler):
    parks_class = ClusterParks
    schedules_class = ClusterSchedules

    def _recover(self) -> None:
        """A machine that comes back pokes all that is its own, each time that it connects."""

    def _removable(self, job: Job) -> bool:
        """Not while its own machine has yet to clear up after it, and is there to do so."""
        return not job.needs or bool(self._store.peers.absence(job.machine))

    def needs_this_daemon(self, job: Job) -> bool:
        return bool(job.needs)
