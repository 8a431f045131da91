"""Asks Ollama for a model's context window. Its default can be 4,096 tokens, and it drops the rest with no word."""

from contextlib import suppress

import httpx2

_ASKING_SECONDS, _LOADING_SECONDS = 5, 600


async def context_window(base_url: str, name: str) -> int | None:
    """None if the server is not Ollama, or does not say."""
    root = base_url.rstrip("/").removesuffix("/v1")
    with suppress(httpx2.HTTPError, ValueError, LookupError, TypeError):
        async with httpx2.AsyncClient(base_url=root, timeout=_ASKING_SECONDS) as client:
            if window := await _allocated(client, name):
                return window
            # The window is chosen as a model loads, which a request with no prompt makes it do.
            await client.post("/api/generate", json={"model": name}, timeout=_LOADING_SECONDS)
            return await _allocated(client, name)
    return None


async def _allocated(client: httpx2.AsyncClient, name: str) -> int | None:
    loaded = (await client.get("/api/ps")).raise_for_status().json()["models"]
    names = (name.lower(), f"{name.lower()}:latest")
    return next((int(model["context_length"]) for model in loaded if str(model["name"]).lower() in names), None)
