"""Carries wakes along their owners' routes, and tries again until they arrive."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from bide.core import limits
from bide.core.backoff import Backoff
from bide.core.clock import Clock
from bide.core.crash import crash_point
from bide.core.errors import BideError
from bide.core.tasks import Tasks, Topics
from bide.core.wakes import Route, Wake
from bide.delivery.base import Postponed, Sender
from bide.store.database import StoreError, TransientError
from bide.store.store import Store
from bide.wakes.inbox import Inbox
from bide.wakes.leases import Delivery

_BACKOFF = Backoff()
_LOOK_AGAIN = 1.0  # nothing announces the end of a lease, or that the store is mended


class Courier:
    def __init__(self, store: Store, inbox: Inbox, clock: Clock, senders: Mapping[str, Sender]) -> None:
        self._store = store
        self._inbox = inbox
        self._clock = clock
        self._senders = senders
        self._rounds = Topics()
        self._busy: set[str] = set()
        self.tasks = Tasks()

    def recover(self) -> None:
        for owner in self._store.wakes.waiting_counts():
            self.poke(owner)

    def set_route(self, owner: str, route: Route | None) -> None:
        """A new route gets a fresh try at everything that is waiting."""
        with self._store.transaction():
            self._store.wakes.set_route(owner, route)
            self.retry(owner, afresh=True)

    def retry(self, owner: str, *, afresh: bool = False) -> None:
        with self._store.transaction():
            for wake in self._store.wakes.waiting(owner):
                wake.error = None if afresh else wake.error
                wake.move("queued")
                wake.retry_at = 0.0
                self._store.wakes.update(wake, self._clock.now())
            self._store.after_commit(lambda: self.poke(owner))

    def poke(self, owner: str) -> None:
        self._rounds.notify(owner)
        with suppress(TransientError):  # when a shared store is back, everybody with a wake to send is poked
            if owner not in self._busy and self._store.wakes.route(owner):
                self._busy.add(owner)
                self.tasks.spawn(self._serve(owner))

    async def _serve(self, owner: str) -> None:
        """One wake at a time, oldest first. One that keeps failing does not hold up the rest."""
        try:
            with self._rounds.listen(owner) as poked, suppress(TransientError):
                while route := self._store.wakes.route(owner):
                    if not self._store.peers.here(route.machine) and not self._store.peers.absence(route.machine):
                        return
                    queued = [wake for wake in self._inbox.ready(owner) if wake.state == "queued"]
                    now = self._clock.now()
                    if due := [wake for wake in queued if _BACKOFF.due_at(wake.retry_at, now) <= now]:
                        if not await self._take_turn(route, due):
                            await self._clock.wait(poked, now + _LOOK_AGAIN)
                        continue
                    times = [wake.retry_at for wake in queued] + [self._inbox.next_release(owner)]
                    if not any(times):
                        return
                    await self._clock.wait(poked, min(time for time in times if time))
        finally:
            self._busy.discard(owner)

    async def _take_turn(self, route: Route, due: list[Wake]) -> bool:
        """Make one attempt, unless readers have them all, or another machine is making one or has just made one."""
        delivery, first = Delivery(), self._inbox.leases.free(due)[:1]
        try:
            if not first or self._inbox.leases.take(first, delivery) != first:
                return False
            await self._deliver(route, first[0])
            return True
        finally:
            delivery.open = False

    async def _deliver(self, route: Route, wake: Wake) -> None:
        try:
            failure = None
            try:
                if not self._store.peers.here(route.machine):
                    raise Postponed(self._store.peers.absence(route.machine))
                await self._senders[route.kind].send(route, wake)
            except Postponed as postponed:
                with self._store.transaction():
                    self._put_off(wake, postponed.problem)
                return None
            except BideError as error:
                failure = str(error)
            crash_point("delivery")
            while True:
                try:
                    with self._store.transaction():
                        return self._note_attempt(route, replace(wake), failure)
                except TransientError:  # it has been sent, and must not be sent again for want of a note
                    await asyncio.sleep(_LOOK_AGAIN)
        except TransientError:
            raise
        except StoreError:
            await asyncio.sleep(30)  # it will be sent again, so give the disk time to be mended

    def _put_off(self, wake: Wake, problem: str | None) -> None:
        now = self._clock.now()
        if wake.job and problem and problem != wake.error:
            self._store.jobs.record(wake.job, "delivery failed", problem, now)
        wake.error = problem
        wake.retry_at = now + min(max((now - wake.at) / 4, 1.0), _BACKOFF.longest)
        if now > wake.at + limits.KEEP_UNREAD_SECONDS:
            wake.move("undeliverable")
        self._store.wakes.update(wake, now)

    def _note_attempt(self, route: Route, wake: Wake, failure: str | None) -> None:
        now = self._clock.now()
        wake.attempts += 1
        wake.error = failure
        wake.retry_at = now + _BACKOFF.delay(wake.attempts)
        if failure and now > wake.at + limits.KEEP_UNREAD_SECONDS:
            wake.move("undeliverable")
        self._store.wakes.update(wake, now)
        if not failure:
            self._inbox.acknowledge([wake.id], f"to {route.shown}")
        elif wake.job:
            self._store.jobs.record(wake.job, "delivery failed", failure, now)
