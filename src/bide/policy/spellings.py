"""The other ways to write an option of git or coreutils, so that an ask or deny rule catches them all."""

import re
from string import ascii_letters

from bide.shell.words import Word, Words, program
from bide.shell.wrappers import git_subcommand

_MOVING = "-f --force, -i --interactive, -t --target-directory, -T --no-target-directory"
_OWNING = "-R --recursive, -f --silent --quiet, -h --no-dereference"
# Between commas, options that mean the same. After `<` come forms that have that effect among others.
_OPTIONS = {
    "git push": "-f --force < --force-with-lease --mirror +REF, -d --delete < --prune --mirror :REF, "
    "-u --set-upstream, -n --dry-run, -o --push-option, --all --branches < --mirror, --tags < --follow-tags --mirror",
    "git fetch": "-f --force < +REF, -p --prune, -t --tags",
    "git pull": "-f --force < +REF, -r --rebase",
    "git add": "-f --force, -A --all, -u --update, -p --patch, -i --interactive",
    "git commit": "-n --no-verify, -a --all, -m --message, -F --file, -S --gpg-sign",
    "git branch": "-d --delete < -D, -f --force < -D -M -C, -m --move < -M, -c --copy < -C, -r --remotes",
    "git tag": "-d --delete, -f --force, -a --annotate, -s --sign",
    "git checkout": "-f --force, -p --patch, -m --merge",
    "git switch": "-f --force --discard-changes, -c --create < -C --force-create, -C --force-create",
    "git restore": "-S --staged, -W --worktree, -s --source",
    "git clean": "-f --force, -n --dry-run, -i --interactive, -x < -X",
    "git rebase": "-i --interactive, -x --exec, -f --force-rebase --no-ff",
    "git rm": "-f --force, -n --dry-run",
    "git mv": "-f --force",
    "git stash": "-u --include-untracked, -a --all, -k --keep-index",
    "git worktree": "-f --force",
    "git config": "-f --file, -e --edit",
    "rm": "-f --force, -r -R --recursive, -d --dir, -v --verbose",
    "rmdir": "-p --parents",
    "mkdir": "-p --parents, -m --mode",
    "cp": f"{_MOVING}, -r -R --recursive < -a --archive, -a --archive, -l --link, -s --symbolic-link",
    "mv": _MOVING,
    "ln": "-f --force, -s --symbolic, -n --no-dereference, -t --target-directory",
    "chmod": _OWNING,
    "chown": _OWNING,
    "chgrp": _OWNING,
    "install": "-m --mode, -o --owner, -g --group, -d --directory",
    "truncate": "-s --size",
    "shred": "-u --remove, -f --force, -z --zero",
    "sed": "-i --in-place, -e --expression, -f --file",
    "sort": "-o --output",
    "tee": "-a --append",
    "tail": "-f --follow < -F",
    "date": "-s --set",
}
_COMBINED = {("git branch", "-D"): ("-d", "-f"), ("git branch", "-M"): ("-m", "-f"), ("git branch", "-C"): ("-c", "-f")}
_LETTERS = re.compile(r"-([A-Za-z]+)")


def uses(option: str, words: Words) -> bool:
    """Whether the command has a rule's option, or each of a cluster such as -rf, in any usual spelling."""
    command, args = program(words[0]), [word.text for word in words[1:]]
    if command == "git" and (at := git_subcommand(words)) < len(words):
        command, args = f"git {words[at].text}", args[at:]
    elif command not in _OPTIONS:
        return False
    groups = [group.partition("<") for group in _OPTIONS.get(command, "").split(",")]
    known = {name for same, _, wider in groups for name in f"{same} {wider}".split()}

    def has(name: str) -> bool:
        if parts := _COMBINED.get((command, name)):
            return all(map(has, parts))
        forms = next((f"{same} {wider}".split() for same, _, wider in groups if name in same.split()), [name])
        return any(_spells(arg, form, known) for arg in args for form in forms)

    if re.fullmatch(r"-[A-Za-z]+", option):
        return all(has(f"-{letter}") for letter in option[1:])
    return has(option)


def may_hide(option: str, words: Words) -> bool:
    """Whether a variable or a glob could turn out to be such a spelling, as "$X" could be +main."""
    unknown = [word for word in words[1:] if not word.known]
    likely = [Word(text) for text in ("+x", ":x") if any(word.could_start(text[0]) for word in unknown)]
    if any(word.could_start("-") for word in unknown):
        likely.append(Word(f"-{ascii_letters}"))
    return bool(likely) and uses(option, (*words, *likely))


def _spells(arg: str, form: str, known: set[str]) -> bool:
    if form.endswith("REF"):
        return len(arg) > 1 and arg[0] == form[0]
    if form.startswith("--"):  # a long option may be cut short, unless that makes it another
        name = arg.partition("=")[0]
        return name == form or (len(name) > 2 and form.startswith(name) and name not in known)
    letters = _LETTERS.match(arg)
    return bool(letters and len(form) == 2 and form[1] in letters[1])
