"""Keeps secret values out of text."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, TypeVar, cast
from urllib.parse import quote

from bide.secrets.detector import secret_spans, secrets_among, secrets_written

T = TypeVar("T")

MASK = "***"
SHORTEST = 6  # masking a shorter value would blot out ordinary words and numbers
_PIECE = 10  # on a screen, this much of a value counts as the value
# What a program acts on, and so must get back as it is.
_HANDLES = frozenset({"id", "job", "kind", "mode", "outcome", "owner", "sessionId", "state", "status", "token"})


@lru_cache(maxsize=16)
def _secrets_among(pairs: tuple[tuple[str, str], ...]) -> tuple[str, ...]:
    """A caller's environment is searched several times in each call, and seldom changes between calls."""
    return tuple(secrets_among(pairs))


@lru_cache(maxsize=1)
def _secrets_written(command: str) -> tuple[str, ...]:
    """A command is searched several times in each call."""
    return tuple(secrets_written(command))


class Masker:
    """Masks a set of values. One of several lines is masked line by line, so that line numbers never shift."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        lines = {line.strip() for value in values for line in value.splitlines()}
        self.values = frozenset(line for line in lines if len(line) >= SHORTEST)

    @classmethod
    def of(cls, *named: Mapping[str, str], command: str = "") -> "Masker":
        """For the secrets in environments or headers, and those that a command spells out."""
        found = [value for pairs in named for value in _secrets_among(tuple(pairs.items()))]
        return cls([*found, *_secrets_written(command)] if command else found)

    def __bool__(self) -> bool:
        return bool(self.values)

    def __or__(self, other: "Masker") -> "Masker":
        return Masker(self.values | other.values) if other.values - self.values else self

    @cached_property
    def forms(self) -> tuple[str, ...]:
        """Each value as it is, in JSON and in a URL."""
        spelt = ((v, json.dumps(v)[1:-1], quote(v, safe="", errors="replace")) for v in self.values)
        return tuple({form for forms in spelt for form in forms})

    @cached_property
    def raw_forms(self) -> tuple[bytes, ...]:
        found = []
        for form in self.forms:
            with suppress(UnicodeEncodeError):
                found.append(form.encode(errors="surrogateescape"))
        return tuple(found)

    def screen(self, text: str) -> str:
        """Star for character, so that nothing moves. A value may wrap, or be partly out of sight."""
        if not self.values:
            return text
        pieces = {form[at : at + _PIECE] for form in self.forms for at in range(max(len(form) - _PIECE, 0) + 1)}
        chars = list(text)
        places = [at for at, char in enumerate(chars) if char != "\n"]
        flat = text.replace("\n", "")
        for start, end in spans(flat, pieces):
            for at in places[start:end]:
                chars[at] = "*"
        return "".join(chars)

    def text(self, text: str) -> str:
        if not self.values:
            return text
        pieces, at = [], 0
        for start, end in spans(text, self.forms):
            pieces += [text[at:start], MASK]
            at = end
        return "".join([*pieces, text[at:]]) if pieces else text

    def data(self, value: T) -> T:
        """A copy of something like JSON, with its texts masked."""
        if not self.values:
            return value
        masked: Any = value
        if isinstance(value, str):
            masked = self.text(value)
        elif isinstance(value, dict):
            masked = {k: v if k in _HANDLES and isinstance(v, str) else self.data(v) for k, v in value.items()}
        elif isinstance(value, list | tuple):
            masked = [self.data(item) for item in value]
        return cast(T, masked)


def secrets_in(text: str) -> list[str]:
    """All that a text of any kind gives away, by name or by shape."""
    return [*(text[start:end] for start, end in secret_spans(text)), *secrets_written(text)]


def scrubbed(text: str) -> str:
    """For text that leaves this machine, where masking too much is the lesser harm."""
    for start, end in reversed(_merged(secret_spans(text))):  # even a value too short to be masked everywhere
        if end - start < SHORTEST:
            text = text[:start] + MASK + text[end:]
    return Masker(secrets_in(text)).text(text)


def spans(text: Any, needles: Iterable[Any]) -> list[tuple[int, int]]:
    """Where any of the needles lies in a text or in bytes, in order, with overlaps merged."""
    found = []
    for needle in needles:
        at = text.find(needle)
        while at >= 0:
            found.append((at, at + len(needle)))
            at = text.find(needle, at + len(needle))
    return _merged(found)


def _merged(found: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(found):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged
