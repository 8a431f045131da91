"""Keeps a probe's secrets out of what is stored and shown about it."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import unquote, unquote_plus, urlsplit

MASK = "***"
_SHORTEST = 6  # masking a shorter value would blot out ordinary words and numbers

_SECRET_PARTS = re.compile(r"token|secret|passw|passphrase|credential|signature|api.?key|access.?key|authoriz|cookie")
_SECRET_WORDS = frozenset(
    {"key", "sig", "auth", "pass", "pwd", "pw", "jwt", "code", "session", "sessionid", "sid", "hmac", "otp", "pat"}
)
# Values that give themselves away under any name: a JWT, and the tokens of well-known services.
_SECRET_VALUE = re.compile(r"eyJ[\w-]{8,}\.|(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|[sr]k[-_]|AKIA|AIza)[\w-]{12,}")
_PLACES = re.compile(r"^PWD$|^XDG_|_(?:SOCK|FILE|PATH|DIR)$")  # variables that only say where something is
_PARAMETER = re.compile(r"(?<=[?&;#])([^?&;#=]*=)?([^&;#]+)")


def looks_secret(name: str) -> bool:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return bool(_SECRET_PARTS.search(name.lower())) or any(word.lower() in _SECRET_WORDS for word in words)


def _secret_parameter(found: re.Match[str]) -> bool:
    value = unquote(found[2])
    holds_url = any(looks_secret(name) for name in re.findall(r"[?&]([\w-]+)=", value))
    return looks_secret(unquote(found[1] or "")) or bool(_SECRET_VALUE.match(value)) or holds_url


def public_url(url: str) -> str:
    """Without its user and password, and without the values of secret-looking parameters."""
    url = re.sub(r"^([^/?#]*//)[^/?#]*@", r"\1", url)
    return _PARAMETER.sub(lambda found: (found[1] or "") + MASK if _secret_parameter(found) else found[0], url)


def url_secrets(url: str) -> set[str]:
    """What `public_url` leaves out, as it is sent and as a server reads it."""
    parts = urlsplit(url)
    values = [found[2] for found in _PARAMETER.finditer(url) if _secret_parameter(found)]
    values.append(parts.password or parts.username or "")
    return {form for value in values for form in (value, unquote(value), unquote_plus(value))}


def named_secrets(pairs: Mapping[str, str]) -> set[str]:
    """Among headers or variables. A value's last word counts too, for the token after "Bearer"."""
    values = [value for name, value in pairs.items() if looks_secret(name) and not _PLACES.search(name)]
    return {*values, *(value.rpartition(" ")[2] for value in values)}


def mask(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, MASK)
    return text
