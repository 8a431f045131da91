"""Reads GitHub's REST API, for one probe."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import urljoin

import msgspec

from bide.core import limits
from bide.core.conditions import ProbeSecrets
from bide.core.errors import BideError
from bide.schedule.github.checks import Page
from bide.schedule.http import Http, HttpFailure, Response, origin

_MOST_PAGES = 100
_PAGE_BYTES, _LOG_BYTES = 16 * limits.MIB, limits.MIB // 4

# By address: the ETag, the page and the address of the next. GitHub does not count an answer of 304 against the quota.
PageCache = dict[str, tuple[str, Page, str]]


class ApiError(BideError):
    """An answer other than the one that was asked for."""

    def __init__(self, response: Response) -> None:
        self.response, message = response, ""
        with suppress(msgspec.MsgspecError, ValueError, RecursionError):
            message = " ".join(msgspec.json.decode(response.body, type=_Message).message.split())[:200]
        super().__init__(f"HTTP {response.status}" + (f" ({message})" if message else ""))


class _Message(msgspec.Struct):
    message: str


class _BodyEnd:
    """Keeps the end of a body that is too long for a `Response`."""

    def __init__(self, size: int) -> None:
        self.data, self._size = bytearray(), size

    async def add(self, piece: bytes) -> bool:
        self.data += piece
        del self.data[: -self._size]
        return True


class Api:
    def __init__(
        self,
        http: Http,
        request: ProbeSecrets,
        seconds: float,
        cache: PageCache,
        authorize: Callable[[str], Awaitable[None]],
    ) -> None:
        """`request.url` is the repository's address in the API. `authorize` raises for one that policy denies."""
        self._http, self._request, self._seconds, self._cache = http, request, seconds, cache
        self._authorize = authorize

    async def read(self, path: str, into: Page, query: str = "") -> None:
        """Add every page of a list."""
        url = f"{self._request.url}/{path}?{query}per_page=100"
        for _ in range(_MOST_PAGES):
            page, url = await self._page(url)
            into.check_runs += page.check_runs
            into.check_suites += page.check_suites
            into.statuses += page.statuses
            into.workflow_runs += page.workflow_runs
            into.sha = page.sha or into.sha
            if not url:
                return
            if origin(url) != origin(self._request.url):
                raise HttpFailure("the next page is on another host, to which the token must not go")
        raise HttpFailure(f"the list has over {_MOST_PAGES} pages")

    async def _page(self, url: str) -> tuple[Page, str]:
        known, whole = self._cache.get(url), _BodyEnd(_PAGE_BYTES)
        response = await self._get(url, {"if-none-match": known[0]} if known else {}, whole)
        if known and response.status == 304:
            return known[1:]
        if response.status != 200:
            raise ApiError(response)
        try:
            page = msgspec.json.decode(whole.data or response.body, type=Page)
            link = re.search(r'<([^>]+)>;\s*rel="next"', response.headers.get("link", ""))
            following = urljoin(url, link[1]) if link else ""
            origin(following)
        except (msgspec.MsgspecError, ValueError, RecursionError) as error:
            raise HttpFailure(response.cut or f"the answer is not one of GitHub's: {error}") from None
        if tag := response.headers.get("etag"):
            self._cache[url] = tag, page, following
        return page, following

    async def job_log(self, job: int) -> bytes:
        """Its end, or nothing if that cannot be had. The redirect to where it is stored carries no token."""
        end = _BodyEnd(_LOG_BYTES)
        with suppress(BideError):
            response = await self._get(f"{self._request.url}/actions/jobs/{job}/logs", {}, end)
            if response.status == 200 and not response.cut:
                return bytes(end.data or response.body[-_LOG_BYTES:])
        return b""

    async def _get(self, url: str, headers: dict[str, str], long_body: _BodyEnd) -> Response:
        async def may_follow(status: int, target: str) -> bool:
            await self._authorize(target)
            return True

        await self._authorize(url)
        request = self._request
        return await self._http.fetch(
            "GET", url, request.headers | headers, None, request.env, self._seconds, may_follow, reader=long_body.add
        )
