"""Sees to it that what is deleted from the database also leaves its files."""

import glob
import os
from contextlib import suppress

from bide.core import limits
from bide.store.database import Database


class Wiper:
    def __init__(self, db: Database, path: str) -> None:
        self._db = db
        self._path = path
        db.rows("PRAGMA secure_delete = ON")  # or a deleted row stays in its page until the space is needed

    def wipe(self, now: float) -> None:
        """Empty the log, which has earlier versions of pages, and delete the copies that migrations made.

        A copy is kept as long as the record of a park that ended when it was made.
        """
        with suppress(FileNotFoundError):
            if os.path.getsize(f"{self._path}-wal"):
                patience = self._db.value("PRAGMA busy_timeout")
                self._db.rows("PRAGMA busy_timeout = 0")  # if somebody is reading, the next turn will do
                try:
                    self._db.rows("PRAGMA wal_checkpoint(TRUNCATE)")
                finally:
                    self._db.rows(f"PRAGMA busy_timeout = {int(patience)}")
        for copy in glob.glob(f"{glob.escape(self._path)}.format-*"):
            with suppress(OSError):
                if os.path.getmtime(copy) <= now - limits.KEEP_UNREAD_SECONDS:
                    os.unlink(copy)
