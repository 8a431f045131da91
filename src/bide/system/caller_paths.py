"""The one pool of threads in which the daemon touches a caller's path.

Such a path can be on a mount that never answers. On the event loop that would stop every caller, and in asyncio's
shared pool it would use up the threads and keep the daemon from exiting.
"""

import asyncio
import queue
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar, TypeVarTuple

_T = TypeVar("_T")
_Args = TypeVarTuple("_Args")


class _Operation(NamedTuple):
    result: asyncio.Future[Any]
    function: Callable[..., Any]
    args: tuple[Any, ...]


class PathPool:
    """At most `size` threads, and one operation in flight for each path, so a path that hangs costs one thread."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._threads = 0
        self._lock = threading.Lock()
        self._waiting: dict[str, deque[_Operation]] = {}  # has an entry for each path that is ready or in flight
        self._ready: queue.SimpleQueue[str] = queue.SimpleQueue()

    async def run(self, path: str, function: Callable[[*_Args], _T], *args: *_Args) -> _T:
        """Call `function`, which touches `path` or what is near it.

        Cancelling returns at once. An operation that has not begun is dropped, and one that has runs on unheard.
        """
        result: asyncio.Future[_T] = asyncio.get_running_loop().create_future()
        operation = _Operation(result, function, args)
        self._submit(path, operation)
        try:
            return await result
        except asyncio.CancelledError:
            with self._lock, suppress(KeyError, ValueError):
                self._waiting[path].remove(operation)
            raise

    def _submit(self, path: str, operation: _Operation) -> None:
        with self._lock:
            if path not in self._waiting:
                if self._threads <= len(self._waiting) < self._size:
                    threading.Thread(target=self._work, name="caller-paths", daemon=True).start()
                    self._threads += 1
                self._waiting[path] = deque()
                self._ready.put(path)
            self._waiting[path].append(operation)

    def _work(self) -> None:
        while True:
            self._take_turn(self._ready.get())

    def _take_turn(self, path: str) -> None:
        with self._lock:
            if not self._waiting[path]:
                del self._waiting[path]
                return
            result, function, args = self._waiting[path].popleft()
        value, error = None, None
        try:
            value = function(*args)
        except Exception as raised:
            error = raised
        with self._lock:
            if self._waiting[path]:
                self._ready.put(path)
            else:
                del self._waiting[path]
        with suppress(RuntimeError):  # the loop has closed meanwhile
            result.get_loop().call_soon_threadsafe(_settle, result, value, error)


def _settle(result: asyncio.Future[Any], value: object, error: Exception | None) -> None:
    if result.cancelled():
        return
    if error:
        result.set_exception(error)
    else:
        result.set_result(value)


run = PathPool(64).run
