"""The rule that an approval offers, and how wide any rule is, in words."""

import re
import shlex
from urllib.parse import urlsplit

from bide.core.approvals import Grant, Subject
from bide.policy import urls
from bide.policy.patterns import pattern_of
from bide.policy.rules import Verdict
from bide.shell.powershell import bare_name, command_name
from bide.shell.words import Reading, SimpleCommand, Word, Words, program
from bide.shell.wrappers import git_subcommand, runs_commands, unwrap
from bide.system import WINDOWS

# What these do is all in their arguments. Named with a script or a module, they are as narrow as that is.
_INTERPRETERS = re.compile(
    r"(?:i?python|pypy|py|ruby|irb|lua|luajit|php|perl|tclsh|wish)[\d.]*|node(?:js)?|deno|bun|tsx|ts-node|r|rscript|"
    r"julia|java|groovy|scala|runghc|ghci|erl|escript|elixir|iex|guile|racket|sbcl|expect|osascript|pwsh|powershell|"
    r"cmd|t?csh|mksh|nu|xonsh|elvish|source|\.|npx|pnpx|bunx|uvx"
)
# These can run any command through an option or a script of their own, so no rule is offered.
_OPEN_ENDED = re.compile(
    r"[gmn]?awk|sed|find|[gn]?vim?|ex|ed|emacs|less|man|gdb|lldb|parallel|tmux|screen|unshare|nsenter|pkexec|run0|"
    r"systemd-run|at|batch|crontab|ltrace|valgrind|perf|entr|wsl|nix-shell|bide|"
    r"invoke-(?:expression|command|item)|start-(?:process|job|threadjob)|"
    r"git (?:config|submodule|bisect|filter-branch)|(?:docker|podman|kubectl)(?: compose)? (?:run|exec)"
)
# The first word after these says what they do. After the second group, the first two.
_HAVE_VERBS = re.compile(
    r"git|hg|svn|jj|npm|pnpm|yarn|pip[\d.]*|pipx|pipenv|uv|poetry|pdm|hatch|conda|mamba|micromamba|pixi|cargo|rustup|go|"
    r"dotnet|mvnw?|gradlew?|bundle|gem|rake|rails|mix|composer|make|just|task|docker|podman|docker-compose|kubectl|helm|"
    r"terraform|tofu|pulumi|systemctl|apt|apt-get|dnf|brew|nix|bazel|fly|flyctl|vercel|wrangler|heroku|mise|direnv|"
    r"gh|glab|aws|gcloud|az"
)
_HAVE_TWO_VERBS = re.compile(
    r"(?:gh|glab|aws|gcloud|az) .*|(?:docker|podman) (?:compose|image|container|volume|network|system)|uv (?:pip|tool)|"
    r"(?!git|make|cargo)\S+ (?:run|run-script|exec|x|dlx)"
)
_RUNS_NEXT_WORD = re.compile(r"(?!gh |glab )\S+ (?:run|exec|x|dlx)")
_MOST_RULES = 8


def offer(subject: Subject, verdict: Verdict) -> Grant | None:
    """The narrowest rule that would cover this and its like. The gate checks that it would really allow it."""
    if subject.kind == "file":
        return Grant(edits=True) if subject.write else None
    if subject.kind == "url":
        if not urls.is_plain(subject.text):
            return None
        parts = urlsplit(subject.text)
        origin = f"{parts.scheme}://{parts.netloc}".lower()
        return Grant(urls=(" ".join([origin, *(f"${{{name}}}" for name in subject.variables)]),))
    rules = dict.fromkeys(_rule_for(words) for words in verdict.unallowed)
    if not rules or "" in rules or len(rules) > _MOST_RULES:
        return None
    return Grant(commands=tuple(rules), site=subject.site)


def _rule_for(words: Words) -> str:
    leading = words[: _length(words)]
    if not all(word.known and "*" not in word.text and word.text.isprintable() for word in leading):
        return ""
    return shlex.join(word.text for word in leading)


def _length(words: Words) -> int:
    """How many leading words say what a command does. 0 means that no prefix of it is safe to offer."""
    name, texts = _name(words[0]), [word.text for word in words]
    wrapped = unwrap(SimpleCommand(words), Reading(variables={}))
    verb = git_subcommand(words) if name == "git" else 1
    if wrapped.scripts or any(_OPEN_ENDED.fullmatch(" ".join([name, *texts[verb : verb + n]])) for n in range(3)):
        return 0
    if wrapped.commands:
        start, inner = wrapped.commands[0]
        return start + length if (length := _length(inner)) else 0
    if _INTERPRETERS.fullmatch(name) or runs_commands(name):
        script = 2 if texts[1:2] in (["-m"], ["-jar"], ["run"]) else 1
        return script + 1 if _is_operand(texts, script) and texts[script] not in ("eval", "repl", "x", "exec") else 0
    if not _HAVE_VERBS.fullmatch(name):
        return 1
    if len(words) == 1:
        return 1 if name in ("make", "just", "task", "rake") else 0
    if not _is_operand(texts, verb):
        return 0
    phrase = f"{name} {texts[verb]}"
    if not _HAVE_TWO_VERBS.fullmatch(phrase):
        return verb + 1
    if not _is_operand(texts, verb + 1):
        return 0
    if _RUNS_NEXT_WORD.fullmatch(phrase):
        return verb + 1 + length if (length := _length(words[verb + 1 :])) else 0
    return verb + 2


def _name(word: Word) -> str:
    return command_name(bare_name(word.text)) if WINDOWS else program(word).removesuffix(".exe")


def _is_operand(texts: list[str], at: int) -> bool:
    return at < len(texts) and texts[at][:1] not in ("", "-", "+") and not texts[at].startswith(("/dev/", "/proc/"))


def breadth(grant: Grant, project: str) -> list[str]:
    """A line for each rule, which says all that it allows."""
    lines = [f"run `{rule}`{_command_breadth(rule)}" for rule in grant.commands]
    lines += [_url_breadth(rule) for rule in grant.urls]
    if grant.edits:
        lines.append(f"create and change any file in {project or 'the project'}, apart from .git/ and .bide.toml")
    return lines


def _command_breadth(rule: str) -> str:
    pattern = pattern_of(rule)
    words = tuple(Word(part) for part in pattern)
    while words[-1:] == (Word("*"),):
        words = words[:-1]
    if not words or "*" in program(words[0]):
        return ": ANY program that fits, with any arguments"
    wild = ", where * stands for anything" if any("*" in word.text for word in words) else ""
    if len(words) == 1 and _HAVE_VERBS.fullmatch(_name(words[0])):
        return f": EVERY {words[0].text} command"
    length = _length(words)
    if not length or words[length - 1].text == "*":
        return f" with any arguments{wild}, which can amount to ANY command"
    return f" with any {'further ' if len(words) > 1 else ''}arguments{wild}"


def _url_breadth(rule: str) -> str:
    pattern, released = urls.pattern_of(rule), sorted(urls.released(rule))
    parts = urls.parse(pattern)
    where = f"addresses that match {pattern}"
    if parts and parts.host == "*":
        where = f"ANY server ({pattern})"
    elif parts and not parts.paths and "*" not in pattern:
        where = f"any address at {pattern}"
    values = f", with the value of {', '.join(f'${name}' for name in released)}" if released else ""
    return f"send any request, POST too, to {where}{values}"
