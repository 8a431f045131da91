"""The table of routes, by the kind that is stored."""

from msgspec.structs import replace

from bide.core.caller import Caller
from bide.core.settings import Settings
from bide.core.wakes import Route
from bide.delivery.address import AddressSender
from bide.delivery.base import ChosenSender, DeliveryServices, Sender
from bide.delivery.command import CommandSender
from bide.delivery.host import HostSender
from bide.delivery.webhook import WebhookSender
from bide.policy.gate import Gate


class Routes:
    def __init__(self, services: DeliveryServices, gate: Gate) -> None:
        self._sealer = services.sealer
        self._gate = gate
        self._chosen: dict[str, ChosenSender] = {"cmd": CommandSender(services), "url": WebhookSender(services)}
        self.host = HostSender(services)
        self.senders: dict[str, Sender] = {**self._chosen, "host": self.host, "address": AddressSender(services)}

    async def prepare(
        self, kind: str, target: str, headers: dict[str, str], caller: Caller, settings: Settings, key: str
    ) -> Route:
        """Refuses a route that is malformed, or that policy does not allow."""
        subject, secrets = await self._chosen[kind].prepare(target, headers, caller.place, settings)
        await self._gate.authorize([replace(subject, repeats=True)], "receive wakes", caller, settings, key, "off")
        return Route(kind, subject.label, self._sealer.seal(secrets))
