"""Which conditions and routes mean something on one machine only."""

import ipaddress
import socket
from collections.abc import Collection, Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from bide.core.jobs import Condition, Event, HttpRequest, Port, Timer, Url


def is_local(condition: Condition, request: HttpRequest | None, shared: Collection[str]) -> bool:
    """`shared` are the loopback addresses that lead to the same service everywhere."""
    match condition:
        case Timer() | Event():
            return False
        case Port():
            return _local_address(condition.host, condition.port, shared)
        case Url() if request:
            return is_local_url(request.url, request.env, shared)
    return True


def is_local_url(url: str, env: Mapping[str, str], shared: Collection[str]) -> bool:
    """So is any address that the caller may reach through a proxy on their own machine."""
    wanted = (f"{urlsplit(url).scheme}_proxy", "all_proxy")
    proxies = [value for name, value in env.items() if value and name.lower() in wanted]
    for address in (url, *proxies):
        try:
            parts = urlsplit(address if "://" in address else f"http://{address}")
            if _local_address(parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80), shared):
                return True
        except ValueError:
            return True
    return False


def _local_address(host: str, port: int, shared: Collection[str]) -> bool:
    """By its spelling alone. Asking DNS would stall the daemon, and the answer could change."""
    host = host.strip("[]").lower().rstrip(".")
    if f"[{host}]:{port}" in shared or f"{host}:{port}" in shared:
        return False
    if host in ("", "localhost", "localhost.localdomain", "ip6-localhost") or host.endswith(".localhost"):
        return True
    with suppress(OSError, ValueError):
        host = socket.inet_ntoa(socket.inet_aton(host))  # 127.1 and 2130706433 are addresses too
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified or address.is_link_local
