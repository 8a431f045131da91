"""The one pool of threads in which the daemon touches a caller's path.

Such a path can be on a mount that never answers. On the event loop that would stop every caller, and in asyncio's
shared pool it would use up the threads and keep the daemon from exiting.
"""

import asyncio
import math
import queue
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar, TypeVarTuple

from bide.core.errors import Unresponsive, shown

_T = TypeVar("_T")
_Args = TypeVarTuple("_Args")

_PATIENCE = 15.0
_SLOW_SECONDS = 0.25


class _Operation(NamedTuple):
    result: asyncio.Future[Any]
    function: Callable[..., Any]
    args: tuple[Any, ...]


class PathPool:
    """One operation in flight for each path, so a path that hangs costs one thread.

    It has `size` threads. While some are stuck it starts others in their place, up to `most` in all.
    """

    def __init__(self, size: int, most: int = 0, patience: float = _PATIENCE) -> None:
        self._size, self._most, self._patience = size, max(most, size), patience
        self._threads = 0
        self._lock = threading.Lock()
        self._waiting: dict[str, deque[_Operation]] = {}  # has an entry for each path that is ready or in flight
        self._began: dict[str, float] = {}  # for those in flight
        self._ready: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._grown_at = 0.0

    async def run(self, path: str, function: Callable[[*_Args], _T], *args: *_Args) -> _T:
        """Call `function`, which touches `path` or what is near it. Raises Unresponsive if that path hangs.

        Cancelling returns at once. An operation that has not begun is dropped, and one that has runs on unheard.
        """
        return await self._run(path, function, args, limited=True)

    async def run_long(self, path: str, function: Callable[[*_Args], _T], *args: *_Args) -> _T:
        """For work that may rightly take long, and whose caller sets its own limit."""
        return await self._run(path, function, args, limited=False)

    def is_busy(self) -> bool:
        return bool(self._began)

    async def _run(self, path: str, function: Callable[..., _T], args: tuple[Any, ...], *, limited: bool) -> _T:
        loop = asyncio.get_running_loop()
        result: asyncio.Future[_T] = loop.create_future()
        operation = _Operation(result, function, args)
        timer: asyncio.TimerHandle

        def look() -> None:
            nonlocal timer
            hung = time.monotonic() - self._began.get(path, math.inf) > self._patience
            if limited and hung and not result.done():
                advice = "Its file system may have hung, or another program may hold a file there."
                result.set_exception(Unresponsive(f"{shown(path, 500)} does not answer. {advice}"))
            else:
                self._replace_stuck()
                timer = loop.call_later(_SLOW_SECONDS if path not in self._began else 1, look)

        self._submit(path, operation)
        timer = loop.call_later(_SLOW_SECONDS, look)
        try:
            return await result
        except (asyncio.CancelledError, Unresponsive):
            with self._lock, suppress(KeyError, ValueError):
                self._waiting[path].remove(operation)
            raise
        finally:
            timer.cancel()

    def _submit(self, path: str, operation: _Operation) -> None:
        with self._lock:
            if path not in self._waiting:
                if self._threads <= len(self._waiting) < self._size:
                    self._add_thread()
                self._waiting[path] = deque()
                self._ready.put(path)
            self._waiting[path].append(operation)
        if self._threads >= self._size:
            self._replace_stuck()

    def _replace_stuck(self) -> None:
        now = time.monotonic()
        with self._lock:
            queued = len(self._waiting) - self._threads
            if queued <= 0 or now < self._grown_at + _SLOW_SECONDS / 10:
                return
            self._grown_at = now
            stuck = sum(now - began > _SLOW_SECONDS for began in self._began.values())
            for _ in range(min(queued, min(self._size + stuck, self._most) - self._threads)):
                self._add_thread()

    def _add_thread(self) -> None:
        with suppress(RuntimeError):  # the machine has none to give just now
            threading.Thread(target=self._work, name="caller-paths", daemon=True).start()
            self._threads += 1

    def _work(self) -> None:
        while True:
            self._take_turn(self._ready.get())
            with self._lock:
                if self._threads > max(self._size, len(self._waiting) + 1):
                    self._threads -= 1
                    return

    def _take_turn(self, path: str) -> None:
        with self._lock:
            if not self._waiting[path]:
                del self._waiting[path]
                return
            result, function, args = self._waiting[path].popleft()
            self._began[path] = time.monotonic()
        value, error = None, None
        try:
            value = function(*args)
        except Exception as raised:
            error = raised
        with self._lock:
            del self._began[path]
            if self._waiting[path]:
                self._ready.put(path)
            else:
                del self._waiting[path]
        with suppress(RuntimeError):  # the loop has closed meanwhile
            result.get_loop().call_soon_threadsafe(_settle, result, value, error)


def _settle(result: asyncio.Future[Any], value: object, error: Exception | None) -> None:
    if result.done():
        return
    if error:
        result.set_exception(error)
    else:
        result.set_result(value)


_POOL = PathPool(64, most=1024)
run, run_long, is_busy = _POOL.run, _POOL.run_long, _POOL.is_busy


async def look_up(host: str | bytes | None, port: Any, **options: int) -> Any:
    """In the place of the event loop's `getaddrinfo`, since a name server can hang as a mount can."""
    return await run_long(f"name {host!r}", partial(socket.getaddrinfo, host, port, **options))
