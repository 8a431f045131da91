"""Who is handing each wake over, so that it is not handed over twice.

A lease ends when its holder closes, its time runs out, or the daemon stops. In a cluster it also keeps the other
machines away.
"""

import math
from typing import NamedTuple, Protocol

from bide.core.clock import Clock
from bide.core.wakes import Wake
from bide.store.peers import Peers


class Reader(Protocol):
    @property
    def open(self) -> bool: ...


class _Lease(NamedTuple):
    holder: Reader
    until: float


class Delivery:
    """The holder while a wake is sent along its route."""

    open = True


class Leases:
    def __init__(self, peers: Peers, clock: Clock) -> None:
        self._peers = peers
        self._clock = clock
        self._leases: dict[str, list[_Lease]] = {}

    def free(self, wakes: list[Wake], asker: Reader | None = None, *, despite_delivery: bool = False) -> list[Wake]:
        """Those that nobody else on this machine holds."""
        self._drop_ended()

        def blocks(holder: Reader) -> bool:
            return holder is not asker and not (despite_delivery and isinstance(holder, Delivery))

        return [wake for wake in wakes if not any(blocks(lease.holder) for lease in self._leases.get(wake.id, ()))]

    def take(self, wakes: list[Wake], holder: Reader, seconds: float = math.inf) -> list[Wake]:
        """Lease wakes that are `free`. Returns those that no other machine holds, as they now are."""
        taken = self._peers.lease(wakes) if wakes else []
        until = self._clock.now() + seconds
        for wake in taken:
            others = [lease for lease in self._leases.get(wake.id, ()) if lease.holder is not holder]
            self._leases[wake.id] = [*others, _Lease(holder, until)]
        return taken

    def end(self, wake_id: str) -> None:
        self._leases.pop(wake_id, None)

    def held(self) -> list[str]:
        self._drop_ended()
        return list(self._leases)

    def _drop_ended(self) -> None:
        now = self._clock.now()
        for wake_id, leases in list(self._leases.items()):
            leases[:] = [lease for lease in leases if lease.holder.open and now < lease.until]
            if not leases:
                del self._leases[wake_id]
