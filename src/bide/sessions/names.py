"""A short name for a command. It is a guess for people to read: policy must never rely on it."""

import re

from bide.secrets.detector import names_secret
from bide.shell.reader import read_line
from bide.shell.words import Reading, SimpleCommand, Word, Words
from bide.shell.wrappers import unwrap
from bide.system import WINDOWS

_MAX_READ = 4096
_MAX_WORD = 40
_MAX_NESTING = 3

_QUOTING = re.compile(r"""['"\\]""")
_URL_HOST = re.compile(r"\w+://(?:[^/]*@)?([^/?#]*)")

# These name a command only when nothing else does.
_PREAMBLE = {
    *("cd", "pushd", "popd", "export", "unset", "set", "shopt", "source", ".", "umask", "ulimit", "trap"),
    *("[", "test", "true", ":"),
}
_THEMSELVES = ("trap", "find", "git")  # they can run other commands, but that is not what they are for
# Each program is listed with the options that take the next word as their value.
_PROGRAMS = {
    "git": "-C -c --git-dir --work-tree",
    "make": "-C -f",
    "python": "-c -W -X",
    "node": "-e -p -r --eval --require",
    "perl": "-e",
    "ruby": "-e",
    "npm": "-w --prefix",
    "docker": "-H --context",
    "kubectl": "-n --namespace --context",
    "ssh": "-i -o -l -F -J -L -R",
    "curl": "-H -X -d -o -u -A -b -F -w --header --request --data --data-raw --json --output --user",
    "wget": "-O --header",
}


def derive_name(command: str) -> str:
    """The verb and target: `cd x && git rebase -i` is "git rebase"."""
    if WINDOWS:  # a plain command of PowerShell's then reads as one of sh's
        command = command.removeprefix("& ").replace("\\", "/")
    return _name(command[:_MAX_READ], _MAX_NESTING) or "shell"


def _name(script: str, nesting: int) -> str:
    fallback = ""
    for command in read_line(script)[0]:
        if command.depth:
            continue
        spelt = zip(command.words, command.places, strict=True)
        name = _command_name(tuple(w if w.known else Word(_QUOTING.sub("", script[at])) for w, at in spelt), nesting)
        if name and name.partition(" ")[0] not in _PREAMBLE:
            return name
        fallback = fallback or name
    return fallback


def _command_name(words: Words, nesting: int) -> str:
    """A wrapper is named for what it wraps. With nothing to wrap, it is the program."""
    while True:
        verb = _printable(_last_part(words[0].text))[:_MAX_WORD].strip()
        wrapped = unwrap(SimpleCommand(words), Reading(variables={}))
        if verb in _THEMSELVES or wrapped.needs == "outer" or not (wrapped.commands or any(wrapped.scripts)):
            return f"{verb} {_target(verb, [word.text for word in words[1:]])}".strip() if verb else ""
        if wrapped.scripts:
            return (_name(wrapped.scripts[0], nesting - 1) if nesting else "") or verb
        words = words[wrapped.commands[0][0] :]


def _target(verb: str, arguments: list[str]) -> str:
    valued = _PROGRAMS.get(verb.rstrip("0123456789."), "").split()
    option = ""
    for word in arguments:
        previous, option = option, word if word.startswith(("-", "+")) else ""
        if option or "=" in word.partition("?")[0]:
            continue
        may_be_value = previous and "=" not in previous
        if may_be_value and (previous in valued or word.isdigit() or names_secret(previous)):
            continue
        url = "://" in word and _URL_HOST.match(word)
        target = _printable(url[1] if url else _last_part(word))
        # A long word is left out, not cut: part of a secret would slip past masking.
        return target if len(target) <= _MAX_WORD else ""
    return ""


def _last_part(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2] or path[:1]


def _printable(word: str) -> str:
    return word if word.isprintable() else "".join(filter(str.isprintable, " ".join(word.split())))
