"""Judges a command or a URL. Deny beats ask beats allow, and only what is fully understood is allowed."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from bide.core.errors import shown
from bide.policy import urls
from bide.policy.patterns import Pattern, allows, catches, mentions, pattern_of
from bide.policy.readonly import read_only
from bide.shell.reader import check_grammar, read_script
from bide.shell.variables import assign, check_builtin
from bide.shell.words import HOLE, Reading, SimpleCommand, TooComplex, Word, Words, guessed, joined
from bide.shell.wrappers import unwrap


@dataclass(frozen=True)
class Rules:
    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


@dataclass(frozen=True)
class Verdict:
    decision: Literal["allow", "ask", "deny"]
    rule: str | None  # The rule that decided, or the entry of the read-only list.
    reason: str
    unallowed: tuple[Words, ...] = field(default=(), compare=False)  # The commands that no rule allows.
    # It asks only for want of an allow rule or of understanding, and nothing suggests that it breaks a rule.
    unrestricted: bool = field(default=False, compare=False)
    folders: tuple[str, ...] = field(default=(), compare=False)  # Where an allowed line goes by `cd`. HOLE is anywhere.


def destination(arguments: Words) -> str:
    """Of a `cd`."""
    operands = [word.text for word in arguments if word.text == "-" or not word.text.startswith("-")]
    return operands[0] if len(operands) == 1 and operands != ["-"] else HOLE


def judge_command(command: str, env: Mapping[str, str], rules: Rules) -> Verdict:
    """Judge a command line, given the variables that the call adds. It does no I/O and never raises."""
    judge = _Judge(rules)
    try:
        return judge.verdict(command, env)
    except TooComplex:
        problem = "The command is too long or too deeply nested to be read in full"
    except Exception as error:  # A fault in here must neither allow the command nor break the caller.
        problem = f"The command could not be read ({type(error).__name__})"
    if denied := judge.found.get("deny"):
        return denied
    # Some callers are never asked, so padding a command must not turn a denial into a question.
    text = re.sub(r"""\\\n|['"\\]""", "", command)
    for rule in rules.deny:
        if mentions(pattern_of(rule), text):
            return Verdict("deny", rule, f"{problem}, and it holds the words of the deny rule {shown(rule)}.")
    return judge.found.get("ask") or Verdict("ask", None, f"{problem}.")


def judge_url(url: str, rules: Rules, variables: Collection[str] = ()) -> Verdict:
    """Judge a URL, and the variables whose values would go to it, against rules such as "https://ci.example.com/*"."""
    # Clients disagree on whether a backslash ends the host, so both readings can be denied.
    readings = [parsed for text in {url, url.replace("\\", "/")} if (parsed := urls.parse(text))]
    for decision, listed in _restrictions(rules):
        for rule in listed:
            if any(urls.matches(rule, parsed, generous=True) for parsed in readings):
                return Verdict(decision, rule, f"The URL matches the {decision} rule {shown(rule)}.")
    if not readings or not urls.is_plain(url):
        return Verdict("ask", None, "The URL is not plain http or https, or has user info or odd characters.")
    host, allowing = readings[0].host, [rule for rule in rules.allow if urls.matches(rule, readings[0], generous=False)]
    if not allowing:
        return Verdict("ask", None, f"No rule allows this URL on {shown(host)}.")
    if held := sorted(set(variables).difference(*map(urls.released, allowing))):
        return Verdict("ask", None, f"No rule releases {shown(', '.join(held))} to {shown(host)}.")
    rule = next((rule for rule in allowing if urls.released(rule) & set(variables)), allowing[0])
    return Verdict("allow", rule, f"The URL matches the allow rule {shown(rule)}.")


def _restrictions(rules: Rules) -> list[tuple[Literal["ask", "deny"], tuple[str, ...]]]:
    return [("deny", rules.deny), ("ask", rules.ask)]


def _shown(words: Words) -> str:
    return shown(joined(words[:40]).replace(HOLE, "…"))


_Allowing = list[tuple[str, Pattern]]  # Allow rules, each with the words that it has yet to match.


class _Judge:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.allowing: _Allowing = [(rule, pattern_of(rule)) for rule in rules.allow]
        self.reading = Reading(variables={})
        self.found: dict[str, Verdict] = {}  # The first verdict of each kind that a rule gave.
        self.shipped: str | None = None
        self.unallowed: list[Words] = []
        self.folders: list[str] = []
        self.suspect = False  # It could turn out to match an ask or deny rule.

    def verdict(self, source: str, env: Mapping[str, str]) -> Verdict:
        for name, value in env.items():
            assign(self.reading, name, Word(value))
        self.script(source, depth=0, vouched=False)
        if verdict := self.found.get("deny") or self.found.get("ask"):
            return verdict
        check_grammar(self.reading)
        if self.reading.doubt:
            return Verdict("ask", None, self.reading.doubt, tuple(self.unallowed), not self.suspect)
        reason = "Every command in it is on the read-only list." if self.shipped else "It runs no command."
        return replace(self.found.get("allow") or Verdict("allow", self.shipped, reason), folders=tuple(self.folders))

    def script(self, source: str, depth: int, vouched: bool) -> None:
        if depth and HOLE in source:
            self.reading.unsure("The command runs a script that is only put together when it runs.")
        for command in read_script(source, self.reading, depth):
            self.command(command, depth, vouched, [])
            if (likely := guessed(command.words)) != command.words:
                self.command(SimpleCommand(likely, command.stdin), depth, True, [])

    def command(self, command: SimpleCommand, depth: int, vouched: bool, inherited: _Allowing) -> None:
        """Judge one command and all that it starts. If it is `vouched` for, it needs no allow rule."""
        if not (words := command.words):
            return
        self.reading.spend(len(words) + sum(len(word.text) for word in words) // 256, depth)
        if not words[0].known:
            self.reading.unsure("A variable, substitution or glob decides which program runs.")
            self.suspect |= bool(self.rules.ask or self.rules.deny)
        self.restrict(words)
        if words[0].text in ("cd", "pushd"):
            self.folders.append(destination(words[1:]))
        check_builtin(self.reading, words)
        launch = unwrap(command, self.reading)
        allowing = [(rule, pattern) for rule, pattern in inherited + self.allowing if allows(pattern, words)]
        if allowing:
            rule = allowing[0][0]
            reason = f"{_shown(words)} matches the allow rule {shown(rule)}."
            self.found.setdefault("allow", Verdict("allow", rule, reason))
        elif not vouched and launch.needs != "inner":
            if entry := read_only(words):
                self.shipped = self.shipped or entry
            else:
                self.unallowed.append(words)
                self.reading.unsure(f"No rule allows {_shown(words)}.")
        spelt_out = tuple(word.text for word in words)
        vouched |= launch.needs == "outer" or any(pattern == spelt_out for _, pattern in allowing)
        for at, inner in launch.commands:
            # `sudo apt *` names the inner program and so allows it. `sudo *` does not.
            rest = [(rule, left[at:]) for rule, left in allowing if left[at:] and "*" not in left[: at + 1]]
            self.command(SimpleCommand(inner, command.stdin), depth + 1, vouched, rest)
        for source in launch.scripts:
            self.script(source, depth + 1, vouched)

    def restrict(self, words: Words) -> None:
        known = all(word.known for word in words)
        for decision, listed in _restrictions(self.rules):
            for rule in listed:
                if catches(pattern_of(rule), words):
                    reason = f"{_shown(words)} matches the {decision} rule {shown(rule)}."
                    self.found.setdefault(decision, Verdict(decision, rule, reason))
                    return
                if not known and catches(pattern_of(rule), words, maybe=True):
                    self.suspect = True
                    self.reading.unsure(f"{_shown(words)} could match the {decision} rule {shown(rule)}.")
