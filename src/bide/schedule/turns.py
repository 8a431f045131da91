"""Shares out connections, so that a server which never answers holds up nobody else, and no deadline."""

import asyncio
from collections.abc import AsyncIterator, Hashable
from contextlib import AsyncExitStack, asynccontextmanager
from weakref import WeakValueDictionary

_NEW_SECONDS = 1.0
_SILENT_SECONDS = 5.0


class _Share:
    def __init__(self, size: int) -> None:
        self.slots = asyncio.Semaphore(size)
        self.crowded = False
        self.answered_at = asyncio.get_running_loop().time()


class Turns:
    def __init__(self, each: int, new: int, most: int, silence: type[Exception]) -> None:
        """`each` at once for one key, and `most` in all. Of those `new` may be in their first second.

        `silence` is the error that, like TimeoutError, says that a server did not answer.
        """
        self._each, self._silence = each, silence
        self._shares: WeakValueDictionary[Hashable, _Share] = WeakValueDictionary()
        self._new, self._all = asyncio.Semaphore(new), asyncio.Semaphore(most)

    @asynccontextmanager
    async def take(self, key: Hashable, patience: float | None) -> AsyncIterator[None]:
        """After `patience` seconds it raises `silence`, if there is a queue and the server is answering none of it."""
        loop, share = asyncio.get_running_loop(), self._shares.setdefault(key, _Share(self._each))
        share.crowded |= share.slots.locked()
        limit, answered = asyncio.timeout(None), True
        timer: asyncio.TimerHandle | None

        def look() -> None:
            nonlocal timer
            if share.crowded and loop.time() > share.answered_at + _SILENT_SECONDS:
                limit.reschedule(loop.time())
            else:
                timer = loop.call_later(1, look)

        timer = None if patience is None else loop.call_later(patience, look)
        try:
            async with limit, share.slots, self._all, AsyncExitStack() as stack:
                await self._be_new(stack)
                yield
        except (TimeoutError, self._silence, asyncio.CancelledError) as error:
            answered = False
            if limit.expired() and isinstance(error, TimeoutError):
                raise self._silence("the server answers none of the requests that are waiting for it") from None
            raise
        finally:
            if answered:
                share.answered_at = loop.time()
            if timer:
                timer.cancel()

    async def _be_new(self, stack: AsyncExitStack) -> None:
        await self._new.acquire()
        release = [self._new.release]

        def grow_old() -> None:
            if release:
                release.pop()()

        stack.callback(grow_old)
        stack.callback(asyncio.get_running_loop().call_later(_NEW_SECONDS, grow_old).cancel)
