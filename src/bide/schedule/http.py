"""HTTP requests on a caller's behalf: with their proxy and CA settings, and bounded in every way."""

import asyncio
import base64
import importlib
import os
import re
import zlib
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, aclosing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import unquote, urljoin, urlsplit

from bide.core import limits
from bide.core.addresses import is_in_network, is_loopback
from bide.core.errors import BideError, Refusal, shown
from bide.core.version import VERSION
from bide.schedule.turns import Turns
from bide.secrets.url_masking import public_url
from bide.system import caller_paths

if TYPE_CHECKING:
    import ssl

    import httpx2

AT_ONCE, NEW_AT_ONCE, AT_ONCE_PER_ORIGIN = 4096, 256, 64
VALIDATORS = ("if-none-match", "if-modified-since")
TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
VARIABLE = re.compile(r"\$\{(\w+)\}")
_LONGEST_BODY = 64 * limits.MIB
_KEEP_ALIVE_SECONDS = 75.0
_REDIRECTS = (301, 302, 303, 307, 308)
_CA_FILES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")


class HttpFailure(BideError):
    """No response came."""


class HttpTimeout(HttpFailure):
    pass


class UntrustedServer(HttpFailure):
    pass


# Is given a body piece by piece, however long it is, and says whether it wants more.
BodyReader = Callable[[bytes], Awaitable[bool]]


@dataclass
class Response:
    status: int
    headers: Mapping[str, str]  # by lower-case name
    body: bytearray = field(default_factory=bytearray)
    cut: str = ""  # why this is not the whole answer
    redirected: bool = False
    size: int = 0  # how much was read, of which `body` is the first 1 MiB

    def text(self) -> str:
        charset = self.headers.get("content-type", "").lower().partition("charset=")[2].split(";")[0]
        try:
            return self.body.decode(charset.strip('" ') or "utf-8", "replace").removeprefix("\ufeff")
        except (LookupError, ValueError):
            return self.body.decode(errors="replace")


def network_env(env: Mapping[str, str], cwd: str = "") -> dict[str, str]:
    """The part of an environment that bears on requests, with its paths as they read from `cwd`."""
    paths = {name: os.path.join(cwd, env[name]) for name in (*_CA_FILES, "SSL_CERT_DIR") if env.get(name)}
    return paths | {name: value for name, value in env.items() if name.lower() in _PROXIES}


def check_url(url: str, name: str = "url") -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in parts.netloc
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or len(url) > 8192:
        raise Refusal(
            f"{name} {shown(public_url(url))} is not a web address. Write it like https://example.com/status."
        )


def fill_headers(headers: Mapping[str, str], env: Mapping[str, str]) -> tuple[dict[str, str], tuple[str, ...]]:
    """The headers with each ${NAME} filled in, and those names. No message quotes a value, which may be a secret."""
    filled, variables = {}, set()
    for name, value in headers.items():
        if not TOKEN.fullmatch(name):
            raise Refusal(f"headers: {shown(name)} is not a header name. Use letters, digits and hyphens.")
        for variable in VARIABLE.findall(value):
            if not env.get(variable):
                raise Refusal(f"headers: {name} uses ${{{variable}}}, which is not set. Export it, and try again.")
            variables.add(variable)
        filled[name] = VARIABLE.sub(lambda found: env[found[1]], value).strip()
        if not filled[name].replace("\t", " ").isprintable():
            raise Refusal(f"headers: the value of {name} holds a line break or a control character. Remove it.")
    return filled, tuple(sorted(variables))


def origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.hostname}:{parts.port or (443 if parts.scheme == 'https' else 80)}"


class Http:
    def __init__(self) -> None:
        self._transports: dict[tuple[str, str, str, bool], httpx2.AsyncHTTPTransport] = {}
        self._turns = Turns(AT_ONCE_PER_ORIGIN, NEW_AT_ONCE, AT_ONCE, HttpTimeout)

    def turn(self, url: str, owner: str = "", patience: float | None = None) -> AbstractAsyncContextManager[None]:
        """Wait for a turn. A server that hangs can hold only one owner's share of it."""
        return self._turns.take((owner, origin(url)), patience)

    async def fetch(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | None,
        env: Mapping[str, str],
        seconds: float,
        may_follow: Callable[[int, str], Awaitable[bool]] | None = None,
        *,
        reader: BodyReader | None = None,
        insecure: bool = False,
    ) -> Response:
        """`may_follow` is asked about each redirect, with its status and target. Without it none is followed.

        `insecure` holds for the first origin alone.
        """
        first = origin(url)
        await self._transport(url, env, insecure)  # the first one loads libraries, which is not the server's time
        got: list[Response] = []
        try:
            async with asyncio.timeout(seconds):
                for hop in range(limits.PROBE_REDIRECTS + 1):
                    got.clear()
                    transport = await self._transport(url, env, insecure and origin(url) == first)
                    await self._exchange(transport, method, url, headers, body, reader, got)
                    response = got[0]
                    response.redirected = hop > 0
                    if response.status not in _REDIRECTS or "location" not in response.headers:
                        return response
                    target = urljoin(url, response.headers["location"])
                    if not may_follow or not await may_follow(response.status, target):
                        return response
                    # A validator belongs to the address that gave it, and the rest to that origin.
                    kept = {name: value for name, value in headers.items() if name not in VALIDATORS}
                    headers = kept if origin(target) == origin(url) else {}
                    if response.status <= 303 and method != "HEAD":
                        method, body = "GET", None
                    url = target
                response.cut = f"stopped at the limit of {limits.PROBE_REDIRECTS} redirects"
                return response
        except TimeoutError:
            if not got:
                raise HttpTimeout(f"no answer within {seconds:.3g}s") from None
            got[0].cut = f"cut off after {seconds:.3g}s"
            return got[0]
        except ValueError as error:
            raise HttpFailure(f"a bad redirect: {error}") from None

    async def lines(
        self, url: str, headers: Mapping[str, str], env: Mapping[str, str], silence: float, *, insecure: bool = False
    ) -> AsyncGenerator[str, None]:
        """Follow a response that does not end. It fails if nothing comes for `silence` seconds."""
        transport = await self._transport(url, env, insecure)
        import httpx2

        sent, timeout = {"user-agent": f"bide/{VERSION}", **headers}, httpx2.Timeout(silence).as_dict()
        request = httpx2.Request("GET", url, headers=sent, extensions={"timeout": timeout})
        try:
            async with aclosing(await transport.handle_async_request(request)) as reply:
                if reply.status_code != 200:
                    raise HttpFailure(f"the server answered HTTP {reply.status_code}")
                async for line in reply.aiter_lines():
                    yield line
        except (httpx2.HTTPError, OSError) as error:
            raise HttpFailure(_cause(error)) from None

    async def close(self) -> None:
        for transport in list(self._transports.values()):
            await transport.aclose()

    async def _exchange(
        self,
        transport: "httpx2.AsyncHTTPTransport",
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | None,
        reader: BodyReader | None,
        got: list[Response],
    ) -> None:
        """Puts the response in `got` as soon as it starts, so that a timeout leaves what had arrived."""
        import httpx2

        sent = {"user-agent": f"bide/{VERSION}", "accept": "*/*", "accept-encoding": "gzip"}
        if (parts := urlsplit(url)).username:
            pair = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            sent["authorization"] = "Basic " + base64.b64encode(pair.encode()).decode()
        sent |= {name.lower(): value for name, value in headers.items()}
        try:
            raw = {name.encode(): value.encode() for name, value in sent.items()}
            request = httpx2.Request(method, url, headers=raw, content=body)
            try:
                reply = await transport.handle_async_request(request)
            except (httpx2.RemoteProtocolError, httpx2.ReadError):
                if method not in ("GET", "HEAD"):
                    raise
                reply = await transport.handle_async_request(request)  # a kept connection had gone stale
            got.append(Response(reply.status_code, dict(reply.headers)))
            try:
                redirects = reply.status_code in _REDIRECTS and "location" in reply.headers
                await _read_body(reply, got[0], None if redirects else reader)
            finally:
                await reply.aclose()
        except (httpx2.HTTPError, httpx2.InvalidURL, zlib.error, OSError) as error:
            if not got:
                import ssl

                untrusted = isinstance(_innermost(error), ssl.SSLCertVerificationError)
                raise (UntrustedServer if untrusted else HttpFailure)(_cause(error)) from None
            got[0].cut = f"broke off: {_cause(error)}"

    async def _transport(self, url: str, env: Mapping[str, str], insecure: bool) -> "httpx2.AsyncHTTPTransport":
        """Transports rather than clients, whose cookie jars would be shared between parks."""
        ca_file = next((env[name] for name in _CA_FILES if env.get(name)), "")
        trust = (ca_file, env.get("SSL_CERT_DIR", "")) if url.lower().startswith("https") else ("", "")
        key = (_proxy_for(url, env), *trust, insecure)
        if key not in self._transports:

            def build() -> None:
                if key not in self._transports:
                    self._transports[key] = _build_transport(*key)

            await caller_paths.run(trust[0] or trust[1] or "the system's certificates", build)
        return self._transports[key]


def tls_context(ca_file: str, ca_folder: str) -> "ssl.SSLContext":
    """Trusts these, or else the system's CAs, and accepts the chains that curl does."""
    import ssl

    import httpx2

    try:
        custom = (ca_file or ca_folder) and ssl.create_default_context(cafile=ca_file or None, capath=ca_folder or None)
    except OSError as error:
        raise Refusal(f"the CA certificates in {shown(ca_file or ca_folder, 500)} cannot be loaded: {error}.") from None
    context = custom or httpx2.create_ssl_context(trust_env=False)
    # From Python 3.13 the default is strict, which refuses many a company's CA for a missing extension.
    context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def _build_transport(proxy: str, ca_file: str, ca_folder: str, insecure: bool) -> "httpx2.AsyncHTTPTransport":
    import httpx2

    importlib.import_module("anyio._backends._asyncio")  # here, so that the first request does not stall the loop
    try:
        return httpx2.AsyncHTTPTransport(
            verify=False if insecure else tls_context(ca_file, ca_folder),
            trust_env=False,
            proxy=proxy or None,
            limits=httpx2.Limits(max_keepalive_connections=64, keepalive_expiry=_KEEP_ALIVE_SECONDS),
        )
    except (ValueError, httpx2.InvalidURL):
        raise Refusal(
            "the proxy in the environment cannot be used. Set it to an http:// or socks5:// address."
        ) from None


def _proxy_for(url: str, env: Mapping[str, str]) -> str:
    settings = {name: env.get(name, env.get(name.upper(), "")) for name in _PROXIES}
    parts = urlsplit(url)
    proxy = settings.get(f"{parts.scheme}_proxy") or settings["all_proxy"]
    hostname = parts.hostname or ""
    if (
        not proxy
        or is_loopback(hostname)
        or any(is_in_network(hostname, one) for one in settings["no_proxy"].split(","))
    ):
        return ""
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    hosts = (parts.netloc.rpartition("@")[2], parts.hostname or "")
    if any(proxy_bypass_environment(host, {"no": settings["no_proxy"]}) for host in hosts):
        return ""
    proxy = proxy.replace("socks://", "socks5://")  # as GNOME writes it
    return proxy if "://" in proxy else f"http://{proxy}"


async def _pieces(reply: "httpx2.Response") -> AsyncGenerator[bytes, None]:
    """Inflated here rather than by the library, which would expand a whole chunk of a compression bomb."""
    packed = reply.headers.get("content-encoding", "").lower() in ("gzip", "x-gzip", "deflate")
    inflate = zlib.decompressobj(zlib.MAX_WBITS | 32)
    async for chunk in reply.aiter_raw():
        if not packed:
            yield chunk
        while packed and (piece := inflate.decompress(chunk, limits.PROBE_BODY_BYTES)):
            yield piece
            chunk = inflate.unconsumed_tail
        if inflate.unused_data:
            return


async def _read_body(reply: "httpx2.Response", response: Response, reader: BodyReader | None) -> None:
    """The reader is called only for a body that is too long to keep, and then gets it from the start."""
    async with aclosing(_pieces(reply)) as pieces:
        async for piece in pieces:
            earlier, response.size = response.size, response.size + len(piece)
            unread = bytes(response.body) + piece if earlier <= limits.PROBE_BODY_BYTES < response.size else piece
            response.body += piece[: limits.PROBE_BODY_BYTES - len(response.body)]
            if response.size <= limits.PROBE_BODY_BYTES:
                continue
            if not reader or not await reader(unread) or response.size >= _LONGEST_BODY:
                response.cut = f"cut at the first {response.size // limits.MIB if reader else 1} MiB"
                return


def _innermost(error: BaseException) -> BaseException:
    """The outer errors only say that all attempts failed."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _cause(error: BaseException) -> str:
    error = _innermost(error)
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    return str(error) or type(error).__name__
