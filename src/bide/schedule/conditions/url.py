"""`for_url`: an address, requested again and again."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Annotated, Any, final

from msgspec import field

from bide.core import limits, matchers
from bide.core.addresses import is_local_url
from bide.core.approvals import Subject
from bide.core.arguments import about
from bide.core.conditions import (
    ProbeSecrets,
    UrlCondition,
)
from bide.core.errors import Refusal, shown
from bide.core.matchers import Observation
from bide.core.settings import Settings
from bide.core.times import span
from bide.policy.gate import refuse_if_denied
from bide.schedule.conditions.base import Check, Draft
from bide.schedule.conditions.matching import plan_matchers
from bide.schedule.conditions.polled import Pace, PolledArgs, PolledKind, ProbeResult
from bide.schedule.http import TOKEN, VARIABLE, HttpFailure, HttpTimeout, Response, check_url, fill_headers, network_env
from bide.secrets.detector import secrets_among
from bide.secrets.masking import Masker
from bide.secrets.url_masking import public_url, url_secrets
from bide.system.sandbox import require_network


class ForUrlArgs(PolledArgs, kw_only=True):
    url: Annotated[str, about("for_url: what to poll.")]
    method: Annotated[str, about("for_url: default GET.")] = "GET"
    headers: Annotated[dict[str, str], about("for_url: ${NAME} in a value is filled from the environment.")] = field(
        default_factory=dict
    )
    body: Annotated[Any, about()] = None


@final
class UrlKind(PolledKind[ForUrlArgs, UrlCondition]):
    @classmethod
    def plan_probe(cls, args: ForUrlArgs, draft: Draft, pace: Pace) -> UrlCondition:
        require_network(draft.settings, "for_url")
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
        draft.seal(ProbeSecrets(url, headers, body, network_env(env, cwd), filled))
        sent: dict[str, Any] = {"method": method, "variables": variables, "headers": args.headers, "body": body}
        draft.subjects.append(Subject(kind="url", text=url, cwd=cwd, repeats=True, **sent))
        return UrlCondition(
            url=Masker.of(env).text(public_url(url)), method=method, **pace, **plan_matchers(args, draft, "url")
        )

    @classmethod
    def describe(cls, condition: UrlCondition) -> str:
        return f"{condition.method} {condition.url[:200]} every {span(condition.interval)}"

    @classmethod
    def is_local(cls, condition: UrlCondition, secrets: ProbeSecrets | None, shared: Collection[str]) -> bool:
        return not secrets or is_local_url(secrets.url, secrets.env, shared)

    async def probe(self, condition: UrlCondition, check: Check) -> ProbeResult:
        place, request = self.unseal(check)
        watch, settings = check.watch, self.jobs.settings.last_good({})
        require_network(settings, "for_url")
        await _refuse_denied_url(request.url, place.cwd, settings)
        secrets = {*url_secrets(request.url), *secrets_among(request.headers.items()), *request.filled}
        terms = matchers.status_terms([*condition.success_when, *condition.fail_when])

        async def may_follow(status: int, target: str) -> bool:
            await _refuse_denied_url(target, place.cwd, settings)
            return not any(term.holds(Observation("", status=status)) for term in terms)

        async with self.jobs.http.turn(request.url):
            started = self.jobs.clock.now()
            own = any(name.lower().startswith("if-") for name in request.headers)
            validators = {} if own or started >= watch.deadline else watch.validators
            body = None if request.body is None else request.body.encode(errors="replace")
            headers, seconds = validators | request.headers, self.time_allowed(watch)
            try:
                response = await self.jobs.http.fetch(
                    condition.method, request.url, headers, body, request.env, seconds, may_follow
                )
            except HttpFailure as failure:
                hung = isinstance(failure, HttpTimeout)
                return ProbeResult(f"request failed: {failure}", started, hung=hung, secrets=secrets)
        if wait := _retry_after(response, self.jobs.clock.now()):
            watch.not_before = self.jobs.clock.now() + wait
        if response.status == 304 and validators:
            return ProbeResult("HTTP 304 (unchanged)", started, unchanged=True)
        watch.validators = _validators(response) if condition.method == "GET" else {}
        line = f"HTTP {response.status}" + (f" ({response.cut})" if response.cut else "")
        line += f" (asked to wait {span(wait)})" if wait else ""
        observation = Observation(response.text(), status=response.status)
        return ProbeResult(line, started, observation, hung=response.cut.startswith("cut off"), secrets=secrets)


async def _refuse_denied_url(url: str, cwd: str, settings: Settings) -> None:
    try:
        await refuse_if_denied(Subject(kind="url", text=url, cwd=cwd), settings)
    except Refusal as error:
        raise Refusal(str(error).replace(shown(url), shown(public_url(url)))) from None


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


def _retry_after(response: Response, now: float) -> float:
    value = response.headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return min(float(value), limits.PARK_SECONDS)
    asked, served = _http_time(value), _http_time(response.headers.get("date", ""))
    return min(max(asked - (served or now), 0), limits.PARK_SECONDS) if asked else 0
