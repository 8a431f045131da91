"""What bide needs of ntfy besides sending: buttons, their codes, and the topic that they publish to."""

import hashlib
import hmac
import ipaddress
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from urllib.parse import quote, urlsplit

import msgspec
from msgspec import Struct

from bide.core.addresses import is_loopback
from bide.core.approvals import Approval
from bide.core.errors import Refusal
from bide.schedule.http import Http, HttpFailure, Response

SET_UP_CHECK = "bide is checking that it can hear answers."
_SECONDS = 20.0
_SILENCE_SECONDS = 120.0  # the server sends a keepalive every 45 s
_PRIVATE_NAMES = (".local", ".lan", ".internal", ".home.arpa")


class Topic(Struct, frozen=True):
    server: str
    name: str
    authorization: str = ""
    insecure: bool = False

    @property
    def reply_name(self) -> str:
        return f"{self.name[:56]}-answers"  # a name has at most 64 characters

    @property
    def reply_url(self) -> str:
        return f"{self.server}/{self.reply_name}"

    @property
    def headers(self) -> dict[str, str]:
        return {"authorization": self.authorization} if self.authorization else {}


class Message(Struct, frozen=True):
    id: str
    time: float
    event: str
    message: str = ""


def code(key: str, approval: Approval, verb: str) -> str:
    """It stands for one answer to one question. It is derived, so that none is stored."""
    signed = f"{verb} {approval.id} {approval.fingerprint} {approval.created_at!r}"
    return f"{verb}.{approval.id}.{hmac.new(key.encode(), signed.encode(), hashlib.sha256).hexdigest()[:32]}"


def buttons(topic: Topic, key: str, approval: Approval, verbs: list[str]) -> str:
    """They carry no credentials, since everybody who gets the message could read those."""
    return "; ".join(
        f"http, {verb.title()}, {topic.reply_url}, body={code(key, approval, verb)}, clear=true" for verb in verbs
    )


def is_public(server: str) -> bool:
    """By its name alone. One that could be either counts as public."""
    host = urlsplit(server).hostname or ""
    try:
        return ipaddress.ip_address(host).is_global
    except ValueError:
        return not (is_loopback(host) or "." not in host or host.endswith(_PRIVATE_NAMES))


def require_protection(topic: Topic) -> None:
    if not is_public(topic.server):
        return
    host = urlsplit(topic.server).hostname
    if not topic.authorization:
        raise Refusal(
            f"--answers needs credentials on a public server such as {host}, since whoever can read the topic can "
            f"approve commands here. Reserve the topic, and give ntfys://TOKEN@{host}/TOPIC. Or leave out --answers."
        )
    if not topic.server.startswith("https:"):
        raise Refusal(f"--answers needs ntfys:// on a public server such as {host}. ntfy:// is not encrypted.")


async def try_out(topic: Topic, http: Http, env: Mapping[str, str]) -> tuple[str, list[str]]:
    """Do what a button does, and read it back. Returns that message's id, and any warnings."""

    async def fetch(url: str, headers: dict[str, str], body: bytes | None = None) -> Response:
        try:
            method = "POST" if body else "GET"
            return await http.fetch(method, url, headers, body, env, _SECONDS, insecure=topic.insecure)
        except HttpFailure as failure:
            raise Refusal(f"the ntfy server at {topic.server} cannot be reached: {failure}.") from None

    pressed = await fetch(topic.reply_url, {}, SET_UP_CHECK.encode())
    if pressed.status in (401, 403):
        raise Refusal(
            f"the buttons publish to {topic.reply_name} with no credentials, and the server does not allow that. "
            f"Run this there, and try again: ntfy access everyone {topic.reply_name} write-only"
        )
    if not (sent := _message(pressed.text())):
        raise Refusal(f"{topic.server} did not answer as an ntfy server does (HTTP {pressed.status}).")
    heard = await fetch(f"{topic.reply_url}/json?poll=1&since={sent.time - 1:.0f}", topic.headers)
    if heard.status != 200:
        raise Refusal(
            f"bide may not read the answers (HTTP {heard.status}). Check the credentials, "
            f"and run this on the server: ntfy access USER {topic.reply_name} read-write"
        )
    warnings = []
    if sent.id not in heard.text():
        warnings.append("This server seems to keep no messages, so an answer given while bide is down would be lost.")
    if topic.authorization and (await fetch(f"{topic.server}/{topic.name}/auth", {})).status == 200:
        warnings.append("Anybody who knows the topic's name can read it, with no credentials. Reserve or protect it.")
    return sent.id, warnings


async def replies(topic: Topic, since: str, http: Http, env: Mapping[str, str]) -> AsyncGenerator[Message, None]:
    """Those after the one with this id, and then each as it comes. Some are only the server's signs of life."""
    url = f"{topic.reply_url}/json?since={quote(since)}"
    async with aclosing(http.lines(url, topic.headers, env, _SILENCE_SECONDS, insecure=topic.insecure)) as lines:
        async for line in lines:
            if message := _message(line):
                yield message


def _message(line: str) -> Message | None:
    with suppress(msgspec.MsgspecError):
        return msgspec.json.decode(line, type=Message)
    return None
