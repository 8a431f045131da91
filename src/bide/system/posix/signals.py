"""Signals: their names, and which ones a front acts on."""

import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

Signal = signal.Signals
valid = signal.valid_signals

HANG_UP = Signal.SIGHUP
ENDING = (Signal.SIGTERM, HANG_UP)  # whoever sends these means the whole job
FROM_KEYS = (Signal.SIGINT, Signal.SIGQUIT)
USER_DEFINED = (Signal.SIGUSR1, Signal.SIGUSR2)


def call_on(numbers: Iterable[int], callback: Callable[[], object]) -> None:
    """On the running event loop."""
    import asyncio

    for number in numbers:
        asyncio.get_running_loop().add_signal_handler(number, callback)


@contextmanager
def never_suspended() -> Iterator[None]:
    previous = signal.signal(signal.SIGTSTP, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGTSTP, previous)
