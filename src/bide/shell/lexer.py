"""Reads one shell word as bash does: quotes, escapes, variables, substitutions, globs and braces."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from bide.shell.words import HOLE, Reading, Word

SYNTAX = "The command is incomplete or has a syntax error."
ARITHMETIC = "The command uses shell arithmetic, which can run code held in a variable."
UNUSUAL = "The command uses quoting or escapes that shells read in different ways."

_BREAK = "\1"  # In a guess, where an unquoted value falls apart into words.
_PLAIN = re.compile(r"""[^ \t\n|&;()<>'"\\$`*?\[{\0]+""")
_QUOTED = re.compile(r"""[^"\\$`]+""")
_ENCLOSED = re.compile(r"""[^'"\\$`(){}\[\]]+""")
_NAME = re.compile(r"[A-Za-z_]\w*|[\d@*#?$!-]", re.ASCII)
# No offsets, subscripts, indirection, assignment or @P: each of those can run code or change a variable.
_TAME = re.compile(
    r"\{#?([A-Za-z_]\w*+|\d++|[@*#?])(?:(:?[-+]|[#%/^,])((?:[\w ./:*?,=+@%#~-]|\$[A-Za-z_])*+))?\}", re.ASCII
)
_ANSI = re.compile(r"'((?:[^'\\]++|\\.)*+)'", re.DOTALL)
_ANSI_ESCAPE = re.compile(r"\\(?:([0-7]{1,3})|(x[\da-fA-F]{1,2}|u[\da-fA-F]{1,4}|U[\da-fA-F]{1,8})|(.))")
_ANSI_SIMPLE = dict(zip('abefnrtv\\"', '\a\b\x1b\f\n\r\t\v\\"', strict=True))
_BACKTICKS = re.compile(r"((?:[^`\\]++|\\.)*+)`", re.DOTALL)
_CHOICE = re.compile(r"([^{}]*+)\{([^{},]*+,[^{}]*+)\}([^{}]*+)")


@dataclass
class Draft:
    """A word being built, as what is certain and what is likely."""

    text: list[str] = field(default_factory=list)
    guess: list[str] = field(default_factory=list)
    splits: bool = False

    def add(self, text: str, guess: str | None = None) -> None:
        self.text.append(text)
        self.guess.append(text if guess is None else guess)

    def expand(self, guess: str, quoted: bool) -> None:
        self.add(HOLE, guess if quoted else re.sub(r"[ \t\n]+", _BREAK, guess))
        self.splits |= not quoted


class Lexer(ABC):
    def __init__(self, source: str, reading: Reading, depth: int) -> None:
        reading.spend(1 + len(source) // 256, depth)
        self.source, self.reading, self.depth = source, reading, depth
        self.at = 0

    @abstractmethod
    def substitution(self, source: str | None = None) -> str:
        """Read the commands in `source`, or from here to the closing parenthesis. Guess their output."""

    def cut_short(self) -> None:
        self.reading.unfinished = True
        self.reading.unsure(SYNTAX)

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.source, self.at):
            self.at = match.end()
        return match

    def skip(self, text: str) -> bool:
        if found := self.source.startswith(text, self.at):
            self.at += len(text)
        return found

    def peek(self) -> str:
        return self.source[self.at : self.at + 1]

    def next(self) -> str:
        char = self.peek()
        self.at += len(char)
        return char

    def word(self) -> Word | None:
        """Read the word that starts here, if one does."""
        start, draft, many = self.at, Draft(), False
        openers: dict[str, int] = {}
        while True:
            self.reading.spend()
            if plain := self.take(_PLAIN):
                draft.add(plain[0])
            if self.skip("<(") or self.skip(">("):
                self.substitution()
                draft.add("/dev/fd/" + HOLE)
            elif self.peek() in " \t\n|&;()<>":
                break
            elif (char := self.next()) in "*?":
                draft.add(HOLE, char)
                many = True
            elif char in "[{":
                openers.setdefault(char, len(draft.text))
                draft.add(char)
            else:
                self._special(char, draft)
        if self.at == start:
            return None
        raw = self.source[start : self.at]
        braces = "}" in raw and ("," in raw or ".." in raw)
        if cuts := [at for char, at in openers.items() if ("]" in raw if char == "[" else braces)]:
            draft.text[min(cuts) :], many = [HOLE], True
        text, guess = "".join(draft.text), "".join(draft.guess)
        if raw[0] == "~" and raw[1:2] not in ("", "/"):
            text = HOLE  # `~-` is $OLDPWD, which can be set to anything.
        if HOLE not in text:
            return Word(text)
        fields = [part for part in guess.split(_BREAK) if part or not draft.splits]
        if "{" in openers and len(guess) < 256 and (choice := _CHOICE.fullmatch(guess)):
            fields = list(filter(None, (choice[1] + item + choice[3] for item in choice[2].split(","))))
        self.reading.spend(len(fields))
        return Word(text, draft.splits, many, tuple(fields))

    def quoted(self, draft: Draft, closer: str = '"') -> None:
        """Read the inside of double quotes, or with no closer the body of a here-document."""
        while True:
            self.reading.spend()
            if plain := self.take(_QUOTED):
                draft.add(plain[0])
            char = self.next()
            if char == closer:
                return
            if not char:
                self.cut_short()
                return
            if char == "$":
                self._dollar(draft, quoted=True)
            elif char == "`":
                draft.expand(self._backticks(), quoted=True)
            elif char == "\\" and self.peek() in "$`\\\n" + closer:
                draft.add(self.next().strip("\n"))
            else:
                draft.add(char)

    def arithmetic(self) -> bool:
        """Just after a parenthesis, read the rest of `((…))`. `((a); b)` is two subshells instead."""
        start = self.at
        if self.skip("("):
            self.reading.unsure(ARITHMETIC)
            self._enclosed("(", ")")
            if self.skip(")"):
                return True
            self.reading.spend((self.at - start) // 256)
        self.at = start
        return False

    def _special(self, char: str, draft: Draft) -> None:
        if char == "'":
            end = self.source.find("'", self.at)
            if end < 0:
                self.cut_short()
                end = len(self.source)
            draft.add(self.source[self.at : end])
            self.at = min(end + 1, len(self.source))
        elif char == '"':
            self.quoted(draft)
        elif char == "$":
            self._dollar(draft, quoted=False)
        elif char == "`":
            draft.expand(self._backticks(), quoted=False)
        elif char == "\\":
            escaped = self.next().strip("\n")
            if not escaped and self.peek() not in (" ", "\t"):
                self.reading.unsure(UNUSUAL)
            draft.add(escaped)
        elif char == HOLE:
            draft.expand(HOLE, quoted=False)

    def _dollar(self, draft: Draft, quoted: bool) -> None:
        while self.skip("\\\n"):
            self.reading.spend()
            self.reading.unsure(UNUSUAL)
        if self.skip("("):
            draft.expand(HOLE if self.arithmetic() else self.substitution(), quoted)
        elif name := self.take(_NAME):
            if name[0] == "$" and self.peek() in ("(", "{", "["):
                self.reading.unsure(UNUSUAL)  # Parts of bash see `$(` in `$$(`, and others do not.
            self._variable(draft, name[0], HOLE, quoted)
        elif tame := self.take(_TAME):
            self._variable(draft, tame[1], tame[3] if tame[2] in ("-", ":-") else HOLE, quoted)
        elif self.skip("{"):
            self.reading.unsure("The command uses a form of ${…} that can run code or set a variable.")
            self._enclosed("{", "}")
            draft.expand(HOLE, quoted=False)
        elif self.skip("["):
            self.reading.unsure(ARITHMETIC)
            self._enclosed("[", "]")
            draft.expand(HOLE, quoted)
        elif not quoted and (ansi := self.take(_ANSI)):
            draft.add(_ANSI_ESCAPE.sub(self._unescape, ansi[1]).partition("\0")[0])
        elif not quoted and self.peek() in ("'", '"'):
            self.reading.unsure(UNUSUAL)  # $"…" is looked up in a message catalogue, then expanded.
        else:
            draft.add("$")

    def _variable(self, draft: Draft, name: str, default: str, quoted: bool) -> None:
        value = self.reading.variables.get(name, default)
        self.reading.spend(len(value) // 64)  # X=$X$X, repeated, must not fill the memory.
        draft.expand(value, quoted)
        draft.splits |= name == "@"

    def _unescape(self, match: re.Match[str]) -> str:
        self.reading.spend()
        octal, hexadecimal, char = match.groups()
        if char in _ANSI_SIMPLE:
            return _ANSI_SIMPLE[char]
        self.reading.unsure(UNUSUAL)
        if char:
            return str(char)
        return chr(int(octal, 8) & 0xFF if octal else min(int(hexadecimal[1:], 16), 0x10FFFF))

    def _backticks(self) -> str:
        if not (match := self.take(_BACKTICKS)):
            self.cut_short()
            self.at = len(self.source)
            return HOLE
        if "\\" in match[1]:
            self.reading.unsure(UNUSUAL)
        return self.substitution(re.sub(r"\\([$`\\])", r"\1", match[1]))

    def _enclosed(self, opener: str, closer: str) -> None:
        """Pass over a construct that is already in doubt, still finding the substitutions in it."""
        self.depth += 1
        level = 1
        while level:
            self.reading.spend(1, self.depth)
            self.take(_ENCLOSED)
            if not (char := self.next()):
                self.cut_short()
                break
            level += (char == opener) - (char == closer)
            self._special(char, Draft())
        self.depth -= 1
