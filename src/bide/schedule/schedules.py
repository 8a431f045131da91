"""Jobs that run a command or an agent task, once or again and again."""

from typing import NamedTuple, Protocol

from bide.core.caller import Place
from bide.core.conversations import Subject
from bide.core.errors import BideError
from bide.core.jobs import Job, Schedule, Secrets
from bide.core.recurrence import next_cron, next_every
from bide.core.times import local_text, span
from bide.core.wakes import Wake
from bide.policy.gate import refuse_if_denied
from bide.schedule.jobs import Jobs
from bide.sessions import report
from bide.sessions.manager import Launch
from bide.store.database import StoreError

KEPT_RUNS = 10


class RunResult(NamedTuple):
    outcome: str  # completed, or how it went wrong
    line: str
    output: str = ""
    exit_code: int | None = None


class AgentTasks(Protocol):
    def start_task(self, text: str, place: Place, model: str, yes: bool) -> str:
        """Returns the new conversation's id."""

    def task_result(self, conversation_id: str) -> RunResult | None: ...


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
            return None  # the end of the run pokes it
        if plan.next_at > self._jobs.clock.now():
            return plan.next_at
        await self._start(job)
        return None if plan.current else plan.next_at

    def cancel(self, job: Job) -> None:
        """A command that is running is killed, since nobody would hear how it ended."""
        current = job.schedule.current
        if job.pending and self._jobs.end(job, "cancelled") and current:
            session = self._jobs.sessions.get(current)
            if session and not session.row.ending:
                self._jobs.sessions.discard(session)

    def fail(self, job: Job, cause: str) -> None:
        job.schedule.runs += 1
        job.schedule.next_at = None
        self._settle(job, RunResult("error", f"broke, and will not run again: {cause}"))

    async def _start(self, job: Job) -> None:
        jobs, plan = self._jobs, job.schedule
        assert job.sealed and plan.next_at is not None
        now = jobs.clock.now()
        late = now - plan.next_at
        plan.runs += 1
        plan.next_at = next_run(plan, plan.next_at, now)  # from now, so that missed runs merge into this one
        try:
            place = jobs.sealer.unseal(job.sealed, Secrets).place
            if plan.action == "run":
                subject = Subject(kind="command", text=plan.text)
                await refuse_if_denied(subject, jobs.settings.last_good(place.env))
            with self._store.transaction():
                if not (current := self._store.jobs.get(job.id)) or current.status != "waiting":
                    return
                plan.current = plan.latest = self._launch(job, place)
                self._store.jobs.update(job)
                jobs.record(job, "run", f"{plan.runs}" + (f", {span(late)} late" if late > 5 else ""))
        except StoreError:
            raise
        except BideError as error:
            self._settle(job, RunResult("error", f"could not start: {error}"))
        if old := jobs.sessions.for_key(f"run:{job.id}:{plan.runs - KEPT_RUNS}"):
            jobs.sessions.discard(old)

    def _launch(self, job: Job, place: Place) -> str:
        plan = job.schedule
        if plan.action == "agent":
            return self._agents.start_task(plan.text, place, plan.model or "", plan.yes)
        launch = Launch(
            key=f"run:{job.id}:{plan.runs}",
            owner=job.owner,
            role="internal",
            command=plan.text,
            place=place,
            settings=self._jobs.settings.last_good(place.env),
            timeout=plan.timeout,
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
        plan.current, plan.last = None, result.line
        last_run = plan.next_at is None
        with self._store.transaction():
            self._store.jobs.update(job)
            jobs.record(job, "result", f"run {plan.runs} {result.line}")
            if last_run:
                job.outcome = "elapsed" if result.outcome == "completed" else "failed"
                jobs.end(job, "done")
            if last_run or result.output or result.outcome != "completed":
                wake = Wake(
                    id=f"job-{job.id}-{plan.runs}",
                    owner=job.owner,
                    kind="job",
                    outcome=result.outcome,
                    text=f"Job {plan.name} ({job.id}), run {plan.runs}, {result.line}.\n{result.output}".strip(),
                    at=jobs.clock.now(),
                    job=job.id,
                    exit_code=result.exit_code,
                )
                jobs.inbox.post(wake)
