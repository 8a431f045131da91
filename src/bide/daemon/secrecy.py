"""Takes secrets off the disk once nothing needs them."""

from msgspec.structs import replace

from bide.core import limits
from bide.core.caller import Place
from bide.hosts.route import HostRoute
from bide.secrets.sealing import Sealer
from bide.store.store import Store

_WIPE_EVERY, _CONVERSATIONS_EVERY = 60.0, 3600.0


class Wiping:
    def __init__(self, store: Store, sealer: Sealer) -> None:
        self._store = store
        self._sealer = sealer
        self._wiped_at = self._looked_at = 0.0

    def run(self, now: float) -> None:
        if abs(now - self._wiped_at) < _WIPE_EVERY:
            return
        self._wiped_at = now
        try:
            if abs(now - self._looked_at) >= _CONVERSATIONS_EVERY:
                self._looked_at = now
                self._forget_environments(now - limits.KEEP_UNREAD_SECONDS)
                self._forget_hosts()
        finally:
            self._store.wiper.wipe(now)

    def _forget_environments(self, before: float) -> None:
        """Of conversations that nothing can wake. Whoever takes one up again brings an environment."""
        store = self._store
        for old in store.resting_conversations(before):
            if store.sessions.visible(old.owner) or store.jobs.page(old.owner, 0)[0]:
                continue
            with store.transaction(durable=False):
                if (found := store.conversations.get(old.id)) and found.sealed == old.sealed:
                    place = self._sealer.unseal(old.sealed, Place)
                    found.sealed, found.wiped = self._sealer.seal(replace(place, env={})), True
                    store.conversations.put(found)

    def _forget_hosts(self) -> None:
        """Those that have left a conversation which nothing can wake. Its next call brings the route again."""
        store = self._store
        for owner in store.wakes.host_owners():
            if store.sessions.visible(owner) or store.jobs.page(owner, 0)[0] or store.wakes.waiting(owner, 1):
                continue
            route = store.wakes.route(owner)
            if (
                route
                and store.peers.here(route.machine)
                and not self._sealer.unseal(route.sealed, HostRoute).is_present
            ):
                store.wakes.set_route(owner, None)
