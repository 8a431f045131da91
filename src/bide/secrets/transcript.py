"""A journal as a person may be shown it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from bide.secrets.detector import secrets_among, secrets_written
from bide.secrets.masking import Masker

_SPELLING = ("", "command", "cmd", "url", "approve_ahead", "commands", "urls", "data")  # fields that may hold a secret
_UNSHOWN = ("message", "image")


def masked_arguments(args: Any, masker: Masker) -> Any:
    """A call's arguments, as an object if they are one, without the secrets that they spell out either."""
    args = _parsed(args)
    return (masker | Masker(_spelt_out(args))).data(args)


def masked_entries(entries: list[dict[str, Any]], masker: Masker) -> list[dict[str, Any]]:
    """The library's own form of each reply is left out, since it repeats the calls, and so are images."""
    calls = [call for entry in entries for call in entry.get("calls", ())]
    for call in calls:
        call["args"] = _parsed(call["args"])
    masker |= Masker(secret for call in calls for secret in _spelt_out(call["args"]))
    return [
        {name: value if name == "type" else masker.data({name: value})[name] for name, value in entry.items()}
        for entry in ({name: value for name, value in entry.items() if name not in _UNSHOWN} for entry in entries)
    ]


def _parsed(args: Any) -> Any:
    with suppress(ValueError, RecursionError):
        if isinstance(args, str) and isinstance(parsed := json.loads(args, strict=False), dict):
            return parsed if args.count("[") + args.count("{") < 200 or _depth(parsed) < 50 else args
    return args


def _depth(value: Any) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth, inner), default=0)


def _spelt_out(value: Any, name: str = "") -> Iterator[str]:
    value = _parsed(value) if name in ("env", "headers", "args") else value
    if isinstance(value, str):
        yield from secrets_written(value) if name in _SPELLING else ()
    elif isinstance(value, list):
        for item in value:
            yield from _spelt_out(item, name)
    elif isinstance(value, dict):
        if name in ("env", "headers"):
            yield from secrets_among((key, item) for key, item in value.items() if isinstance(item, str))
        for key, item in value.items():
            yield from _spelt_out(item, key)
