"""Follows a script's lists and loops, to mark which commands run in the background, and which again and again."""

import math
import re
from dataclasses import dataclass

from bide.shell.words import SimpleCommand

_OPENERS = ("(", "{", "if", "case", "while", "until", "for", "select")
_CLOSERS = (")", "}", "fi", "esac", "done")
_RANGE = re.compile(r"\{(\d{1,9})\.\.(\d{1,9})\}|(?:\$\(|`)seq (?:(\d{1,9}) )?(\d{1,9})[)`]|<(=?) *(\d{1,9}) *;")


@dataclass
class _Block:
    keyword: str
    first: int  # its first command
    list_start: int  # the first command of the list that a `&` would send to the background
    rounds: float = 1


class Flow:
    def __init__(self, commands: list[SimpleCommand]) -> None:
        self._commands = commands
        self._blocks = [_Block("", len(commands), len(commands))]

    def meet(self, token: str) -> None:
        """Take the next operator or keyword."""
        block, count = self._blocks[-1], len(self._commands)
        if token == "&":
            for command in self._commands[block.list_start :]:
                command.background = True
        if token in ("&", ";"):
            block.list_start = count
        elif token in _OPENERS:
            self._blocks.append(_Block(token, count, count, math.inf if token in ("while", "until") else 1))
        elif token in _CLOSERS and block.keyword:
            inside = self._commands[self._blocks.pop().first :]
            if block.keyword == "while" and inside and inside[0].words[0].text in ("read", "getopts"):
                return  # it goes through its input, which may be one line
            for command in inside:
                command.rounds *= block.rounds

    def count(self, header: str, words: int) -> None:
        """Take what follows `for`, and how many words that lists. A count that cannot be told is that of the words."""
        rounds: float = words
        if header.replace(" ", "").startswith("((;;))"):
            rounds = math.inf
        elif found := _RANGE.search(header):
            first, last = found[1] or found[3] or "1", found[2] or found[4] or found[6]
            rounds = abs(int(last) - int(first)) + 1
        self._blocks[-1].rounds = max(rounds, 1)
