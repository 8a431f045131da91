"""A park's life: armed, ticked, and ended in exactly one outcome."""

import asyncio
import copy
from collections.abc import Callable

from bide.core import limits
from bide.core.conversations import Subject
from bide.core.crash import crash_point
from bide.core.errors import BideError, Refusal, only_match
from bide.core.jobs import Event, Job, Process, Secrets, Watch
from bide.core.states import SUCCESSES, Outcome
from bide.core.wakes import Wake
from bide.policy.gate import refuse_if_denied
from bide.schedule.checks import Checks
from bide.schedule.jobs import Jobs
from bide.schedule.verdicts import outcome_of, wake_text
from bide.sessions.manager import Launch
from bide.store.database import StoreError


class Parks:
    def __init__(self, jobs: Jobs, checks: Checks) -> None:
        self._jobs = jobs
        self._checks = checks
        self._store = jobs.store
        self._clock = jobs.clock
        self.on_cancel: Callable[[Job], None] = lambda _: None

    def find(self, prefix: str, owner: str | None) -> Job:
        prefix = prefix.strip().lower()
        matches = self._store.jobs.by_token(prefix, owner)
        if not matches and len(prefix) >= 8:  # the job's id is printed beside the token, and easily taken for it
            matches = [job for job in self._store.jobs.by_id(prefix, owner) if job.is_park]
        return only_match(matches, "token", prefix, "`bide parked` lists the parks.")

    def add(self, job: Job) -> None:
        watches = job.park.watches
        processes = [watch.condition for watch in watches if isinstance(watch.condition, Process)]
        with self._store.transaction():
            self._jobs.add(job, job.park.summary, 0 if processes else min(watch.due_at for watch in watches))
            for condition in processes:
                if condition.own:
                    self._store.wakes.delete(f"exec-{condition.session_id}-exit")

    async def tick(self, job_id: str) -> float | None:
        """Check whatever is due, and end the park as soon as its outcome is plain.

        Conditions are checked side by side, so that a slow probe of one does not make another late.
        """
        checking: dict[int, asyncio.Task[None]] = {}
        alone = asyncio.Lock()
        stirred = True
        with self._jobs.changes.listen(job_id) as poked:
            try:
                while (job := self._store.jobs.get(job_id)) and job.status == "waiting":
                    if outcome := outcome_of(job.park):
                        await self.finish(job, outcome)
                        break
                    idle = {i: w for i, w in enumerate(job.park.watches) if i not in checking and not w.verdict}
                    for index, watch in list(idle.items()):
                        if self._checks.wanted(watch) and (stirred or watch.due_at <= self._clock.now()):
                            checking[index] = asyncio.create_task(self._check(job, index, idle.pop(index), alone))
                    due = min((watch.due_at for watch in idle.values()), default=None)
                    if not checking:
                        return due
                    pause = asyncio.create_task(self._clock.wait(poked, due))
                    try:
                        await asyncio.wait([pause, *checking.values()], return_when=asyncio.FIRST_COMPLETED)
                    finally:
                        pause.cancel()
                    stirred = pause.done() and not pause.cancelled()
                    for index in [index for index, task in checking.items() if task.done()]:
                        checking.pop(index).result()
            finally:
                for task in checking.values():
                    task.cancel()
                await asyncio.gather(*checking.values(), return_exceptions=True)
        if job and job.status != "waiting":
            self._checks.stop(job)
        return None

    async def _check(self, job: Job, index: int, before: Watch, alone: asyncio.Lock) -> None:
        watch = copy.deepcopy(before)
        try:
            await self._checks.check(job, index, watch, alone)
        except StoreError:
            raise
        except BideError as error:
            watch.verdict, watch.last = "error", str(error)
        with self._store.transaction(durable=False):
            # Notes and signals may have come meanwhile, so only this watch is written back.
            if (current := self._store.jobs.get(job.id)) and current.pending:
                watch.signals += current.park.watches[index].signals[len(before.signals) :]
                current.park.watches[index] = watch
                self._store.jobs.update(current)
                if watch.probes > before.probes:
                    self._jobs.record(job, "probe", watch.last.partition("\n")[0])

    async def finish(self, job: Job, outcome: Outcome, cause: str = "") -> Job:
        """Write the outcome, its wake and the start of its command together, unless it has ended already."""
        try:
            then = await self._prepare_then(job) if job.pending and outcome in SUCCESSES else None
            return self._finish(job, outcome, cause, then)
        except StoreError:
            raise
        except BideError as error:
            return self._finish(job, "error", f"it was {outcome}, but its command cannot run: {error}", None)

    def _finish(self, job: Job, outcome: Outcome, cause: str, then: Callable[[Job], Launch] | None) -> Job:
        crash_point("before-outcome")
        with self._store.transaction():
            current = self._store.jobs.get(job.id)
            if not current or not current.pending:
                return current or job
            job = current
            job.outcome, job.ended_at, job.park.cause = outcome, self._clock.now(), cause
            if then:
                job.park.then_session = self._jobs.sessions.start(then(job)).id
            if self._jobs.end(job, "done"):
                self._jobs.inbox.post(_wake(job))
        crash_point("after-outcome")
        self._checks.stop(job)
        return job

    async def _prepare_then(self, job: Job) -> Callable[[Job], Launch] | None:
        command = job.park.then
        if not command or not job.sealed:
            return None
        place = self._jobs.sealer.unseal(job.sealed, Secrets).place
        settings = self._jobs.settings.last_good(place.env)
        await refuse_if_denied(Subject(kind="command", text=command), settings)

        def launch(ended: Job) -> Launch:
            text = wake_text(ended).replace("\0", "")
            return Launch(
                key=f"then:{job.id}",
                owner=job.owner,
                role="background",
                command=command,
                place=place,
                settings=settings,
                timeout=0,
                env={"BIDE_TOKEN": job.park.token, "BIDE_OUTCOME": str(ended.outcome), "BIDE_WAKE": text[:30_000]},
                feed=text + "\n",
            )

        return launch

    def cancel(self, job: Job) -> Job:
        with self._store.transaction():
            if job.pending and self._jobs.end(job, "cancelled"):
                self.on_cancel(job)
        self._checks.stop(job)
        return job

    def add_note(self, job: Job, text: str, key: str) -> None:
        park, wake = job.park, self._store.wakes.get(f"park-{job.id}")
        if key == park.note_key:
            return
        if not job.pending and (not wake or wake.state == "delivered"):
            raise Refusal(f"park {park.token[:8]} is over, so the note would reach nobody.")
        if not text.strip() or len(text) > limits.NOTE_CHARS or len(park.notes) >= limits.NOTES:
            raise Refusal(f"a park takes {limits.NOTES} notes of 1 to {limits.NOTE_CHARS} characters.")
        park.notes.append(text)
        park.note_key = key
        with self._store.transaction():
            self._store.jobs.update(job)
            self._jobs.record(job, "note", text[:200])
            if wake:
                wake.text = wake_text(job)
                self._store.wakes.update(wake, self._clock.now())

    def signal(self, name: str, text: str, owner: str | None) -> list[Job]:
        """Returns the parks that were waiting for it."""
        found = (self._store.jobs.get(job_id) for job_id in self._store.jobs.waiting_for(f"event:{name}"))
        jobs = [job for job in found if job and owner in (None, job.owner)]
        with self._store.transaction():
            for job in jobs:
                for watch in job.park.watches:
                    if isinstance(watch.condition, Event) and watch.condition.name == name and not watch.verdict:
                        watch.signals.append(text)
                self._store.jobs.update(job)
                self._jobs.record(job, "signal", name)
                self._jobs.poke(job.id)
        return jobs


def _wake(job: Job) -> Wake:
    assert job.outcome and job.ended_at is not None
    return Wake(
        id=f"park-{job.id}",
        owner=job.owner,
        kind="park",
        outcome=job.outcome,
        text=wake_text(job),
        at=job.ended_at,
        token=job.park.token,
        job=job.id,
    )
