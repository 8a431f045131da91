"""Trouble that passes, and so must not end a job: broken settings, a half-installed bide, a mount that hangs."""

import hashlib
import importlib

from bide.core import limits
from bide.core.errors import TemporaryRefusal
from bide.core.jobs import Job
from bide.holder.record import SHORTAGES
from bide.schedule.jobs import Jobs

RETRY_SECONDS = 5.0


def trouble_of(error: Exception) -> str:
    """What to tell the person, if this error may pass. Otherwise nothing."""
    if isinstance(error, ImportError):
        importlib.invalidate_caches()
        return f"a part of bide cannot be loaded ({error}). Install it again."
    if isinstance(error, OSError) and error.errno in SHORTAGES:
        return f"the machine is short of files, processes or memory ({error.strerror})."
    return str(error) if isinstance(error, TemporaryRefusal) else ""


def has_lasted_too_long(deadline: float, now: float) -> bool:
    return now > deadline + limits.DAY


def hold(jobs: Jobs, job_id: str, trouble: str) -> float:
    """For a job that cannot take its next step. Returns when to try again."""
    with jobs.store.transaction(durable=False):
        if (job := jobs.store.jobs.get(job_id)) and job.plan.held != trouble:
            job.plan.held = trouble
            jobs.store.jobs.update(job)
            announce(jobs, job, trouble)
    return jobs.clock.now() + RETRY_SECONDS


def announce(jobs: Jobs, job: Job, trouble: str) -> None:
    """The person hears of each trouble once a day, however many jobs it holds."""
    jobs.record(job, "held", trouble)
    cause = hashlib.sha256(ascii((trouble, jobs.clock.now() // limits.DAY)).encode()).hexdigest()[:16]
    text = f"Work is held up\n{trouble}\nIt goes on once that is mended. `bide status` shows what is waiting."
    jobs.tell_person(job, f"held-{cause}", text)
