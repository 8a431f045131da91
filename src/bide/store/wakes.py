"""Wakes and routes."""

from bide.core import codec, wake_ids
from bide.core.caller import AGENT_PREFIX
from bide.core.wakes import Route, Wake
from bide.store.database import prefix_range
from bide.store.sql import Sql


class WakeTable:
    def __init__(self, db: Sql) -> None:
        self._db = db

    def add(self, wake: Wake) -> None:
        """A wake that is already there stays as it is."""
        sql = "INSERT INTO wakes (id, owner, session, doc) VALUES (?, ?, ?, ?) ON CONFLICT (id) DO NOTHING"
        session = wake.session_id if wake.kind == "exec" else None
        self._db.write(sql, wake.id, wake.owner, session, codec.encode(wake))

    def update(self, wake: Wake, now: float) -> None:
        sql = "UPDATE wakes SET doc = ?, delivered_at = ? WHERE id = ? AND delivered_at IS NULL"
        self._db.write_visibly(sql, codec.encode(wake), now if wake.state == "delivered" else None, wake.id)

    def get(self, wake_id: str) -> Wake | None:
        return self._db.doc(Wake, "SELECT doc FROM wakes WHERE id = ?", wake_id)

    def matching(self, prefix: str, owner: str) -> list[Wake]:
        sql = "SELECT doc FROM wakes WHERE id BETWEEN ? AND ? AND +owner = ? ORDER BY id LIMIT 5"
        return self._db.docs(Wake, sql, *prefix_range(prefix), owner)

    def waiting(self, owner: str, limit: int = 1000) -> list[Wake]:
        """Those not yet acknowledged, oldest first."""
        sql = "SELECT doc FROM wakes WHERE owner = ? AND delivered_at IS NULL ORDER BY seq LIMIT ?"
        return self._db.docs(Wake, sql, owner, limit)

    def untried(self, owner: str, limit: int, *, newest: bool = False) -> list[Wake]:
        """Those that no route has yet been tried for."""
        sql = f"""SELECT doc FROM wakes WHERE owner = ? AND delivered_at IS NULL
                  AND (doc NOT LIKE '%"retry_at":%' OR doc LIKE '%"retry_at":0.0%')
                  ORDER BY seq {"DESC" if newest else "ASC"} LIMIT ?"""
        return [wake for wake in self._db.docs(Wake, sql, owner, limit) if wake.state == "queued"]

    def waiting_counts(self) -> dict[str, int]:
        return dict(self._db.rows("SELECT owner, count(*) FROM wakes WHERE delivered_at IS NULL GROUP BY owner"))

    def failing(self, owner: str | None, limit: int = 1000) -> list[Wake]:
        """Those that their routes have failed to carry, oldest first."""
        # Inside a JSON string a quote is escaped, so only the field itself can match.
        sql = """SELECT doc FROM wakes WHERE delivered_at IS NULL AND owner = coalesce(?, +owner)
                 AND doc LIKE '%"error":"%' ORDER BY +seq LIMIT ?"""
        return self._db.docs(Wake, sql, owner, limit)

    def of_runs(self, job_id: str) -> list[Wake]:
        """Those that a schedule's runs have posted, oldest first."""
        sql = "SELECT doc FROM wakes WHERE id BETWEEN ? AND ? ORDER BY +seq"
        return self._db.docs(Wake, sql, *prefix_range(wake_ids.job(job_id)))

    def telling(self, job_id: str) -> Wake | None:
        """The wake that best shows how a schedule's news is getting through: one that is stuck, else the newest."""
        wakes = self.of_runs(job_id)
        return next((wake for wake in wakes if wake.error), wakes[-1] if wakes else None)

    def withdraw(self, session_id: str) -> None:
        """Drop what the owner has not yet been told about a session."""
        self._db.write("DELETE FROM wakes WHERE session = ? AND delivered_at IS NULL", session_id, durable=False)

    def delete(self, wake_id: str) -> None:
        self._db.write("DELETE FROM wakes WHERE id = ?", wake_id, durable=False)

    def forget_delivered(self, before: float) -> None:
        if self._db.value("SELECT 1 FROM wakes WHERE delivered_at <= ? LIMIT 1", before):
            sql = "DELETE FROM wakes WHERE seq IN (SELECT seq FROM wakes WHERE delivered_at <= ? LIMIT 5000)"
            self._db.write(sql, before, durable=False)

    def route(self, owner: str) -> Route | None:
        return self._db.doc(Route, "SELECT doc FROM routes WHERE owner = ?", owner)

    def reach_a_model(self, owner: str) -> bool:
        """Whether this owner's wakes go to bide's agent, or into another agent's conversation."""
        return owner.startswith(AGENT_PREFIX) or bool((route := self.route(owner)) and route.kind == "host")

    def sealed_routes(self) -> list[str]:
        return [route.sealed for route in self._db.docs(Route, "SELECT doc FROM routes")]

    def host_owners(self) -> list[str]:
        return self._db.column("""SELECT owner FROM routes WHERE doc LIKE '{"kind":"host"%'""")

    def route_owners(self, prefix: str) -> list[str]:
        return self._db.column("SELECT owner FROM routes WHERE owner BETWEEN ? AND ?", *prefix_range(prefix))

    def set_route(self, owner: str, route: Route | None) -> None:
        if route:
            sql = "INSERT INTO routes (owner, doc) VALUES (?, ?) ON CONFLICT (owner) DO UPDATE SET doc = excluded.doc"
            self._db.write(sql, owner, codec.encode(route))
        else:
            self._db.write("DELETE FROM routes WHERE owner = ?", owner)
