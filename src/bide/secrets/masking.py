"""Finds secret values, by the names that they go under, and keeps them out of text."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any, TypeVar, cast
from urllib.parse import quote, unquote

T = TypeVar("T")

MASK = "***"
SHORTEST = 6  # masking a shorter value would blot out ordinary words and numbers
_SCANNED_CHARS, _MOST_WRITTEN = 1 << 16, 100
_PIECE = 10  # on a screen, this much of a value counts as the value

_SECRET_PARTS = re.compile(
    r"token(?!iz)|secret|passw|passphrase|credential|authoriz|cookie|(?:api|access|private|license|signing).?key"
)
_SECRET_WORDS = frozenset({"key", "keys", "pass", "pwd", "pw", "auth", "pat", "jwt", "hmac", "signature"})
# Run together, as in SSHPASS and STRIPEKEY.
_SECRET_ENDING = re.compile(r"(?!(?:mon|tur|hot|pub|public|sort)key$|(?:by|com|ask|multi)pass$)\w+(?:key|pass)")
# These only say where a secret is, or how it is used.
_ABOUT = re.compile(
    r"^PWD$|^XDG_|^GIT_CONFIG_KEY_|(?:^|_)(?:SORT|CACHE|PARTITION|FOREIGN|ROUTING)_KEY$|"
    r"[_-](?:SOCK|FILE|PATH|DIR|TYPE|METHOD|PROVIDER|STORE|HELPER|USER|(?:USER)?NAME|"
    r"HOST|DOMAIN|MODE|TTL|LIMIT|TIMEOUT|ALGORITHM|ISSUER|AUDIENCE|REGION)$",
    re.I,
)
_HARMLESS = re.compile(
    r"(?:~|/(?:home|Users|root|etc|tmp|run|var|usr|opt|mnt|srv|app|data|work(?:spaces?)?))/\S*|\$[{(]?\w+\}?|"
    r"(?:en|dis)abled|default|bearer|https?://[\w.-]+(?::\d+)?(?:/(?:api|o?auth2?|token|login|v\d))*/?",
    re.I,
)
_URL_LOGIN = re.compile(r"://([^\s/:@]{0,256}):([^\s/@]{1,1024})@")
_VALUE = r"""(?:"([^"\n]{1,4096})"|'([^'\n]{1,4096})'|([^\s"'`;&|<>()]{1,4096}))"""
_ASSIGNED = re.compile(r"(?<![\w-])([\w-]{2,80})=")
# In `grep 'TOKEN=' a; echo 'b'` the quote closes a string, and in `s/TOKEN=.*//` a pattern follows.
_ASSIGNED_VALUE = re.compile(rf"""(?!["'][\s;|)]|\.[*+]|\[\^){_VALUE}""")
_OPTION = re.compile(rf"(?<![\w-])(--(?:[a-z]+-){{0,3}}(?:token|password|secret|api-?key)) +{_VALUE}")
_HEADER = re.compile(r"""(?:-H|--header)[ =]{0,8}["']([\w-]{2,80}): *([^"'\n]{1,8192})""")
_BEARER = re.compile(
    r"(?:(?i:authorization): *Bearer +|\bBearer +(?![A-Z]?[a-z]+\.?(?![\w.~+/=-])))([\w.~+/=-]{8,8192})(?![\w$])"
)
_LOGIN = re.compile(r"""\bcurl\b[^\n|;]{0,1024}? (?:-u ?|--user )["']?[^\s:]{1,256}:([^\s"']{1,1024})""")
# What a program acts on, and so must get back as it is.
_HANDLES = frozenset({"id", "job", "kind", "mode", "outcome", "owner", "sessionId", "state", "status", "token"})


@lru_cache(maxsize=4096)
def names_secret(name: str) -> bool:
    """Whether a variable or a header is named like a token, key, secret or password."""
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
    if "-" in name and words & {"session", "sid", "sig", "otp"}:  # in a header, but not in DESKTOP_SESSION
        return True
    named = _SECRET_PARTS.search(name.lower()) or words & _SECRET_WORDS or any(map(_SECRET_ENDING.fullmatch, words))
    return bool(named) and not _ABOUT.search(name)


def _url_passwords(text: str) -> Iterator[str]:
    for user, password in _URL_LOGIN.findall(text):
        # With postgres://postgres:postgres@db, the word alone would vanish from all output.
        yield f"{user}:{password}" if password == user else password


def _in_prose(command: str, option: re.Match[str]) -> bool:
    """As in `git commit -m "Add --token support"`."""
    quoted = any(command.count(mark, 0, option.start()) % 2 for mark in "\"'")
    return quoted and bool(re.fullmatch(r"[a-z]+[.,]?", option[4] or ""))


def secrets_among(pairs: Iterable[tuple[str, str]]) -> Iterator[str]:
    """In variables or headers."""
    for name, value in pairs:
        if "@" in value:
            for password in _url_passwords(value):
                yield from (password, unquote(password))
        if not names_secret(name) or _HARMLESS.fullmatch(value) or (value.isdigit() and "tokens" in name.lower()):
            continue
        if scheme := re.fullmatch(r"(?i:bearer|basic|token|bot|apikey) +(\S+)", value.strip()):
            value = scheme[1]
        if not _HARMLESS.fullmatch(value):
            yield value
        if "cookie" in name.lower():
            yield from (crumb.partition("=")[2] for crumb in value.split(";"))


def secrets_written(command: str) -> Iterator[str]:
    """Those that a command spells out: `API_KEY=…`, `--token …`, a credential header or a URL's password."""
    command = command[:_SCANNED_CHARS]
    names = (name for name in _ASSIGNED.finditer(command) if names_secret(name[1]))
    pairs = []
    for name in islice(names, 10 * _MOST_WRITTEN):
        found = _ASSIGNED_VALUE.match(command, name.end())
        value = (found[1] or found[2] or found[3]) if found else ""
        # `key=len` and `password=settings.password` are code, and hold no secret.
        given = name[1][0] == "-" or command[name.start() - 1 : name.start()] in ("?", "&") or re.search(r"\d", value)
        if name[1].isupper() or (given and _SECRET_PARTS.search(name[1].lower())):
            pairs.append((name[1], value))
    options = islice(_OPTION.finditer(command), 10 * _MOST_WRITTEN)
    pairs += [(found[1], found[2] or found[3] or found[4]) for found in options if not _in_prose(command, found)]
    pairs += _HEADER.findall(command)
    values = [*secrets_among(pairs), *_BEARER.findall(command), *_LOGIN.findall(command)]
    values += _url_passwords(command)
    return islice((value for value in values if not re.search(r"\$[\w{(]|^\$|`", value)), _MOST_WRITTEN)


class Masker:
    """Masks a set of values. One of several lines is masked line by line, so that line numbers never shift."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        lines = {line.strip() for value in values for line in value.splitlines()}
        self.values = frozenset(line for line in lines if len(line) >= SHORTEST)

    @classmethod
    def of(cls, *named: Mapping[str, str], command: str = "") -> "Masker":
        """For the secrets in environments or headers, and those that a command spells out."""
        found = [value for pairs in named for value in secrets_among(pairs.items())]
        return cls([*found, *secrets_written(command)] if command else found)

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


def spans(text: Any, needles: Iterable[Any]) -> list[tuple[int, int]]:
    """Where any of the needles lies in a text or in bytes, in order, with overlaps merged."""
    found = []
    for needle in needles:
        at = text.find(needle)
        while at >= 0:
            found.append((at, at + len(needle)))
            at = text.find(needle, at + len(needle))
    merged: list[tuple[int, int]] = []
    for start, end in sorted(found):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged
