"""What recent requests did, for those that cannot tell from the state when they are repeated."""

import json
from typing import Any

from bide.store.sql import Sql

_KEPT = 1000


class AnswerTable:
    def __init__(self, db: Sql) -> None:
        self._db = db

    def get(self, key: str) -> Any:
        return json.loads(self._db.value("SELECT doc FROM answers WHERE key = ?", key) or "null")

    def put(self, key: str, answer: object) -> None:
        with self._db.transaction(durable=False):
            self._db.write("REPLACE INTO answers VALUES (NULL, ?, ?)", key, json.dumps(answer))
            self._db.write("DELETE FROM answers WHERE seq <= (SELECT max(seq) FROM answers) - ?", _KEPT)
