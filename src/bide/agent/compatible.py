"""An HTTP client for servers that speak Chat Completions only roughly: it hands the library a proper stream."""

import json
from collections.abc import AsyncIterator
from typing import Any

import httpx2

_DONE = b"\ndata:[DONE]"
_FRAMING = ("content-encoding", "content-length", "transfer-encoding")  # of the body as it came, not as passed on


class CompatibleClient(httpx2.AsyncClient):
    """For one request."""

    def __init__(self) -> None:
        super().__init__(timeout=httpx2.Timeout(600, connect=5))  # the library's own
        self.finished = False  # the server has said that the reply is whole, though it may have given no reason

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        response = await super().send(request, **options)
        if response.status_code != 200:
            return response
        headers = [(name, value) for name, value in response.headers.raw if name.decode().lower() not in _FRAMING]
        return httpx2.Response(200, headers=headers, stream=_Events(response, self), request=request)


class _Events(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response, client: CompatibleClient) -> None:
        self._response = response
        self._client = client

    async def __aiter__(self) -> AsyncIterator[bytes]:
        pieces, first = self._response.aiter_bytes(), b""
        async for piece in pieces:
            if (first := first + piece).strip():
                break
        if first.lstrip().startswith(b"{"):  # it has ignored `stream`. Its content type is not to be relied on.
            whole = _as_chunk(first + b"".join([piece async for piece in pieces]))
            self._client.finished = True
            yield b"data: " + whole + b"\n\ndata: [DONE]\n\n"
            return
        tail = b"\n"
        while first:
            tail = tail[-len(_DONE) :] + first.replace(b" ", b"")
            self._client.finished |= _DONE in tail
            yield first
            first = await anext(pieces, b"")

    async def aclose(self) -> None:
        await self._response.aclose()


def _as_chunk(body: bytes) -> bytes:
    completion = json.loads(body)
    if not (choices := completion.get("choices") or []) and not completion.get("error"):
        raise ValueError(f"this is not a chat completion: {body[:200].decode(errors='replace')}")
    for number, choice in enumerate(choices):
        choice["index"], choice["delta"] = number, choice.pop("message", None) or {}
        for index, call in enumerate(choice["delta"].get("tool_calls") or ()):
            call["index"], function = index, call.get("function") or {}
            if not isinstance(function.get("arguments", ""), str):
                function["arguments"] = json.dumps(function["arguments"])
    return json.dumps(completion | {"object": "chat.completion.chunk", "choices": choices}).encode()
