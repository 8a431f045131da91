"""The parts of a URL that are secret."""

import base64
import re
from urllib.parse import unquote, unquote_plus, urlsplit

from bide.secrets.detector import is_token, names_secret_parameter
from bide.secrets.masking import MASK

_PARAMETER = re.compile(r"(?<=[?&;#])([^?&;#=]*=)?([^&;#]+)")


def _secret_parameter(found: re.Match[str]) -> bool:
    value = unquote(found[2])
    holds_url = any(names_secret_parameter(name) for name in re.findall(r"[?&]([\w-]+)=", value))
    return names_secret_parameter(unquote(found[1] or "")) or is_token(value) or holds_url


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
