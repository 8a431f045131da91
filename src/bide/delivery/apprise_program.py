"""The program that calls Apprise, so that the daemon never loads it or waits for it. It takes JSON on stdin.

With a `body` it sends. With only a `url` it prints what that address is. It fails with one line that says why.
"""

import base64
import json
import re
import sys
from typing import Any
from urllib.parse import quote, unquote

import apprise

from bide.secrets.masking import Masker

_SECONDS = 60
# What chat services turn into a ping, whatever the format.
_MENTION = re.compile(r"<(?=[@!#])|@(?=(?:everyone|here|channel|all|room)\b)", re.IGNORECASE)
_NAMES_THE_CLOUD = re.compile(r"^\w+://ntfy\.sh/|[?&]mode=cloud($|&)", re.IGNORECASE)


def _load(url: str) -> Any:
    # With no images, a phone fetches nothing from Apprise's site.
    asset = apprise.AppriseAsset(app_id="bide", app_desc="bide", app_url="", image_url_mask="", image_url_logo="")
    service: Any = apprise.Apprise.instantiate(url, asset)
    if service is None or (_is_ntfy(service) and not service.topics):
        sys.exit(
            "that is not an address that Apprise can use. Write it like ntfys://HOST/TOPIC, tgram://TOKEN/CHAT "
            "or mailtos://USER:PASSWORD@DOMAIN. https://appriseit.com lists them all."
        )
    # Apprise reads a host that it cannot make out, or that has no topic after it, as a topic on the public server.
    if _is_ntfy(service) and service.mode == "cloud" and not _NAMES_THE_CLOUD.search(url):
        sys.exit(
            "Apprise would send that to the public ntfy.sh. For your own server, check the host, port and topic in "
            "ntfy://HOST:PORT/TOPIC. For the public one, write ntfys://ntfy.sh/TOPIC."
        )
    return service


def _is_ntfy(service: Any) -> bool:
    return bool(service.service_name == "ntfy")


def _host(service: Any) -> str:
    """Many services put a token where the host would be."""
    return str(service.host or "") if "host" in service.template_tokens else ""


def _describe(url: str) -> dict[str, Any]:
    service = _load(url)
    name = f"{service.service_name} at {_host(service)}".removesuffix(" at ")
    if not _is_ntfy(service):
        return {"name": name}
    if service.mode == "cloud":
        name = "ntfy at ntfy.sh"
    host = f"{service.host}:{service.port}" if service.port else service.host
    server = service.cloud_notify_url if service.mode == "cloud" else f"http{'s' if service.secure else ''}://{host}"
    authorization = ""
    if service.auth == "token" and service.token:
        authorization = f"Bearer {service.token}"
    elif service.user and service.password:
        authorization = "Basic " + base64.b64encode(f"{service.user}:{service.password}".encode()).decode()
    shared = {"server": server, "authorization": authorization, "insecure": not service.verify_certificate}
    return {"name": name, "topics": [shared | {"name": topic} for topic in service.topics]}


def _send(url: str, title: str, body: str, urgent: bool, actions: str) -> None:
    service = _load(url)
    if actions:
        service = _load(f"{service.url()}&actions={quote(actions, safe='')}")
    if not _is_ntfy(service):
        title, body = (_MENTION.sub("\\g<0>\N{ZERO WIDTH SPACE}", text) for text in (title, body))
    kind = apprise.NotifyType.WARNING if urgent else apprise.NotifyType.INFO
    result = apprise.Apprise(service).notify(body, title, kind, body_format=apprise.NotifyFormat.TEXT, timeout=_SECONDS)
    if not result:
        parts = set(re.split(r"[/:@?&=]", url.partition("://")[2])) - {_host(service)}
        reasons = [entry.message for entry in result.logs()]
        reason = " ".join(reasons[0].split()) if reasons else "it gave no reason"
        sys.exit(Masker([*parts, *map(unquote, parts)]).text(reason))


if __name__ == "__main__":
    request = json.load(sys.stdin.buffer)
    if "body" in request:
        _send(**request)
    else:
        print(json.dumps(_describe(request["url"])))
