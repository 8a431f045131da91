"""Judges a PowerShell command by the usual rules. Only what `shell/powershell.py` understands is allowed."""

import base64
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from bide.core.errors import shown
from bide.policy.patterns import Pattern, allows, catches, mentions, pattern_of
from bide.policy.readonly import read_only
from bide.policy.rules import Rules, Verdict, destination
from bide.shell.powershell import Script, bare_name, command_name, is_cmdlet, read
from bide.shell.variables import assign
from bide.shell.words import Reading, SimpleCommand, TooComplex, Word, Words
from bide.shell.wrappers import unwrap

_Command = tuple[str, ...]

_MOST_CHARS, _MOST_DEPTH, _MOST_INNER = 1 << 14, 3, 24
_READING_CMDLETS = re.compile(
    r"get-(?:childitem|content|item|location|date|command|filehash)|set-location|test-path|resolve-path|"
    r"(?:select|sort|measure)-object|select-string|write-(?:output|host)|out-string|format-(?:list|table)|"
    r"convertfrom-json|exit"
)
# Programs that mean on Windows what the read-only list takes them for. `find` and `sort`, for two, do not.
_SAME_PROGRAMS = re.compile(r"git|rg|gh|docker|jq|whoami|node|npm|python|pip|uv|java|cmake")
_NEVER_BATCH = ("git", "rg", "gh")
_CMD_READS = re.compile(r"[&|<>^%!()\r\n]")  # cmd.exe parses the arguments of a batch file, such as npm, again
_BEYOND_FILES = re.compile(r"^//|[\w.]{2}:")  # another machine, or a drive such as env: or HKLM:
_PARSERS = re.compile(
    r"pwsh|powershell|cmd|wsl|(?:ba|z)?sh|sudo|gsudo|runas|forfiles|conhost|wt|schtasks|"
    r"invoke-(?:expression|command|item)|start-(?:process|job|threadjob)"
)
_STEERING = re.compile(r"PATHEXT|COMSPEC|SYSTEMROOT|WINDIR|USERPROFILE|\w*APPDATA|PS\w+|(?:DOTNET|COR|COMPLUS)\w+")
_REMOVAL_OPTIONS = {"r": "-recurse", "f": "-force"}


def judge_powershell(command: str, env: Mapping[str, str], rules: Rules, *, typed: bool = False) -> Verdict:
    """`typed` says that it is a shell's input, and so may reach cmd.exe or bash instead."""
    script = read(command) if len(command) <= _MOST_CHARS else Script(doubt="The command is too long.", computed=True)
    everything = [inner for words in script.commands for inner in _with_inner(words, 0)]
    hidden = script.computed or any(_is_parser(words) for words in everything)
    text = re.sub(r"""`\r?\n|['"`]""", "", command).replace("\\", "/").lower()
    for decision, listed in (("deny", rules.deny), ("ask", rules.ask)):
        for rule in listed:
            caught = any(_catches(_pattern(rule), words) for words in everything)
            if caught or (hidden and mentions(_pattern(rule.lower()), text)):
                reason = f"The command matches the {decision} rule {shown(rule)}."
                return Verdict("deny" if decision == "deny" else "ask", rule, reason)
    if typed and re.search(r"""['"].*[&|<>;$]|[%^!]|\\["'\s;|&]""", command):
        script.unsure("Other shells would read this input differently.")
    reading = Reading(variables={})
    for name, value in env.items():
        assign(reading, name.upper(), Word(value))
        if _STEERING.fullmatch(name.upper()):
            reading.unsure(f"The variable {name} changes what runs.")
    verdicts = [_allowance(words, rules, script) for words in script.commands]
    if doubt := reading.doubt or script.doubt:
        lacking = tuple(_words(words) for words, verdict in zip(script.commands, verdicts, strict=True) if not verdict)
        return Verdict("ask", None, doubt, lacking, unrestricted=not (hidden and (rules.deny or rules.ask)))
    allowed = [verdict for verdict in verdicts if verdict]
    by_rule = [verdict for verdict in allowed if verdict.rule in rules.allow]
    moves = [words for words in everything if command_name(words[0]) in ("set-location", "push-location")]
    verdict = next(iter(by_rule + allowed), Verdict("allow", None, "It runs no command."))
    return replace(verdict, folders=tuple(destination(_words(words[1:])) for words in moves))


def spelt_words(command: str) -> list[str]:
    """Whatever in it may be a path on this machine. A look at another machine's would log in there."""
    words = [word for parts in read(command[:_MOST_CHARS]).commands for word in parts]
    pieces = [piece for word in words for piece in (word, *re.split(r"[\s=]|(?<=\w\w):", word))]
    return [piece for piece in pieces if piece and not piece.startswith("//")]


def _allowance(words: _Command, rules: Rules, script: Script) -> Verdict | None:
    name, what = command_name(words[0]), shown(" ".join(words[:40]))
    if not is_cmdlet(name):
        if any(not word or '"' in word or (" " in word and word.endswith("/")) or word[0] in "*?" for word in words):
            script.unsure(f"The program may not get the arguments of {what} as they are written.")
        if name not in _NEVER_BATCH and any(map(_CMD_READS.search, words[1:])):
            script.unsure(f"If {what} is a batch file, cmd.exe would act on its arguments.")
    meant = _canonical(words)
    for rule in rules.allow:
        if (pattern := _canonical(_pattern(rule))) and allows(pattern, _words(meant)) and _covers_inner(pattern, meant):
            return Verdict("allow", rule, f"{what} matches the allow rule {shown(rule)}.")
    entry = read_only(_words(meant)) if _SAME_PROGRAMS.fullmatch(name) else None
    if _READING_CMDLETS.fullmatch(name) and not any(map(_BEYOND_FILES.search, words[1:])):
        entry = name
    if entry and not any(word.startswith("//") for word in words):
        return Verdict("allow", entry, "Every command in it is on the read-only list.")
    script.unsure(f"No rule allows {what}.")
    return None


def _covers_inner(pattern: Pattern, words: _Command) -> bool:
    """A rule allows a command that starts another only if it names that one too."""
    if pattern == words:
        return True
    if _is_parser(words):
        return False
    try:
        launch = unwrap(SimpleCommand(_words(words)), reading := Reading(variables={}))
    except TooComplex:
        return False
    named = all(len(pattern) > at and "*" not in pattern[: at + 1] for at, _ in launch.commands)
    return named and not launch.scripts and not reading.doubt


def _with_inner(words: _Command, depth: int) -> Iterator[_Command]:
    """The command, and whatever it might start."""
    yield words
    if depth >= _MOST_DEPTH:
        return
    texts: list[str] = []
    if _is_parser(words):
        rest = words[1:_MOST_INNER]
        yield from (rest[at:] for at in range(len(rest)))
        texts = [word.replace("^", "") for word in rest if " " in word or "^" in word]
        for word in rest:
            with suppress(ValueError):
                texts.append(base64.b64decode(word, validate=True).decode("utf-16-le"))  # as -EncodedCommand takes it
    else:
        with suppress(TooComplex):
            launch = unwrap(SimpleCommand(_words((bare_name(words[0]), *words[1:]))), Reading(variables={}))
            texts = list(launch.scripts)
            for _, inner in launch.commands:
                yield from _with_inner(tuple(word.text for word in inner), depth + 1) if inner else ()
    for text in texts:
        for command in read(text).commands:
            yield from _with_inner(command, depth + 1)


def _is_parser(words: _Command) -> bool:
    return bool(_PARSERS.fullmatch(command_name(bare_name(words[0]))))


def _catches(pattern: Pattern, words: _Command) -> bool:
    """In any letter case but an option's, and whichever alias or short parameter either of them uses."""
    if not pattern:
        return False
    wanted, given = (
        [bare_name(parts[0]), *(part if part.startswith("-") else part.lower() for part in parts[1:])]
        for parts in (pattern, words)
    )
    if "/" in pattern[0] and "*" in wanted[0]:
        wanted[0], given[0] = pattern[0].lower(), words[0].lower()
    if catches(tuple(wanted), _words(tuple(given))):
        return True
    name = command_name(given[0])
    if not is_cmdlet(name) or command_name(wanted[0]) != name:
        return False
    options = [part.lower() for part in wanted if part.startswith("-")]
    if name == "remove-item":  # as in a rule for rm -rf
        options = [full for part in options for full in _removal_options(part)]
    used = [part.lower().partition(":")[0] for part in given if part.startswith("-") and part != "-"]
    if not all(any(option.startswith(short) or short.startswith(option) for short in used) for option in options):
        return False
    operands = [part for part in wanted[1:] if not part.startswith("-")]
    return catches((name, *(word for part in operands for word in ("*", part))), _words((name, *given[1:])))


def _removal_options(option: str) -> list[str]:
    return [_REMOVAL_OPTIONS[letter] for letter in option[1:]] if re.fullmatch("-[rf]+", option) else [option]


def _canonical(words: _Command) -> _Command:
    """A cmdlet ignores the letter case of its arguments, and a program may not."""
    if not words:
        return ()
    name = command_name(words[0])
    return (name, *(word.lower() if is_cmdlet(name) else word for word in words[1:]))


def _pattern(rule: str) -> Pattern:
    return pattern_of(rule.replace("\\", "/"))


def _words(words: _Command) -> Words:
    return tuple(map(Word, words))
