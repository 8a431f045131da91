"""Conversations and their journals."""

from bide.core import codec
from bide.core.conversations import Conversation
from bide.store.database import prefix_range
from bide.store.sql import Sql

WIPED = '%"wiped":true%'  # a quote inside a title is escaped, so this can match only the field


class ConversationTable:
    def __init__(self, db: Sql) -> None:
        self._db = db

    def put(self, c: Conversation) -> None:
        with self._db.transaction():
            self._db.revise("conversations", c)
            self._db.write_visibly(
                """INSERT INTO conversations VALUES (?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET
                   state = excluded.state, updated_at = excluded.updated_at, doc = excluded.doc""",
                *(c.id, c.state, c.updated_at, codec.encode(c)),
            )

    def delete(self, conversation_id: str) -> None:
        self._db.write_visibly("DELETE FROM conversations WHERE id = ?", conversation_id, durable=False)

    def get(self, conversation_id: str) -> Conversation | None:
        return self._db.doc(Conversation, "SELECT doc FROM conversations WHERE id = ?", conversation_id)

    def matching(self, prefix: str) -> list[Conversation]:
        sql = "SELECT doc FROM conversations WHERE id BETWEEN ? AND ? LIMIT 5"
        return self._db.docs(Conversation, sql, *prefix_range(prefix))

    def recent(self, limit: int) -> list[Conversation]:
        return self._db.docs(Conversation, "SELECT doc FROM conversations ORDER BY updated_at DESC LIMIT ?", limit)

    def older(self, before: float) -> list[str]:
        return self._db.column("SELECT id FROM conversations WHERE updated_at <= ?", before)

    def resting(self, before: float) -> list[Conversation]:
        """Those that have been idle or stopped since then, and still hold an environment."""
        sql = "SELECT doc FROM conversations WHERE state IN ('idle', 'stopped') AND updated_at <= ? AND doc NOT LIKE ?"
        return self._db.docs(Conversation, sql, before, WIPED)

    def count(self) -> int:
        return int(self._db.value("SELECT count(*) FROM conversations"))

    def unfinished(self) -> list[str]:
        return self._db.column("SELECT id FROM conversations WHERE state IN ('running', 'parked', 'approval')")

    def append(self, conversation_id: str, seq: int, sealed: str) -> None:
        self._db.write("INSERT INTO journal VALUES (?, ?, ?)", conversation_id, seq, sealed)

    def entries(self, conversation_id: str, start: int, limit: int) -> list[str]:
        sql = "SELECT sealed FROM journal WHERE conversation = ? AND seq >= ? ORDER BY seq LIMIT ?"
        return self._db.column(sql, conversation_id, start, limit)
