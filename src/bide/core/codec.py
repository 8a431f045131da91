"""Structs to JSON and back, and the limits on JSON from outside."""

import json
from typing import Any, TypeVar

import msgspec

from bide.core import limits
from bide.core.errors import Refusal

T = TypeVar("T")


# Paths and environments can hold bytes that are not UTF-8. Python carries them as lone surrogates, which
# msgspec's JSON refuses and the standard library's escapes.
def encode(value: object) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(value), separators=(",", ":"))


def decode(text: str | bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError:
        return msgspec.convert(json.loads(text), kind, str_keys=True)


def copy(value: T) -> T:
    """Of a struct that can be stored, many times faster than `copy.deepcopy`."""
    return decode(encode(value), type(value))


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(limits.JSON_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    raise too_deep()


def too_deep() -> Refusal:
    return Refusal(f"the JSON is nested more than {limits.JSON_DEPTH} levels deep, which is the limit. Flatten it.")
