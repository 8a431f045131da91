"""The index of session folders."""

from bide.core import codec
from bide.core.sessions import SessionRow
from bide.store.database import Database, prefix_range


class SessionTable:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, row: SessionRow) -> None:
        self._db.write(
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
        self._db.write("DELETE FROM sessions WHERE id = ?", session_id, durable=False)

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

    def active(self) -> list[str]:
        return self._db.column("SELECT id FROM sessions WHERE active")

    def ids(self) -> set[str]:
        return set(self._db.column("SELECT id FROM sessions"))

    def expired(self, now: float) -> list[str]:
        return self._db.column("SELECT id FROM sessions WHERE expires_at <= ? LIMIT 1000", now)

    def log_sizes(self) -> list[tuple[str, int]]:
        """The finished sessions whose logs could be trimmed, oldest first."""
        return self._db.rows("SELECT id, log_bytes FROM sessions WHERE log_bytes > 0 ORDER BY started_at")
