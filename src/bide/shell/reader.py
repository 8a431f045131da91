"""Finds every simple command, assignment and redirection in a command line.

Words and here-documents are read here, and tree-sitter checks the grammar of the outline that is left
(`if c ; then c | c ; fi`). It is not shown the text itself, because it misreads some without any error
(backticks or an indented `$(…)` in a here-document, a line that starts with a backslash), and because a few
kilobytes of stray `)` keep it busy for seconds while it holds the GIL.
"""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from bide.core.errors import shown
from bide.shell.flow import Flow
from bide.shell.lexer import SYNTAX, UNUSUAL, Draft, Lexer
from bide.shell.variables import assign, check_builtin
from bide.shell.words import HOLE, Reading, SimpleCommand, TooComplex, Word, guessed, joined

MAX_OUTLINE = 400

_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f]")
_BLANK = re.compile(r"(?:[ \t]++|\\\n)*+(?:#[^\n]*+)?")
_OPERATOR = re.compile(r";;&?|;&|&&|\|[|&]?|[;&()\n]")
_REDIRECT = re.compile(r"(\d++|\{\w++\})?(<<[<-]?|[<>]&|<>|>[>|]|[<>](?!\())|&>>?", re.ASCII)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+(?:\[[^]]*+\])?)(\+?)=", re.ASCII)
_KEYWORD = re.compile(
    r"(?:if|then|elif|else|fi|while|until|do|done|for|select|case|esac|function|coproc|\[\[|[{}!]"
    r"|time(?:[ \t]+-p)?(?![ \t]++-))(?=[ \t\n|&;()<>]|\Z)"
)
_DELIMITER = re.compile(r"""\\?[\w.-]+|'[\w. -]+'|"[\w. -]+\"""", re.ASCII)
_SINKS = ("/dev/null", "/dev/stdout", "/dev/stderr")
_COMPLETE = ("c", ">f", "w", ")", "}", "fi", "done")  # A newline after one of these acts as a semicolon.


def read_script(source: str, reading: Reading, depth: int = 0) -> list[SimpleCommand]:
    """List the simple commands. What is not understood is noted in `reading`, and the rest is still read."""
    if _CONTROL.search(source):
        reading.unsure("The command holds control characters.")
    parser = _Parser(source, reading, depth, [])
    parser.script(nested=False)
    return parser.commands


def read_line(source: str) -> tuple[list[SimpleCommand], Reading]:
    """Read a command line by itself. One that is too complex counts as unread: it has a doubt, and no commands."""
    reading = Reading(variables={})
    try:
        return read_script(source, reading), reading
    except TooComplex:
        reading.unsure("The command is too complex to be read.")
        return [], reading


def is_unfinished(source: str) -> bool:
    """Whether the next line would go on with a word or a here-document of this one."""
    return read_line(source)[1].unfinished


def check_grammar(reading: Reading) -> None:
    for outline in reading.outlines - {(), ("c",), ("c", ";")}:
        if len(outline) > MAX_OUTLINE:
            reading.unsure("The command has too many parts to be checked in full.")
        elif not reading.doubt and not _parses(outline):
            reading.unsure(SYNTAX)


@lru_cache(maxsize=256)
def _parses(outline: tuple[str, ...]) -> bool:
    import tree_sitter
    import tree_sitter_bash

    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))  # Not shared by threads.
    root = parser.parse(" ".join(outline).encode() + b"\n").root_node
    # A keyword out of place is taken for one more word, with no error.
    words = outline.count("c") + outline.count(">f") + outline.count("w")
    return not root.has_error and str(root).count("(word)") == words


class _Heredoc(NamedTuple):
    command: SimpleCommand
    delimiter: str
    expands: bool
    strips_tabs: bool
    start: int


@dataclass
class _Level:
    """The progress through one script or substitution."""

    nested: bool
    flow: Flow
    outline: list[str] = field(default_factory=list)
    open: list[str] = field(default_factory=list)  # "(" and "case", to tell what a ")" closes.
    heredocs: list[_Heredoc] = field(default_factory=list)  # Their bodies start after the next newline.
    had_heredoc: bool = False
    last: SimpleCommand = field(default_factory=SimpleCommand)

    def after(self, *tokens: str) -> bool:
        return bool(self.outline) and self.outline[-1] in tokens


class _Parser(Lexer):
    def __init__(self, source: str, reading: Reading, depth: int, commands: list[SimpleCommand]) -> None:
        super().__init__(source, reading, depth)
        self.commands = commands

    def substitution(self, source: str | None = None) -> str:
        if source is not None:
            return _output(_Parser(source, self.reading, self.depth + 1, self.commands).script(nested=False))
        self.depth += 1
        last = self.script(nested=True)
        self.depth -= 1
        return _output(last)

    def script(self, nested: bool) -> SimpleCommand:
        """Read to the end, or to the parenthesis that closes a substitution. Return the last command."""
        level = _Level(nested, Flow(self.commands))
        while True:
            self.reading.spend(1, self.depth)
            if not self._blank():
                if nested:
                    self.cut_short()
                break
            if nested and not level.open and self.skip(")"):
                break
            if not self.source.startswith("&>", self.at) and (operator := self.take(_OPERATOR)):
                self.reading.syntax.add(operator[0])
                self._operator(operator[0], level)
            elif self.source.startswith("time", self.at) and level.after("|", "|&"):
                self._simple(level)  # Here it is the program, not the keyword.
            elif keyword := self.take(_KEYWORD):
                self.reading.syntax.add(keyword[0])
                level.flow.meet(keyword[0])
                self._keyword(keyword[0], level)
            else:
                self._simple(level)
        if level.heredocs:
            self.cut_short()
        if nested and level.had_heredoc and level.outline.count("c") > 1:
            self.reading.unsure(UNUSUAL)  # bash 5.2 can drop a later ";", and so join two commands.
        self.reading.outlines.add(tuple(level.outline))
        return level.last

    def _blank(self) -> bool:
        """Pass over spaces and a comment, and say whether anything is left."""
        start = self.at
        self.take(_BLANK)
        if self.source.startswith("\\\n", start) and self.source[start - 1 : start] in "(<>":
            self.reading.unsure(UNUSUAL)  # It can join two halves of one operator.
        if not self.peek() and self.source.endswith("\\\n"):
            self.cut_short()
        return bool(self.peek())

    def _operator(self, operator: str, level: _Level) -> None:
        if operator == "\n":
            if level.heredocs and "\n" in self.source[level.heredocs[0].start : self.at - 1]:
                self.reading.unsure(UNUSUAL)  # Versions of bash differ on which newline starts the body.
            for heredoc in level.heredocs:
                self._body(heredoc, level)
            level.heredocs.clear()
            if level.after(*_COMPLETE):
                level.outline.append(";")
                level.flow.meet(";")
            return
        if operator == "(":
            if level.after("c"):
                self.reading.unsure("The command defines a function or has a misplaced parenthesis.")
            if self.arithmetic():
                return
            level.open.append("(")
        elif operator == ")" and level.open:
            level.open.pop()
        elif operator.startswith((";;", ";&")):
            self.reading.unsure(SYNTAX)
            if level.open[-1:] == ["case"] and self._words_until(")", "esac") == "esac":
                level.open.pop()
        level.outline.append(operator)
        level.flow.meet(operator)

    def _keyword(self, keyword: str, level: _Level) -> None:
        if keyword in ("for", "select"):
            self._loop(level)
        elif keyword == "case":
            if self._words_until(")", "esac") == ")":
                level.open.append("case")
        elif keyword == "esac" and level.open[-1:] == ["case"]:
            level.open.pop()
        elif keyword == "[[":
            self._words_until("]]")
        elif keyword == "function":
            self._blank()
            self.word()
        elif not keyword.startswith("time"):
            level.outline.append(keyword)
        if keyword in ("select", "case", "esac", "[[", "function", "coproc"):
            self.reading.unsure(f"The command uses {shown(keyword)}, which rules cannot vouch for.")

    def _loop(self, level: _Level) -> None:
        self._blank()
        header = self.at
        name = self.word()
        self._blank()
        start = self.at
        if name is None or self.word() != Word("in"):
            self.reading.unsure('The command has a loop that is not of the form "for NAME in WORDS".')
            self.at = start
            level.flow.count(self.source[header : header + 100].partition("do")[0], 1)
            return
        values = []
        while self._blank() and (word := self.word()):
            values.append(word)
        level.flow.count(self.source[header : self.at], len(values))
        assign(self.reading, name.text, Word(HOLE, guess=tuple(w.text for w in guessed(tuple(values))[:1])))
        level.outline += ["for", "v", "in", "w"]

    def _words_until(self, *closers: str) -> str:
        """Pass over words that are not commands, still finding the substitutions in them."""
        while self._blank():
            start = self.at
            if not self.word():
                self.next()
            if (token := self.source[start : self.at]) in closers:
                return token
        return ""

    def _simple(self, level: _Level) -> None:
        command = SimpleCommand(stdin=_output(level.last) if level.after("|") else "", depth=self.depth)
        words: list[Word] = []
        places: list[slice] = []
        token, ended = ">f", False
        while self._blank():
            start = self.at
            if redirect := self.take(_REDIRECT):
                self.reading.syntax.add(redirect[0])
                self._redirect(redirect[1], redirect[2] or redirect[0], command, level)
                ended |= redirect[0].startswith("&")
                continue
            if not (word := self.word()):
                break
            token, raw = "c", self.source[start : self.at]
            # To sh, `a &>/dev/null b` is two commands. To bash, `{a[…]}>x` is an assignment.
            if ended or (raw[0] == "{" and self.peek() in ("<", ">")):
                self.reading.unsure(UNUSUAL)
            if not words and (assignment := _ASSIGNMENT.match(raw)):
                value = " ".join(word.guess or [word.text]).partition("=")[2]
                before = self.reading.variables.get(assignment[1], HOLE) if assignment[2] else ""
                exact = word.known and not assignment[2]
                assign(self.reading, assignment[1], Word(value if exact else HOLE, guess=(before + value,)))
            else:
                words.append(word)
                places.append(slice(start, self.at))
            if raw.endswith("=") and self.skip("("):
                self.reading.unsure("The command sets an array, whose subscripts can run code.")
                self._words_until(")")
        level.outline.append(token)
        level.last, command.words, command.places = command, tuple(words), tuple(places)
        if words:
            self.commands.append(command)
            check_builtin(self.reading, command.words)  # Now, so that later words see what it exports.

    def _redirect(self, descriptor: str | None, operator: str, command: SimpleCommand, level: _Level) -> None:
        self._blank()
        start = self.at
        if not (target := self.word()):
            self.reading.unsure(SYNTAX)
            return
        raw = self.source[start : self.at]
        # Once a file is on another descriptor, >/dev/stdout could open it again for writing.
        if descriptor not in ((None, "0") if operator[0] == "<" else (None, "1", "2")):
            self.reading.unsure(f"The command redirects file descriptor {shown(descriptor)}.")
        if operator == "<<<":
            command.stdin = joined(guessed((target,)))
        elif operator in ("<<", "<<-"):
            if not _DELIMITER.fullmatch(raw):
                self.reading.unsure(UNUSUAL)
            delimiter = target.text if target.known else re.sub(r"""['"\\]""", "", raw)
            level.heredocs.append(_Heredoc(command, delimiter, delimiter == raw, operator == "<<-", start))
            level.had_heredoc = True
        elif operator == "<":
            if target.could_start("/dev/tcp/") or target.could_start("/dev/udp/"):
                self.reading.unsure(f"Reading from {shown(raw)} could open a network connection.")
        elif operator == "<&":
            if raw not in ("0", "-"):
                self.reading.unsure(f"The command redirects file descriptor {shown(raw)}.")
        elif target.text not in (("1", "2", "-") if operator == ">&" else _SINKS) or operator == "<>":
            self.reading.unsure(f"The command writes to {shown(raw)}.")

    def _body(self, heredoc: _Heredoc, level: _Level) -> None:
        self.reading.spend(20 + len(heredoc.delimiter) // 4)  # For compiling the patterns.
        line = ("^\t*+" if heredoc.strips_tabs else "^") + re.escape(heredoc.delimiter)
        end = re.compile(line + r"(?:\n|\Z)", re.MULTILINE).search(self.source, self.at)
        body = self.source[self.at : end.start() if end else None]
        self.at = end.end() if end else len(self.source)
        if not end:
            self.cut_short()
        # Either can end the body on another line: `E\⏎OF` anywhere, and `EOF)` in a substitution.
        if (heredoc.expands and "\\\n" in body) or (level.nested and re.search(line, body, re.MULTILINE)):
            self.reading.unsure(UNUSUAL)
        if heredoc.expands:
            draft = Draft()
            _Parser(body, self.reading, self.depth + 1, self.commands).quoted(draft, closer="")
            body = "".join(draft.guess)
        heredoc.command.stdin = body


def _output(command: SimpleCommand) -> str:
    """Guess what a command prints, for `$(which rm)` and `echo rm x | sh`."""
    match [word.text for word in guessed(command.words)]:
        case ["echo" | "printf" | "which", *rest] | ["command", "-v", *rest]:
            return " ".join(rest).replace("\\n", "\n")
        case ["cat"]:
            return command.stdin or HOLE
    return HOLE
