"""What the shared tables need beyond the embedded ones."""

import json

from msgspec.structs import replace

from bide.cluster.config import Config
from bide.cluster.postgres import Postgres
from bide.core.addresses import is_local_url
from bide.core.caller import AGENT_PREFIX
from bide.core.wakes import Route, RouteSecrets, Wake
from bide.store.answers import AnswerTable
from bide.store.jobs import JobTable
from bide.store.sessions import SessionTable
from bide.store.wakes import WakeTable

OVERDUE_SECONDS = 600.0
_TELLING_SECONDS = 10.0


class SharedJobs(JobTable):
    """Temporal cannot join a transaction, so a row says when to tell it of the due time, or tell it again."""

    shares_environments = False  # one machine could delete what another is about to use

    def arm(self, job_id: str, due: float) -> None:
        sql = "UPDATE jobs SET due_at = least(due_at, ?), remind_at = 0 WHERE id = ?"
        self._db.write(sql, due, job_id, durable=False)

    def arm_all(self) -> None:
        self._db.write("UPDATE jobs SET due_at = 0, remind_at = 0 WHERE due_at IS NOT NULL", durable=False)

    def arm_waiting(self, topic: str) -> None:
        """In batches, each of which is quick however many there are."""
        jobs = self.waiting_for(topic)
        for start in range(0, len(jobs), 1000):
            sql = "UPDATE jobs SET due_at = 0, remind_at = 0 WHERE id = ANY(?)"
            self._db.write(sql, jobs[start : start + 1000], durable=False)

    def announce(self, job_id: str) -> None:
        """Stir a tick that another machine has in progress."""
        self._db.write("SELECT announce(?, '')", job_id, durable=False)

    def untold(self, now: float, limit: int) -> list[tuple[str, float]]:
        """Jobs to tell Temporal of, with their due times. If that is not confirmed, they come round again."""
        with self._db.transaction(durable=False):
            return self._db.rows(
                """UPDATE jobs SET remind_at = ? WHERE id = ANY(ARRAY(SELECT id FROM jobs WHERE remind_at <= ?
                   ORDER BY remind_at LIMIT ? FOR NO KEY UPDATE SKIP LOCKED)) RETURNING id, coalesce(due_at, 0)""",
                *(now + _TELLING_SECONDS, now, limit),
            )

    def told(self, job_ids: list[str], now: float) -> None:
        """`now` is as it was for `untold`, which tells the rows that nobody has armed or ticked since."""
        sql = "UPDATE jobs SET remind_at = greatest(due_at, ?) + ? WHERE id = ANY(?) AND remind_at = ?"
        self._db.write(sql, now, OVERDUE_SECONDS, job_ids, now + _TELLING_SECONDS, durable=False)

    def begin_tick(self, job_id: str, now: float) -> None:
        sql = "UPDATE jobs SET due_at = NULL, ticking = TRUE, remind_at = ? WHERE id = ?"
        self._db.write(sql, now + OVERDUE_SECONDS, job_id, durable=False)

    def end_tick(self, job_id: str, due: float | None, now: float) -> None:
        """If it was armed during the tick, the reminder for that stands."""
        remind = None if due is None else max(due, now) + OVERDUE_SECONDS
        self._db.write(
            """UPDATE jobs SET ticking = FALSE, due_at = least(due_at, ?::float8),
               remind_at = least(CASE WHEN due_at IS NOT NULL THEN remind_at END, ?::float8) WHERE id = ?""",
            *(due, remind, job_id),
            durable=False,
        )


class SharedAnswers(AnswerTable):
    def put(self, key: str, answer: object) -> None:
        self._db.write("INSERT INTO answers (key, doc) VALUES (?, ?)", key, json.dumps(answer))


class SharedWakes(WakeTable):
    _db: Postgres

    def __init__(self, db: Postgres, config: Config, sessions: SessionTable) -> None:
        super().__init__(db)
        self._config = config
        self._sessions = sessions

    def add(self, wake: Wake) -> None:
        with self._db.transaction():
            super().add(wake)
            self._db.insist()  # the local tables will say that it was posted, and they outlast a crash of the server

    def set_route(self, owner: str, route: Route | None) -> None:
        local = True
        if route and route.kind == "url":
            secrets = self._config.sealer.unseal(route.sealed, RouteSecrets)
            local = is_local_url(secrets.target, secrets.env, self._config.settings.shared_loopback)
        super().set_route(owner, route and replace(route, machine=self._config.machine if local else None))

    def withdraw(self, session_id: str) -> None:
        # Only a background session has wakes. Probes and foreground commands are cleared away without the server.
        if not (row := self._sessions.get(session_id)) or row.role == "background":
            super().withdraw(session_id)

    def owners_to_serve(self, *, parked: bool) -> list[str]:
        """Those with a wake for a route, and this machine's conversations that may have something to do.

        `parked` adds all that are in a park, which may have been cancelled.
        """
        return self._db.column(
            """SELECT owner FROM routes WHERE EXISTS
                   (SELECT 1 FROM wakes WHERE wakes.owner = routes.owner AND delivered_at IS NULL)
               UNION SELECT ? || id FROM conversations WHERE machine = ? AND (state IN ('running', 'approval', ?)
                   OR state <> 'stopped' AND (doc LIKE '%"told":[{%' OR EXISTS
                       (SELECT 1 FROM wakes WHERE owner = ? || conversations.id AND delivered_at IS NULL)))""",
            *(AGENT_PREFIX, self._config.machine, "parked" if parked else "", AGENT_PREFIX),
        )
