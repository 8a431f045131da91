"""The wakes of a repeating park.

Only one is undelivered at a time. Events wait in the park's row meanwhile, and are never added to a wake that has
been posted, since a reader may have it already. So each event is in exactly one wake.
"""

from bide.core import wake_ids
from bide.core.conditions import EveryCondition
from bide.core.crash import crash_point
from bide.core.events import Events
from bide.core.jobs import Job
from bide.core.wakes import Wake
from bide.schedule.jobs import Jobs
from bide.schedule.verdicts import for_person, repeat_text
from bide.store.store import Store

KEPT_WAKES = 20
_UNREAD_SECONDS = 3600.0  # delivery pokes the park, so this is only for a wake that is deleted unread


def latest_wake(store: Store, job: Job) -> Wake | None:
    repeats = job.park.repeats
    return store.wakes.get(wake_ids.repeat(job.id, repeats.wakes)) if repeats and repeats.wakes else None


def wakes_after(store: Store, job: Job, number: int) -> list[Wake]:
    last = job.park.repeats.wakes if job.park.repeats else 0
    numbers = range(max(number, last - KEPT_WAKES) + 1, last + 1)
    return [wake for one in numbers if (wake := store.wakes.get(wake_ids.repeat(job.id, one)))]


def post_if_due(jobs: Jobs, job: Job) -> float | None:
    """Returns when to look again, if events are left waiting."""
    repeats = job.park.repeats
    if not repeats or not repeats.pending.count:
        return None
    # A person who is told of each wake may never collect any.
    if not job.park.notify and (wake := latest_wake(jobs.store, job)) and wake.state != "delivered":
        return jobs.clock.now() + _UNREAD_SECONDS
    if repeats.woke_at <= jobs.clock.now() < repeats.woke_at + repeats.cooldown:
        return repeats.woke_at + repeats.cooldown
    crash_point("before-repeat")
    with jobs.store.transaction():
        jobs.store.jobs.refresh(job)
        if job.pending:
            post(jobs, job)
            jobs.store.jobs.update(job, durable=True)
    crash_point("after-repeat")
    return None


def post(jobs: Jobs, job: Job) -> None:
    """Put the events that are waiting in a wake. Call it inside the transaction that saves the job."""
    park, now = job.park, jobs.clock.now()
    if not (repeats := park.repeats) or not (count := repeats.pending.count):
        return
    repeats.wakes += 1
    wake = Wake(
        id=wake_ids.repeat(job.id, repeats.wakes),
        owner=job.owner,
        kind="park",
        outcome="elapsed" if isinstance(park.watches[0].condition, EveryCondition) else "matched",
        text=repeat_text(job, now),
        at=now,
        token=park.token,
        job=job.id,
        count=count,
    )
    jobs.inbox.post(wake)
    if park.notify:
        jobs.tell_person(job, wake.id, for_person(job, wake), wake.outcome)
    jobs.store.wakes.delete(wake_ids.repeat(job.id, repeats.wakes - KEPT_WAKES))
    jobs.record(job, "wake", f"{count:,} event{'s' * (count != 1)}")
    jobs.store.after_commit(lambda: _announce(jobs, job.id))
    park.note_reported(now)
    park.watches[0].stale = park.watches[0].stale and bool(job.outcome)
    park.watches[0].skipped = False
    repeats.pending, repeats.woke_at = Events(), now
    repeats.events, repeats.notes = repeats.events + count, len(park.notes)


def _announce(jobs: Jobs, job_id: str) -> None:
    jobs.changes.notify(job_id)
