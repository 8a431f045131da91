"""Starts each command exactly once, and follows its holder until it has ended."""

import asyncio

from bide.core import limits
from bide.core.clock import Clock
from bide.core.crash import crash_point
from bide.core.errors import BideError, Refusal, TemporaryRefusal
from bide.core.tasks import Topics
from bide.holder import record as records
from bide.holder.record import Cause, Record
from bide.secrets.masking import Masker
from bide.secrets.sealing import SealError
from bide.sessions import secrets, starts
from bide.sessions.launch import Launch
from bide.sessions.link import Link
from bide.sessions.mirror import Mirror
from bide.sessions.rawlog import TRIMMED_BYTES
from bide.sessions.session import Session, ending_of
from bide.sessions.sites.base import LastWord
from bide.sessions.starts import Attempts
from bide.sessions.table import SessionTable
from bide.store.store import Store
from bide.system import processes


class Supervisor:
    def __init__(self, table: SessionTable, store: Store, clock: Clock) -> None:
        self.exits = Topics()
        self._table = table
        self._store = store
        self._clock = clock

    def start(self, launch: Launch) -> Session:
        """Start the command, unless its key has started it before. It cannot be cancelled halfway."""
        if session := self._table.for_key(launch.key):
            return session
        if len(self._table.active) >= limits.LIVE_SESSIONS and launch.role != "internal":
            live = sum(s.row.held and s.row.role != "internal" for s in self._table.active.values())
            if live >= limits.LIVE_SESSIONS:
                raise Refusal(f"{limits.LIVE_SESSIONS:,} sessions are live, which is the limit. Kill some first.")
        row = launch.row(self._clock.now())
        row.space = launch.place.context.space if launch.place.context else ""
        site = self._table.sites.named(row.site)
        secrets.keep(row, Masker.of(launch.place.env, launch.env, command=launch.command), self._table.sealer)
        starts.keep(row, launch, self._table.sealer)
        if launch.stored:
            self._store.sessions.put(row)
        session = Session(
            row, self._table.paths.session(row.id), site, records.blank(row.started_at), self._table.sealer
        )

        def hand_over() -> None:
            self._table.add(session, stored=launch.stored)
            session.attempts = Attempts(launch)
            self._attempt(session)

        self._store.after_commit(hand_over)
        return session

    def _attempt(self, session: Session, pause: float = 0) -> None:
        session.link = None
        session.starting = self._table.tasks.spawn(self._hand_over(session, pause))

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
            self._table.save(session)  # the other machine has added to its row
        crash_point("after-spawn")
        if not link.open:
            self._table.tasks.spawn(self.find_holder(session))

    def _failed_to_start(self, session: Session, reason: str, *, again: bool) -> None:
        if again and session.attempts and (pause := session.attempts.pause()) is not None:
            self._attempt(session, pause)
        else:
            self.end_unstarted(session, "spawn", reason)

    def end_unstarted(self, session: Session, cause: Cause, reason: str = "") -> None:
        exit_ = records.Exit(cause=cause, at=self._clock.now(), code=None, signal=None, error=reason)
        self._heard(session, {**session.record, "exit": exit_}, done=True)

    def _start_again(self, session: Session) -> None:
        """For a session whose record proves that it has not started."""
        row = session.row
        if row.removed or session.killed:
            self.end_unstarted(session, "kill")
        elif session.attempts:
            reason = session.record.get("trouble") or f"no holder would start; see {self._table.paths.log}"
            self._failed_to_start(session, reason, again=True)
        elif not row.launch:
            # Nothing has been promised of it. Its caller repeats the request, which must then find its key free.
            self.end_unstarted(session, "spawn", "bide was interrupted before it started. It is safe to run again")
            if row.role == "foreground":
                self._table.remove(session)
        else:
            try:
                session.attempts = Attempts(self._table.sealer.unseal(row.launch, Launch))
            except SealError as error:
                self.end_unstarted(session, "spawn", str(error).rstrip("."))
                return
            row.started_at, row.boot = self._clock.now(), processes.boot()
            self._table.save(session)
            crash_point("start-again")
            self._attempt(session)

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
            self._table.tasks.spawn(self.find_holder(session))

        link.on_state, link.on_lost = heard, lost
        session.attach(link)
        if session.row.cols and session.id not in self._table.mirrors:
            mirror = self._table.mirrors[session.id] = Mirror(session)
            self._table.tasks.spawn(mirror.follow())

    def _heard(self, session: Session, record: Record, *, done: bool, lost: str = "") -> None:
        row, now = session.row, self._clock.now()
        mirror = self._table.mirrors.get(row.id)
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
                self._table.save(session)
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
            self._table.mirrors.pop(row.id, None)
            kept = min(record["size"], row.cap)
            row.log_bytes = kept if kept > 2 * TRIMMED_BYTES else 0
        if ended or done or self._table.owes_question(session):
            self._table.save(session, announce=ended or not row.ending)
        session.changed()
        if ended:
            self.exits.notify("")
