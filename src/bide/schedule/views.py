"""Jobs as callers see them."""

from bide.core import wake_ids
from bide.core.conditions import EveryCondition, PolledCondition
from bide.core.jobs import Job, TrailEntry
from bide.core.times import rfc3339
from bide.protocol.job_ops import ConditionView, JobView, TrailView
from bide.schedule import conditions, repeats
from bide.schedule.schedules import describe
from bide.secrets.masking import Masker
from bide.store.store import Store
from bide.wakes.views import delivery_view


def _time(at: float | None) -> str | None:
    return None if at is None else rfc3339(at)


def _masked(command: str) -> str:
    return Masker.of(command=command).text(command)


def job_view(job: Job, store: Store) -> JobView:
    view: JobView = {
        "job": job.id,
        "kind": "park" if job.is_park else "schedule",
        "owner": job.owner,
        "status": job.status,
        "outcome": job.outcome,
        "createdAt": rfc3339(job.created_at),
        "endedAt": _time(job.ended_at),
    }
    if not job.is_park:
        plan = job.schedule
        wake = store.wakes.telling(job.id)
        view[plan.action] = _masked(plan.text)
        return view | {
            "name": plan.name,
            "summary": describe(plan),
            "zone": plan.zone,
            "nextAt": _time(plan.next_at if job.pending else None),
            "runs": plan.runs,
            "running": bool(plan.current) and job.pending,
            "lastResult": plan.last or None,
            "needsYou": (job.pending and plan.held) or None,
            "lastOutcome": plan.last_outcome or None,
            "delivery": delivery_view(wake) if wake else None,
        }
    park = job.park
    wake = repeats.latest_wake(store, job) if job.pending else store.wakes.get(wake_ids.park(job.id))
    latest = max(park.watches, key=lambda watch: watch.last_at or 0)
    probes_due = [w.due_at for w in park.watches if isinstance(w.condition, PolledCondition) and not w.verdict]
    return view | {
        "token": park.token,
        "mode": park.mode,
        "summary": park.summary,
        "note": park.note,
        "notes": park.notes,
        "noteAuthors": [author for author, _ in park.authored_notes()],
        "conditions": _conditions(job),
        "resumeAt": rfc3339(park.resume_at),
        "nextAt": _time(latest.turn_at if job.pending and isinstance(latest.condition, EveryCondition) else None),
        "probes": sum(watch.probes for watch in park.watches),
        "lastProbe": park.cause or latest.last or None,
        "lastProbeAt": _time(latest.last_at),
        "nextProbeAt": _time(min(probes_due, default=None) if job.status == "waiting" else None),
        "then": park.then and _masked(park.then),
        "otherwise": park.otherwise and _masked(park.otherwise),
        "repeat": bool(park.repeats),
        "wakes": park.repeats.wakes if park.repeats else 0,
        "needsYou": (job.pending and park.problem()) or None,
        "thenSessionId": park.then_session,
        "delivery": delivery_view(wake) if wake else None,
    }


def _conditions(job: Job) -> list[ConditionView]:
    still_open = job.park.open_watches() if job.pending else {}
    return [
        ConditionView(
            summary=conditions.describe(watch.condition),
            state=watch.verdict or ("waiting" if index in still_open else "dropped"),
            probes=watch.probes,
            lastProbe=watch.last or None,
            lastProbeAt=_time(watch.last_at),
        )
        for index, watch in enumerate(job.park.watches)
    ]


def trail_view(line: TrailEntry) -> TrailView:
    return {
        "event": line.what,
        "detail": line.detail,
        "at": rfc3339(line.first_at),
        "lastAt": rfc3339(line.last_at),
        "count": line.count,
    }
