"""Connections to the daemon and to holders, over named pipes."""

import _winapi
import errno
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from bide.holder.windows import pipes
from bide.holder.windows.api import Handle, kernel32


class Connection:
    """As much of a socket as bide uses. Closing it ends a call that is blocked in another thread."""

    def __init__(self, handle: int) -> None:
        self._handle = handle
        self._timeout: float | None = None
        self._closing = threading.Lock()

    def fileno(self) -> int:
        return self._handle

    def settimeout(self, seconds: float | None) -> None:
        self._timeout = seconds

    def setblocking(self, blocking: bool) -> None:
        """The pipe is the same either way: `streams` waits for it in a thread."""

    def sendall(self, data: bytes) -> None:
        self._complete(lambda: _winapi.WriteFile(self._handle, data, overlapped=True)[0])

    def recv(self, most: int) -> bytes:
        try:
            return self._complete(lambda: _winapi.ReadFile(self._handle, most, overlapped=True)[0]).getbuffer() or b""
        except ConnectionError:
            return b""

    def close(self) -> None:
        with self._closing:
            handle, self._handle = self._handle, -1
            if handle != -1:
                kernel32.CancelIoEx(Handle(handle), None)
                _winapi.CloseHandle(handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _complete(self, begin: Callable[[], _winapi.Overlapped]) -> _winapi.Overlapped:
        try:
            with self._closing:
                operation = begin()
            try:
                self._wait(operation)
            finally:
                with suppress(OSError):
                    operation.cancel()  # if the wait was cut short
                operation.GetOverlappedResult(True)
        except (TimeoutError, ConnectionError):
            raise
        except OSError as error:  # there are many words for a pipe whose other end has gone
            raise ConnectionResetError(errno.ECONNRESET, error.strerror) from None
        return operation

    def _wait(self, operation: _winapi.Overlapped) -> None:
        deadline = None if self._timeout is None else time.monotonic() + self._timeout
        while True:
            left = _winapi.INFINITE if deadline is None else max(int((deadline - time.monotonic()) * 1000), 0)
            with suppress(InterruptedError):  # Ctrl-C, with a handler that did not raise
                if _winapi.WaitForMultipleObjects([operation.event], False, left) == _winapi.WAIT_TIMEOUT:
                    raise TimeoutError("timed out")
                return


def connect(path: str, timeout: float | None = None) -> Connection:
    connection = Connection(pipes.connect(path, wait=timeout != 0))
    connection.settimeout(timeout)
    return connection
