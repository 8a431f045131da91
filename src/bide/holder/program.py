"""Starts a program as the leader of a new session, with default signal handling, and signals it."""

import _signal  # type: ignore[import-not-found]
import errno
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

from .limits import Limits, apply

# The only signals that a holder ignores or handles, once `reset_signals` has run.
_CHANGED = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGCHLD, signal.SIGTERM)
_PORTABLE = "--portable" in sys.argv


def run(
    argv: list[str], env: Mapping[str, str], moves: Sequence[tuple[int, int]] = (), limits: "Limits | None" = None
) -> int:
    """Each move gives one of this process's descriptors the program's number for it. Returns the pid."""
    if not _PORTABLE and not limits:
        # A Python that was built for an old C library, as conda's and uv's are, cannot ask for a session this way.
        with suppress(NotImplementedError):
            actions = [(os.POSIX_SPAWN_DUP2, source, target) for source, target in moves]
            return os.posix_spawn(argv[0], argv, env, file_actions=actions, setsid=True, setsigdef=_CHANGED)
    outcome, report = os.pipe()
    with open(outcome, "rb") as failure:
        try:
            if not (pid := os.fork()):
                _become(argv, env, moves, limits, report)
        finally:
            os.close(report)
        number = int(failure.read() or 0)
    if number:
        os.waitpid(pid, 0)
        raise OSError(number, os.strerror(number), argv[0])
    return pid


def signal_all(pids: Sequence[int], leader: int, number: int) -> None:
    groups = {}
    for pid in pids:
        with suppress(OSError):
            groups[pid] = os.getpgid(pid)
    # A signal to the group also reaches a child that is being forked, which the list would miss.
    for target in {-group if group == leader else pid for pid, group in groups.items()}:
        with suppress(OSError):
            os.kill(target, number)
            os.kill(target, signal.SIGCONT)


def signal_pipe() -> int:
    """A descriptor from which the number of each SIGCHLD and SIGTERM can be read."""
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        _signal.signal(number, _note)  # signal.signal goes through an enum, which costs each holder 100 KB
    return signals


def _note(*_: object) -> None:
    """Python writes to the signal pipe only for a signal that has a handler."""


def detach() -> None:
    """For a child that is about to exec."""
    signal.set_wakeup_fd(-1)
    for number in _CHANGED:
        signal.signal(number, signal.SIG_DFL)
    os.setsid()


def _become(
    argv: list[str], env: Mapping[str, str], moves: Sequence[tuple[int, int]], limits: "Limits | None", report: int
) -> None:
    try:
        detach()
        for source, target in moves:
            os.dup2(source, target)
        if limits:
            apply(limits)
        os.execve(argv[0], argv, env)
    except (OSError, ValueError) as error:
        os.write(report, b"%d" % getattr(error, "errno", errno.EINVAL))
    finally:
        os._exit(126)
