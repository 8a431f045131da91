"""The shipped allow list: everyday commands that neither write a file nor start another program."""

import re
from collections.abc import Callable

from bide.shell.words import HOLE, Words, joined
from bide.shell.wrappers import FIND_RUNS, git_subcommand

Check = Callable[[Words], bool]


def _always(args: Words) -> bool:
    return True


def _without(long: str, short: str = "") -> Check:
    """Any arguments but these options, whether abbreviated, bundled, or hidden in a variable or glob."""
    names = long.split()

    def check(args: Words) -> bool:
        ended = False
        for at, arg in enumerate(args):
            name = arg.text.partition("=")[0]
            if arg.text == "--":
                ended |= at == 0 or not args[at - 1].could_start("-")  # In `rg -e -- *` it is a value.
            elif arg.splits or HOLE in name or not (arg.known or name.startswith("--")):
                if not ended and arg.could_start("-"):
                    return False
            elif name.startswith("--"):
                if name != "--text" and any(banned.startswith(name) for banned in names):
                    return False
            elif name.startswith("-") and any(char in arg.text for char in short):
                return False
        return True

    return check


def _only(form: str) -> Check:
    """For commands that write given a stray argument. `form` must match them all, each ending in a space."""

    def check(args: Words) -> bool:
        line = "".join(arg.text.replace(" ", "_") + " " for arg in args)
        return len(line) < 1024 and all(arg.known for arg in args) and re.fullmatch(form, line) is not None

    return check


def _find(args: Words) -> bool:
    banned = (*FIND_RUNS, "-delete", "-fls", "-fprint", "-fprint0", "-fprintf")
    return not any(arg.could_be(*banned) for arg in args)


_SED_ADDRESS = r"(?:\d+|\$|/[^/\\\[\n]*/)"
_SED_SCRIPT = re.compile(
    rf"(?:(?:{_SED_ADDRESS}(?:,(?:{_SED_ADDRESS}|\+\d+))?)?"
    r"(?:[pdq]|s/(?:[^/\\\[\n]|\\.|\[[^/\\\[\]\n]{2,}\])*+/(?:[^/\\\n]|\\.)*+/[gpI]*)(?:; ?|\Z))++"
)


def _sed(args: Words) -> bool:
    """Printing lines and plain s///. Other scripts can write (w) and run (e)."""
    while args and args[0].text in ("-n", "-E", "-r", "-nE"):
        args = args[1:]
    if not args or not args[0].known or len(args[0].text) > 1024:
        return False
    return bool(_SED_SCRIPT.fullmatch(args[0].text)) and not any(arg.could_start("-") for arg in args)


_PLAIN = """: basename cat cd cmp comm cut df diff dirname du echo egrep exit false fgrep grep head id jq ls
    md5sum nl od paste pwd readlink realpath sha1sum sha256sum shasum stat tac tail tr true type uname wc which
    whoami"""
_GIT_PLAIN = """blame cat-file describe diff for-each-ref log ls-files ls-tree merge-base rev-list rev-parse
    shortlog show show-ref status"""
_GIT_BANNED = "--output --ext-diff --textconv --filters --show-signature --help"
_LISTING = r"--(?:sort|format)=\S+ |--(?:no-)?(?:merged|contains) (?:[^-\s]\S* )?"
# Not yarn, pnpm, cargo or go: a file in the project chooses the program that answers for them.
_VERSIONED = "bash clang cmake curl docker gcc g++ gh git make pip pip3 uv"
_GH_PLAIN = (
    "pr checks",
    "pr diff",
    "pr list",
    "pr status",
    "pr view",
    "run list",
    "run view",
    "issue list",
    "issue view",
)
# No --web, which starts a browser, and no URL or HOST/OWNER/REPO, which would send to another server.
_GH = (
    r"(?:--(?:required|log|log-failed|exit-status|comments|name-only|watch|fail-fast|verbose) |"
    r"(?:-R|--repo)[ =][\w.-]+/[\w.-]+ |(?:-[LbqjsAl]|--(?:json|jq|limit|branch|commit|job|state|status|workflow|"
    r"author|label|head|base|attempt|interval))[ =]\S+ |[#\w][\w./-]* )*"
)
_DOCKER = r"(?:-[aqls]+ |--(?:all|quiet|no-trunc|latest|size) |--(?:format|filter|status)[ =]\S+ |\w\S* )*"

READ_ONLY: dict[str, Check] = {
    **dict.fromkeys(_PLAIN.split(), _always),
    "printf": _always,  # For these two, variables.py checks what they would set.
    "read": _always,
    "export": lambda args: bool(args) and all("=" in arg.text for arg in args),
    "test": _always,  # For these two as well.
    "[": _always,
    "command": lambda args: joined(args[:1]) in ("-v", "-V"),
    "set": _only(r"(?:[-+][eux]+ |-[eux]*o pipefail )+"),
    "date": _only(r"(?:-u |-R |-I\w* |\+\S* )*"),
    "file": _without("--compile --uncompress --uncompress-noreport --preserve-date", "CzZp"),
    "find": _find,
    "rg": _without("--pre --hostname-bin --search-zip", "z"),
    "sed": _sed,
    "sort": _without("--output --compress-program --temporary-directory", "oT"),
    "tree": _without("--output", "oR"),
    "uniq": _only(r"(?:-[cdiu]+ )*(?:[^-\s]\S* )?"),  # A second file is its output.
    **{f"git {name}": _without(_GIT_BANNED) for name in _GIT_PLAIN.split()},
    "git grep": _without(f"{_GIT_BANNED} --open-files-in-pager", "O"),
    "git branch": _only(rf"(?:-[arv]+ |--(?:all|remotes|show-current) |{_LISTING})*+(?:--list (?:\w\S* )*)?"),
    "git tag": _only(rf"(?:-n\d* |{_LISTING})*+(?:(?:-l|--list) (?:\w\S* )*)?"),
    "git config": _only(r"(?:--(?:global|local) )?(?:-l |--list |--get(?:-all)? \w\S* )"),
    "git reflog": _only(r"(?:show )?(?:-\d+ |-n \d+ )?"),
    "git remote": _only(r"(?:-v |get-url \w\S* )?"),
    "git stash": _only(r"list |show (?:-p |--stat )?(?:stash@\{\d+\} )?"),
    **{f"gh {name}": _only(_GH) for name in _GH_PLAIN},
    **{f"docker {name}": _only(_DOCKER) for name in ("ps", "images", "compose ps")},
    **dict.fromkeys(_VERSIONED.split(), _only("--version ")),
    **dict.fromkeys(("node", "npm", "ruby", "perl", "php"), _only("(?:-v|--version) ")),
    **dict.fromkeys(("python", "python3"), _only("(?:-V|--version) ")),
    "java": _only("--?version "),
    # Not BSD's e or -E, which print each process's environment and so its secrets.
    "ps": _only(
        r"(?:[auxwfh]+ |-[aAeuxwfFlH]+ |(?:-[aAex]*[opuUC]|--sort|--p?pid)[ =](?!\S*env)[-+%\w,=.]+ |--forest )*"
    ),
    "git worktree": _only(r"list (?:--porcelain )?"),
}


def read_only(words: Words) -> str | None:
    """The entry of the list that allows this command, if one does."""
    name, args = words[0].text, words[1:]
    if name == "git" and (end := git_subcommand(words)) < len(words):
        at = 1
        while at < end:
            if words[at].text not in ("-C", "-P", "--no-pager", "--no-optional-locks"):
                return None
            at += 2 if words[at].text == "-C" else 1
        name, args = f"git {words[end].text}", words[end + 1 :]
    elif " " in name:
        return None
    elif name in ("gh", "docker"):
        for count in (1, 2):
            if (phrase := joined(words[: count + 1])) in READ_ONLY and len(phrase.split()) == count + 1 <= len(words):
                name, args = phrase, words[count + 1 :]
    return name if name in READ_ONLY and READ_ONLY[name](args) else None
