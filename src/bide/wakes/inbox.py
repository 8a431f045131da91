"""Keeps each wake until its owner has acknowledged it."""

from collections.abc import Callable, Iterable
from typing import Protocol

from bide.core.clock import Clock
from bide.core.states import WAKE_MOVES
from bide.core.tasks import Topics
from bide.core.wakes import Wake
from bide.store.store import Store

LEASE_SECONDS = 60.0


class Reader(Protocol):
    @property
    def open(self) -> bool: ...


class Inbox:
    def __init__(self, store: Store, clock: Clock, on_change: Callable[[str], None]) -> None:
        self._store = store
        self._clock = clock
        self.changes = Topics()
        self._leases: dict[str, tuple[Reader, float]] = {}
        self._on_change = on_change

    def post(self, wake: Wake) -> None:
        """Call this inside the transaction that records the wake's cause."""
        self._store.wakes.add(wake)
        self._store.after_commit(lambda: self.changed(wake.owner))

    def ready(self, owner: str) -> list[Wake]:
        now = self._clock.now()
        return [wake for wake in self._store.wakes.waiting(owner) if not _held(wake, now)]

    def next_release(self, owner: str) -> float | None:
        """When a wake that is being held back is let through."""
        now = self._clock.now()
        return min((wake.due_at for wake in self._store.wakes.waiting(owner) if _held(wake, now)), default=None)

    async def take(self, owner: str, reader: Reader | None, until: float) -> list[Wake]:
        """Wait for wakes and lease them, so that two readers do not both get one. Without a reader, only look."""
        with self.changes.listen(owner) as changed:
            while True:
                now = self._clock.now()
                self._leases = {i: (r, end) for i, (r, end) in self._leases.items() if r.open and end > now}
                ready = self.ready(owner)
                wakes = [wake for wake in ready if not reader or self._leases.get(wake.id, (reader,))[0] is reader]
                if reader and wakes:
                    wakes = self._store.peers.lease(wakes, _while_lent(reader, self._clock, now + LEASE_SECONDS))
                if wakes or now >= until:
                    break
                # Nothing announces the end of another reader's lease.
                again = now + 0.5 if ready else self.next_release(owner) or until
                await self._clock.wait(changed, min(again, until))
        if reader:
            self._leases.update((wake.id, (reader, now + LEASE_SECONDS)) for wake in wakes)
        return wakes

    def acknowledge(self, wake_ids: Iterable[str], how: str) -> None:
        now = self._clock.now()
        with self._store.transaction():
            for wake_id in wake_ids:
                self._leases.pop(wake_id, None)
                wake = self._store.wakes.get(wake_id)
                if wake and "delivered" in WAKE_MOVES[wake.state]:
                    wake.state, wake.error = "delivered", None
                    self._store.wakes.update(wake, now)
                    if wake.job:
                        self._store.jobs.record(wake.job, "delivered", how, now)

    def changed(self, owner: str) -> None:
        self.changes.notify(owner)
        self._on_change(owner)


def _while_lent(reader: Reader, clock: Clock, end: float) -> Callable[[], bool]:
    return lambda: reader.open and clock.now() < end


def _held(wake: Wake, now: float) -> bool:
    # A hold is seconds long. It must not stretch if the clock is set back.
    return wake.at - 1 <= now < wake.due_at
