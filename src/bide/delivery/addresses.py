"""The person's addresses. Each is stored as an owner with a route."""

import os
from contextlib import suppress

from bide.core import wake_ids
from bide.core.caller import Place
from bide.core.errors import BideError, Refusal, only_match
from bide.core.wakes import ADDRESS_PREFIX, Route, Wake
from bide.delivery import ntfy
from bide.delivery.address import Address, AddressSender, describe
from bide.delivery.answers import Answers
from bide.delivery.base import DeliveryServices
from bide.delivery.courier import Courier
from bide.policy.approvals import Approvals
from bide.protocol.notify_ops import AddressView
from bide.schedule.http import network_env
from bide.secrets.sealing import SealError
from bide.store.database import TransientError
from bide.system.desktop import desktop_env

_TEST = "bide can reach you here\nThis is the test that you asked for."
_FOR_PYTHON = ("PYTHONPATH", "PYTHONHOME", "SYSTEMROOT")


class Addresses:
    def __init__(self, services: DeliveryServices, approvals: Approvals, courier: Courier) -> None:
        self._services = services
        self._store = services.store
        self._courier = courier
        self.answers = Answers(services, approvals)

    def listen(self) -> None:
        """For answers. Housekeeping calls this too, since another machine of a cluster may have made a change."""
        with suppress(TransientError):
            self.answers.follow(self._readable())

    async def add(self, url: str, place: Place, *, answers: bool) -> tuple[str, list[str]]:
        """Returns its owner, and any warnings. An address that is already there is brought up to date."""
        place.require_network("a notification")
        described, env = await describe(url), _environment(place)
        topic, heard, warnings = None, "", list[str]()
        if answers:
            if len(described.topics) != 1:
                raise Refusal("--answers needs an ntfy address with one topic, such as ntfys://TOKEN@HOST/TOPIC.")
            (topic,) = described.topics
            ntfy.require_protection(topic)
            heard, warnings = await ntfy.try_out(topic, self._services.http, env)
        owner, key = ADDRESS_PREFIX + os.urandom(4).hex(), os.urandom(32).hex()
        for other, known in self._readable().items():
            if known.url == url:
                owner = other
                if known.topic and topic:  # its buttons go on working
                    key, heard = known.key, self._route(other).heard
        sealed = self._services.sealer.seal(Address(url, env, topic, key))
        self._courier.set_route(owner, Route("address", described.name, sealed, heard=heard))
        self.listen()
        return owner, warnings

    def remove(self, owner: str) -> None:
        with self._store.transaction():
            self._store.wakes.set_route(owner, None)
            for wake in self._store.wakes.waiting(owner, 1 << 30):
                self._store.wakes.delete(wake.id)
        self.listen()

    async def test(self, owner: str, key: str) -> str | None:
        """One try, outside the queue. Returns why it failed, if it did."""
        wake_id, now = wake_ids.notification(f"test-{key}", owner), self._services.clock.now()
        wake = Wake(id=wake_id, owner=owner, kind="job", outcome="completed", text=_TEST, at=now)
        try:
            await AddressSender(self._services).send(self._route(owner), wake)
        except BideError as error:
            return str(error)
        self._courier.retry(owner)
        return None

    def owners(self) -> list[str]:
        return sorted(self._store.wakes.route_owners(ADDRESS_PREFIX))

    def find(self, name: str) -> str:
        """By its URL, or the start of its id. A URL is never quoted back."""
        if "://" not in name:
            matches = [owner for owner in self.owners() if owner.startswith(ADDRESS_PREFIX + name)]
            return only_match(matches, "address", name, "`bide notify list` shows them.")
        for owner, address in self._readable().items():
            if address.url == name:
                return owner
        raise Refusal("no address has that URL. `bide notify list` shows their ids.")

    def view(self, owner: str) -> AddressView:
        address, waiting = self._readable().get(owner), self._store.wakes.waiting(owner)
        error = next((wake.error for wake in reversed(waiting) if wake.error), None)
        if problem := self.answers.problems.get(owner):
            error = error or f"its answers cannot be heard: {problem}"
        return {
            "id": owner.removeprefix(ADDRESS_PREFIX),
            "service": self._route(owner).shown,
            "answers": bool(address and address.topic),
            "waiting": len(waiting),
            "error": error if address else "it was sealed with a key that is gone. Remove it, and add it again.",
        }

    def _route(self, owner: str) -> Route:
        if not (route := self._store.wakes.route(owner)):
            raise Refusal("that address has just been removed.")
        return route

    def _readable(self) -> dict[str, Address]:
        found = {}
        for owner in self.owners():
            with suppress(SealError):
                found[owner] = self._services.sealer.unseal(self._route(owner).sealed, Address)
        return found


def _environment(place: Place) -> dict[str, str]:
    env = network_env(place.env, place.cwd) | desktop_env(place.env)
    if "SSL_CERT_FILE" in env:
        env["REQUESTS_CA_BUNDLE"] = env["SSL_CERT_FILE"]  # the name that Apprise goes by
    env["no_proxy"] = ",".join(filter(None, [env.get("no_proxy") or env.get("NO_PROXY"), "localhost,127.0.0.0/8,::1"]))
    return env | {name: os.environ[name] for name in _FOR_PYTHON if name in os.environ}
