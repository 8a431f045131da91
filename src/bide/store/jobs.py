"""Jobs, their due times, the events that they wait for, and their audit trails."""

from collections.abc import Collection

import msgspec

from bide.core import codec
from bide.core.conditions import TimerCondition
from bide.core.jobs import ENVIRONMENT, Group, Job, Park, TrailEntry, Watch
from bide.core.states import JOB_MOVES, sources
from bide.store.database import prefix_range
from bide.store.sql import Sql, having_field

TRAIL_HEAD, TRAIL_TAIL = 10, 90


class JobTable:
    shares_environments = True

    def __init__(self, db: Sql) -> None:
        self._db = db

    def add(self, job: Job) -> None:
        token, name = (job.plan.token, None) if isinstance(job.plan, Park) else (None, job.plan.name)
        with self._db.transaction():
            self._db.write_visibly(
                """INSERT INTO jobs (id, key, token, name, owner, status, created_at, ended_at, doc)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)""",
                *(job.id, job.key, token, name, job.owner, job.status, job.created_at, job.ended_at, codec.encode(job)),
            )
            self._count(int(job.pending))
            self._put_topics(job)

    def update(self, job: Job, *, durable: bool = False) -> None:
        """Save a change that leaves the status as it is."""
        with self._db.transaction(durable=durable):
            self._db.revise("jobs", job)
            sql = "UPDATE jobs SET doc = ? WHERE id = ? AND status = ?"
            if self._db.write_visibly(sql, codec.encode(job), job.id, job.status):
                self._put_topics(job)

    def move(self, job: Job) -> bool:
        """Save a new status. Returns False if the stored one cannot lead to it: somebody else came first."""
        allowed = sources(JOB_MOVES, job.status)
        with self._db.transaction():
            self._db.revise("jobs", job)
            moved = self._db.write_visibly(
                "UPDATE jobs SET status = ?, ended_at = ?, doc = ?, due_at = NULL "
                f"WHERE id = ? AND status IN ({','.join('?' * len(allowed))})",
                *(job.status, job.ended_at, codec.encode(job), job.id, *allowed),
            )
            if moved and not job.pending:
                self._count(-1)
                self._put_topics(job)
        return bool(moved)

    def delete(self, job_id: str) -> None:
        with self._db.transaction(durable=False):
            topics = self._topics(job_id)
            self._db.write_visibly("DELETE FROM jobs WHERE id = ? AND ended_at IS NOT NULL", job_id)
            self._drop_environments(topics)

    def get(self, job_id: str) -> Job | None:
        return next(iter(self._jobs("SELECT id, doc FROM jobs WHERE id = ?", job_id)), None)

    def refresh(self, job: Job) -> None:
        """Bring a copy up to date. Inside a transaction it then stays so."""
        if stored := self.get(job.id):
            for name in job.__struct_fields__:
                setattr(job, name, getattr(stored, name))

    def for_key(self, key: str) -> Job | None:
        return next(iter(self._jobs("SELECT id, doc FROM jobs WHERE key = ?", key)), None)

    def by_token(self, prefix: str, owner: str | None) -> list[Job]:
        sql = "SELECT id, doc FROM jobs WHERE token BETWEEN ? AND ? AND owner = coalesce(?, +owner) LIMIT 5"
        return self._jobs(sql, *prefix_range(prefix), owner)

    def by_id(self, prefix: str, owner: str | None) -> list[Job]:
        sql = "SELECT id, doc FROM jobs WHERE id BETWEEN ? AND ? AND owner = coalesce(?, +owner) LIMIT 5"
        return self._jobs(sql, *prefix_range(prefix), owner)

    def by_name(self, name: str, owner: str | None) -> list[Job]:
        """Newest first."""
        sql = "SELECT id, doc FROM jobs WHERE name = ? AND owner = coalesce(?, +owner) ORDER BY created_at DESC"
        return self._jobs(sql, name, owner)

    def page(self, owner: str | None, after: int = 0, limit: int = 200) -> tuple[list[Job], int]:
        """Jobs in the order that they were made, and the `after` for the next page."""
        sql = "SELECT rowid, id, doc FROM jobs WHERE rowid > ? AND owner = coalesce(?, +owner) ORDER BY rowid LIMIT ?"
        rows = self._db.rows(sql, after, owner, limit)
        return [self._decode(job_id, doc) for _, job_id, doc in rows], rows[-1][0] if rows else after

    def ended_before(self, time: float) -> list[Job]:
        sql = """SELECT id, doc FROM jobs WHERE ended_at <= ? AND NOT EXISTS
                 (SELECT 1 FROM wakes WHERE wakes.id = 'park-' || jobs.id AND delivered_at IS NULL) LIMIT 500"""
        return self._jobs(sql, time)

    def pending_count(self) -> int:
        sql = "SELECT coalesce(sum(value), 0) FROM counts WHERE name BETWEEN ? AND ?"
        return int(self._db.value(sql, *prefix_range("pending jobs")))

    def _count(self, change: int) -> None:
        """Each machine has a row of its own, or all of them would queue for one."""
        sql = "INSERT INTO counts VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = counts.value + excluded.value"
        self._db.write(sql, f"pending jobs {self._db.writer}".strip(), change)

    def _jobs(self, sql: str, *values: object) -> list[Job]:
        return [self._decode(*row) for row in self._db.rows(self._db.locking(sql), *values)]

    def _decode(self, job_id: str, doc: str) -> Job:
        """A damaged record reads as a park that has gone wrong, so that its owner is told and listings still work."""
        try:
            return codec.decode(doc, Job)
        except (ValueError, TypeError, msgspec.MsgspecError):
            sql = "SELECT key, token, name, owner, status, created_at, ended_at FROM jobs WHERE id = ?"
            key, token, name, owner, status, at, ended_at = self._db.rows(sql, job_id)[0]
        last = "its record is damaged, so what it was waiting for is not known"
        park = Park(
            token=token or job_id,
            mode="delay",
            summary=f"the schedule {name}" if name else "something",
            announcement="",
            group=Group("any", (0,)),
            watches=[Watch(condition=TimerCondition(at=at), deadline=at, due_at=at, verdict="error", last=last)],
            resume_at=at,
        )
        job = Job(id=job_id, key=key, owner=owner, plan=park, created_at=at, status=status, ended_at=ended_at)
        job.outcome = "error" if status == "done" else None
        return job

    def newest_pending(self, limit: int) -> list[Job]:
        return self._jobs("SELECT id, doc FROM jobs WHERE ended_at IS NULL ORDER BY rowid DESC LIMIT ?", limit)

    def pending_of(self, owner: str | None, limit: int) -> list[Job]:
        """Newest first."""
        sql = """SELECT id, doc FROM jobs WHERE +ended_at IS NULL AND owner = coalesce(?, +owner)
                 ORDER BY rowid DESC LIMIT ?"""
        return self._jobs(sql, owner, limit)

    def soonest(self, owner: str | None, limit: int) -> list[Job]:
        """Those that are due first."""
        sql = """SELECT id, doc FROM jobs WHERE due_at IS NOT NULL AND +ended_at IS NULL AND owner = coalesce(?, +owner)
                 ORDER BY due_at LIMIT ?"""
        return self._jobs(sql, owner, limit)

    def last_ended(self, owner: str | None, limit: int) -> list[Job]:
        sql = """SELECT id, doc FROM jobs WHERE ended_at IS NOT NULL AND owner = coalesce(?, +owner)
                 ORDER BY ended_at DESC LIMIT ?"""
        return self._jobs(sql, owner, limit)

    def counts(self, owner: str | None) -> tuple[int, int]:
        """How many are pending, and how many are over."""
        if owner is None:
            return self.pending_count(), self._db.value("SELECT count(*) FROM jobs WHERE ended_at IS NOT NULL")
        total, over = self._db.rows("SELECT count(*), count(ended_at) FROM jobs WHERE owner = ?", owner)[0]
        return total - over, over

    def running_schedules(self, owner: str | None, limit: int) -> list[Job]:
        sql = """SELECT id, doc FROM jobs WHERE +name IS NOT NULL AND owner = coalesce(?, +owner)
                 AND id IN (SELECT job FROM job_topics WHERE topic BETWEEN ? AND ?) LIMIT ?"""
        return self._jobs(sql, owner, *prefix_range("exit:"), limit)

    def by_note(self, note: str, owner: str | None, limit: int) -> list[Job]:
        """Parks, newest first."""
        sql = """SELECT id, doc FROM jobs WHERE doc LIKE ? ESCAPE '!' AND owner = coalesce(?, +owner)
                 ORDER BY rowid DESC LIMIT ?"""
        found = self._jobs(sql, having_field("note", note), owner, limit)
        return [job for job in found if job.is_park and job.park.note == note]

    # Events

    def waiting_for(self, topic: str) -> list[str]:
        return self._db.column("SELECT job FROM job_topics WHERE topic = ?", topic)

    def repeating(self, owner: str) -> list[str]:
        """The ids of this owner's repeating parks that go on."""
        return self.waiting_for(f"repeats:{owner}")

    def repeating_owners(self, prefix: str) -> set[str]:
        sql = "SELECT DISTINCT topic FROM job_topics WHERE topic BETWEEN ? AND ?"
        return {topic.removeprefix("repeats:") for topic in self._db.column(sql, *prefix_range(f"repeats:{prefix}"))}

    def latest_for(self, topic: str) -> list[Job]:
        """A few of those with this topic: the pending ones, and then the last to end."""
        sql = """SELECT id, doc FROM jobs WHERE id IN (SELECT job FROM job_topics WHERE topic = ?)
                 ORDER BY ended_at IS NULL DESC, ended_at DESC, rowid DESC LIMIT 10"""
        return self._jobs(sql, topic)

    def waiting_for_any(self, prefix: str) -> list[str]:
        sql = "SELECT DISTINCT job FROM job_topics WHERE topic BETWEEN ? AND ?"
        return self._db.column(sql, *prefix_range(prefix))

    def _topics(self, job_id: str) -> set[str]:
        return set(self._db.column("SELECT topic FROM job_topics WHERE job = ?", job_id))

    def _put_topics(self, job: Job) -> None:
        old, new = self._topics(job.id), job.topics()
        for topic in old - new:
            self._db.write("DELETE FROM job_topics WHERE topic = ? AND job = ?", topic, job.id)
        for topic in new - old:
            self._db.write("INSERT INTO job_topics VALUES (?, ?)", topic, job.id)
        self._drop_environments(old - new)

    # Environments

    def environment(self, name: str) -> str | None:
        sealed: str | None = self._db.value("SELECT sealed FROM environments WHERE name = ?", name)
        return sealed

    def add_environment(self, name: str, sealed: str) -> None:
        self._db.write("INSERT INTO environments VALUES (?, ?)", name, sealed)

    def _drop_environments(self, topics: set[str]) -> None:
        """Those among these topics that no job has any longer."""
        sql = "DELETE FROM environments WHERE name = ? AND NOT EXISTS (SELECT 1 FROM job_topics WHERE topic = ?)"
        for topic in topics:
            if topic.startswith(ENVIRONMENT):
                self._db.write(sql, topic.removeprefix(ENVIRONMENT), topic)

    # Due times

    def arm(self, job_id: str, due: float) -> None:
        """Make the job due no later than this."""
        sql = "UPDATE jobs SET due_at = ? WHERE id = ? AND (due_at IS NULL OR due_at > ?)"
        self._db.write(sql, due, job_id, due, durable=False)

    def arm_all(self) -> None:
        self._db.write("UPDATE jobs SET due_at = 0 WHERE due_at IS NOT NULL", durable=False)

    def next_due(self, after: float = -1) -> float | None:
        due: float | None = self._db.value("SELECT min(due_at) FROM jobs WHERE due_at > ? AND NOT ticking", after)
        return due

    def busy(self, now: float) -> bool:
        """Whether any job is due or being ticked."""
        sql = "SELECT EXISTS (SELECT 1 FROM jobs WHERE due_at <= ?) OR EXISTS (SELECT 1 FROM jobs WHERE ticking)"
        return bool(self._db.value(sql, now))

    def due(self, now: float, limit: int) -> list[str]:
        return self._db.column(
            "SELECT id FROM jobs WHERE due_at <= ? AND NOT ticking ORDER BY due_at LIMIT ?", now, limit
        )

    def claim(self, ids: Collection[str]) -> None:
        """Mark jobs as being ticked, in place of their due times. The mark is what brings them back after a crash."""
        sql = f"UPDATE jobs SET due_at = NULL, ticking = TRUE WHERE NOT ticking AND id IN ({','.join('?' * len(ids))})"
        self._db.write(sql, *ids, durable=False)

    def release(self, job_id: str, due: float | None) -> None:
        """After a tick. A job that was claimed keeps any earlier time that it has been armed for since."""
        with self._db.transaction(durable=False):
            if not self._db.write("UPDATE jobs SET ticking = FALSE WHERE id = ? AND ticking", job_id):
                self._db.write("UPDATE jobs SET due_at = ? WHERE id = ? AND due_at IS NOT ?", due, job_id, due)
            elif due is not None:
                self.arm(job_id, due)

    def release_all(self) -> None:
        self._db.write("UPDATE jobs SET ticking = FALSE, due_at = 0 WHERE ticking", durable=False)

    # The audit trail

    def record(self, job_id: str, what: str, detail: str, at: float) -> None:
        """Add to a trail, which keeps its first and last lines and counts those between."""
        with self._db.transaction(durable=False):
            lines = self._db.rows("SELECT seq, what, detail FROM job_trail WHERE job = ? ORDER BY seq", job_id)
            if lines and tuple(lines[-1][1:]) == (what, detail):
                self._db.write("UPDATE job_trail SET last_at = ?, count = count + 1 WHERE seq = ?", at, lines[-1][0])
                return
            self._db.write(
                """INSERT INTO job_trail (job, what, detail, first_at, last_at, count)
                   SELECT id, ?, ?, ?, ?, 1 FROM jobs WHERE id = ?""",
                *(what, detail, at, at, job_id),
            )
            if len(lines) > TRAIL_HEAD + TRAIL_TAIL:
                summary, oldest = lines[TRAIL_HEAD][0], lines[TRAIL_HEAD + 1][0]
                for last_at, count in self._db.rows("SELECT last_at, count FROM job_trail WHERE seq = ?", oldest):
                    sql = "UPDATE job_trail SET what = ?, detail = '', last_at = ?, count = count + ? WHERE seq = ?"
                    self._db.write(sql, "omitted", last_at, count, summary)
                self._db.write("DELETE FROM job_trail WHERE seq = ?", oldest)

    def latest_time(self) -> float:
        """The furthest that the clock is known to have got."""
        return float(self._db.value("SELECT coalesce(max(last_at), 0) FROM job_trail"))

    def trail(self, job_id: str) -> list[TrailEntry]:
        sql = "SELECT what, detail, first_at, last_at, count FROM job_trail WHERE job = ? ORDER BY seq"
        return [TrailEntry(*row) for row in self._db.rows(sql, job_id)]
