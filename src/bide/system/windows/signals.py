"""Windows has Ctrl-C, Ctrl-Break and termination. bide gives them the names and numbers of signals."""

import _winapi
import os
import signal
import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from enum import IntEnum

from bide.system.windows import events


class Signal(IntEnum):
    SIGINT = 2
    SIGKILL = 9
    SIGTERM = 15
    SIGBREAK = 21


HANG_UP = Signal.SIGTERM
ENDING = (Signal.SIGTERM, Signal.SIGBREAK)
FROM_KEYS = (Signal.SIGINT,)
USER_DEFINED: tuple[Signal, ...] = ()


def valid() -> set[Signal]:
    return set(Signal)


def call_on(numbers: Iterable[int], callback: Callable[[], object]) -> None:
    """On the running event loop. `ask_to_end` stands for SIGTERM, which nothing on Windows sends."""
    import asyncio

    loop = asyncio.get_running_loop()

    def caught(*_: object) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(callback)

    def await_request(event: int) -> None:
        _winapi.WaitForSingleObject(event, _winapi.INFINITE)
        caught()

    for number in numbers:
        signal.signal(number, caught)
        if number == Signal.SIGTERM:
            event = events.create(f"end-{os.getpid()}")
            threading.Thread(target=await_request, args=(event,), daemon=True).start()


def ask_to_end(pid: int) -> bool:
    """Returns whether the process listens for that."""
    return events.signal(f"end-{pid}")


def never_suspended() -> AbstractContextManager[None]:
    return nullcontext()
