"""What callers do with sessions: start, answer, kill and discard them."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import suppress

from bide.core import wake_ids
from bide.core.clock import Clock
from bide.sessions import labels
from bide.sessions.launch import Launch
from bide.sessions.link import Gone
from bide.sessions.session import Session
from bide.sessions.supervisor import Supervisor
from bide.sessions.table import SessionTable
from bide.store.database import StoreError
from bide.store.store import Store
from bide.system import caller_paths
from bide.system.paths import Paths
from bide.wakes.inbox import Inbox

_KILL_PATIENCE = 12.0


class Sessions(SessionTable):
    def __init__(
        self, paths: Paths, store: Store, inbox: Inbox, clock: Clock, file_limit: int, on_exit: Callable[[str], None]
    ) -> None:
        super().__init__(paths, store, inbox, clock, file_limit, on_exit)
        self.nodes, self.contexts = self.sites.nodes, self.sites.contexts
        self._clock = clock
        self._supervisor = Supervisor(self, store, clock)

    def recover(self) -> list["asyncio.Task[None]"]:
        self.sites.holders.prepare()
        for session_id in self._store.sessions.active():
            if session := self.get(session_id):
                self.active[session_id] = session
                if session.row.removed:
                    self.tasks.spawn(self._discard_when_dead(session))
        return [self.tasks.spawn(self._supervisor.find_holder(s)) for s in self.active.values() if s.row.held]

    async def prepare(self, launch: Launch) -> Launch:
        """Refuse now a launch that cannot work. Without this step it gets a session, which fails to start."""
        return await caller_paths.run(launch.place.cwd, self.sites.named(launch.site_name).prepare, launch)

    def start(self, launch: Launch) -> Session:
        return self._supervisor.start(launch)

    async def full_screen(self, session: Session) -> str | None:
        """What a full-screen program shows. Its output is drawing orders, which say little as text."""
        if not session.row.cols or session.row.ending:
            return None
        async with self.mirror(session).screen() as screen:
            return session.masker.screen(screen.text()) if screen.alternate else None

    def busy(self) -> int:
        return sum(not session.row.ending for session in self.active.values())

    async def drain(self, seconds: float | None) -> bool:
        return await self._supervisor.exits.until("", lambda: not self.busy(), seconds)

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
            self._supervisor.end_unstarted(session, "kill")
        with suppress(Gone):
            await session.ask("kill", signal=number)
        await session.until(lambda: not session.row.held or session.unreachable, _KILL_PATIENCE)
        return 0

    def discard(self, session: Session, *, keep_wake: bool = False) -> None:
        """Delete a session, killing it first. It is hidden at once, but busy until its exit is confirmed."""
        self.remove(session, keep_wake=keep_wake)
        if session.row.held:
            self.tasks.spawn(self._discard_when_dead(session))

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
