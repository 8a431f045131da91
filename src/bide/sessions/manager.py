"""Starts sessions, follows their holders, and keeps their rows."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakValueDictionary

from bide.core import limits, wake_ids
from bide.core.clock import Clock
from bide.core.crash import crash_point
from bide.core.errors import BideError, Refusal, TemporaryRefusal, only_match
from bide.core.tasks import Tasks, Topics
from bide.holder import record as records
from bide.holder.record import Cause, Record
from bide.secrets.masking import Masker
from bide.secrets.sealing import Sealer, SealError
from bide.sessions import labels, secrets, starts
from bide.sessions.announcer import Announcer
from bide.sessions.launch import Launch
from bide.sessions.link import Gone, Link
from bide.sessions.mirror import Mirror
from bide.sessions.rawlog import TRIMMED_BYTES
from bide.sessions.session import Session, ending_of
from bide.sessions.sites import Sites
from bide.sessions.sites.base import LastWord
from bide.sessions.starts import Attempts
from bide.store.database import StoreError
from bide.store.store import Store
from bide.system import caller_paths, processes
from bide.system.paths import Paths
from bide.wakes.inbox import Inbox

_KILL_PATIENCE = 12.0


class Sessions:
    def __init__(
        self, paths: Paths, store: Store, inbox: Inbox, clock: Clock, file_limit: int, on_exit: Callable[[str], None]
    ) -> None:
        """`on_exit` is given a session's id, inside the transaction that stores its ending."""
        self.paths = paths
        self._store = store
        self._clock = clock
        self._sealer = Sealer(paths.key)
        self._known: WeakValueDictionary[str, Session] = WeakValueDictionary()
        self._mirrors: dict[str, Mirror] = {}
        self._unstored: dict[str, Session] = {}  # by key
        self._exits = Topics()
        self.active: dict[str, Session] = {}  # held, or in the foreground, or not yet saved
        self.unsaved: set[Session] = set()
        self.tasks = Tasks()
        self.sites = Sites(paths, self.tasks, file_limit, lambda site: [s.id for s in self.at_site(site)])
        self.nodes, self.contexts = self.sites.nodes, self.sites.contexts
        self._announcer = Announcer(store, inbox, clock, self.tasks)
        self._on_exit = on_exit

    # Finding

    def get(self, session_id: str) -> Session | None:
        session = self._known.get(session_id)
        if not session and (row := self._store.sessions.get(session_id)):
            folder = self.paths.session(row.id)
            record = records.load(folder) or records.blank(row.started_at)
            record["size"] = max(record["size"], row.ending_size)
            session = self._known[row.id] = Session(row, folder, self.sites.named(row.site), record, self._sealer)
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
        return self._mirrors.get(session.id) or Mirror(session)

    async def full_screen(self, session: Session) -> str | None:
        """What a full-screen program shows. Its output is drawing orders, which say little as text."""
        if not session.row.cols or session.row.ending:
            return None
        async with self.mirror(session).screen() as screen:
            return session.masker.screen(screen.text()) if screen.alternate else None

    def busy(self) -> int:
        return sum(not session.row.ending for session in self.active.values())

    async def drain(self, seconds: float | None) -> bool:
        return await self._exits.until("", lambda: not self.busy(), seconds)

    # Starting

    async def prepare(self, launch: Launch) -> Launch:
        """Refuse now a launch that cannot work. Without this step it gets a session, which fails to start."""
        return await caller_paths.run(launch.place.cwd, self.sites.named(launch.site_name).prepare, launch)

    def start(self, launch: Launch) -> Session:
        """Start the command, unless its key has started it before. It cannot be cancelled halfway."""
        if session := self.for_key(launch.key):
            return session
        if len(self.active) >= limits.LIVE_SESSIONS and launch.role != "internal":
            live = sum(s.row.held and s.row.role != "internal" for s in self.active.values())
            if live >= limits.LIVE_SESSIONS:
                raise Refusal(f"{limits.LIVE_SESSIONS:,} sessions are live, which is the limit. Kill some first.")
        row = launch.row(self._clock.now())
        row.space = launch.place.context.space if launch.place.context else ""
        site = self.sites.named(row.site)
        secrets.keep(row, Masker.of(launch.place.env, launch.env, command=launch.command), self._sealer)
        starts.keep(row, launch, self._sealer)
        if launch.stored:
            self._store.sessions.put(row)
        session = Session(row, self.paths.session(row.id), site, records.blank(row.started_at), self._sealer)

        def hand_over() -> None:
            if not launch.stored:
                self._unstored[row.key] = session
                self.sites.folders.make(session.folder)
                labels.write(session.folder, row)
            self._known[row.id] = self.active[row.id] = session
            session.attempts = Attempts(launch)
            self._attempt(session)

        self._store.after_commit(hand_over)
        return session

    def _attempt(self, session: Session, pause: float = 0) -> None:
        session.link = None
        session.starting = self.tasks.spawn(self._hand_over(session, pause))

    async def _hand_over(self, session: Session, pause: float) -> None:
        assert session.attempts
        if pause:
            await asyncio.sleep(pause)
        crash_point("before-spawn")
        try:
            link = await session.site.start(session, session.attempts.launch)
        except (BideError, OSError) as error:
            session.starting = None
            again = isinstance(error, TemporaryRefusal) or getattr(error, "errno", None) in records.SHORTAGES
            self._failed_to_start(session, str(error).rstrip("."), again=again)
            return
        session.starting = None
        self._follow(session, link, started_here=True)
        if session.remote:
            self.save(session)  # the other machine has added to its row
        crash_point("after-spawn")
        if not link.open:
            self.tasks.spawn(self.find_holder(session))

    def _failed_to_start(self, session: Session, reason: str, *, again: bool) -> None:
        if again and session.attempts and (pause := session.attempts.pause()) is not None:
            self._attempt(session, pause)
        else:
            self._end_unstarted(session, "spawn", reason)

    def _end_unstarted(self, session: Session, cause: Cause, reason: str = "") -> None:
        exit_ = records.Exit(cause=cause, at=self._clock.now(), code=None, signal=None, error=reason)
        self._heard(session, {**session.record, "exit": exit_}, done=True)

    def _start_again(self, session: Session) -> None:
        """For a session whose record proves that it has not started."""
        row = session.row
        if row.removed or session.killed:
            self._end_unstarted(session, "kill")
        elif session.attempts:
            reason = session.record.get("trouble") or f"no holder would start; see {self.paths.log}"
            self._failed_to_start(session, reason, again=True)
        elif not row.launch:
            # Nothing has been promised of it. Its caller repeats the request, which must then find its key free.
            self._end_unstarted(session, "spawn", "bide was interrupted before it started. It is safe to run again")
            if row.role == "foreground":
                self.discard(session)
        else:
            try:
                session.attempts = Attempts(self._sealer.unseal(row.launch, Launch))
            except SealError as error:
                self._end_unstarted(session, "spawn", str(error).rstrip("."))
                return
            row.started_at, row.boot = self._clock.now(), processes.boot()
            self.save(session)
            crash_point("start-again")
            self._attempt(session)

    # Following

    def recover(self) -> list["asyncio.Task[None]"]:
        self.sites.holders.prepare()
        for session_id in self._store.sessions.active():
            if session := self.get(session_id):
                self.active[session_id] = session
                if session.row.removed:
                    self.tasks.spawn(self._discard_when_dead(session))
        return [self.tasks.spawn(self.find_holder(s)) for s in self.active.values() if s.row.held]

    async def find_holder(self, session: Session) -> None:
        """Reconnect to a session's holder, or learn from its folder how it ended."""
        session.link = None
        found = await session.site.find(session)
        if isinstance(found, LastWord):
            self._heard(session, found.record, done=True, lost=found.lost)
            return
        self._follow(session, found, started_here=False)
        if not session.remote:  # a node's relay reports unasked
            await session.refresh()

    def _follow(self, session: Session, link: Link, *, started_here: bool) -> None:
        def heard(record: Record, done: bool) -> None:
            if done and started_here:
                session.site.retire(link, record)
            elif done:
                link.close()
            self._heard(session, record, done=done)

        def lost() -> None:
            session.link = None
            self.tasks.spawn(self.find_holder(session))

        link.on_state, link.on_lost = heard, lost
        session.attach(link)
        if session.row.cols and session.id not in self._mirrors:
            mirror = self._mirrors[session.id] = Mirror(session)
            self.tasks.spawn(mirror.follow())

    def _heard(self, session: Session, record: Record, *, done: bool, lost: str = "") -> None:
        row, now = session.row, self._clock.now()
        mirror = self._mirrors.get(row.id)
        session.record = record = mirror.vetted(record) if mirror else record
        if (
            done
            and "unstarted" in record
            and not (record["exit"] or row.ending or lost)
            and starts.no_record_is_proof(row)
        ):
            self._start_again(session)
            return
        if record["pid"] and not row.started:
            row.started, session.attempts = True, None
            if row.launch and not done:
                row.launch = ""
                self.save(session)
        ended = not row.ending and bool(record["exit"] or done)
        if ended:
            crash_point("exit")
            at = now
            if not record["exit"] and starts.machine_stopped(row):
                lost = "It was running when the machine stopped: check what it did. Its last output may be missing."
                at = record["activeAt"] if record["pid"] else row.started_at  # the time off is not run time
            row.end(ending_of(record, at, lost), record["size"], now + limits.KEEP_UNREAD_SECONDS)
        if done and row.held:
            row.release()
            session.link, session.unreachable = None, ""
            self._mirrors.pop(row.id, None)
            kept = min(record["size"], row.cap)
            row.log_bytes = kept if kept > 2 * TRIMMED_BYTES else 0
        if ended or done or self._owes_question(session):
            self.save(session, announce=ended or not row.ending)
        session.changed()
        if ended:
            self._exits.notify("")

    def _owes_question(self, session: Session) -> bool:
        """Whether its owner should be woken to give it input. Not while a person is at its terminal."""
        if session.row.role != "background" or not session.newly_blocked:
            return False
        return not any(viewer.open for viewer in self.mirror(session).viewers)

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
        elif self._owes_question(session):
            self._announcer.question(session)

    # What callers do

    def promote(self, session: Session, *, told: bool) -> None:
        """Move a foreground session to the background. `told` is whether its owner is hearing its state now."""
        session.row.role = "background"
        if told and session.blocked:
            session.row.asked = session.record["inputs"]
            with suppress(StoreError):
                self._announcer.password(session)
        labels.write(session.folder, session.row)
        self.save(session, announce=not told and bool(session.row.ending or session.blocked))

    def confirm(self, session: Session, *, cursor: int | None, exit_seen: bool, asked: int | None) -> None:
        """Note what has really reached the owner. Until then, nothing counts as read."""
        row = session.row
        row.cursor = max(row.cursor, cursor or 0)
        row.asked = max(row.asked, -1 if asked is None else asked)
        if exit_seen := exit_seen and bool(row.ending):
            row.exit_seen, row.expires_at = True, self._clock.now() + row.keep_seconds
        # Reading must work on a full disk. At worst the owner is later told something twice.
        with suppress(StoreError), self._store.transaction(durable=False):
            if exit_seen:
                self._store.wakes.withdraw(row.id)
            elif asked is not None:
                self._store.wakes.delete(wake_ids.session_input(row.id, asked))
            self.save(session)

    async def write(self, session: Session, data: bytes, key: str, *, eof: bool = False, person: bool = False) -> None:
        answered = session.record["inputs"]
        await session.write(data, key, eof=eof, person=person)
        if session.row.asked == answered:
            with suppress(StoreError):
                self._store.wakes.delete(wake_ids.session_input(session.id, answered))

    async def kill(self, session: Session, number: int = signal.SIGTERM) -> int:
        """Return once the tree is gone, or has resisted even SIGKILL. Counts what a lost holder had left."""
        if session.status == "lost":
            return await session.site.kill_strays(session)
        session.killed = True
        if starting := session.starting:
            starting.cancel()
            session.starting = None
            self._end_unstarted(session, "kill")
        with suppress(Gone):
            await session.ask("kill", signal=number)
        await session.until(lambda: not session.row.held or session.unreachable, _KILL_PATIENCE)
        return 0

    def discard(self, session: Session, *, keep_wake: bool = False) -> None:
        """Delete a session, killing it first. It is hidden at once, but busy until its exit is confirmed."""
        row = session.row
        if not row.removed:
            row.remove()
        self.unsaved.add(session)  # until the store has it
        if self._unstored.get(row.key) is session:
            del self._unstored[row.key]
        labels.remove(session.folder)
        if row.held:
            self.tasks.spawn(self._discard_when_dead(session))
        else:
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

    async def _discard_when_dead(self, session: Session) -> None:
        await self.kill(session)
        while session.remote and session.row.held:
            await session.until_reachable(None)
            await self.kill(session)
        if not session.row.held:
            self.discard(session)

    async def close(self) -> None:
        for session in self.active.values():
            if session.link and session.remote:
                session.link.close()  # first, or the end of its connection would set off a search for it
        await self.tasks.stop()
        for session in self.active.values():
            if session.link:
                session.link.close()
        self.sites.close()
