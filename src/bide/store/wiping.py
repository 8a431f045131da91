"""Sees to it that what is deleted from the database also leaves its files."""

import asyncio
import glob
import os
from contextlib import suppress

from bide.core import limits
from bide.store.database import Database

_SPARE_PAGES, _PAGES_AT_ONCE = 32, 1000


class Wiper:
    def __init__(self, db: Database, path: str) -> None:
        self._db = db
        self._path = path
        db.rows("PRAGMA secure_delete = ON")  # or a deleted row stays in its page until the space is needed

    async def shrink(self) -> None:
        """Give the free pages back to the disk. The file gets shorter at the next `wipe`."""
        db = self._db
        while (free := db.value("PRAGMA freelist_count")) > _SPARE_PAGES:
            if not db.value("PRAGMA auto_vacuum"):
                # A store from 0.1.0, or a rebuilt one, must be rewritten once. That is quick while it is mostly empty.
                if free * 2 > db.value("PRAGMA page_count"):
                    db.script("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
                return
            db.script(f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})")
            await asyncio.sleep(0)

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
