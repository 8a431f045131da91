"""The sessions that are in memory, and their rows in the store."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakValueDictionary

from bide.core.clock import Clock
from bide.core.errors import only_match
from bide.core.tasks import Tasks
from bide.holder import record as records
from bide.secrets.sealing import Sealer
from bide.sessions import labels
from bide.sessions.announcer import Announcer
from bide.sessions.mirror import Mirror
from bide.sessions.session import Session
from bide.sessions.sites import Sites
from bide.store.database import StoreError
from bide.store.store import Store
from bide.system.paths import Paths
from bide.wakes.inbox import Inbox


class SessionTable:
    def __init__(
        self, paths: Paths, store: Store, inbox: Inbox, clock: Clock, file_limit: int, on_exit: Callable[[str], None]
    ) -> None:
        """`on_exit` is given a session's id, inside the transaction that stores its ending."""
        self.paths = paths
        self.sealer = Sealer(paths.key)
        self.active: dict[str, Session] = {}  # held, or in the foreground, or not yet saved
        self.unsaved: set[Session] = set()
        self.mirrors: dict[str, Mirror] = {}  # of the terminals that are held
        self.tasks = Tasks()
        self.sites = Sites(paths, self.tasks, file_limit, lambda site: [s.id for s in self.at_site(site)])
        self._store = store
        self._known: WeakValueDictionary[str, Session] = WeakValueDictionary()
        self._unstored: dict[str, Session] = {}  # by key
        self._announcer = Announcer(store, inbox, clock, self.tasks)
        self._on_exit = on_exit

    def get(self, session_id: str) -> Session | None:
        session = self._known.get(session_id)
        if not session and (row := self._store.sessions.get(session_id)):
            folder = self.paths.session(row.id)
            record = records.load(folder) or records.blank(row.started_at)
            record["size"] = max(record["size"], row.ending_size)
            session = self._known[row.id] = Session(row, folder, self.sites.named(row.site), record, self.sealer)
        return session

    def for_key(self, key: str) -> Session | None:
        if session := self._unstored.get(key):
            return session
        session_id = self._store.sessions.id_for_key(key)
        return self.get(session_id) if session_id else None

    def find(self, prefix: str, owner: str | None) -> Session:
        matches = self._store.sessions.matching(prefix.strip().lower(), owner)
        listing = "process list shows the sessions; finished ones expire."
        session = self.get(only_match(matches, "sessionId", prefix.strip(), listing))
        assert session
        return session

    async def page(self, owner: str | None, offset: int, limit: int) -> tuple[list[Session], bool]:
        """Some sessions, newest first, and whether there are more. The first pages have those that are running."""
        found, ids = [], self._store.sessions.page(owner, offset, limit + 1)
        for session_id in ids[:limit]:
            found.append(self.get(session_id))
            if len(found) % 100 == 0:
                await asyncio.sleep(0)
        listed = [s for s in found if s and not s.row.removed and (s.row.role == "background" or not s.row.ending)]
        return sorted(listed, key=lambda session: -session.row.started_at), len(ids) > limit

    def at_site(self, name: str) -> list[Session]:
        return [session for session in self.active.values() if session.row.site == name]

    def mirror(self, session: Session) -> Mirror:
        return self.mirrors.get(session.id) or Mirror(session)

    def add(self, session: Session, *, stored: bool) -> None:
        """One that is not `stored` has no row, so its folder gets a label."""
        if not stored:
            self._unstored[session.row.key] = session
            self.sites.folders.make(session.folder)
            labels.write(session.folder, session.row)
        self._known[session.id] = self.active[session.id] = session

    def save(self, session: Session, *, announce: bool = False) -> None:
        """Store the row, and with it any wake that is owed. If the disk is full, upkeep tries again."""
        row = session.row
        if row.id not in self._known:
            return  # it was discarded while a call was still using it
        announce, asked = announce or session in self.unsaved, row.asked
        try:
            with self._store.transaction(durable=row.role == "background" and bool(row.ending) and announce):
                if announce:
                    self._announce(session)
                if self._needs_row(session):
                    self._store.sessions.put(row)
        except StoreError:
            row.asked = asked
            self.unsaved.add(session)
            return
        # This may be part of a larger transaction. Until that commits, memory has the only copy.
        self._store.after_commit(lambda: self._saved(session))

    def remove(self, session: Session, *, keep_wake: bool = False) -> None:
        """Delete its row and its folder. While it is held, it is only hidden."""
        row = session.row
        if not row.removed:
            row.remove()
        self.unsaved.add(session)  # until the store has it
        if self._unstored.get(row.key) is session:
            del self._unstored[row.key]
        labels.remove(session.folder)
        if not row.held:
            # After the caller's reply, and even if the store refuses: this may be what frees a full disk.
            asyncio.get_running_loop().call_soon(self.sites.folders.delete, session.folder, session.record["size"])
        with suppress(StoreError):
            with self._store.transaction(durable=False):
                if not keep_wake:
                    self._store.wakes.withdraw(row.id)
                if row.held:
                    self._store.sessions.put(row)
                else:
                    self._store.sessions.delete(row.id)
            self.unsaved.discard(session)
            if not row.held:
                self.active.pop(row.id, None)
                self._known.pop(row.id, None)

    def owes_question(self, session: Session) -> bool:
        """Whether its owner should be woken to give it input. Not while a person is at its terminal."""
        if session.row.role != "background" or not session.newly_blocked:
            return False
        return not any(viewer.open for viewer in self.mirror(session).viewers)

    def _needs_row(self, session: Session) -> bool:
        """A quick command's row is deleted as soon as its caller has the result. Until then its record has the exit."""
        row = session.row
        quick = row.role == "foreground" and not (row.held or session.labelled or row.tell_person or session.remote)
        if quick and session.record["exit"] and session.record["pid"]:
            return False
        return self._unstored.get(row.key) is not session

    def _saved(self, session: Session) -> None:
        row = session.row
        self.unsaved.discard(session)
        if not row.held:
            session.site.release(session)
        if not row.held and row.role != "foreground":
            self.active.pop(row.id, None)

    def _announce(self, session: Session) -> None:
        row = session.row
        if row.ending:
            self._on_exit(row.id)
            if row.tell_person and not row.removed:
                self._announcer.ending(session)
        if row.role != "background" or row.removed:
            return
        if row.ending:
            self._announcer.exit(session)
        elif self.owes_question(session):
            self._announcer.question(session)
