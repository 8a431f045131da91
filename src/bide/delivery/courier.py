"""Carries wakes along their owners' routes, and tries again until they arrive."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from bide.core import limits, wake_ids
from bide.core.backoff import Backoff
from bide.core.clock import Clock
from bide.core.crash import crash_point
from bide.core.errors import BideError, TemporaryRefusal
from bide.core.tasks import Tasks, Topics, log
from bide.core.wakes import ADDRESS_PREFIX, Route, Wake
from bide.delivery.base import Postponed, Sender
from bide.schedule import holding
from bide.store.database import StoreError, TransientError
from bide.store.store import Store
from bide.wakes.inbox import Inbox
from bide.wakes.leases import Delivery

_BACKOFF = Backoff()
_LOOK_AGAIN = 1.0  # nothing announces the end of a lease, or that the store is mended
_PATIENCE, _STAGGER = 2.0, 0.1
_AT_ONCE, _LONG_QUEUE = 64, 16
_TRIES_BEFORE_TELLING = 3


class _Lane:
    """What is on its way to one owner."""

    def __init__(self) -> None:
        self.sending: dict[str, float] = {}  # by wake: when it set out
        self.retries: deque[str] = deque()
        self.failing = False

    def has_room(self, overlaps: bool) -> bool:
        """Wakes keep their order, unless that would leave one waiting behind an attempt that hangs."""
        if not self.sending:
            return True
        return overlaps and len(self.sending) < _AT_ONCE and time.monotonic() >= self._room_at()

    async def wait(self, poked: asyncio.Event) -> None:
        left = self._room_at() - time.monotonic()
        with suppress(TimeoutError):
            async with asyncio.timeout(left if left > 0 else _LOOK_AGAIN):
                await poked.wait()
        poked.clear()

    def _room_at(self) -> float:
        return max(min(self.sending.values()) + _PATIENCE, max(self.sending.values()) + _STAGGER)


def _is_due(wake: Wake, now: float) -> bool:
    return wake.state == "queued" and _BACKOFF.due_at(wake.retry_at, now) <= now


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
        """New wakes go first, oldest first, and then those that have failed, one at a time."""
        lane = _Lane()
        try:
            with self._rounds.listen(owner) as poked, suppress(TransientError):
                while route := self._store.wakes.route(owner):
                    if not self._store.peers.here(route.machine) and not self._store.peers.absence(route.machine):
                        break
                    if lane.has_room(self._senders[route.kind].overlaps) and (wake := self._next(owner, lane)):
                        if not self._send(route, wake, lane):
                            await self._clock.wait(poked, self._clock.now() + _LOOK_AGAIN)
                    elif lane.sending:
                        await lane.wait(poked)
                    elif (again := self._next_time(owner)) is None:
                        return
                    else:
                        await self._clock.wait(poked, again)
        finally:
            self._busy.discard(owner)

    def _next(self, owner: str, lane: "_Lane") -> Wake | None:
        free, now = self._inbox.leases.free, self._clock.now()
        if new := free(self._inbox.untried(owner, newest=False)):
            # A long queue for a receiver that is failing must not keep the latest news at the back.
            latest = lane.failing and len(new) > _LONG_QUEUE and free(self._inbox.untried(owner, newest=True))
            return (latest or new)[0]
        if lane.sending:
            return None
        if not lane.retries:
            lane.retries.extend(wake.id for wake in free(self._inbox.ready(owner)) if _is_due(wake, now))
        while lane.retries:
            if (wake := self._store.wakes.get(lane.retries.popleft())) and _is_due(wake, now) and free([wake]):
                return wake
        return None

    def _next_time(self, owner: str) -> float | None:
        now = self._clock.now()
        queued = [wake for wake in self._inbox.ready(owner) if wake.state == "queued"]
        # One that is due is with a reader.
        times = [now + _LOOK_AGAIN if _is_due(wake, now) else wake.retry_at for wake in queued]
        if release := self._inbox.next_release(owner):
            times.append(release)
        # Reading a long queue costs time, so its retries go in batches.
        return max(min(times), now + (len(queued) > _LONG_QUEUE)) if times else None

    def _send(self, route: Route, wake: Wake, lane: "_Lane") -> bool:
        """Start one attempt, unless another machine is making one or has just made one."""
        delivery = Delivery()
        if self._inbox.leases.take([wake], delivery) != [wake]:
            delivery.open = False
            return False

        async def attempt() -> None:
            try:
                await self._deliver(route, wake)
                lane.failing = bool((after := self._store.wakes.get(wake.id)) and after.error)
            except TransientError:
                await asyncio.sleep(_LOOK_AGAIN)
            except Exception:
                log.exception("wake %s broke its route", wake.id)
                await asyncio.sleep(30)
            finally:
                delivery.open = False
                del lane.sending[wake.id]
                self.poke(wake.owner)

        # Its order among the rest is lost already, if it is a retry.
        lane.sending[wake.id] = time.monotonic() - (_PATIENCE if wake.retry_at else 0)
        self.tasks.spawn(attempt())
        return True

    async def _deliver(self, route: Route, wake: Wake) -> None:
        try:
            failure = None
            try:
                if not self._store.peers.here(route.machine):
                    raise Postponed(self._store.peers.absence(route.machine))
                await self._senders[route.kind].send(route, wake)
            except (TemporaryRefusal, ImportError) as trouble:
                with self._store.transaction():
                    self._put_off(wake, str(trouble), holding.RETRY_SECONDS)
                return None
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

    def _put_off(self, wake: Wake, problem: str | None, longest: float = _BACKOFF.longest) -> None:
        now = self._clock.now()
        if wake.job and problem and problem != wake.error:
            self._store.jobs.record(wake.job, "delivery failed", problem, now)
        if problem and problem != wake.error:
            self._tell_person(wake, problem)
        wake.error = problem
        wake.retry_at = now + min(max((now - wake.at) / 4, 1.0), longest)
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
            return
        if wake.job:
            self._store.jobs.record(wake.job, "delivery failed", failure, now)
        if wake.attempts == _TRIES_BEFORE_TELLING:
            self._tell_person(wake, f"It was to go to {route.shown}, but {failure}")

    def _tell_person(self, wake: Wake, problem: str) -> None:
        """Once a day for each owner. The text of the wake is not sent, since only its owner can mask it."""
        if not wake.owner.startswith(ADDRESS_PREFIX):
            cause = wake_ids.stuck(wake.owner, int(self._clock.now() // limits.DAY))
            news = f"The wake for {wake.owner} ({wake.kind}, {wake.outcome}) is kept."
            text = f"Work is waiting for a wake that cannot be delivered\n{problem}\n{news} `bide status` shows it."
            self._inbox.notifier.tell(cause, text)
