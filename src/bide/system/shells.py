"""Writes text for the shell that runs commands on this machine: PowerShell on Windows, and elsewhere one like sh."""

import shlex
from collections.abc import Sequence

from bide.system import WINDOWS, powershell

NAME = "PowerShell" if WINDOWS else "bash"


def quote(word: str) -> str:
    return powershell.quote(word) if WINDOWS else shlex.quote(word)


def join(argv: Sequence[str]) -> str:
    """A command that runs this program with these arguments."""
    return powershell.join(argv) if WINDOWS else shlex.join(argv)


def split(line: str) -> list[str]:
    """The words of a line that a person typed for bide itself. On Windows a backslash is part of a path."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.escape = "" if WINDOWS else lexer.escape
    return list(lexer)


def from_variable(name: str, text: str) -> str:
    """A command that runs `text`, which it finds in this variable."""
    if not WINDOWS:
        return f'eval "${name}"'
    piped = "$input | " if "$input" in text.lower() else ""
    script = f"$env:{name} + \"`n`n\" + '$global:_bide_inner = $?'"
    failed = "if (-not $_bide_inner) { exit $(if ($LASTEXITCODE) { $LASTEXITCODE } else { 1 }) }"
    return f"{piped}. ([ScriptBlock]::Create({script})); {failed}"
