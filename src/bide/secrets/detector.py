"""Decides what is a secret, by the name that it goes under or by its shape. Nothing else does."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from urllib.parse import unquote

_SCANNED_CHARS, _MOST_WRITTEN = 1 << 16, 100

_SECRET_PARTS = re.compile(
    r"token(?!iz)|secret|passw|passphrase|credential|authoriz|cookie|(?:api|access|private|license|signing).?key"
)
_SECRET_WORDS = frozenset({"key", "keys", "pass", "pwd", "pw", "auth", "pat", "jwt", "hmac", "signature"})
# Run together, as in SSHPASS and STRIPEKEY.
_SECRET_ENDING = re.compile(r"(?!(?:mon|tur|hot|pub|public|sort)key$|(?:by|com|ask|multi)pass$)\w+(?:key|pass)")
# These only say where a secret is, or how it is used.
_ABOUT = re.compile(
    r"^PWD$|^XDG_|^GIT_CONFIG_KEY_|(?:^|_)(?:SORT|CACHE|PARTITION|FOREIGN|ROUTING)_KEY$|^PRIMARY_KEY$|"
    r"[_-](?:SOCK|FILE|PATH|DIR|TYPE|METHOD|PROVIDER|STORE|HELPER|USER|(?:USER)?NAME|"
    r"HOST|DOMAIN|MODE|TTL|LIMIT|TIMEOUT|ALGORITHM|ISSUER|AUDIENCE|REGION)$",
    re.I,
)
_HARMLESS = re.compile(
    r"(?:~|/(?:home|Users|root|etc|tmp|run|var|usr|opt|mnt|srv|app|data|work(?:spaces?)?))/\S*|\$[{(]?\w+\}?|"
    r"(?:en|dis)abled|default|bearer|https?://[\w.-]+(?::\d+)?(?:/(?:api|o?auth2?|token|login|v\d))*/?",
    re.I,
)
# A development database's password is often its own name, which is all over its paths and messages.
_PRODUCT = re.compile(r"postgres(?:ql)?|mariadb|mongodb|rabbitmq|minioadmin|elastic|keycloak|airflow|grafana", re.I)
_COLUMN = re.compile(r"[a-z_]{1,30}")  # some services call a credential their primary key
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

# In a URL these mean a credential, though as part of a variable's name they seldom do.
_PARAMETER_WORDS = frozenset({"sig", "code", "session", "sessionid", "sid", "otp"})
_CODE_WORDS = frozenset({"key", "keys", "pass", "pwd", "auth", "pat"})  # alone and in lower case, these are code
# An address that is its own credential.
_SECRET_ADDRESS = re.compile(r"\w*(?:_DSN|WEBHOOK\w*)", re.I)
# Values that give themselves away under any name: a JWT, and the tokens of well-known services.
_TOKEN = r"eyJ[\w-]{8,}+\.[\w.-]*|(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|[sr]k[-_]|AIza)[\w-]{12,}|A[KS]IA\w{12,}"
_SHAPES = re.compile(
    rf"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)|(?<![\w-])(?:{_TOKEN}))"
)
_INSIDE_VALUE = re.compile(rf"PRIVATE KEY-----|(?i:password|pwd)=|(?<![\w/.-])(?:{_TOKEN})")

# Free text may also be JSON, YAML, code or a log. The value is the last group of each.
_REFERENCE = re.compile(r"(?:\w+ )?\$(?:\{\w+\}|[A-Z_][A-Z0-9_]*|\(.*)", re.DOTALL)  # says where a secret is kept
_TEXT_VALUE = r"""(?:\\?"([^"\\\n]{1,4096})|'([^'\n]{1,4096})|([^\s"'\\&,;<>{\[][^\s"'\\&,;<>]{0,4096}))"""
_NAMED_IN_TEXT = re.compile(
    r"""(?<![\w-])([\w-]{2,80}+)(?:=|\\?["']\s*[:=]\s*| = (?=\\?["'])|: +(?=\S{0,100}[\d_-]))|"""
    r"(?<!\S)(--[\w-]{2,60}+) +(?!-)"
)
_VALUE_IN_TEXT = re.compile(rf"(?:(?i:bearer|basic|token|bot|apikey) (?=\S))?{_TEXT_VALUE}")
_UNNAMED_IN_TEXT = (
    _SHAPES,
    _BEARER,
    _LOGIN,
    re.compile(r"""://[^\s/:@"']*+:([^\s/"']{1,500})@"""),
    re.compile(r"""(?i)https?://([^\s/:@"']++)@"""),
    re.compile(r"""(?i)authorization\\?["']?\s*[:=]\s*\\?["']?(?:\w+ )?([^\s"'\\]+)"""),
    re.compile(r"""(?i)cookie: *([^\n"'\\]+)"""),
)


@lru_cache(maxsize=4096)
def names_secret(name: str) -> bool:
    """Whether a variable or a header is named like a token, key, secret or password."""
    words = _words(name)
    if "-" in name and words & {"session", "sid", "sig", "otp"}:  # in a header, but not in DESKTOP_SESSION
        return True
    named = _SECRET_PARTS.search(name.lower()) or words & _SECRET_WORDS or any(map(_SECRET_ENDING.fullmatch, words))
    return bool(named) and not _ABOUT.search(name)


def names_secret_parameter(name: str) -> bool:
    """The same for a parameter of a URL."""
    return names_secret(name) or bool(_words(name) & _PARAMETER_WORDS)


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def is_token(value: str) -> bool:
    return bool(_SHAPES.match(value))


def may_hold_secret(name: str, value: str) -> bool:
    """Whether a variable must be kept from leaving, where to withhold too much costs little."""
    named = names_secret(name) or _SECRET_ADDRESS.fullmatch(name)
    return bool(named or _INSIDE_VALUE.search(value) or any(secrets_among([(name, value)])))


def can_be_secret(value: str) -> bool:
    """Not a flag, a mask, or a reference to a variable."""
    flag = value.lower() in ("", "true", "false", "null", "none")
    return not (flag or value.startswith("***") or _REFERENCE.fullmatch(value))


def _url_passwords(text: str) -> Iterator[str]:
    for user, password in _URL_LOGIN.findall(text):
        # With postgres://postgres:postgres@db, the word alone would vanish from all output.
        yield f"{user}:{password}" if password == user else password


def _in_prose(command: str, option: re.Match[str]) -> bool:
    """As in `git commit -m "Add --token support"`."""
    quoted = any(command.count(mark, 0, option.start()) % 2 for mark in "\"'")
    return quoted and bool(re.fullmatch(r"[a-z]+[.,]?", option[4] or ""))


def _is_ordinary_word(name: str, value: str) -> bool:
    column = name.upper().endswith("PRIMARY_KEY") and _COLUMN.fullmatch(value)
    return bool(column or _PRODUCT.fullmatch(value)) or value.lower() in name.lower()


def secrets_among(pairs: Iterable[tuple[str, str]]) -> Iterator[str]:
    """In variables or headers."""
    for name, value in pairs:
        if "@" in value:
            for password in _url_passwords(value):
                yield from (password, unquote(password))
        if not names_secret(name) or _HARMLESS.fullmatch(value) or (value.isdigit() and "tokens" in name.lower()):
            continue
        if _is_ordinary_word(name, value):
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


def secret_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where a text of any kind gives a secret away. It finds more than `secrets_written`, and errs more often."""
    found = [match for pattern in _UNNAMED_IN_TEXT for match in pattern.finditer(text)]
    for named in _NAMED_IN_TEXT.finditer(text):
        name = named[1] or named[2]
        if text[named.start() - 1 : named.start()] in ("?", "&"):
            secret = names_secret_parameter(name)
        else:  # `key=len` is code, and `tokens: 100` is a count
            secret = names_secret(name) and name not in _CODE_WORDS and "tokens" not in name.lower()
        if secret and name.lower() != "authorization" and (value := _VALUE_IN_TEXT.match(text, named.end())):
            found.append(value)
    return (match.span(match.lastindex or 0) for match in found if can_be_secret(match[match.lastindex or 0]))
