"""Keeps each wake until its owner has acknowledged it."""

from collections.abc import Callable, Iterable

from bide.core import wake_ids
from bide.core.clock import Clock
from bide.core.errors import only_match
from bide.core.tasks import Topics
from bide.core.wakes import Wake
from bide.store.store import Store
from bide.wakes.leases import Leases, Reader
from bide.wakes.notifier import Notifier

LEASE_SECONDS = 60.0
_LIKELY_ENOUGH = 16  # to hold a wake that no other reader has


class Inbox:
    def __init__(
        self, store: Store, clock: Clock, on_change: Callable[[str], None], on_delivered: Callable[[Wake], None]
    ) -> None:
        """`on_delivered` is called inside the transaction that records it."""
        self._store = store
        self._clock = clock
        self.changes = Topics()
        self.leases = Leases(store.peers, clock)
        self.notifier = Notifier(store, clock, self.post)
        self._on_change = on_change
        self._on_delivered = on_delivered

    def post(self, wake: Wake) -> None:
        """Call this inside the transaction that records the wake's cause."""
        self._store.wakes.add(wake)
        self._store.after_commit(lambda: self.changed(wake.owner))

    def ready(self, owner: str, limit: int = 1000) -> list[Wake]:
        now = self._clock.now()
        return [wake for wake in self._store.wakes.waiting(owner, limit) if not _held(wake, now)]

    def untried(self, owner: str, *, newest: bool) -> list[Wake]:
        now = self._clock.now()
        return [wake for wake in self._store.wakes.untried(owner, 200, newest=newest) if not _held(wake, now)]

    def next_release(self, owner: str) -> float | None:
        """When a wake that is being held back is let through."""
        now = self._clock.now()
        return min((wake.due_at for wake in self._store.wakes.waiting(owner) if _held(wake, now)), default=None)

    async def take(self, owner: str, reader: Reader | None, until: float, *, single: bool = False) -> list[Wake]:
        """Wait for wakes and lease them, so that two readers do not both get one. Without a reader, only look."""
        with self.changes.listen(owner) as changed:
            while True:
                now = self._clock.now()
                if reader and single and (wakes := self._take_first(self.ready(owner, _LIKELY_ENOUGH), reader)):
                    return wakes
                wakes = ready = self.ready(owner)
                if reader and single:
                    wakes = self._take_first(ready, reader)
                elif reader:
                    wakes = self.leases.take(self._free(ready, reader), reader, LEASE_SECONDS)
                if wakes or now >= until:
                    return wakes
                # Nothing announces the end of another reader's lease.
                again = now + 0.5 if ready else self.next_release(owner) or until
                await self._clock.wait(changed, min(again, until))

    def _free(self, wakes: list[Wake], reader: Reader) -> list[Wake]:
        # A route's command may read the inbox, and so may a person whose receiver hangs.
        return self.leases.free(wakes, reader, despite_delivery=True)

    def _take_first(self, wakes: list[Wake], reader: Reader) -> list[Wake]:
        for wake in self._free(wakes, reader):
            if taken := self.leases.take([wake], reader):
                return taken
        return []

    def resolve(self, owner: str, given: list[str]) -> list[str]:
        """The whole ids, from ids or prefixes. One that has been withdrawn meanwhile is left out."""
        found = []
        for name in given:
            if (wake := self._store.wakes.get(name)) and wake.owner == owner:
                found.append(wake.id)
            elif wake or not wake_ids.is_withdrawable(name):
                matches = self._store.wakes.matching(name, owner)
                found.append(only_match(matches, "wake", name, "`bide inbox --peek` lists them.").id)
        return found

    def acknowledge(self, ids: Iterable[str], how: str) -> None:
        now = self._clock.now()
        with self._store.transaction():
            for wake_id in ids:
                self.leases.end(wake_id)
                wake = self._store.wakes.get(wake_id)
                if wake and wake.state != "delivered":
                    wake.move("delivered")
                    wake.error = None
                    self._store.wakes.update(wake, now)
                    if wake.job:
                        self._store.jobs.record(wake.job, "delivered", how, now)
                    self._on_delivered(wake)

    def changed(self, owner: str) -> None:
        self.changes.notify(owner)
        self._on_change(owner)


def _held(wake: Wake, now: float) -> bool:
    # A hold is seconds long. It must not stretch if the clock is set back.
    return wake.at - 1 <= now < wake.due_at
