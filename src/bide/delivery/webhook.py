"""The route that posts each wake to a URL."""

import json
from urllib.parse import urlsplit

from bide.core.approvals import Subject
from bide.core.caller import Place
from bide.core.errors import BideError
from bide.core.settings import Settings
from bide.core.wakes import Route, RouteSecrets, Wake
from bide.delivery.base import ChosenSender
from bide.schedule.http import check_url, fill_headers, network_env
from bide.wakes.views import wake_view

_SECONDS = 30.0


class WebhookSender(ChosenSender):
    async def prepare(
        self, target: str, headers: dict[str, str], place: Place, settings: Settings
    ) -> tuple[Subject, RouteSecrets]:
        place.require_network("a webhook")
        check_url(target, "--url")
        filled, variables = fill_headers(headers, place.env)
        label = f"the webhook at {urlsplit(target).netloc.rpartition('@')[2]}"
        subject = Subject(kind="url", text=target, method="POST", variables=variables, headers=headers, label=label)
        return subject, RouteSecrets(target, "", network_env(place.env, place.cwd), place.umask, filled)

    async def send(self, route: Route, wake: Wake) -> None:
        secrets, http = self._services.sealer.unseal(route.sealed, RouteSecrets), self._services.http
        subject = Subject(kind="url", text=secrets.target, method="POST", label=route.shown)
        await self._check(subject, self._services.settings.last_good({}))
        headers = {"content-type": "application/json", "idempotency-key": wake.id, **secrets.headers}
        body = json.dumps(wake_view(wake)).encode()
        async with http.turn(secrets.target, wake.owner):
            response = await http.fetch("POST", secrets.target, headers, body, secrets.env, _SECONDS)
        if not 200 <= response.status < 300:
            raise BideError(f"the webhook answered HTTP {response.status}")
