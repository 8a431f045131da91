"""Approvals, and the standing grants that "always" leaves."""

from bide.core import codec
from bide.core.approvals import Approval
from bide.store.database import prefix_range
from bide.store.sql import Sql


class ApprovalTable:
    def __init__(self, db: Sql) -> None:
        self._db = db

    def put(self, a: Approval) -> None:
        self._db.write(
            """INSERT INTO approvals VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET
               state = excluded.state, expires_at = excluded.expires_at, doc = excluded.doc""",
            *(a.id, a.owner, a.fingerprint, a.state, a.created_at, a.expires_at, codec.encode(a)),
        )

    def matching(self, prefix: str) -> list[Approval]:
        sql = "SELECT doc FROM approvals WHERE id BETWEEN ? AND ? LIMIT 5"
        return self._db.docs(Approval, sql, *prefix_range(prefix))

    def about(self, owner: str, fingerprint: str) -> list[Approval]:
        sql = "SELECT doc FROM approvals WHERE owner = ? AND fingerprint = ? ORDER BY created_at"
        return self._db.docs(Approval, sql, owner, fingerprint)

    def starting(self, owner: str | None, prefix: str) -> list[Approval]:
        """By the start of their fingerprints. None is any owner."""
        if owner is None:
            sql = "SELECT doc FROM approvals WHERE fingerprint BETWEEN ? AND ? ORDER BY created_at"
            return self._db.docs(Approval, sql, *prefix_range(prefix))
        sql = "SELECT doc FROM approvals WHERE owner = ? AND fingerprint BETWEEN ? AND ? ORDER BY created_at"
        return self._db.docs(Approval, sql, owner, *prefix_range(prefix))

    def pending(self, owner: str | None) -> list[Approval]:
        sql = "SELECT doc FROM approvals WHERE state = 'pending' AND owner = coalesce(?, +owner) ORDER BY created_at"
        return self._db.docs(Approval, sql, owner)

    def overdue(self, now: float) -> list[Approval]:
        return self._db.docs(Approval, "SELECT doc FROM approvals WHERE state = 'pending' AND expires_at <= ?", now)

    def delete(self, approval_id: str) -> None:
        self._db.write("DELETE FROM approvals WHERE id = ?", approval_id)

    def delete_for(self, owner: str) -> None:
        self._db.write("DELETE FROM approvals WHERE owner = ?", owner)

    def forget_before(self, time: float) -> None:
        old = "FROM approvals WHERE state IN ('approved', 'denied', 'expired') AND expires_at < ?"
        if self._db.value(f"SELECT 1 {old} LIMIT 1", time):
            self._db.write(f"DELETE {old}", time, durable=False)

    def grant(self, approval: Approval, now: float) -> None:
        sql = """INSERT INTO grants VALUES (?, ?, ?) ON CONFLICT (fingerprint) DO UPDATE SET
                 created_at = excluded.created_at, doc = excluded.doc"""
        self._db.write(sql, approval.project_fingerprint, now, codec.encode(approval))

    def granted(self, project_fingerprint: str) -> bool:
        return bool(self._db.value("SELECT 1 FROM grants WHERE fingerprint = ?", project_fingerprint))

    def grants(self) -> list[Approval]:
        return self._db.docs(Approval, "SELECT doc FROM grants ORDER BY created_at")

    def grants_starting(self, prefix: str) -> list[Approval]:
        return self._db.docs(
            Approval, "SELECT doc FROM grants WHERE fingerprint BETWEEN ? AND ?", *prefix_range(prefix)
        )

    def revoke(self, approval: Approval) -> None:
        self._db.write("DELETE FROM grants WHERE fingerprint = ?", approval.project_fingerprint)
