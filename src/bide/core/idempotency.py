"""The `key` of `exec` and `park`: the same owner and key find what the first call made."""

import hashlib
import json
from typing import Annotated

import msgspec

from bide.core.arguments import about
from bide.core.errors import Refusal, shown

Key = Annotated[str | None, about("", "idempotencyKey")]
_KEY_CHARS = 500


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(msgspec.to_builtins(parts), sort_keys=True).encode()).hexdigest()[:32]


def request_key(tool: str, owner: str, key: str) -> str:
    """It takes the place of the request's own key, which the client picks at random."""
    if len(key) > _KEY_CHARS:
        raise Refusal(f"key is {len(key):,} characters, over the limit of {_KEY_CHARS}. Give a hash of it.")
    return f"key:{digest(tool, owner, key)}"


def require_same(key: str | None, first: str, again: str, made: str) -> None:
    """Compares the digests of two calls' arguments."""
    if key and first != again:
        raise Refusal(f"key {shown(key)} made {made}, with other arguments. Repeat those, or use a new key.")
