"""What reading a command line yields: words, commands, and doubts about what bash would do with them."""

from dataclasses import dataclass, field
from typing import NamedTuple

HOLE = "\0"  # Stands for text that only running the command would tell. No real argument can hold it.
MAX_STEPS = 30_000
MAX_DEPTH = 24


def wildcard(pattern: str, text: str, star: str = "*") -> bool:
    """Match the whole text, without the backtracking that a regex would bring."""
    if star not in pattern:
        return pattern == text
    first, *middle, last = pattern.split(star)
    at, end = len(first), len(text) - len(last)
    if at > end or not text.startswith(first) or not text.endswith(last):
        return False
    for piece in middle:
        if (at := text.find(piece, at, end)) < 0:
            return False
        at += len(piece)
    return True


class Word(NamedTuple):
    """One argument, with its quotes removed."""

    text: str
    splits: bool = False  # An unquoted expansion: it may become any words at all.
    many: bool = False  # A glob or braces: any number of words, each in the shape of `text`.
    guess: tuple[str, ...] | None = None  # What it probably becomes. Enough to deny, never to allow.

    @property
    def known(self) -> bool:
        return HOLE not in self.text

    @property
    def single(self) -> bool:
        return not (self.splits or self.many)

    def could_be(self, *texts: str) -> bool:
        return self.splits or any(wildcard(self.text, text, HOLE) for text in texts)

    def could_start(self, prefix: str) -> bool:
        head, hole, _ = self.text.partition(HOLE)
        return self.splits or head.startswith(prefix) or (bool(hole) and prefix.startswith(head))


Words = tuple[Word, ...]
ANYTHING = Word(HOLE, splits=True)


def guessed(words: Words) -> Words:
    """The words as they probably come out, given the assignments seen so far."""
    result: list[Word] = []
    for word in words:
        result += [word] if word.guess is None else map(Word, word.guess)
    return tuple(result)


def joined(words: Words) -> str:
    return " ".join(word.text for word in words)


def program(word: Word) -> str:
    """A command's name without its folder, in lower case because macOS finds `RM` too."""
    return word.text.rpartition("/")[2].lower()


@dataclass
class SimpleCommand:
    words: Words = ()
    stdin: str = ""  # Where the line itself spells it out, since a shell would run it.
    places: tuple[slice, ...] = ()  # Where each word is written in its script.
    depth: int = 0  # How many substitutions or scripts it is nested in.
    background: bool = False
    rounds: float = 1  # How often its loops could run it, at a guess. Infinite if they wait for a condition.


class TooComplex(Exception):
    """Reading stopped at a limit."""


@dataclass
class Reading:
    """The state shared by a command line and every script nested in it."""

    variables: dict[str, str]  # The last value seen for each, for guesses.
    doubt: str | None = None  # The first thing that was not understood, as a sentence.
    outlines: set[tuple[str, ...]] = field(default_factory=set)  # Keywords and operators, to be parsed.
    syntax: set[str] = field(default_factory=set)  # Every operator, keyword and redirection that it uses.
    steps: int = 0
    unfinished: bool = False  # It ends inside a quote, a substitution or a here-document, or on a backslash.

    def unsure(self, why: str) -> None:
        self.doubt = self.doubt or why

    def spend(self, steps: int = 1, depth: int = 0) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS or depth > MAX_DEPTH:
            raise TooComplex
