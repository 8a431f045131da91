"""Sends a wake to a command or a webhook."""

import json
import os

from msgspec.structs import replace

from bide.core.approvals import Subject
from bide.core.caller import Place
from bide.core.errors import BideError, Refusal
from bide.core.settings import Settings
from bide.core.settings_file import SettingsFile
from bide.core.wakes import Route, RouteSecrets, Wake
from bide.policy.gate import refuse_if_denied
from bide.schedule.http import Http
from bide.secrets.sealing import Sealer
from bide.sessions import report
from bide.sessions.launch import Launch
from bide.sessions.manager import Sessions

_COMMAND_SECONDS, _WEBHOOK_SECONDS = 600.0, 30.0


class Senders:
    def __init__(self, sessions: Sessions, http: Http, sealer: Sealer, settings: SettingsFile) -> None:
        self._sessions = sessions
        self._http = http
        self._sealer = sealer
        self._settings = settings

    async def command(self, route: Route, wake: Wake) -> None:
        secrets = self._sealer.unseal(route.sealed, RouteSecrets)
        settings = self._settings.last_good(secrets.env)
        await _check(
            route,
            Subject(kind="command", text=secrets.target, cwd=secrets.cwd, host=settings.tools.local_host),
            settings,
        )
        if not os.path.isdir(secrets.cwd):
            raise BideError(f"the command's directory {secrets.cwd} is gone")
        # After a restart the key finds the attempt that was in flight, so that it is not made twice.
        session = self._sessions.start(
            Launch(
                key=f"wake:{wake.id}:{wake.attempts}",
                owner=wake.owner,
                role="internal",
                command='eval "$BIDE_ROUTE"',  # a session's command is stored unsealed
                place=Place(secrets.cwd, secrets.env, secrets.umask),
                settings=settings,
                timeout=_COMMAND_SECONDS,
                env={"BIDE_ROUTE": secrets.target, "BIDE_WAKE_ID": wake.id, "BIDE_OUTCOME": wake.outcome},
                feed=json.dumps(wake.public()) + "\n",
                cap=1 << 20,
            )
        )
        await session.until(lambda: session.row.ending, None)
        assert session.row.ending
        # Left to expire rather than discarded, since the command may have started something that should live.
        self._sessions.confirm(session, cursor=None, exit_seen=True, asked=None)
        if session.row.ending.code != 0 or session.status != "completed":
            raise BideError(f"the command {report.verdict(session)}: {report.tail(session, 1)[:200]}".rstrip(": "))

    async def webhook(self, route: Route, wake: Wake) -> None:
        secrets = self._sealer.unseal(route.sealed, RouteSecrets)
        await _check(route, Subject(kind="url", text=secrets.target, method="POST"), self._settings.last_good({}))
        headers = {"content-type": "application/json", "idempotency-key": wake.id, **secrets.headers}
        body = json.dumps(wake.public()).encode()
        async with self._http.turn(secrets.target):
            response = await self._http.fetch("POST", secrets.target, headers, body, secrets.env, _WEBHOOK_SECONDS)
        if not 200 <= response.status < 300:
            raise BideError(f"the webhook answered HTTP {response.status}")


async def _check(route: Route, subject: Subject, settings: Settings) -> None:
    try:
        await refuse_if_denied(replace(subject, label=route.shown), settings)
    except Refusal:
        raise BideError("a deny rule now covers this route") from None
