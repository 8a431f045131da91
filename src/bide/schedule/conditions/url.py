"""`for_url`: an address, requested again and again."""

import asyncio
import hashlib
import json
import os
import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Annotated, Any, final
from urllib.parse import urlsplit

from msgspec import field

from bide.core import limits, matchers
from bide.core.addresses import is_local_url, is_loopback
from bide.core.approvals import Subject
from bide.core.arguments import about, check_text
from bide.core.backoff import seconds_until
from bide.core.conditions import (
    ProbeSecrets,
    UrlCondition,
)
from bide.core.errors import Refusal, shown
from bide.core.jobs import Watch
from bide.core.matchers import Observation
from bide.core.settings import Settings
from bide.core.times import span
from bide.policy.gate import refuse_if_denied
from bide.schedule.conditions import changes
from bide.schedule.conditions.base import Check, Draft
from bide.schedule.conditions.matching import plan_matchers
from bide.schedule.conditions.polled import ContentArgs, Pace, PolledKind, ProbeResult
from bide.schedule.conditions.scanning import TextSearch
from bide.schedule.http import (
    TOKEN,
    VARIABLE,
    HttpFailure,
    HttpTimeout,
    Response,
    UntrustedServer,
    check_url,
    fill_headers,
    network_env,
    tls_context,
)
from bide.secrets.detector import secrets_among
from bide.secrets.masking import Masker
from bide.secrets.url_masking import public_url, url_secrets
from bide.system.sandbox import SandboxView, require_network

_UNKNOWN_RESET_SECONDS = 60.0


class ForUrlArgs(ContentArgs, kw_only=True):
    url: Annotated[str, about("for_url: what to poll.")]
    method: Annotated[str, about("for_url: default GET.")] = "GET"
    headers: Annotated[dict[str, str], about("for_url: ${NAME} in a value is filled from the environment.")] = field(
        default_factory=dict
    )
    body: Annotated[Any, about()] = None
    insecure: Annotated[bool, about()] = False
    ca_file: Annotated[str | None, about("", "cacert")] = None


@final
class UrlKind(PolledKind[ForUrlArgs, UrlCondition]):
    @classmethod
    def plan_probe(cls, args: ForUrlArgs, draft: Draft, pace: Pace) -> UrlCondition:
        require_network(draft.settings, "for_url")
        draft.caller.place.require_network("for_url")
        url, method, env = args.url.strip(), args.method.strip().upper(), draft.caller.place.env
        check_url(url)
        if not TOKEN.fullmatch(method):
            raise Refusal(f"method {shown(args.method)} is not an HTTP method. Use one such as GET or POST.")
        headers, variables = fill_headers(args.headers, env)
        body = args.body if args.body is None or isinstance(args.body, str) else json.dumps(args.body)
        if isinstance(args.body, dict | list) and "content-type" not in map(str.lower, headers):
            headers["Content-Type"] = "application/json"
        if found := VARIABLE.search(url):
            draft.remarks.append(f"Warning: {found[0]} in url is sent as it stands. Only headers are filled in.")
        cwd, filled = draft.caller.place.cwd, tuple(env[name] for name in variables)
        draft.seal(ProbeSecrets(url, headers, body, network_env(env, cwd) | _trust(args, draft), filled))
        sent: dict[str, Any] = {"method": method, "variables": variables, "headers": args.headers, "body": body}
        sent["insecure"] = args.insecure and not is_loopback(urlsplit(url).hostname or "")
        draft.subjects.append(Subject(kind="url", text=url, cwd=cwd, repeats=True, **sent))
        return UrlCondition(
            url=Masker.of(env).text(public_url(url)),
            method=method,
            insecure=args.insecure,
            ca_file=bool(args.ca_file),
            **pace,
            **plan_matchers(args, draft, "url"),
        )

    @classmethod
    def describe(cls, condition: UrlCondition) -> str:
        return (
            "a change in " * bool(condition.changed)
            + f"{condition.method} {condition.url[:200]} every {span(condition.interval)}"
        )

    @classmethod
    def is_local(cls, condition: UrlCondition, secrets: ProbeSecrets | None, shared: Collection[str]) -> bool:
        return not secrets or condition.ca_file or is_local_url(secrets.url, secrets.env, shared)

    async def probe(self, condition: UrlCondition, check: Check) -> ProbeResult:
        place, request = self.unseal(check)
        watch, settings = check.watch, self.jobs.settings.last_good({})
        require_network(settings, "for_url")
        await refuse_denied_url(request.url, place.cwd, settings)
        secrets = {*url_secrets(request.url), *secrets_among(request.headers.items()), *request.filled}
        terms = matchers.status_terms([*condition.success_when, *condition.fail_when])

        async def may_follow(status: int, target: str) -> bool:
            await refuse_denied_url(target, place.cwd, settings)
            return not any(term.holds(Observation("", status=status)) for term in terms)

        long_body = _LongBody(condition, Masker(secrets))
        started = None
        try:
            async with self.jobs.http.turn(request.url, check.job.owner, self.patience(watch)):
                started = self.jobs.clock.now()
                own = any(name.lower().startswith("if-") for name in request.headers)
                validators = {} if own or started >= watch.deadline else watch.validators
                response = await self.jobs.http.fetch(
                    condition.method,
                    request.url,
                    validators | request.headers,
                    None if request.body is None else request.body.encode(errors="replace"),
                    request.env,
                    self.time_allowed(watch),
                    may_follow,
                    reader=long_body.add if long_body.wanted else None,
                    insecure=condition.insecure,
                )
        except HttpFailure as failure:
            started = started or self.jobs.clock.now()
            return failed_request(failure, started, secrets, "Give ca_file, or insecure: true.")
        if limited := rate_limited(response, started, self.jobs.clock.now(), watch):
            return limited
        if wait := retry_after(response, self.jobs.clock.now()):
            watch.not_before = self.jobs.clock.now() + wait
        if response.status == 304 and validators:
            return ProbeResult("HTTP 304 (unchanged)", started, unchanged=True)
        watch.validators = _validators(response) if condition.method == "GET" else {}
        line = f"HTTP {response.status}" + (f" ({response.cut})" if response.cut else "")
        line += f" (asked to wait {span(wait)})" if wait else ""
        long = response.size > len(response.body)
        return ProbeResult(
            line,
            started,
            Observation(response.text(), status=response.status, cut=long),
            # A body that broke off is no new value.
            hung=response.cut.startswith("cut off") or bool(condition.changed and response.cut.startswith("broke")),
            secrets=secrets,
            found=await asyncio.to_thread(long_body.search.finish) if long else None,
            rest_digest=long_body.digest.hexdigest() if long else "",
            hopeless="HTTP 401: the server wants other credentials. Check the headers." * (response.status == 401),
        )


class _LongBody:
    """Reads on past the part of a body that is kept, for as long as that could matter."""

    def __init__(self, condition: UrlCondition, masker: Masker) -> None:
        texts = [text for text in condition.success_when + condition.fail_when if text.startswith("body")]
        self.search = TextSearch([matchers.parse([text], "url", "matcher").terms[0] for text in texts], masker)
        self.digest = hashlib.sha256()
        self._compared = condition.changed == changes.WHOLE

    @property
    def wanted(self) -> bool:
        return self._compared or bool(self.search.unmet)

    async def add(self, data: bytes) -> bool:
        self.digest.update(data)
        await asyncio.to_thread(self.search.add, data)
        return self.wanted


def _trust(args: ForUrlArgs, draft: Draft) -> dict[str, str]:
    """`ca_file`, as the variable that it stands for."""
    if (args.insecure or args.ca_file) and not args.url.strip().lower().startswith("https"):
        raise Refusal("insecure and ca_file are for https addresses. Leave them out.")
    if args.insecure and args.ca_file:
        raise Refusal("insecure checks no certificate, so ca_file would do nothing. Keep one.")
    if not args.ca_file:
        return {}
    check_text(args.ca_file, "ca_file")
    path, place = draft.path(args.ca_file), draft.caller.place
    if draft.settings.tools.sandboxed:
        SandboxView(draft.paths, draft.settings, place.cwd, place.env).require(path, "ca_file")
    if not os.path.isfile(path):
        raise Refusal(f"ca_file {shown(path, 500)} is not a file. Give the path of a certificate in PEM form.")
    tls_context(path, "")
    return {"SSL_CERT_FILE": path}


def failed_request(failure: HttpFailure, started: float, secrets: Collection[str], advice: str) -> ProbeResult:
    """`advice` is for a certificate that was refused."""
    hopeless = f"the certificate was refused ({failure}). {advice}" if isinstance(failure, UntrustedServer) else ""
    line, hung = f"request failed: {failure}", isinstance(failure, HttpTimeout)
    return ProbeResult(line, started, hung=hung, unanswered=True, secrets=secrets, hopeless=hopeless)


def rate_limited(response: Response, started: float, now: float, watch: Watch) -> ProbeResult | None:
    """An answer that says only that the quota is used up. It holds the next probe back, and is not judged."""
    headers = response.headers
    prefix = "x-ratelimit-" if "x-ratelimit-remaining" in headers else "ratelimit-"
    if response.status not in (403, 429) or headers.get(f"{prefix}remaining", "").strip() != "0":
        return None
    wait, reset = _UNKNOWN_RESET_SECONDS, headers.get(f"{prefix}reset", "").strip()
    if re.fullmatch(r"[0-9]{1,13}(\.[0-9]+)?", reset):
        wait = seconds_until(float(reset), _http_time(headers.get("date", "")) or now)
    wait = min(max(wait, retry_after(response, now), 0), limits.PARK_SECONDS)
    watch.not_before = now + wait
    watch.last = f"HTTP {response.status} (rate limit reached; it resets in {span(wait)})"
    return ProbeResult(watch.last, started, unchanged=True)


async def refuse_denied_url(url: str, cwd: str, settings: Settings) -> None:
    try:
        await refuse_if_denied(Subject(kind="url", text=url, cwd=cwd), settings)
    except Refusal as error:
        raise type(error)(str(error).replace(shown(url), shown(public_url(url)))) from None


def _http_time(text: str) -> float | None:
    with suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None


def _validators(response: Response) -> dict[str, str]:
    if response.status != 200 or response.cut or response.redirected:
        return {}
    if tag := response.headers.get("etag"):
        return {"if-none-match": tag}
    modified = _http_time(response.headers.get("last-modified", ""))
    served = _http_time(response.headers.get("date", ""))
    # The header counts whole seconds, so it would hide a second change within the same one.
    if modified and served and served - modified >= 2:
        return {"if-modified-since": response.headers["last-modified"]}
    return {}


def retry_after(response: Response, now: float) -> float:
    value = response.headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return min(float(value), limits.PARK_SECONDS)
    asked, served = _http_time(value), _http_time(response.headers.get("date", ""))
    return min(max(asked - (served or now), 0), limits.PARK_SECONDS) if asked else 0
