"""The index of session folders."""

from bide.core import codec
from bide.core.sessions import SessionRow
from bide.store.database import Database, prefix_range
from bide.store.sql import having_field

_FINISHED = "FROM sessions WHERE expires_at IS NOT NULL AND visible AND NOT active AND owner = coalesce(?, +owner)"


class SessionTable:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, row: SessionRow) -> None:
        self._db.write_visibly(
            """INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET
               visible = excluded.visible, active = excluded.active, expires_at = excluded.expires_at,
               log_bytes = excluded.log_bytes, doc = excluded.doc""",
            row.id,
            row.key,
            row.owner,
            row.role != "internal" and not row.removed,
            row.held or row.role == "foreground",
            row.started_at,
            None if row.held else row.expires_at,
            row.log_bytes,
            codec.encode(row),
            durable=False,
        )

    def delete(self, session_id: str) -> None:
        self._db.write_visibly("DELETE FROM sessions WHERE id = ?", session_id, durable=False)

    def get(self, session_id: str) -> SessionRow | None:
        return self._db.doc(SessionRow, "SELECT doc FROM sessions WHERE id = ?", session_id)

    def id_for_key(self, key: str) -> str | None:
        found: str | None = self._db.value("SELECT id FROM sessions WHERE key = ?", key)
        return found

    def matching(self, prefix: str, owner: str | None) -> list[str]:
        sql = "SELECT id FROM sessions WHERE id BETWEEN ? AND ? AND visible AND owner = coalesce(?, +owner) LIMIT 5"
        return self._db.column(sql, *prefix_range(prefix), owner)

    def visible(self, owner: str | None) -> list[str]:
        """Newest first."""
        if owner is None:
            return self._db.column("SELECT id FROM sessions WHERE visible ORDER BY started_at DESC")
        return self._db.column("SELECT id FROM sessions WHERE owner = ? AND visible ORDER BY started_at DESC", owner)

    def page(self, owner: str | None, offset: int, limit: int) -> list[str]:
        """Those that are active come first, and then the newest."""
        sql = """SELECT id FROM sessions WHERE visible AND owner = coalesce(?, +owner)
                 ORDER BY active DESC, started_at DESC, id LIMIT ? OFFSET ?"""
        return self._db.column(sql, owner, limit, offset)

    def titled(self, title: str, owner: str | None, limit: int) -> list[str]:
        """Those that are active come first, and then the newest. A title may differ in its letter case."""
        sql = """SELECT id FROM sessions WHERE doc LIKE ? ESCAPE '!' AND visible AND owner = coalesce(?, +owner)
                 ORDER BY active DESC, started_at DESC LIMIT ?"""
        return self._db.column(sql, having_field("title", title), owner, limit)

    def finished(self, owner: str | None, limit: int) -> set[str]:
        """The last to start and the last to expire, among which are the last to have ended."""
        return {
            session_id
            for order in ("rowid", "expires_at")
            for session_id in self._db.column(f"SELECT id {_FINISHED} ORDER BY {order} DESC LIMIT ?", owner, limit)
        }

    def finished_count(self, owner: str | None) -> int:
        return int(self._db.value(f"SELECT count(*) {_FINISHED}", owner))

    def active(self) -> list[str]:
        return self._db.column("SELECT id FROM sessions WHERE active")

    def ids(self) -> set[str]:
        return set(self._db.column("SELECT id FROM sessions"))

    def expired(self, now: float) -> list[str]:
        return self._db.column("SELECT id FROM sessions WHERE expires_at <= ? LIMIT 1000", now)

    def log_sizes(self) -> list[tuple[str, int]]:
        """The finished sessions whose logs could be trimmed, oldest first."""
        return self._db.rows("SELECT id, log_bytes FROM sessions WHERE log_bytes > 0 ORDER BY started_at")
