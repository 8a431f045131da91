"""Matches a URL against a pattern part by part, so that a wildcard never reaches from one into another."""

import contextlib
import ipaddress
import re
import socket
from typing import NamedTuple
from urllib.parse import unquote

from bide.shell.words import wildcard

_URL = re.compile(r"(?:([A-Za-z*]+)://)?([^/?#]*)([^?#]*)(?:\?([^#]*))?(?:#.*)?", re.DOTALL)
_AUTHORITY = re.compile(r"(\[[^]]{2,64}\]|[^:]{0,1024})(?::(?:0*(?=\d))?(\d{1,5}|\*)?)?", re.ASCII)
_PLAIN_ORIGIN = re.compile(r"https?://(?:[\w.-]+|\[[\da-f:.]+\])(?::\d*)?(?:[/?#]|\Z)", re.ASCII | re.I)
_VARIABLES = re.compile(r"(?:[\s,]+\$\{?\w+\}?)+\s*\Z")
_PORTS = {"http": "80", "https": "443"}


class UrlParts(NamedTuple):
    scheme: str
    host: str
    port: str  # Empty for the scheme's default.
    paths: tuple[str, ...]  # As different servers would read it.
    query: str | None


def is_plain(url: str) -> bool:
    """Whether every client would agree on where it leads: no user info, backslash or encoded host."""
    return bool(_PLAIN_ORIGIN.match(url)) and url.isprintable() and "\\" not in url


def parse(text: str) -> UrlParts | None:
    """Split a URL or a pattern into normalised parts."""
    parts = _URL.fullmatch(re.sub(r"[\t\r\n]", "", text.strip()))
    if not parts or not (authority := _AUTHORITY.fullmatch(parts[2].rpartition("@")[2])):
        return None
    scheme, port, path = (parts[1] or "*").lower(), authority[2] or "", parts[3]
    decoded = unquote(unquote(path)).replace("\\", "/")
    paths = (
        unquote(_resolved(path).replace("%2F", "%2f").replace("%2f", "%252f")),
        _resolved(unquote(path)),
        _resolved(re.sub(r"/+", "/", re.sub(r";[^/]*", "", decoded))),
    )
    query = None if parts[4] is None else unquote(parts[4])
    return UrlParts(scheme, _host(authority[1]), port, paths if path else (), query)


def matches(rule: str, url: UrlParts, *, generous: bool) -> bool:
    """To allow, every reading of the path must match. To ask or deny one is enough, in any letter case."""
    pattern = parse(pattern_of(rule))
    if pattern is None or not wildcard(pattern.scheme, url.scheme):
        return False
    default = _PORTS.get(url.scheme, "")
    any_port = pattern.host == "*" or (generous and pattern.scheme == "*")  # to deny "localhost" means all of it
    port = pattern.port or ("*" if any_port else default)
    if not wildcard(port, url.port or default) or not _same_host(pattern.host, url.host, generous):
        return False
    if pattern.query is not None and not wildcard(pattern.query, url.query or ""):
        return False
    pairs = list(zip(pattern.paths, url.paths or ("/",) * 3, strict=False))
    if generous and pairs:
        return any(wildcard(a.lower(), b.lower().rstrip("/") + end) for a, b in pairs for end in ("", "/"))
    return all(wildcard(a, b) for a, b in pairs)


def pattern_of(rule: str) -> str:
    return _VARIABLES.sub("", rule)


def named_variables(rule: str) -> set[str]:
    """Those after the pattern, as in "https://ci.example.com/* ${CI_TOKEN}"."""
    found = _VARIABLES.search(rule)
    return set(re.findall(r"\w+", found[0])) if found else set()


def released(rule: str) -> set[str]:
    """A rule releases variables to one origin, so it must spell out its scheme and host."""
    pattern = parse(pattern_of(rule))
    return named_variables(rule) if pattern and "*" not in pattern.scheme + pattern.host else set()


def _same_host(pattern: str, host: str, generous: bool) -> bool:
    # Only a leading wildcard spans dots: allowing 10.0.0.* must not allow 10.0.0.1.example.com.
    spans = generous or pattern == "*" or (pattern.startswith("*.") and pattern.count("*") == 1)
    return wildcard(pattern, host) and (spans or pattern.count(".") == host.count("."))


def _host(text: str) -> str:
    host = unquote(text)
    with contextlib.suppress(UnicodeError):
        host = host.encode("idna").decode()
    host = host.lower().rstrip(".")
    with contextlib.suppress(OSError, ValueError):
        if not host.startswith("["):
            return socket.inet_ntoa(socket.inet_aton(host))  # Resolvers take 0x7f.1 for 127.0.0.1.
        address = ipaddress.IPv6Address(host[1:-1])
        return str(address.ipv4_mapped or f"[{address}]")
    return host


def _resolved(path: str) -> str:
    kept: list[str] = []
    segments = path.split("/")[1:]
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    if segments[-1:] in (["."], [".."]):
        kept.append("")
    return "/" + "/".join(kept)
