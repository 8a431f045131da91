"""The route to one of the person's addresses, through Apprise."""

import asyncio
import json
import os
import sys

import msgspec
from msgspec import Struct

from bide.core.approvals import Approval, Subject
from bide.core.caller import Place
from bide.core.errors import Refusal
from bide.core.settings import Settings
from bide.core.wakes import Route, Wake
from bide.delivery import ntfy
from bide.delivery.base import Sender, attempt_key
from bide.policy.announcing import whole_question
from bide.sessions.launch import Launch
from bide.system import shells

_PROGRAM = [sys.executable, "-P", "-m", "bide.delivery.apprise_program"]
_SECONDS = 120.0
_TITLE_CHARS = 160
_NOT_WHOLE = "Not all of it can be shown here, so it can only be approved at the terminal."
_GOOD_NEWS = ("completed", "finished", "matched", "elapsed", "manual")


class Address(Struct, frozen=True):
    """What its route has sealed."""

    url: str
    env: dict[str, str]  # of whoever added it, for their proxy and CAs
    topic: ntfy.Topic | None = None  # if answers are taken
    key: str = ""  # signs the buttons' codes


class Description(Struct, frozen=True):
    name: str  # with no secret in it
    topics: tuple[ntfy.Topic, ...] = ()


async def describe(url: str) -> Description:
    """Refuses a URL that Apprise cannot use."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*_PROGRAM, stdin=pipe, stdout=pipe, stderr=pipe)
    output, errors = await process.communicate(json.dumps({"url": url}).encode())
    if process.returncode:
        raise Refusal(errors.decode(errors="replace").strip().rpartition("\n")[2])
    return msgspec.json.decode(output, type=Description)


class AddressSender(Sender):
    async def send(self, route: Route, wake: Wake) -> None:
        """It is sent by a session, which outlives the daemon. So a crash does not send it twice."""
        services = self._services
        address = services.sealer.unseal(route.sealed, Address)
        title, body = _split(wake.text)
        actions = ""
        if wake.approval:
            approval = next(iter(services.store.approvals.matching(wake.approval)), None)
            if not approval or approval.state != "pending":
                return  # it was answered before this could be sent
            if address.topic:
                whole = self._shows_whole(body, approval)
                actions = ntfy.buttons(address.topic, address.key, approval, ["approve", "deny"] if whole else ["deny"])
                body = body if whole else f"{body}\n{_NOT_WHOLE}"
        urgent = wake.outcome not in _GOOD_NEWS
        launch = Launch(
            key=attempt_key(wake),
            owner=wake.owner,
            role="internal",
            site="gateway",
            command=shells.join(_PROGRAM),
            place=Place(os.path.abspath(os.sep), address.env, 0o077),
            settings=Settings(),  # not the user's, which may be what they are to be told of
            timeout=_SECONDS,
            feed=json.dumps({"url": address.url, "title": title, "body": body, "urgent": urgent, "actions": actions}),
            cap=1 << 20,
        )
        await self._finish(services.sessions.start(await services.sessions.prepare(launch)), "Apprise")

    def _shows_whole(self, text: str, approval: Approval) -> bool:
        subject = self._services.sealer.unseal(approval.sealed, Subject)
        return whole_question(approval, subject) in text


def _split(text: str) -> tuple[str, str]:
    """A title and a body, which no service takes empty."""
    title, _, body = text.partition("\n")
    if len(title) > _TITLE_CHARS:
        return title[: _TITLE_CHARS - 1] + "…", text
    return (title, body) if body.strip() else ("bide", title)
