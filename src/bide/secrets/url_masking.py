"""The parts of a URL that are secret."""

import base64
import re
from urllib.parse import unquote, unquote_plus, urlsplit

from bide.secrets.masking import MASK, names_secret

# In a URL these mean a credential, though as part of a variable's name they seldom do.
_SECRET_WORDS = frozenset({"sig", "code", "session", "sessionid", "sid", "otp"})
# Values that give themselves away under any name: a JWT, and the tokens of well-known services.
_SECRET_VALUE = re.compile(r"eyJ[\w-]{8,}\.|(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|[sr]k[-_]|AKIA|AIza)[\w-]{12,}")
_PARAMETER = re.compile(r"(?<=[?&;#])([^?&;#=]*=)?([^&;#]+)")


def looks_secret(name: str) -> bool:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return names_secret(name) or any(word.lower() in _SECRET_WORDS for word in words)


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
    if parts.username or parts.password:
        login = unquote(f"{parts.username or ''}:{parts.password or ''}")
        values.append(base64.b64encode(login.encode(errors="replace")).decode())  # its Authorization header
    return {form for value in values for form in (value, unquote(value), unquote_plus(value))}
