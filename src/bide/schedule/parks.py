"""A park's life: armed, ticked, and ended in exactly one outcome."""

import asyncio
import os
from collections.abc import Callable, Iterable
from contextlib import suppress

from bide.core import codec, limits, wake_ids
from bide.core.approvals import Subject
from bide.core.conditions import EventCondition, PolledCondition
from bide.core.crash import crash_point
from bide.core.errors import BideError, Refusal, TemporaryRefusal, Unresponsive, only_match
from bide.core.events import Events
from bide.core.jobs import Job, Watch
from bide.core.states import SUCCESSES, Author, Outcome
from bide.core.wakes import Wake
from bide.policy.gate import refuse_if_denied
from bide.schedule import holding, repeats
from bide.schedule.conditions import KINDS
from bide.schedule.conditions.base import AnyKind, Check
from bide.schedule.jobs import Jobs
from bide.schedule.verdicts import for_person, wake_text
from bide.sessions.launch import Launch
from bide.store.database import StoreError
from bide.system import caller_paths

_WAKE_CHARS = 30_000  # at four bytes each, within what Linux allows one variable
_BASELINE_SECONDS = 10.0


class Parks:
    def __init__(self, jobs: Jobs, on_cancel: Callable[[str], None]) -> None:
        self._jobs = jobs
        self._kinds = {kind.stored: kind(jobs) for kind in KINDS.values()}
        self._store = jobs.store
        self._clock = jobs.clock
        self._on_cancel = on_cancel

    def kind(self, watch: Watch) -> AnyKind:
        return self._kinds[type(watch.condition)]

    def find(self, prefix: str, owner: str | None) -> Job:
        prefix = prefix.strip().lower()
        matches = self._store.jobs.by_token(prefix, owner)
        if not matches and len(prefix) >= 8:  # the job's id is printed beside the token, and easily taken for it
            matches = [job for job in self._store.jobs.by_id(prefix, owner) if job.is_park]
        return only_match(matches, "token", prefix, "`bide parked` lists the parks.")

    def add(self, job: Job) -> None:
        due = min(0 if self.kind(watch).checked_when_poked else watch.due_at for watch in job.park.watches)
        with self._store.transaction():
            self._jobs.add(job, job.park.summary, due)
            for watch in job.park.watches:
                self.kind(watch).armed(watch.condition)

    async def take_baselines(self, job: Job) -> Job:
        """Wait briefly for the probes that later ones are compared with, so that what comes next counts as new."""
        waiting = [
            index for index, watch in enumerate(job.park.watches) if self.kind(watch).needs_baseline(watch.condition)
        ]
        with suppress(TimeoutError):
            async with asyncio.timeout(_BASELINE_SECONDS):
                while job.status == "waiting" and not all(job.park.watches[index].probes for index in waiting):
                    await asyncio.sleep(0.02)  # another machine may be the one that probes
                    self._store.jobs.refresh(job)
        return job

    async def tick(self, job_id: str) -> float | None:
        """Check whatever is due, and end the park as soon as its outcome is plain.

        Conditions are checked side by side, so that a slow probe of one does not make another late.
        """
        checking: dict[int, asyncio.Task[None]] = {}
        checked: set[int] = set()  # since the last poke
        with self._jobs.changes.listen(job_id) as poked:
            try:
                while (job := self._load(job_id)) and job.status == "waiting":
                    if outcome := job.park.verdict():
                        if (later := self._finish_later(job, outcome)) is not None:
                            return later
                        job = await self.finish(job, outcome)
                        break
                    cooled = repeats.post_if_due(self._jobs, job)
                    watches, held = job.park.open_watches(), self._held(job)
                    for index in checking.keys() - watches.keys():
                        checking[index].cancel()
                        self.kind(job.park.watches[index]).stop(job, index)
                    idle = {index: watch for index, watch in watches.items() if index not in (*checking, *held)}
                    self._keep_pace(job, idle.values())
                    for index, watch in list(idle.items()):
                        news = watch.signals or (index not in checked and self.kind(watch).checked_when_poked)
                        if news or watch.due_at <= self._clock.now():
                            checked.add(index)
                            checking[index] = asyncio.create_task(self._check(job, index, idle.pop(index)))
                    times = [*(watch.due_at for watch in idle.values()), *held.values()]
                    due = min(times if cooled is None else [*times, cooled], default=None)
                    if not checking:
                        return due
                    if await self._poked_before(checking.values(), poked, due):
                        checked.clear()
                    for index in [index for index, task in checking.items() if task.done()]:
                        if not (task := checking.pop(index)).cancelled():
                            task.result()
            finally:
                for task in checking.values():
                    task.cancel()
                await asyncio.gather(*checking.values(), return_exceptions=True)
        return await self._clear_up(job) if job else None

    def _load(self, job_id: str) -> Job | None:
        return self._store.jobs.get(job_id)

    def _held(self, job: Job) -> dict[int, float]:
        """The conditions that cannot be checked now, by index, each with the time to look again."""
        return {}

    def _finish_later(self, job: Job, outcome: Outcome) -> float | None:
        """When to look again, if the park cannot end yet."""
        return None

    async def _clear_up(self, job: Job) -> float | None:
        """For a park that is paused or over."""
        self._stop_probes(job)
        if job.owes_command:
            self.start_command(job.id)
        return None

    # Checking and ending

    async def _poked_before(
        self, checks: Iterable["asyncio.Task[None]"], poked: asyncio.Event, due: float | None
    ) -> bool:
        """Wait for a check to end, a poke or the due time. Returns False if it was only the first."""
        pause = asyncio.create_task(self._clock.wait(poked, due))
        try:
            await asyncio.wait([pause, *checks], return_when=asyncio.FIRST_COMPLETED)
            return pause.done()
        finally:
            pause.cancel()

    def _keep_pace(self, job: Job, watches: Iterable[Watch]) -> None:
        """A clock that is set back leaves the next probe more than an interval away."""
        for watch in watches:
            if isinstance(watch.condition, PolledCondition):
                latest = max(self._clock.now() + watch.condition.interval, watch.not_before)
                if watch.due_at > latest:
                    watch.due_at = latest
                    self._store.jobs.update(job)

    async def _check(self, job: Job, index: int, before: Watch) -> None:
        watch, events = codec.copy(before), Events()
        watch.held = ""
        # A polled condition decides for itself which probe is its last.
        expired = self._clock.now() >= watch.deadline and not isinstance(watch.condition, PolledCondition)
        try:
            await self.kind(watch).check(watch.condition, Check(job, index, watch, events))
            if expired and not watch.verdict:
                watch.verdict = "timeout"
        except StoreError:
            raise
        except (BideError, ImportError, OSError) as error:
            if trouble := holding.trouble_of(error):
                watch, events = self._put_off(before, trouble, hung=isinstance(error, Unresponsive)), Events()
            elif isinstance(error, BideError):
                watch.verdict, watch.last, watch.last_at = "error", str(error), self._clock.now()
            else:
                raise
        with self._store.transaction(durable=False):
            # Notes and signals may have come meanwhile, so only this watch is written back.
            current = self._store.jobs.get(job.id)
            if current and current.pending and index in current.park.open_watches():
                watch.signals += current.park.watches[index].signals[len(before.signals) :]
                current.park.watches[index], current.park.held = watch, ""
                if current.park.repeats:
                    current.park.repeats.pending.merge(events)
                self._store.jobs.update(current)
                if watch.problem and not before.problem and not watch.verdict:
                    text = f"A park cannot work\nPark {job.park.token[:8]} on {job.park.summary}: {watch.problem}"
                    self._jobs.tell_person(job, f"park-{job.id}-probe{watch.probes}", f"{text}\nIt keeps trying.")
                if watch.held and watch.held != before.held:
                    holding.announce(self._jobs, current, watch.held)
                if watch.probes > before.probes:
                    self._jobs.record(job, "probe", watch.last.partition("\n")[0])

    def _put_off(self, before: Watch, trouble: str, *, hung: bool) -> Watch:
        """A path that hangs is like a probe that does, and keeps the deadline. Other trouble holds the park past it."""
        watch, now = codec.copy(before), self._clock.now()
        watch.held, watch.last, watch.last_at = trouble, f"not checked: {trouble}", now
        watch.due_at = now + holding.RETRY_SECONDS
        if hung and now >= watch.deadline:
            watch.verdict = "timeout"
        elif holding.has_lasted_too_long(watch.deadline, now) and before.held:
            watch.verdict = "error"
        return watch

    async def finish(self, job: Job, outcome: Outcome, cause: str = "") -> Job:
        """Write the outcome and its wake together, unless it has ended already, and then start its command."""
        if job.pending and job.park.then and outcome in SUCCESSES and (obstacle := await self._obstacle(job, outcome)):
            outcome, cause = "error", f"it was {outcome}, but its command cannot run: {obstacle}"
        runs = job.pending and bool(job.park.command_after(outcome))
        if runs and outcome not in SUCCESSES and (obstacle := await self._obstacle(job, outcome)):
            runs, cause = False, f"{cause}; its --else command cannot run: {obstacle}".removeprefix("; ")
        crash_point("before-outcome")
        with self._store.transaction():
            current = self._store.jobs.get(job.id)
            if not current or not current.pending:
                return current or job
            job = current
            self.record_outcome(job, outcome, cause, runs=runs)
        crash_point("after-outcome")
        self._stop_probes(job)
        return (self.start_command(job.id) if job.owes_command else None) or job

    def record_outcome(self, job: Job, outcome: Outcome, cause: str = "", *, runs: bool = False) -> None:
        """Call it inside the transaction that read the job. `runs` is whether it now owes its command."""
        park = job.park
        job.outcome, job.ended_at, park.cause = outcome, self._clock.now(), cause
        park.then_owed = runs
        repeats.post(self._jobs, job)
        park.note_reported(job.ended_at)
        for watch in park.watches:
            self.kind(watch).restate(watch.condition, watch)
        wake = _wake(job)
        # A model that is woken by an error can tell the person itself.
        if park.notify or (outcome == "error" and not self._store.wakes.reach_a_model(job.owner)):
            self._jobs.tell_person(job, wake.id, for_person(job, wake), outcome)
        if self._jobs.end(job, "done"):
            self._jobs.inbox.post(wake)
        if park.then_owed:
            self._jobs.poke(job.id)  # in case the store fails in the next step

    async def _obstacle(self, job: Job, outcome: Outcome | None) -> str:
        """Why its command cannot run now, if it cannot."""
        try:
            launch = self._launch(job, outcome, "")
            place = launch.place
            self._jobs.sessions.contexts.placing(place.context)
            if not await caller_paths.run(place.cwd, os.path.isdir, place.cwd):
                raise Refusal(f"its directory {place.cwd} is gone")
            subject = Subject(kind="command", text=launch.command, cwd=place.cwd, site=launch.site_name)
            await refuse_if_denied(subject, launch.settings, place.env)
        except StoreError:
            raise
        except TemporaryRefusal as trouble:
            if job.park.held and holding.has_lasted_too_long(job.park.resume_at, self._clock.now()):
                return str(trouble)
            raise
        except BideError as error:
            return str(error)
        return ""

    def start_command(self, job_id: str, obstacle: str = "") -> Job | None:
        """Start the command that an ended park owes, if it does."""
        with self._store.transaction(launches=True):
            job = self._store.jobs.get(job_id)
            if not job or not job.owes_command:
                return None
            park = job.park
            try:
                if obstacle:
                    raise Refusal(obstacle)
                park.then_session = self._jobs.sessions.start(self._launch(job, job.outcome, wake_text(job))).id
            except (StoreError, TemporaryRefusal):
                raise
            except BideError as error:
                park.cause = f"its command could not be started: {error}"
            park.then_owed, job.sealed = False, None
            self._jobs.record(job, "command", park.cause or f"started as session {park.then_session}")
            self._save(job)
        self._jobs.changes.notify(job.id)
        return job

    def _launch(self, job: Job, outcome: Outcome | None, text: str) -> Launch:
        command = job.park.command_after(outcome)
        assert job.sealed and command
        place = self._jobs.secrets(job).place
        text = text.replace("\0", "").encode(errors="replace").decode()
        return Launch(
            key=f"then:{job.id}",
            owner=job.owner,
            role="background",
            command=command,
            place=place,
            settings=self._jobs.settings.last_good(place.env),
            timeout=0,
            env={"BIDE_TOKEN": job.park.token, "BIDE_OUTCOME": str(job.outcome), "BIDE_WAKE": text[:_WAKE_CHARS]},
            feed=text + "\n",
            tell_person=job.park.notify,
        )

    def _save(self, job: Job) -> None:
        """Store a change, and put it in the wake too if that has yet to be delivered."""
        self._store.jobs.update(job)
        if wake := self._store.wakes.get(wake_ids.park(job.id)):
            wake.text = wake_text(job)
            self._store.wakes.update(wake, self._clock.now())

    def cancel(self, job: Job) -> Job:
        with self._store.transaction():
            self._store.jobs.refresh(job)
            if job.pending and self._jobs.end(job, "cancelled"):
                self._release(job)
                self._on_cancel(job.owner)
        self._stop_probes(job)
        return job

    def _release(self, job: Job) -> None:
        for watch in job.park.watches:
            self.kind(watch).release(watch.condition, told=bool(job.outcome) and watch.verdict in ("matched", "failed"))

    def _stop_probes(self, job: Job) -> None:
        for index, watch in enumerate(job.park.watches):
            self.kind(watch).stop(job, index)

    def add_note(self, job: Job, text: str, author: Author, key: str) -> None:
        with self._store.transaction():
            self._store.jobs.refresh(job)
            self._add_note(job, text, author, key)

    def _add_note(self, job: Job, text: str, author: Author, key: str) -> None:
        park, wake = job.park, self._store.wakes.get(wake_ids.park(job.id))
        if key == park.note_key:
            return
        if not job.pending and (not wake or wake.state == "delivered"):
            raise Refusal(f"park {park.token[:8]} is over, so the note would reach nobody.")
        if not text.strip():
            raise Refusal("the note is empty. Give the text that should arrive with the wake.")
        if len(text) > limits.NOTE_CHARS:
            raise Refusal(f"the note is {len(text)} characters, over the limit of {limits.NOTE_CHARS}. Shorten it.")
        if len(park.notes) >= limits.NOTES:
            raise Refusal(f"park {park.token[:8]} has {limits.NOTES} notes, which is the limit. Resume it instead.")
        park.authors[len(park.notes)] = author
        park.notes.append(text)
        park.note_key = key
        self._jobs.record(job, "note", text[:200])
        self._save(job)

    def signal(self, name: str, text: str, owner: str | None) -> list[Job]:
        """Returns the parks that were waiting for it."""
        with self._store.transaction():
            found = map(self._store.jobs.get, self._store.jobs.waiting_for(f"event:{name}"))
            jobs = [job for job in found if job and job.pending and owner in (None, job.owner)]
            for job in jobs:
                for watch in job.park.open_watches().values():
                    if isinstance(watch.condition, EventCondition) and watch.condition.name == name:
                        watch.signals.append(text)
                self._store.jobs.update(job)
                self._jobs.record(job, "signal", name)
                self._jobs.poke(job.id)
        return jobs


def _wake(job: Job) -> Wake:
    assert job.outcome and job.ended_at is not None
    return Wake(
        id=wake_ids.park(job.id),
        owner=job.owner,
        kind="park",
        outcome=job.outcome,
        text=wake_text(job),
        at=job.ended_at,
        token=job.park.token,
        job=job.id,
    )
