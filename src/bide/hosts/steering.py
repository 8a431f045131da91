"""Tells a command that only waits from one that works, and words the advice to park instead."""

import math
import re
from typing import NamedTuple

from bide.shell.reader import read_line
from bide.shell.words import SimpleCommand, TooComplex, guessed, program
from bide.shell.wrappers import unwrap

LONG_SECONDS = 30.0
OVERRIDE = "# no-park"

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"(\d+\.?\d*|\.\d+)([smhd]?)")
_DETACHERS = ("setsid", "trap")
_DEEPEST = 6
_YEAR = 365 * 86400.0


class _Sleep(NamedTuple):
    seconds: float  # at the most, over all its rounds
    in_loop: bool


def advice(command: str) -> str | None:
    """None for a command that should run as it is."""
    sleeps = [] if OVERRIDE in command else _in_script(command, 0)
    if (seconds := _total(sleeps)) < LONG_SECONDS:
        return None
    if max(sleeps).in_loop:
        what, call = "waits in a loop", '{"mode": "for_cmd", "cmd": THE_CHECK}'
    else:
        what, call = f"sleeps for {seconds:.0f}s", f'{{"mode": "delay", "duration": "{seconds:.0f}s"}}'
    return (
        f"Not run: this {what}, and would be lost with this session. Call bide's park tool instead, with {call}, "
        "and do the rest when it wakes you. It can also wait for the very thing: a command (for_process), a URL, a "
        f"file, a port or CI. If you cannot use park, run this again with `{OVERRIDE}` at its end."
    )


def _in_script(script: str, depth: int) -> list[_Sleep]:
    """Those that would keep its caller waiting. What cannot be read has none."""
    return [
        _Sleep(sleep.seconds * command.rounds, sleep.in_loop or command.rounds > 1)
        for command in read_line(script)[0]
        if not command.background
        for sleep in _in_command(command, depth)
        if sleep.seconds
    ]


def _in_command(command: SimpleCommand, depth: int) -> list[_Sleep]:
    name, arguments = program(command.words[0]), [word.text for word in guessed(command.words[1:])]
    if name in ("sleep", "start-sleep"):
        unknown = 1.0 if math.isinf(command.rounds) else 0.0  # in a loop with no end, any pause will do
        unit = 0.001 if any(word.lower().startswith("-m") for word in arguments) else 1  # PowerShell's -Milliseconds
        return [_Sleep(sum(map(_seconds, arguments)) * unit or unknown, in_loop=False)]
    if name in _DETACHERS or depth >= _DEEPEST:
        return []
    try:
        wrapped = unwrap(command, read_line("")[1])
    except TooComplex:
        return []
    inner = [sleep for _, words in wrapped.commands if words for sleep in _in_command(SimpleCommand(words), depth + 1)]
    inner += [sleep for script in wrapped.scripts for sleep in _in_script(script, depth + 1)]
    if name == "timeout" and wrapped.commands and inner:
        limit = _seconds(command.words[wrapped.commands[0][0] - 1].text) or math.inf
        return [_Sleep(min(_total(inner), limit), max(inner).in_loop)]
    return inner


def _total(sleeps: list[_Sleep]) -> float:
    return sum(sleep.seconds for sleep in sleeps)


def _seconds(text: str) -> float:
    if text in ("inf", "infinity"):
        return _YEAR
    match = _DURATION.fullmatch(text)
    return min(float(match[1]) * _UNITS[match[2]], _YEAR) if match else 0.0
