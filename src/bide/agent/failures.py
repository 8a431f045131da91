"""How a request to the model can fail, and when a provider's limit will have passed."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime

from bide.core.backoff import seconds_until
from bide.core.errors import BideError, Refusal
from bide.core.times import parse_duration

_REGAIN = re.compile(r"regain access on (\d{4}-\d\d-\d\d) at (\d\d:\d\d) UTC")
_TRY_AGAIN = re.compile(r"try again in ((?:[\d.]+(?:ms|[hms]))+|[\d.]+ (?:second|minute|hour|day)s?)", re.IGNORECASE)


class ModelFailure(BideError):
    def __init__(self, message: str, *, transient: bool, wait: float | None = None) -> None:
        super().__init__(message)
        self.transient = transient  # it may well work if tried again
        self.wait = wait  # how many seconds the provider asks for first


class ModelUnreachable(ModelFailure):
    """No connection could be made."""


class UsageLimit(ModelFailure):
    """A rate limit or a quota. `wait` is None if the provider does not say when it resets."""


class Overflow(ModelFailure):
    """The conversation does not fit the model's context window."""


def seconds_to_reset(headers: Mapping[str, str], body: object, now: float) -> float | None:
    """From whatever a provider says besides Retry-After. Of several limits that are used up, the last to reset."""
    waits = []
    for kind, value in _resets(headers, body):
        with suppress(ValueError, TypeError, OverflowError, Refusal):
            if kind == "after":
                waits.append(parse_duration(str(value), "reset"))
            elif re.fullmatch(r"[\d.]+", str(value)):
                waits.append(seconds_until(float(str(value)), now))
            else:
                waits.append(datetime.fromisoformat(str(value)).timestamp() - now)
    return max((wait for wait in waits if wait > 0), default=None)


def _resets(headers: Mapping[str, str], body: object) -> Iterator[tuple[str, object]]:
    for name, value in headers.items():
        if "ratelimit" in name and "reset" in name:
            used_up = headers.get(name.replace("reset", "remaining"), "").strip() == "0"
            if used_up or name == "anthropic-ratelimit-unified-reset":
                yield "after" if name.startswith("x-ratelimit-reset-") else "at", value
    while isinstance(body, dict):
        yield from (("at", body.get("resets_at")), ("after", body.get("resets_in_seconds")))
        if isinstance(metadata := body.get("metadata"), dict) and isinstance(metadata.get("headers"), dict):
            yield from _resets({name.lower(): str(text) for name, text in metadata["headers"].items()}, None)
        body = body.get("error") or body.get("message")
    if found := _REGAIN.search(str(body)):
        yield "at", f"{found[1]}T{found[2]}+00:00"
    if found := _TRY_AGAIN.search(str(body)):
        yield "after", found[1]
