"""Finds the secrets in what is about to be exported, and takes each out wherever it appears."""

import base64
import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

from bide.secrets.detector import (
    can_be_secret,
    may_hold_secret,
    names_secret,
    secret_spans,
    secrets_among,
    secrets_written,
)
from bide.secrets.masking import MASK, SHORTEST

_PLAIN_HEADER = re.compile(r"accept(-\w+)?|content-type|user-agent|cache-control|[\w-]*version", re.IGNORECASE)


class Redactor:
    """Show it everything first, since a secret can appear bare before the place that gives it away."""

    def __init__(self, public: str) -> None:
        """`public` is a value that looks like a secret and is none: the park's token."""
        self._public = public
        self._spellings: set[str] = set()
        self.count = 0

    def learn_environment(self, env: Mapping[str, str]) -> None:
        for value in secrets_among(env.items()):
            self.remember(value)
        for name, value in env.items():
            if may_hold_secret(name, value) and not _is_path(value):
                self.remember(value)
            self.learn(value)

    def learn(self, value: Any) -> None:
        """Look through text, or the arguments of a call."""
        if isinstance(value, str):
            for start, end in secret_spans(value):
                self.remember(value[start:end])
            for written in secrets_written(value):
                self.remember(written)
        elif isinstance(value, list):
            for item in value:
                self.learn(item)
        elif isinstance(value, dict):
            for name, item in value.items():
                item = _unpacked(item)
                for inner, text in _table(name, item).items():
                    if not _PLAIN_HEADER.fullmatch(inner) and (name.lower() != "env" or _is_opaque(text)):
                        self.remember(text)
                        self.remember(text.rpartition(" ")[2])
                if isinstance(item, str) and names_secret(name) and not _is_path(item):
                    self.remember(item)
                self.learn(item)

    def text(self, text: str) -> str:
        spans = list(secret_spans(text))
        for spelling in self._spellings:
            at = -1
            while (at := text.find(spelling, at + 1)) >= 0:
                spans.append((at, at + len(spelling)))
        pieces, done = [], 0
        for start, end in sorted(spans):
            if text[start:end] == self._public:
                continue
            if start >= done:
                pieces += [text[done:start], MASK]
                self.count += 1
            done = max(done, end)
        return "".join(pieces) + text[done:]

    def arguments(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self.arguments(item) for item in value]
        if not isinstance(value, dict):
            return value
        masked = {}
        for name, item in value.items():
            unpacked = _unpacked(item)
            if table := _table(name, unpacked):
                item = {inner: self._whole(text) for inner, text in table.items()}
            elif isinstance(item, str) and names_secret(name):
                item = self._whole(item)
            elif (inside := self.arguments(unpacked)) != unpacked:
                item = inside if unpacked is item else json.dumps(inside, ensure_ascii=False)
            masked[self.text(name)] = item
        return masked

    def _whole(self, value: str) -> str:
        if not self._is_secret(value):
            return value
        self.count += 1
        return MASK

    def _is_secret(self, value: str) -> bool:
        return can_be_secret(value) and value != self._public

    def remember(self, value: str) -> None:
        value = value.strip()
        if len(value) >= SHORTEST and self._is_secret(value):
            raw = value.encode(errors="replace")
            encoded = base64.b64encode(raw).decode().rstrip("=")
            self._spellings |= {value, json.dumps(value)[1:-1], quote(raw, safe=""), unquote(value), encoded}


def _is_path(value: str) -> bool:
    return bool(re.fullmatch(r"[~.]{0,2}(?:/[a-z.][a-z0-9_.-]*)(?:/[\w.-]+)*/?", value))


def _is_opaque(value: str) -> bool:
    """Whether a variable with an ordinary name holds something other than a word, a number or a path."""
    return len(value) >= 8 and not _is_path(value) and not re.fullmatch(r"[A-Za-z]{1,15}|[\d.]+", value)


def _table(name: str, value: Any) -> dict[str, str]:
    """The headers or the environment that this argument holds, if it does."""
    if name.lower() in ("env", "headers", "http_headers") and isinstance(value, dict):
        return {inner: str(text) for inner, text in value.items()}
    return {}


def _unpacked(value: Any) -> Any:
    """Models send objects as JSON in a string."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")) and value.count("{") + value.count("[") < 100:
        try:
            return json.loads(value)
        except ValueError:
            pass
    return value
