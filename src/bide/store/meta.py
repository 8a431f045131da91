"""Facts about a database itself."""

from bide.store.sql import Sql


class MetaTable:
    def __init__(self, db: Sql) -> None:
        self._db = db

    def get(self, name: str) -> str | None:
        value: str | None = self._db.value("SELECT value FROM meta WHERE name = ?", name)
        return value

    def settle(self, name: str, value: str) -> str:
        """The value that it has, which is this one if it had none."""
        if (known := self.get(name)) is None:
            self._db.write("INSERT INTO meta VALUES (?, ?) ON CONFLICT DO NOTHING", name, value)
        return known or self.get(name) or value

    def delete(self, name: str) -> None:
        self._db.write("DELETE FROM meta WHERE name = ?", name)
