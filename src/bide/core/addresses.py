"""Which addresses mean something on one machine only. `shared` lists those that lead to one service everywhere."""

import ipaddress
import socket
from collections.abc import Collection, Mapping
from contextlib import suppress
from urllib.parse import urlsplit


def is_local_url(url: str, env: Mapping[str, str], shared: Collection[str]) -> bool:
    """Any address that the caller may reach through a proxy on their own machine is local too."""
    wanted = (f"{urlsplit(url).scheme}_proxy", "all_proxy")
    proxies = [value for name, value in env.items() if value and name.lower() in wanted]
    for address in (url, *proxies):
        try:
            parts = urlsplit(address if "://" in address else f"http://{address}")
            if is_local_address(parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80), shared):
                return True
        except ValueError:
            return True
    return False


def is_local_address(hostname: str, port: int, shared: Collection[str]) -> bool:
    """By its spelling alone. Asking DNS would stall the daemon, and the answer could change."""
    hostname = hostname.strip("[]").lower().rstrip(".")
    if f"[{hostname}]:{port}" in shared or f"{hostname}:{port}" in shared:
        return False
    address = _ip_address(hostname)
    return is_loopback(hostname) or bool(address and address.is_link_local)


def is_loopback(hostname: str) -> bool:
    hostname = hostname.strip("[]").lower().rstrip(".")
    if hostname in ("", "localhost", "localhost.localdomain", "ip6-localhost") or hostname.endswith(".localhost"):
        return True
    address = _ip_address(hostname)
    return bool(address and (address.is_loopback or address.is_unspecified))


def is_in_network(hostname: str, network: str) -> bool:
    """`network` is such as 10.0.0.0/8."""
    with suppress(ValueError):
        address = _ip_address(hostname)
        return address is not None and address in ipaddress.ip_network(network.strip(" []"), strict=False)
    return False


def _ip_address(hostname: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(OSError, ValueError):
        hostname = socket.inet_ntoa(socket.inet_aton(hostname))  # 127.1 and 2130706433 are addresses too
    try:
        address = ipaddress.ip_address(hostname)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
