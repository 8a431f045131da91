"""Matches one rule against one command: strictly to allow, and generously to ask or deny."""

import posixpath
import re
import shlex
from functools import lru_cache

from bide.policy import spellings
from bide.shell.words import HOLE, Word, Words, program, wildcard
from bide.shell.wrappers import git_subcommand

Pattern = tuple[str, ...]

_CLUSTER = re.compile(r"-[A-Za-z]{1,4}")


@lru_cache(maxsize=4096)
def pattern_of(rule: str) -> Pattern:
    try:
        return tuple(shlex.split(rule))
    except ValueError:
        return tuple(rule.split())


def allows(pattern: Pattern, words: Words) -> bool:
    """Whether the command is certain to start with the rule's words. A lone `*` is any number of words."""
    places = {0}
    for part in pattern:
        if part == "*":
            places = set(range(min(places), len(words) + 1))
        elif not (places := {at + 1 for at in places if at < len(words) and _is(part, words[at])}):
            return False
    return bool(pattern)


def _is(part: str, word: Word) -> bool:
    climbs = ".." in word.text.split("/") and part != word.text  # scripts/* does not cover scripts/../x.
    return word.known and not climbs and wildcard(part, word.text)


def catches(pattern: Pattern, words: Words, *, maybe: bool = False) -> bool:
    """Whether the command is one that the rule means, or with `maybe`, whether it could turn out to be.

    The rule's options count anywhere, and the command's other options do not hide the rule's words.
    """
    if not pattern or not _names(pattern[0], words[0]):
        return False
    parts = pattern if pattern[0] == "*" else pattern[1:]
    if not all(_has_option(part, words, maybe) for part in parts if part.startswith("-")):
        return False
    places = {0 if pattern[0] == "*" else 1}
    # Any option might take a value. For git it is known which do, so `git --no-pager grep push` is no push.
    if program(words[0]) == "git" and parts and parts[0][:1] not in "-*":
        places = {git_subcommand(words)}
    for part in parts:
        if part == "*":
            places = set(range(min(places), len(words) + 1))
        elif not part.startswith("-"):
            found = set()
            for at in range(min(places), len(words)):
                if at not in places:
                    continue
                word = words[at]
                if _means(part, word, maybe):
                    found |= {at + 1} if word.single else {at, at + 1}
                option = word.could_start("-") if maybe else word.text.startswith("-")
                if option or (maybe and not word.single):
                    places.add(at + 1)
                if option and "=" not in word.text and word.text != "--":
                    places.add(at + 2)
            if not (places := found):
                return False
    return True


def mentions(pattern: Pattern, text: str) -> bool:
    """Whether all of a rule's words occur in a text that could not be read as commands."""
    return bool(pattern) and all(
        all(piece in text for piece in part.split("*"))
        and ("*" in part or re.search(rf"(?<!\w){re.escape(part)}(?!\w)", text))
        for part in pattern
    )


def _names(part: str, word: Word) -> bool:
    folder, _, name = part.lower().rpartition("/")
    if folder and "*" in name:
        return _means(part, word, maybe=False)
    return wildcard(name, program(word))


def _means(part: str, word: Word, maybe: bool) -> bool:
    if maybe and not word.known:
        return word.could_start(part.partition("*")[0]) if "*" in part else word.could_be(part)
    if wildcard(part, word.text):
        return True
    return "/" in part + word.text and wildcard(posixpath.normpath(part), posixpath.normpath(word.text))


def _has_option(part: str, words: Words, maybe: bool) -> bool:
    if maybe and spellings.may_hide(part, words):
        return True
    if any(_means(part, word, maybe) or word.text.startswith(part + "=") for word in words[1:]):
        return True
    if spellings.uses(part, words):
        return True
    if not _CLUSTER.fullmatch(part):
        return False
    if maybe and any(HOLE in word.text and word.could_start("-") for word in words):
        return True
    return set(part) <= {char for word in words if _CLUSTER.fullmatch(word.text) for char in word.text}
