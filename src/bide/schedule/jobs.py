"""What parks and schedules have in common: a row, a due time, a status and an audit trail."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from bide.core import limits
from bide.core.clock import Clock
from bide.core.errors import BideError, Refusal, only_match
from bide.core.jobs import Job, Secrets
from bide.core.settings_file import SettingsFile
from bide.core.tasks import Tasks, Topics
from bide.schedule import environments
from bide.schedule.driver import Driver
from bide.schedule.http import Http
from bide.secrets.sealing import Sealer, SealError
from bide.sessions.manager import Sessions
from bide.store.store import Store
from bide.wakes.inbox import Inbox


def new_job_id() -> str:
    return os.urandom(8).hex()


@dataclass
class Jobs:
    store: Store
    driver: Driver
    clock: Clock
    inbox: Inbox
    sessions: Sessions
    sealer: Sealer
    settings: SettingsFile
    http: Http
    tasks: Tasks = field(default_factory=Tasks)  # stopped with the scheduler
    changes: Topics = field(default_factory=Topics)

    def find(self, name: str, owner: str | None) -> Job:
        """By a schedule's name, or a prefix of a job's id or a park's token."""
        table = self.store.jobs
        named = table.by_name(name, owner)
        matches = [job for job in named if job.pending] or named[:1]
        matches = matches or table.by_id(name.lower(), owner) or table.by_token(name.lower(), owner)
        return only_match(matches, "job", name, "`bide jobs list` shows them.")

    def add(self, job: Job, summary: str, due: float) -> None:
        if self.store.jobs.pending_count() >= limits.PENDING_JOBS:
            raise Refusal(f"{limits.PENDING_JOBS:,} jobs are pending, which is the limit. Cancel some first.")
        self.store.peers.place(job)
        with self.store.transaction():
            environments.share(job, self.store.jobs, self.sealer)
            self.store.jobs.add(job)
            self.record(job, "armed", summary)
            self.driver.arm(job.id, due)

    def secrets(self, job: Job) -> Secrets:
        return environments.secrets_of(job, self.store.jobs, self.sealer)

    def poke(self, job_id: str) -> None:
        self.driver.poke(job_id)
        self.changes.notify(job_id)

    def poke_waiting(self, topic: str) -> None:
        for job_id in self.store.jobs.waiting_for(topic):
            self.poke(job_id)

    def record(self, job: Job, what: str, detail: str = "") -> None:
        self.store.jobs.record(job.id, what, detail[:300], self.clock.now())

    def desktop_for(self, env: dict[str, str]) -> dict[str, str] | None:
        """The environment to show a notification in, unless the settings turn those off."""
        with suppress(BideError):  # the settings may be what the person is to be told of
            return env if self.settings.last_good(env).notify.desktop else None
        return env

    def tell_person(self, job: Job, cause: str, text: str, outcome: str = "needed") -> None:
        """Call it before the job is ended, while it still has the secrets to mask."""
        env: dict[str, str] = {}
        with suppress(SealError):
            env = self.secrets(job).place.env if job.sealed else {}
        desktop = self.desktop_for(env) if env else None
        self.inbox.notifier.tell(cause, text, env=env, desktop=desktop, outcome=outcome)

    def end(self, job: Job, status: Literal["done", "cancelled"]) -> bool:
        """Returns False if it had ended already."""
        job.status, job.ended_at = status, job.ended_at or self.clock.now()
        job.sealed = job.sealed if job.owes_command else None
        for watch in job.park.watches if job.is_park else ():
            watch.baseline = b""
        tick_again = self.store.peers.ended(job)
        with self.store.transaction():
            if moved := self.store.jobs.move(job):
                self.record(job, "outcome" if job.outcome else status, job.outcome or "")
                if tick_again:
                    self.driver.poke(job.id)
        self.changes.notify(job.id)
        return moved

    def set_paused(self, job: Job, paused: bool) -> None:
        with self.store.transaction():
            self.store.jobs.refresh(job)
            if not job.pending:
                raise Refusal(f"job {job.id} is {job.status}, so it cannot be {'paused' if paused else 'resumed'}.")
            job.status = "paused" if paused else "waiting"
            if self.store.jobs.move(job):
                self.record(job, "paused" if paused else "resumed")
                self.poke(job.id)
