"""Jobs that run a command or an agent task, once or again and again."""

import os
from typing import NamedTuple, Protocol

from bide.core import wake_ids
from bide.core.approvals import Subject
from bide.core.caller import Place
from bide.core.errors import BideError, Refusal, TemporaryRefusal
from bide.core.jobs import Job, Schedule
from bide.core.recurrence import next_cron, next_every
from bide.core.states import Outcome
from bide.core.times import local_text, span
from bide.core.wakes import Wake
from bide.policy.gate import refuse_if_denied
from bide.schedule.jobs import Jobs
from bide.sessions import report
from bide.sessions.launch import Launch
from bide.store.database import StoreError
from bide.system import caller_paths

KEPT_RUNS = 10
KEPT_WAKES = 20
_LATE = 5.0
_OUTCOMES: dict[str, Outcome] = {"completed": "elapsed", "error": "error"}


class RunResult(NamedTuple):
    outcome: str  # completed, or how it went wrong
    line: str
    output: str = ""
    exit_code: int | None = None


class AgentTasks(Protocol):
    def start_task(self, text: str, place: Place, model: str, yes: bool, owner: str) -> str:
        """Returns the new conversation's id."""

    def task_result(self, conversation_id: str) -> RunResult | None: ...

    def stop_task(self, conversation_id: str) -> None: ...

    def forget_task(self, conversation_id: str) -> None:
        """Delete its conversation, unless somebody has set that going again."""


def describe(plan: Schedule) -> str:
    if plan.cron:
        return f"cron {plan.cron} ({plan.zone})"
    if plan.every:
        return f"every {span(plan.every)}"
    return f"at {local_text(plan.next_at, plan.zone)}" if plan.next_at else "once"


def next_run(plan: Schedule, anchor: float, after: float) -> float | None:
    if plan.cron:
        return next_cron(plan.cron, plan.zone, after)
    return next_every(anchor, plan.every, after) if plan.every else None


class Schedules:
    def __init__(self, jobs: Jobs, agents: AgentTasks) -> None:
        self._jobs = jobs
        self._store = jobs.store
        self._agents = agents

    async def tick(self, job: Job) -> float | None:
        plan = job.schedule
        if job.pending and plan.current and (result := self._result(plan)):
            self._settle(job, result)
        if job.status != "waiting" or plan.current or plan.next_at is None:
            return None  # the end of a run pokes it
        if plan.next_at > self._jobs.clock.now():
            return plan.next_at
        try:
            started = self._start(job.id, await self._cleared(job))
        except (StoreError, TemporaryRefusal):
            raise
        except BideError as error:
            return self._skip(job.id, f"could not start: {error}")
        if started:
            self._forget_runs(started, keep=KEPT_RUNS)
        return None

    async def run_now(self, job: Job, key: str) -> Job:
        """`key` is stored with the start, so that a request which is repeated starts nothing more."""
        place = await self._cleared(job)
        with self._store.transaction(launches=True):
            self._store.jobs.refresh(job)
            plan = job.schedule
            if plan.current or not job.pending:
                raise Refusal(f"job {plan.name} is running already. `bide logs {job.id[:8]} -f` follows it.")
            plan.runs += 1
            plan.next_at = plan.next_at if plan.cron or plan.every else None
            self._begin_run(job, place, ", on request")
            self._store.job_answers.put(key, [job.id])
        self._forget_runs(job, keep=KEPT_RUNS)
        return job

    def cancel(self, job: Job) -> None:
        """A run in progress is ended, since nobody would hear how it went."""
        with self._store.transaction():
            self._store.jobs.refresh(job)
            if job.pending and self._jobs.end(job, "cancelled"):
                self._cut_short(job)

    def _cut_short(self, job: Job) -> None:
        plan = job.schedule
        if not plan.current:
            return
        result = self._result(plan)  # it may have ended a moment ago
        self._jobs.record(job, "result", f"run {plan.runs} {result.line if result else 'was cut short'}")
        if result:
            return
        if plan.action == "agent":
            self._agents.stop_task(plan.current)
        elif session := self._jobs.sessions.get(plan.current):
            self._jobs.sessions.discard(session)

    def fail(self, job: Job, cause: str) -> None:
        if (fresh := self._store.jobs.get(job.id)) and fresh.pending:
            fresh.schedule.runs += 1
            fresh.schedule.next_at = None
            self._settle(fresh, RunResult("error", f"broke, and will not run again: {cause}"))

    def forget(self, job: Job) -> None:
        """Free what the runs of a job that is being removed have left."""
        self._forget_runs(job, keep=0)

    async def _cleared(self, job: Job) -> Place:
        """Where to run it, if policy still lets it run."""
        assert job.sealed
        place = self._jobs.secrets(job).place
        if job.schedule.action == "run":
            settings = self._jobs.settings.last_good(place.env)
            subject = Subject(kind="command", text=job.schedule.text, cwd=place.cwd, site=settings.tools.local_site)
            await refuse_if_denied(subject, settings, place.env)
        if not await caller_paths.run(place.cwd, os.path.isdir, place.cwd):
            raise Refusal(f"its directory {place.cwd} is gone. Make it again, or cancel the job.")
        return place

    def _take_turn(self, job_id: str) -> tuple[Job, float] | None:
        """The job with one more run counted, and how late that is. None if it was stopped while policy was asked."""
        job, now = self._store.jobs.get(job_id), self._jobs.clock.now()
        if not job or job.status != "waiting" or job.schedule.current or job.schedule.next_at is None:
            return None
        plan = job.schedule
        assert plan.next_at is not None
        if (late := now - plan.next_at) < 0:
            self._jobs.poke(job_id)  # it was put off meanwhile
            return None
        plan.runs += 1
        # From now, so that missed runs merge into this one.
        plan.next_at = next_run(plan, plan.next_at, max(now, plan.next_at))
        return job, late

    def _start(self, job_id: str, place: Place) -> Job | None:
        with self._store.transaction(launches=True):
            if not (turn := self._take_turn(job_id)):
                return None
            job, late = turn
            self._begin_run(job, place, f", {span(late)} late" if late > _LATE else "")
        return job

    def _begin_run(self, job: Job, place: Place, remark: str) -> None:
        plan = job.schedule
        plan.held = ""
        plan.current = plan.latest = self._launch(job, place)
        plan.recent.append(plan.current)
        self._store.jobs.update(job)
        self._jobs.record(job, "run", f"{plan.runs}{remark}")

    def _skip(self, job_id: str, why: str) -> float | None:
        with self._store.transaction():
            if not (turn := self._take_turn(job_id)):
                return None
            self._settle(turn[0], RunResult("error", why))
        return turn[0].schedule.next_at

    def _forget_runs(self, job: Job, *, keep: int) -> None:
        sessions, plan = self._jobs.sessions, job.schedule
        if len(plan.recent) <= keep:
            return
        with self._store.transaction(durable=False):
            while len(plan.recent) > keep:
                run = plan.recent.pop(0)
                if plan.action == "agent":
                    self._agents.forget_task(run)
                elif (session := sessions.get(run)) and session.row.held:
                    # It started something that is meant to live, such as a server. It expires once that has ended.
                    sessions.confirm(session, cursor=None, exit_seen=True, asked=None)
                elif session:
                    sessions.discard(session)
            self._store.jobs.update(job)

    def _launch(self, job: Job, place: Place) -> str:
        plan = job.schedule
        if plan.action == "agent":
            return self._agents.start_task(plan.text, place, plan.model or "", plan.yes, job.owner)
        launch = Launch(
            key=f"run:{job.id}:{plan.runs}",
            owner=job.owner,
            role="internal",
            command=plan.text,
            place=place,
            settings=self._jobs.settings.last_good(place.env),
            timeout=plan.timeout,
            synced=True,
            env={"BIDE_JOB": job.id},
        )
        return self._jobs.sessions.start(launch).id

    def _result(self, plan: Schedule) -> RunResult | None:
        assert plan.current
        if plan.action == "agent":
            return self._agents.task_result(plan.current)
        session = self._jobs.sessions.get(plan.current)
        if not session:
            return RunResult("lost", "ended, and its record has expired")
        if not (ending := session.row.ending):
            return None
        outcome = "failed" if ending.status == "completed" and ending.code else ending.status
        return RunResult(outcome, report.verdict(session), report.tail(session), ending.code)

    def _settle(self, job: Job, result: RunResult) -> None:
        jobs, plan = self._jobs, job.schedule
        repeated = plan.last == result.line
        plan.current, plan.last, plan.last_outcome, plan.held = None, result.line, result.outcome, ""
        last_run = plan.next_at is None
        with self._store.transaction():
            jobs.record(job, "result", f"run {plan.runs} {result.line}")
            if last_run or result.output or result.outcome != "completed":
                self._tell(job, result)
            # The end of an agent's run is told by its conversation.
            if result.outcome == "error" or (plan.notify and plan.action == "run"):
                self._tell_person(job, result, again=repeated)
            self._store.jobs.update(job)
            if last_run:
                job.outcome = _OUTCOMES.get(result.outcome, "failed")
                jobs.end(job, "done")

    def _tell_person(self, job: Job, result: RunResult, *, again: bool) -> None:
        """A job that cannot start is told of once, and not at each try."""
        plan = job.schedule
        if not (again and result.outcome == "error"):
            text = f"Job {plan.name} {result.line.rstrip('.')}\n{result.output}\n`bide logs {job.id[:8]}` shows more."
            self._jobs.tell_person(job, wake_ids.job(job.id, plan.runs), text.replace("\n\n", "\n", 1), result.outcome)

    def _tell(self, job: Job, result: RunResult) -> None:
        plan = job.schedule
        lines = [f"Job {plan.name} ({job.id}), run {plan.runs}, {result.line.rstrip('.')}."]
        plan.dropped = plan.dropped + 1 if self._make_room(job) else 0
        if plan.dropped:
            lines.append(f"Older wakes of this job dropped uncollected: {plan.dropped}. The inbox keeps {KEPT_WAKES}.")
        wake = Wake(
            id=wake_ids.job(job.id, plan.runs),
            owner=job.owner,
            kind="job",
            outcome=result.outcome,
            text="\n".join([*lines, result.output]).strip(),
            at=self._jobs.clock.now(),
            job=job.id,
            exit_code=result.exit_code,
        )
        self._jobs.inbox.post(wake)

    def _make_room(self, job: Job) -> bool:
        """Returns whether a wake had to go uncollected. Good news goes before bad."""
        table, waiting = self._store.wakes, []
        for wake in table.of_runs(job.id):
            if wake.state == "delivered":
                table.delete(wake.id)
            else:
                waiting.append(wake)
        if full := len(waiting) >= KEPT_WAKES:
            table.delete(next((wake for wake in waiting if wake.outcome == "completed"), waiting[0]).id)
        return full
