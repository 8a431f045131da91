"""Tells a command that only waits from one that works, and words the advice to park instead."""

import math
import re

from bide.shell.reader import read_line
from bide.shell.words import SimpleCommand, TooComplex, guessed, program
from bide.shell.wrappers import unwrap

LONG_SECONDS = 30.0
OVERRIDE = "# no-park"

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"(\d+\.?\d*|\.\d+)([smhd]?)")
_DETACHERS = ("setsid", "trap")
_DEEPEST = 6


def advice(command: str) -> str | None:
    """None for a command that should run as it is."""
    seconds = 0 if OVERRIDE in command else sleeping_time(command)
    if seconds < LONG_SECONDS:
        return None
    if math.isinf(seconds) or any(each.rounds > 1 for each in read_line(command)[0]):
        what, call = "waits in a loop", '{"mode": "for_cmd", "cmd": THE_CHECK}'
    else:
        what, call = f"sleeps for {seconds:.0f}s", f'{{"mode": "delay", "duration": "{seconds:.0f}s"}}'
    return (
        f"Not run: this {what}, and would be lost with this session. Call bide's park tool instead, with {call}, "
        "and do the rest when it wakes you. It can also wait for the very thing: a command (for_process), a URL, a "
        f"file, a port or CI. If you cannot use park, run this again with `{OVERRIDE}` at its end."
    )


def sleeping_time(script: str, depth: int = 0) -> float:
    """The longest that it could keep its caller waiting in `sleep`. What cannot be read counts as nothing."""
    commands = [command for command in read_line(script)[0] if not command.background]
    return sum(seconds * command.rounds for command in commands if (seconds := _sleeps(command, depth)))


def _sleeps(command: SimpleCommand, depth: int) -> float:
    name, arguments = program(command.words[0]), [word.text for word in guessed(command.words[1:])]
    if name == "sleep":
        # In a loop with no end, any pause will do.
        return sum(map(_seconds, arguments)) or (1.0 if math.isinf(command.rounds) else 0.0)
    if name in _DETACHERS or depth >= _DEEPEST:
        return 0.0
    try:
        wrapped = unwrap(command, read_line("")[1])
    except TooComplex:
        return 0.0
    inner = sum(_sleeps(SimpleCommand(words), depth + 1) for _, words in wrapped.commands if words)
    inner += sum(sleeping_time(script, depth + 1) for script in wrapped.scripts)
    if name == "timeout" and wrapped.commands:
        return min(inner, _seconds(command.words[wrapped.commands[0][0] - 1].text) or math.inf)
    return inner


def _seconds(text: str) -> float:
    if text in ("inf", "infinity"):
        return 365.0 * _UNITS["d"]
    return float(match[1]) * _UNITS[match[2]] if (match := _DURATION.fullmatch(text)) else 0.0
