"""Follows what is typed at a shell, so that a command is judged whole however it was split into writes."""

import re
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from bide.shell.reader import is_unfinished

_TOKEN = re.compile(r"[^\0-\x1f\x7f]+|\x1b\[20[01]~|\x1b(?:\[[0-?]*[ -/]*[@-~]|O.|[ -~])|[\x18\x1b]\x05|.", re.DOTALL)
_PASTE, _PASTED = "\x1b[200~", "\x1b[201~"
# Besides Enter: ^D can end the input, and readline runs the line on ^O, and parts of it on ^X^E and ESC ^E.
_RUNS = ("\x04", "\x0f", "\x18\x05", "\x1b\x05")
_IDLE = ("\x04", "\x1a", "\x1c")  # on an empty line these leave it empty
_HISTORY = re.compile(r"""\A\^|(?<![\\$\[])!(?![\s=("]|\Z)""")
_SINGLE_QUOTED = re.compile(r"""\\.|("(?:[^"\\]|\\.)*+")|'[^']*'""", re.DOTALL)


class Typed(Struct, kw_only=True, omit_defaults=True):
    """What the shell has been given of a command that it has yet to run."""

    before: str = ""  # earlier lines, which left a quote or a here-document open
    line: str = ""
    keys: str = ""  # all that was typed for `line`
    unclear: bool = False  # `line` is a guess
    loose: int = 0  # another program may have read this much of `line`
    pasting: bool = False
    key: str = ""  # of the last write, so that a repeat of it is not counted twice
    inputs: int = 0  # how many inputs the session has had, counting that write

    def __bool__(self) -> bool:
        return bool(self.before or self.keys or self.pasting)


class Entered(NamedTuple):
    """The commands that one write would set going."""

    text: str
    keys: str  # what was typed, if the text is only a guess
    guesses: tuple[str, ...]  # other things that the shell may have been given


def follow(state: Typed, data: str, *, terminal: bool, bracketed: bool, eof: bool) -> tuple[Typed, Entered | None]:
    """`bracketed` says that the shell has asked for pastes to be marked."""
    state, lines, keys, guesses, unclear = replace(state), list[str](), list[str](), list[str](), False
    head = state.before
    for token in [*_TOKEN.findall(data), *["\x04"] * eof]:
        enter = token == "\n" or (token == "\r" and terminal)
        if token == "\x03" and terminal:
            if lines and is_unfinished(state.before):  # it abandons the quote, so what follows is not inside it
                unclear = True
                guesses.append(data.rpartition("\x03")[2].replace("\r", "\n"))
                keys.append(token)
            state, head = Typed(), head if lines else ""
            continue
        if not state.keys and token in _IDLE and (terminal or token == "\x04") and not state.before:
            continue
        if token == "\x0c" and bracketed and not state.pasting:
            continue  # a line editor redraws on ^L, where a plainer shell would make it part of a word
        state.keys += token
        if (enter and not state.pasting) or token in _RUNS:
            unclear |= state.unclear or bool(state.loose) or token in _RUNS[1:] or _recalls(state.line)
            lines.append(state.line + "\n")
            keys.append(state.keys)
            guesses += [state.line[state.loose :]] if state.loose else []
            state = Typed(before=state.before + state.line + "\n") if enter else replace(state, unclear=True)
            bracketed = False  # what follows is typed ahead, and nobody can say what will read it
        else:
            _edit(state, token, terminal, bracketed)
    if not lines:
        return state, None
    if not is_unfinished(state.before):
        state.before = ""
    return state, Entered(head + "".join(lines), head + "".join(keys) if unclear else "", tuple(guesses))


def _edit(state: Typed, token: str, terminal: bool, bracketed: bool) -> None:
    if token[0] >= " " and token != "\x7f":
        state.line += token
    elif token in (_PASTE, _PASTED) and (bracketed or state.pasting):
        state.pasting = token == _PASTE
    elif token in ("\r", "\n") and state.pasting:
        state.line += "\n"
    elif token == "\t" and (state.pasting or not terminal):
        state.line += token
    elif token in ("\x7f", "\x08", "\x15"):
        # Only a terminal edits, not every terminal erases on ^H, and one erasure may take several code points.
        state.unclear |= not terminal or state.pasting or token == "\x08" or not state.line.isascii()
        state.line = "" if token == "\x15" else state.line[:-1]
    else:
        state.unclear = True


def _recalls(line: str) -> bool:
    """Whether an interactive shell would put part of its history into the line."""
    return bool(_HISTORY.search(line)) and bool(_HISTORY.search(_SINGLE_QUOTED.sub(lambda m: m[1] or " ", line)))
