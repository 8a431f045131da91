"""Programs that run other commands: what they would run, and whether that is all that they do."""

import re
from dataclasses import dataclass, field
from itertools import dropwhile, pairwise
from typing import Literal, NamedTuple

from bide.core.errors import shown
from bide.shell.variables import assign_word
from bide.shell.words import ANYTHING, HOLE, Reading, SimpleCommand, Word, Words, joined, program

# What must be allowed: only the inner command, both it and the wrapper, or only the wrapper.
Needs = Literal["inner", "both", "outer"]


@dataclass
class Wrapped:
    needs: Needs = "both"
    commands: list[tuple[int, Words]] = field(default_factory=list)  # Each with the index where it starts.
    scripts: list[str] = field(default_factory=list)


class _Wrapper(NamedTuple):
    needs: Needs
    flags: str = ""
    valued: str = ""  # Options that take a value.
    operands: int = 0  # Those before the command, such as a duration.


_WRAPPERS = {
    "command": _Wrapper("inner", "-v -V"),
    "nice": _Wrapper("inner", "", "-n --adjustment"),
    "timeout": _Wrapper("inner", "-v --foreground --preserve-status", "-s -k --signal --kill-after", 1),
    "xargs": _Wrapper(
        "inner",
        "-0 -r -t -x --null --no-run-if-empty --verbose",
        "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars",
    ),
    "builtin": _Wrapper("both"),
    "busybox": _Wrapper("both"),
    "caffeinate": _Wrapper("both", "-d -i -m -s -u", "-t -w"),
    "chroot": _Wrapper("both", "", "--userspec --groups", 1),
    "chrt": _Wrapper("both", "-b -f -i -o -r", "", 1),
    "doas": _Wrapper("both", "-n", "-u"),
    "env": _Wrapper("both", "- -i -0 -v --ignore-environment", "-u -C -S --unset --chdir --split-string"),
    "eval": _Wrapper("both"),
    "exec": _Wrapper("both", "-c -l", "-a"),
    "flock": _Wrapper("both", "-n -s -x -o --nonblock", "-w -E --timeout", 1),
    "ionice": _Wrapper("both", "-t", "-c -n --class --classdata"),
    "nohup": _Wrapper("both"),
    "setsid": _Wrapper("both", "-c -f -w --fork --wait"),
    "stdbuf": _Wrapper("both", "", "-i -o -e --input --output --error"),
    "strace": _Wrapper("both", "-c -f -t -T", "-e -o -p -s"),
    "sudo": _Wrapper("both", "-E -H -n -k -b", "-u -g -h -p -C -D -R -T -U --user --group --chdir"),
    "taskset": _Wrapper("both", "-a -c", "", 1),
    "time": _Wrapper("both", "-p -v", "-f -o --format --output"),
    "trap": _Wrapper("both"),
    "watch": _Wrapper("both", "-d -t -g -e -c", "-n --interval"),
    "bundle exec": _Wrapper("outer"),
    "npx": _Wrapper("outer", "", "-p --package"),
    "poetry run": _Wrapper("outer"),
    "ssh": _Wrapper("outer", "", "-b -c -D -E -F -i -J -l -L -o -p -R -S -W", 1),
    "uv run": _Wrapper("outer", "", "-p --python --with --project --directory --extra --group"),
}
_SHELLS = {"bash", "sh", "dash", "ash", "zsh", "ksh", "fish", "su", "runuser", "script"}
_GIT_VALUED = re.compile(r"-[Cc]|--(?:git-dir|work-tree|namespace|config-env|attr-source|super-prefix|shallow-file)")
_GIT_SETTING = re.compile(r"(?:color\.[\w.]+|advice\.\w+|user\.(?:name|email))=.*|core\.pager=cat")
FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")


def unwrap(command: SimpleCommand, reading: Reading) -> Wrapped:
    words, name = command.words, program(command.words[0])
    if name in _SHELLS:
        launch = _shell(command, reading)
    elif name == "find":
        launch = _find(words, reading)
    elif name == "git":
        launch = _git(words, reading)
    elif name in _WRAPPERS:
        launch = _wrapper(name, words, reading)
    elif words[1:] and f"{name} {words[1].text}" in _WRAPPERS:
        launch = _wrapper(f"{name} {words[1].text}", words, reading)
    else:
        launch = Wrapped()
    if launch.needs == "inner" and (words[0].text != name or not (launch.commands or launch.scripts)):
        launch.needs = "both"  # ./timeout could be anything.
    return launch


def runs_commands(name: str) -> bool:
    """Whether a program is a shell or a wrapper."""
    return name in _SHELLS or name in _WRAPPERS


def git_subcommand(words: Words) -> int:
    """The index of the first word after git's own options."""
    at = 1
    while at < len(words) and words[at].text.startswith("-"):
        at += 2 if _GIT_VALUED.fullmatch(words[at].text) else 1
    return at


def _unclear(words: Words, reading: Reading) -> None:
    reading.unsure(f"It is not clear what {shown(program(words[0]))} would run with these arguments.")


def _options(wrapper: _Wrapper, words: Words, at: int) -> tuple[dict[str, str], int, bool]:
    """Read options as getopt does. Return them, where they end, and whether all were recognised."""
    flags, valued = wrapper.flags.split(), wrapper.valued.split()
    options: dict[str, str] = {}
    while at < len(words) and (text := words[at].text).startswith("-"):
        at += 1
        if text == "--":
            break
        if text.startswith("--") or text == "-":
            name, attached, value = text.partition("=")
        else:
            end = next((i for i, char in enumerate(text[:64]) if f"-{char}" in valued), len(text) - 1)
            options |= {f"-{char}": "" for char in set(text[1:end])}
            name, attached, value = f"-{text[end]}", text[end + 1 :], text[end + 1 :]
        if name in valued and not attached and at < len(words):
            value, at = words[at].text, at + 1
        options[name] = value
    return options, at, all(name in flags or name in valued for name in options)


def _wrapper(name: str, words: Words, reading: Reading) -> Wrapped:
    wrapper = _WRAPPERS[name]
    options, at, clear = _options(wrapper, words, len(name.split()))
    at += wrapper.operands
    if wrapper.needs != "outer" and not (clear and all(word.known for word in words[:at])):
        _unclear(words, reading)
    while name in ("env", "sudo") and at < len(words) and "=" in words[at].text:
        assign_word(reading, words[at])
        at += 1
    rest = words[at:]
    if name == "env" and (line := options.get("-S") or options.get("--split-string")):
        _unclear(words, reading)
        return Wrapped(scripts=[f"env {line} {joined(rest)}"])
    if not rest or (name == "command" and options.keys() & {"-v", "-V"}):
        return Wrapped()
    if name in ("eval", "watch", "ssh"):
        return Wrapped(wrapper.needs, scripts=[joined(rest)])
    if name == "trap":
        return Wrapped(scripts=[rest[0].text])
    if name == "flock" and rest[0].text in ("-c", "--command"):
        return Wrapped(scripts=[joined(rest[1:])])
    if name == "xargs":
        rest = (*_filled(rest, options.get("-I")), ANYTHING)
    return Wrapped(wrapper.needs, [(at, rest)])


def _filled(words: Words, mark: str | None) -> Words:
    """Make a hole wherever xargs or find would put its input."""
    if not mark:
        return words
    # A word with a hole may hold the mark, or a part of it, out of sight.
    return tuple(
        Word(word.text.replace(mark, HOLE), many=mark in word.text) if word.known else ANYTHING for word in words
    )


def _shell(command: SimpleCommand, reading: Reading) -> Wrapped:
    words, name = command.words, program(command.words[0])
    if name in ("su", "runuser", "script"):
        _unclear(words, reading)
        marks = [at for at, word in enumerate(words[:-1]) if re.fullmatch(r"-\w*c|--command", word.text)]
        return Wrapped(scripts=[words[at + 1].text for at in marks])
    at, inline, reads = 1, False, False
    while at < len(words) and (text := words[at].text).startswith(("-", "+")):
        short = "" if text.startswith("--") else text
        inline, reads = inline or "c" in short, reads or "s" in short
        at += 1 + short.count("o") + short.count("O") + (text in ("--rcfile", "--init-file"))
        if text in ("-", "--"):
            break
    options = joined(words[1:at])
    plain = re.fullmatch(r"(?:-[cenuvx]*+(?:o pipefail)?(?: |\Z))*+", options)
    login = re.fullmatch(r"-[celux]+|--version", options)
    if not (plain or login) or not all(word.known for word in words[: at + 1]):
        _unclear(words, reading)
    if inline:
        if name not in ("bash", "sh", "dash"):
            reading.unsure(f"A script for {name} cannot be checked as if it were bash.")
        return Wrapped("inner" if plain else "both", scripts=[joined(words[at : at + 1])])
    if options != "--version" and (reads or at >= len(words) or words[at].could_start("/dev/")):
        reading.unsure(f"The command has {name} run whatever arrives on its input.")
        return Wrapped(scripts=[command.stdin])
    return Wrapped()


def _find(words: Words, reading: Reading) -> Wrapped:
    launch, start = Wrapped(), 0
    for at, word in enumerate((*words, Word(";"))):
        # `-name -exec` is only a name, so a second -exec leaves it open where the command starts.
        if word.could_be(*FIND_RUNS) and (start or not word.known):
            _unclear(words, reading)
        if start and (word.text == ";" or (word.text == "+" and words[at - 1].text == "{}")):
            launch.commands.append((start, _filled(words[start:at], "{}")))
            start = 0
        elif not start and word.text in FIND_RUNS:
            start = at + 1
    return launch


def _git(words: Words, reading: Reading) -> Wrapped:
    """Under a rule as wide as `git *`, options must still not stand in for a variable or a redirection."""
    launch, end = Wrapped(), git_subcommand(words)
    for before, word in pairwise(words[: end + 1]):
        if not (word.known or (before.text == "-C" and word.single)):
            _unclear(words, reading)
        elif word.text.startswith(("--config-env", "--exec-path=")) or (
            before.text == "-c" and not _GIT_SETTING.fullmatch(word.text)
        ):
            reading.unsure(f"The git setting {shown(word.text)} can change what it runs.")
        if before.text == "-c":
            launch.scripts += re.findall(r"(?s)^alias\.[^=]*=!(.*)", word.text)
    if any(word.text.partition("=")[0] == "--output" for word in words):
        reading.unsure("The command has git write to a file with --output.")
    launch.scripts += _git_scripts(words[end:])
    if joined(words[end : end + 2]) == "bisect run":
        launch.commands.append((end + 2, words[end + 2 :]))
    return launch


def _git_scripts(words: Words) -> list[str]:
    """The shell lines that `rebase --exec` and `submodule foreach` are given."""
    texts = [word.text for word in words]
    if texts[:1] == ["rebase"]:
        apart = [text for before, text in pairwise(texts) if re.fullmatch(r"-i?x|--exec", before)]
        return apart + [found[1] for text in texts if (found := re.fullmatch(r"(?s)(?:-x|--exec=)(.+)", text))]
    if texts[:1] == ["submodule"] and "foreach" in texts:
        return [" ".join(dropwhile(lambda text: text.startswith("-"), texts[texts.index("foreach") + 1 :]))]
    return []
