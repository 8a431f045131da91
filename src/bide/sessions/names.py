"""A short name for a command. It is a guess for people to read: policy must never rely on it."""

import re
from collections.abc import Iterator
from itertools import pairwise

_MAX_READ = 4096
_MAX_WORD = 40
_MAX_NESTING = 3

_TOKEN = re.compile(
    r"""
      \#[^\n]*+ | \\\n                                       # a comment or a continued line
    | (?:\d{0,2}|&)[<>][<>&|-]*+[ \t]*+[^\s;&|()<>]*+        # a redirection
    | ([;&|()\n])                                            # the end of a command
    | ((?: [^\s;&|()<>'"`\\$]++ | \$\([^)]*+\)*+ | \$ | \\.?
         | '[^']*+'? | `[^`]*+`? | "(?:[^"\\]++|\\.?)*+"? )++)  # a word
    """,
    re.VERBOSE | re.DOTALL,
)
_NEEDS_TOKENS = re.compile(r"""[#;|()<>'"`\\\n]""")
_QUOTING = re.compile(r"""['"\\]""")
_ASSIGNMENT = re.compile(r"\w+\+?=")
_OPTION_OR_NUMBER = re.compile(r"-.*|[\d.]+[smhd]?")
_URL_HOST = re.compile(r"\w+://(?:[^/]*@)?([^/?#]*)")
_SECRET_OPTION = re.compile(r"token|pass|secret|key|auth")

_KEYWORDS = {"if", "then", "elif", "else", "while", "until", "do", "!", "{"}
# These name a command only when nothing else does.
_PREAMBLE = {
    *("cd", "pushd", "popd", "export", "unset", "set", "shopt", "source", ".", "umask", "ulimit", "trap"),
    *("for", "case", "done", "fi", "esac", "}", "[", "[[", "test", "true", ":"),
}
_SHELLS = {"sh", "bash", "zsh", "dash"}
# Each program is listed with the options that take the next word as their value.
_WRAPPERS = {
    "sudo": "-u -g -C -D -h -p --user --group",
    "doas": "-u",
    "env": "-u -C --unset --chdir",
    "time": "-f -o",
    "timeout": "-k -s --signal --kill-after",
    "stdbuf": "-i -o -e",
    "exec": "-a",
    "xargs": "-I -d -a",
    **dict.fromkeys(("nohup", "nice", "ionice", "setsid", "command", "builtin", "caffeinate", "watch"), ""),
}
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
_VALUED = {program: options.split() for program, options in (_WRAPPERS | _PROGRAMS).items()}


def derive_name(command: str) -> str:
    """The verb and target: `cd x && git rebase -i` is "git rebase"."""
    return _name(command[:_MAX_READ], _MAX_NESTING) or "shell"


def _name(script: str, nesting: int) -> str:
    fallback = ""
    for words in _commands(script):
        rest = iter(words)
        verb = _verb(rest)
        arguments = list(rest)
        if verb in _SHELLS and nesting:
            for option, value in pairwise(arguments):
                if option.startswith("-") and option.endswith("c") and not option.startswith("--"):
                    return _name(value, nesting - 1) or verb
        name = f"{verb} {_target(verb, arguments)}".strip() if verb else ""
        if name and verb not in _PREAMBLE:
            return name
        fallback = fallback or name
    return fallback


def _commands(script: str) -> Iterator[list[str]]:
    if not _NEEDS_TOKENS.search(script):
        yield from map(str.split, script.split("&"))
        return
    words: list[str] = []
    for token in _TOKEN.finditer(script):
        if word := token[2]:
            # Only the outer quotes go, since what is inside may be a script for `sh -c`.
            words.append(word[1:-1] if word[0] == word[-1] in "'\"" else _QUOTING.sub("", word))
        elif token[1] and words:
            yield words
            words = []
    yield words


def _verb(words: Iterator[str]) -> str:
    """Read up to the program's name. A wrapper with nothing to wrap is the program."""
    wrapper = ""
    for word in words:
        if word in _KEYWORDS or ("=" in word and _ASSIGNMENT.match(word)):
            continue
        if wrapper and _OPTION_OR_NUMBER.fullmatch(word):
            if word in _VALUED[wrapper]:
                next(words, None)
            continue
        program = _printable(_last_part(word))[:_MAX_WORD].strip()
        if program not in _WRAPPERS:
            return program
        wrapper = program
    return wrapper


def _target(verb: str, arguments: list[str]) -> str:
    valued = _VALUED.get(verb.rstrip("0123456789."), ())
    option = ""
    for word in arguments:
        previous, option = option, word if word.startswith(("-", "+")) else ""
        if option or "=" in word.partition("?")[0]:
            continue
        may_be_value = previous and "=" not in previous
        if may_be_value and (previous in valued or word.isdigit() or _SECRET_OPTION.search(previous)):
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
