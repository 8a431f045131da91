"""Tells what will read the input that is written to a session: a shell, or some other program."""

import ntpath
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Literal

from bide.shell.reader import read_script
from bide.shell.words import Reading, TooComplex, guessed
from bide.system import groups
from bide.system.processes import ProcessInfo

# program: it takes text that is not shell, and was itself allowed or approved.
# question: a program that a shell started has asked something, and the shell gets what it leaves unread.
# unknown: no shell is in sight, but there is no telling what the program does with its input.
InputReader = Literal["shell", "program", "question", "unknown"]

_SHELLS = re.compile(r"(?:ba|da|a|z|k|mk|c|tc|rba)?sh|fish|nu|xonsh|elvish|pwsh|powershell|cmd")
_RELAYS = re.compile(r"tmux:?|screen|zellij|byobu|mosh(?:-client)?|telnet|su|login|script|nix-shell|wsl")
_LAUNCHERS = re.compile(
    r"exec|command|env|sudo|doas|nice|nohup|setsid|stdbuf|time|timeout|chroot|nsenter|unshare|busybox|ssh|"
    r"docker(?:-compose)?|podman|nerdctl|kubectl|oc|lxc|incus|adb|vagrant|uv|poetry|pipenv|hatch|pixi|nix|conda"
)
_INTERACTIVE = re.compile(
    r"(?:[egnr]?vim?|view|vimdiff)(?:\.\w+)?|nano|pico|emacs\S*|micro|hx|kak|ed|less|more|man|[hb]?top|tig|"
    r"(?:i?python|pypy|ruby|irb|lua|luajit|php|perl)[\d.]*|node|deno|bun|r|julia|ghci|erl|iex|gdb|lldb|pdb|"
    r"psql|mysql|mariadb|sqlite3|duckdb|redis-cli|mongosh|bc|dc"
)
_FILTERS = re.compile(r"cat|tee|wc|head|tail|sort|uniq|[ef]?grep|rg|tr|cut|jq|od|xxd|base64|\w+sum|rev|nl|sed|[gm]?awk")
_SSH_VALUED = re.compile(r"-\w*[BbcDEeFIiJLlmOoPpQRSWw]")


def reader_of(command: str, tree: Sequence[ProcessInfo], *, terminal: bool, listening: bool) -> InputReader:
    """`tree` is empty where the processes cannot be seen. `listening` says that one of them is reading."""
    written = _commands(command)
    # The text counts too, because input can be sent before the shell has started.
    shell = any(map(_takes_commands, [*written, *(process.argv for process in tree)]))
    parents = {process.parent for process in tree}
    front = [process for process in tree if process.foreground and process.pid not in parents]
    if not shell:
        names = [_name(argv) for argv in ([process.argv for process in front] if tree else written[-1:])]
        known = names and all(_INTERACTIVE.fullmatch(name) or _FILTERS.fullmatch(name) for name in names)
        return "program" if known else "unknown"
    # An editor's or a REPL's helpers are beneath it, so it need not be a leaf.
    shells = [at for at, process in enumerate(tree) if _takes_commands(process.argv)]
    beneath = [process for process in tree[shells[-1] + 1 :] if process.foreground] if shells else front
    if not terminal:  # with no job control, only its input tells a background job from the one in front
        beneath = [process for process in beneath if (groups.stdin_of(process.pid) or "/dev/null") != "/dev/null"]
    if not listening or not beneath or any(_takes_commands(process.argv) for process in front):
        return "shell"
    if not shells and _SHELLS.fullmatch(_name(beneath[-1].argv)):
        return "shell"  # the shell is yet to start
    return "program" if any(_INTERACTIVE.fullmatch(_name(process.argv)) for process in beneath) else "question"


def _commands(command: str) -> list[tuple[str, ...]]:
    with suppress(TooComplex):
        found = read_script(command, Reading(variables={"SHELL": "sh"}))
        return [argv for one in found if (argv := tuple(word.text for word in guessed(one.words)))]
    return []


def _name(argv: Sequence[str]) -> str:
    if argv[0].lower().endswith(".exe"):
        return ntpath.basename(argv[0]).lower().removesuffix(".exe")
    return argv[0].partition(" ")[0].rpartition("/")[2].removeprefix("-").lower()  # a login shell is "-bash"


def _takes_commands(argv: Sequence[str]) -> bool:
    """Whether it is a shell that reads commands from its input, or passes its input on to one."""
    name = _name(argv)
    if not _LAUNCHERS.fullmatch(name):
        return _is_shell(argv)
    if name == "ssh":
        operands = [b for a, b in pairwise(argv) if b[:1] != "-" and not _SSH_VALUED.fullmatch(a)]
        argv = " ".join(operands[1:]).split()
        return not argv or _takes_commands(argv)
    if name in ("sudo", "doas") and argv[-1] in ("-i", "-s", "--login", "--shell"):
        return True
    return argv[-1] in ("shell", "develop", "ssh") or any(_is_shell(argv[at:]) for at in range(1, min(len(argv), 64)))


def _is_shell(argv: Sequence[str]) -> bool:
    if not _SHELLS.fullmatch(_name(argv)):
        return bool(_RELAYS.fullmatch(_name(argv)))
    if _name(argv) in ("pwsh", "powershell", "cmd"):
        options = [word.lower() for word in argv[1:]]
        stays = options[-1:] == ["-"] or any(word.startswith("-noe") for word in options)
        return stays or not any(word in ("/c", "-c", "-command", "-f", "-file") for word in options)
    words = iter(argv[1:])
    for word in words:
        if word[:1] not in ("-", "+"):
            return word.startswith(("/dev/", "/proc/"))  # otherwise it runs a script
        letters = "" if word.startswith("--") else word
        if "c" in letters or "s" in letters:
            return "c" not in letters
        if letters[-1:] in ("o", "O") or word in ("--rcfile", "--init-file"):
            next(words, None)
    return True
