"""Finds the secrets in what is about to be exported, and takes each out wherever it appears."""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote

MARK = "***"  # as in listings and wakes
_SHORTEST = 6  # a shorter value is masked only beside its name, since anywhere else it may be an ordinary word

_WORDS = (
    r"secret|token|passw(?:or)?d|passphrase|credentials?|authorization|cookie|signature|apikey|"
    r"(?:api|access|private|secret)[_-]?key|(?<=[_-])(?:key|pass|pwd|pat|auth|dsn)"
)
_SECRET_NAME = re.compile(rf"(?:{_WORDS})(?:[_-]|$)|^(?:key|pass|auth)$", re.IGNORECASE)
_PLAIN_HEADER = re.compile(r"accept(-\w+)?|content-type|user-agent|cache-control|[\w-]*version", re.IGNORECASE)
_REFERENCE = re.compile(r"(?:\w+ )?\$(?:\{\w+\}|[A-Z_][A-Z0-9_]*|\(.*)", re.DOTALL)  # says where a secret is kept
_VALUE = r"""(?:\\?"(?P<double>[^"\\\n]+)|'(?P<single>[^'\n]+)|(?P<bare>[^\s"'\\&,;<>{\[][^\s"'\\&,;<>]*))"""
_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"(?s)(?P<key>-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z))",
        r"""://[^\s/:@"']*+:(?P<password>[^\s/"']{1,500})@""",
        r"""(?i)https?://(?P<user>[^\s/:@"']++)@""",
        r"""(?i)authorization\\?["']?\s*[:=]\s*\\?["']?(?:\w+ )?(?P<header>[^\s"'\\]+)""",
        r"""(?i)cookie: *(?P<cookies>[^\n"'\\]+)""",
        r"(?i)\bbearer +(?P<bearer>(?=[\w.~+/-]{0,200}[\d_-])[\w.~+/-]{8,}=*)",
        r"""(?i)[?&](?:key|sig|auth|code|jwt)=(?P<parameter>[^\s"'\\&#<>]+)""",
        rf"""(?i)(?:{_WORDS})(?<!authorization)(?:=|\\?["']\s*[:=]\s*| = (?=\\?["'])){_VALUE}""",
        rf"""(?i)(?:{_WORDS})(?<!authorization): +(?=\S{{0,100}}[\d_-]){_VALUE}""",
        rf"(?i)(?<!\S)--[\w-]{{0,30}}(?:{_WORDS}) +(?!-){_VALUE}",
        r"""\bcurl\b[^\n|;]{0,500}? (?:-u|--user)[ =]?["']?[^\s:"']*:(?P<login>[^\s"']+)""",
        r"(?<![\w-])(?P<known>(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|AIza)[\w-]{16,}|"
        r"(?:AKIA|ASIA)[A-Z0-9]{16}|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]+)",
    )
]


class Redactor:
    """Show it everything first, since a secret can appear bare before the place that gives it away."""

    def __init__(self, public: str) -> None:
        """`public` is a value that looks like a secret and is none: the park's token."""
        self._public = public
        self._spellings: set[str] = set()
        self.count = 0

    def learn_environment(self, env: Mapping[str, str]) -> None:
        for name, value in env.items():
            if _SECRET_NAME.search(name) and not _is_path(value):
                self.remember(value)
            self.learn(value)

    def learn(self, value: Any) -> None:
        """Look through text, or the arguments of a call."""
        if isinstance(value, str):
            for start, end in _spans(value):
                self.remember(value[start:end])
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
                if isinstance(item, str) and _SECRET_NAME.search(name) and not _is_path(item):
                    self.remember(item)
                self.learn(item)

    def text(self, text: str) -> str:
        spans = list(_spans(text))
        for spelling in self._spellings:
            at = -1
            while (at := text.find(spelling, at + 1)) >= 0:
                spans.append((at, at + len(spelling)))
        pieces, done = [], 0
        for start, end in sorted(spans):
            if text[start:end] == self._public:
                continue
            if start >= done:
                pieces += [text[done:start], MARK]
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
            elif isinstance(item, str) and _SECRET_NAME.search(name):
                item = self._whole(item)
            elif (inside := self.arguments(unpacked)) != unpacked:
                item = inside if unpacked is item else json.dumps(inside, ensure_ascii=False)
            masked[self.text(name)] = item
        return masked

    def _whole(self, value: str) -> str:
        if not self._is_secret(value):
            return value
        self.count += 1
        return MARK

    def _is_secret(self, value: str) -> bool:
        return _can_be_secret(value) and value != self._public

    def remember(self, value: str) -> None:
        value = value.strip()
        if len(value) >= _SHORTEST and self._is_secret(value):
            raw = value.encode(errors="replace")
            encoded = base64.b64encode(raw).decode().rstrip("=")
            self._spellings |= {value, json.dumps(value)[1:-1], quote(raw, safe=""), unquote(value), encoded}


def _spans(text: str) -> Iterator[tuple[int, int]]:
    for pattern in _PATTERNS:
        for found in pattern.finditer(text):
            if _can_be_secret(found[group := found.lastgroup or 0]):
                yield found.span(group)


def _can_be_secret(value: str) -> bool:
    return value.lower() not in ("", "true", "false", "null", "none") and not (
        value.startswith(MARK) or _REFERENCE.fullmatch(value)
    )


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
