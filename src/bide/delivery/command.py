"""The route that runs a command for each wake."""

import json
import os

from bide.core.approvals import Subject
from bide.core.arguments import check_command
from bide.core.caller import Place
from bide.core.errors import BideError, Refusal, shown
from bide.core.settings import Settings
from bide.core.wakes import Route, RouteSecrets, Wake
from bide.delivery.base import ChosenSender, attempt_key
from bide.sessions.launch import Launch
from bide.system import caller_paths, shells
from bide.wakes.views import wake_view

_SECONDS = 600.0
_COMMAND_BYTES = 1 << 16  # it travels in one environment variable


class CommandSender(ChosenSender):
    async def prepare(
        self, target: str, headers: dict[str, str], place: Place, settings: Settings
    ) -> tuple[Subject, RouteSecrets]:
        check_command(target, "--cmd")
        if len(os.fsencode(target)) > _COMMAND_BYTES:
            raise Refusal("--cmd is over the limit of 64 KiB. Put it in a script, and run that.")
        if not await caller_paths.run(place.cwd, os.path.isdir, place.cwd):
            raise Refusal("the current directory has been deleted. Change to another.")
        secrets = RouteSecrets(target, place.cwd, place.env, place.umask, context=place.context)
        return _subject(secrets, settings), secrets

    async def send(self, route: Route, wake: Wake) -> None:
        secrets = self._services.sealer.unseal(route.sealed, RouteSecrets)
        settings = self._services.settings.last_good(secrets.env)
        await self._check(_subject(secrets, settings), settings)
        if not await caller_paths.run(secrets.cwd, os.path.isdir, secrets.cwd):
            raise BideError(f"the command's directory {secrets.cwd} is gone")
        launch = Launch(
            key=attempt_key(wake),
            owner=wake.owner,
            role="internal",
            command=shells.from_variable("BIDE_ROUTE", secrets.target),  # a session's command is stored unsealed
            place=Place(secrets.cwd, secrets.env, secrets.umask, secrets.context),
            settings=settings,
            timeout=_SECONDS,
            env={"BIDE_ROUTE": secrets.target, "BIDE_WAKE_ID": wake.id, "BIDE_OUTCOME": wake.outcome},
            feed=json.dumps(wake_view(wake)) + "\n",
            cap=1 << 20,
        )
        sessions = self._services.sessions
        await self._finish(sessions.start(await sessions.prepare(launch)), "the command")


def _subject(secrets: RouteSecrets, settings: Settings) -> Subject:
    label = f"the command {shown(_program(secrets.target))}"
    return Subject(kind="command", text=secrets.target, cwd=secrets.cwd, site=settings.tools.local_site, label=label)


def _program(command: str) -> str:
    """The first word alone, since an argument or an assignment may be a secret."""
    first, *rest = command.split()
    name, equals, _ = first.partition("=")
    return name + ("=…" if equals else " …" if rest else "")
