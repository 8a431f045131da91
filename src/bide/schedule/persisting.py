"""For a write that no caller is there to repeat."""

import asyncio
from collections.abc import Callable

from bide.store.database import StoreError

_RETRY_SECONDS = 5.0


async def persist(write: Callable[[], None]) -> None:
    """Try until the store takes it, as it will once a full disk has room."""
    while True:
        try:
            return write()
        except StoreError:
            await asyncio.sleep(_RETRY_SECONDS)
