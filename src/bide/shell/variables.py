"""Which variables change what a command runs, and the builtins that set or evaluate variables."""

import re
from itertools import pairwise

from bide.core.errors import shown
from bide.shell.words import HOLE, Reading, Word, Words, guessed, joined

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_DANGEROUS = re.compile(
    r"""
    # Read by the shell. It evaluates whatever is assigned to its numeric variables and arrays.
      ENV | IFS | PS\d | SHELL\w* | BASH\w* | ZDOTDIR | \w*IGNORE | POSIXLY_CORRECT | PROMPT\w*
    | S?RANDOM | SECONDS | OPTIND | LINENO | HIST\w* | MAIL\w* | E?UID | PPID | TMOUT | INPUTRC
    | PIPESTATUS | DIRSTACK | GROUPS | FUNCNAME | COMP_\w* | TEXTDOMAIN\w*
    # Read by the loader, the C library and bide. A multibyte locale can swallow a backslash.
    | (?:LD|DYLD|GLIBC|GCONV|MALLOC|XDG|LC|BIDE|OPENCLAW)_\w* | LANG | HOSTALIASES | TMPDIR | TERMINFO\w*
    # Read by tools and runtimes that load code, or start programs, named in their environment.
    | (?:GIT|SSH|SUDO|SSL|OPENSSL|CURL|PIP|UV|CARGO|GEM|BUNDLE|YARN|LUA|DOTNET|CORECLR|DOCKER|CMAKE)_\w*
    | (?:PYTHON|PERL|RUBY|RUSTC|RUSTDOC|LESS|MAKE|PYTEST_)\w* | NODE_(?!ENV\Z)\w* | GO(?:ROOT|ENV|TOOLCHAIN)
    | CC | CXX | CPP | LD | AR | AS | RM | VISUAL | BROWSER | MANOPT | VIMINIT | EXINIT | VIRTUAL_ENV
    | \w*(?:PATH|HOME|PAGER|EDITOR|ASKPASS|OPTS|OPTIONS|FLAGS|COMMAND|_CMD|_RSH|WRAPPER|PRELOAD|RCFILE)
    | \w*(?:CONFIG|CONFIG_FILE|CONFIG_DIR|_CA_BUNDLE) | TF_CLI_\w* | (?:WGET|NET|NPM|CONDA)RC
    | (?i: npm_config_\w* | \w*proxy )
    """,
    re.VERBOSE,
)
_HARMLESS = re.compile(
    r"""
      \w*PAGER=(?:cat)? | IFS= | (?:LANG|LC_\w+)=(?:C|POSIX|\w+\.(?i:utf-?8))
    | GIT_(?:TERMINAL_PROMPT|OPTIONAL_LOCKS)=0 | GIT_(?:AUTHOR|COMMITTER)_(?:NAME|EMAIL|DATE)=.*
    | PYTHON(?:UNBUFFERED|DONTWRITEBYTECODE|HASHSEED|UTF8)=\d*
    """,
    re.VERBOSE,
)
# These evaluate their arguments, or change what a later name or word means.
_OPAQUE = {"let", "alias", "hash", "enable", "shopt", "mapfile", "readarray", "getopts", "compgen", "fc"}


def assign(reading: Reading, name: str, value: Word) -> None:
    """Note that a variable is set."""
    reading.variables[name] = joined(guessed((value,)))
    reading.spend(len(reading.variables[name]) // 1024)
    if len(name) > 256 or not _NAME.fullmatch(name):
        reading.unsure(f"The command sets {shown(name.replace(HOLE, '…'))}, which is not a plain variable.")
    elif _DANGEROUS.fullmatch(name) and not _HARMLESS.fullmatch(f"{name}={value.text}"):
        reading.unsure(f"Setting {name} can change what a command runs.")


def assign_word(reading: Reading, word: Word) -> None:
    """Note a NAME=VALUE or a bare NAME given as an argument."""
    name, equals, value = word.text.partition("=")
    guess = joined(guessed((word,))).partition("=")[2]
    assign(reading, name, Word(value, guess=(guess,)) if equals else Word(HOLE))
    if not word.single:
        reading.unsure("An unquoted value could set other variables.")


def check_builtin(reading: Reading, words: Words) -> None:
    """Even under a rule that allows it, a builtin must not set PATH or evaluate `a[$(…)]` unseen."""
    name, args = words[0].text, words[1:]
    unclear = name in _OPAQUE or "[" in name[1:]  # `a[ 1 ]=x` is one word to bash.
    if name in ("export", "declare", "typeset", "local", "readonly", "unset", "read"):
        for arg in args:
            if (name, arg.text) != ("read", "-r"):
                assign_word(reading, arg)
    elif name == "printf" and args:
        form = args[1] if args[0].text == "--" and args[1:] else args[0]
        assigns = re.search(r"%[^%a-zA-Z]*+[hjlLtz]*+n", form.text)
        unclear = bool(assigns) or not form.known or args[0].text.startswith("-v")
    elif name in ("test", "["):
        unclear = any(arg.splits or (arg.many and arg.could_be("-v")) for arg in args) or any(
            first.could_be("-v") and (not second.known or "[" in second.text) for first, second in pairwise(args)
        )
    elif name in ("wait", "jobs"):
        unclear = any(re.match(r"-\w*[px]", arg.text) for arg in args)
    elif name == "set":
        unclear = any(not arg.known or re.match(r"-\w*[kH]|keyword|hist|posix", arg.text) for arg in args)
    if unclear:
        reading.unsure(f"This use of {shown(name)} can run code or change what later commands mean.")
