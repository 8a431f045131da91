"""Turns the rules of ChatCLI's coder_policy.json into bide's. No allow rule comes out wider than it was.

A ChatCLI pattern is a prefix of "@coder SUBCOMMAND --flag value …", and has no wildcard.
"""

import re
import shlex
from typing import Any, NamedTuple

from bide.core.approvals import Rule
from bide.core.errors import Refusal, choose, fold, shown

_PATTERN = re.compile(r"@?coder(?:\s+([\w-]+))?(?:\s+(.*))?", re.DOTALL | re.IGNORECASE)
_OTHER_FLAGS = re.compile(r"\s+--(?:dir|timeout)[ =].*", re.DOTALL)
_READS, _WRITES = ("read", "tree", "search"), ("write", "patch", "multipatch")


class Translation(NamedTuple):
    rules: list[Rule]
    left_out: list[dict[str, str]]  # each with its pattern, action and reason


class _LeftOut(Exception):
    pass


def is_policy(document: Any) -> bool:
    names = {fold(name) for name in document} if isinstance(document, dict) else set()
    return "rules" in names and "park" not in names


def translate(document: dict[str, Any]) -> Translation:
    """A file with a faulty rule is refused whole: its allow rules may rely on that one."""
    listed = _folded(document)["rules"] or []
    if not isinstance(listed, list):
        raise Refusal('its "rules" must be a list, such as [{"pattern": "@coder exec --cmd make", "action": "allow"}].')
    made, left_out = [], []
    for number, item in enumerate(listed, 1):
        fields = _folded(item) if isinstance(item, dict) else {}
        pattern = fields.get("pattern")
        if not isinstance(pattern, str) or not pattern.strip() or "\0" in pattern:
            raise Refusal(f'rule {number}, {shown(item)}, has no "pattern". Give it one, or remove it.')
        action = choose(fields.get("action"), f"rule {number}: action", {one: one for one in ("allow", "ask", "deny")})
        origin = {"pattern": pattern, "action": action}
        try:
            made += [(rule, origin) for rule in _rules(pattern.strip(), action)]
        except _LeftOut as why:
            left_out.append(origin | {"reason": str(why)})
    # In ChatCLI the longer of an ask and an allow rule wins, and in bide ask always does.
    allowed = [rule for rule, _ in made if rule.decision == "allow"]
    rules = []
    for rule, origin in made:
        narrower = [one for one in allowed if _extends(one, rule)]
        if rule.decision == "ask" and narrower and not any(_extends(rule, one) for one in allowed):
            reason = f"it would override {shown(narrower[0].text)}, and what no rule allows asks anyway"
            left_out.append(origin | {"reason": reason})
        elif rule not in rules:
            rules.append(rule)
    return Translation(rules, left_out)


def _folded(fields: dict[str, Any]) -> dict[str, Any]:
    return {fold(name): value for name, value in fields.items()}


def _extends(longer: Rule, shorter: Rule) -> bool:
    return longer.table == shorter.table == "commands" and longer.text.startswith(shorter.text + " ")


def _rules(pattern: str, action: str) -> list[Rule]:
    if not (found := _PATTERN.fullmatch(pattern)):
        raise _LeftOut("bide has rules only for commands, URLs and files")
    verb, rest = (found[1] or "exec").lower(), (found[2] or "").strip()
    if verb == "exec":
        texts = _command(re.sub(r"^--(?:cmd|command)(?:[\s=]+|$)", "", rest), action)
        return [Rule("commands", action, text) for text in texts]
    if verb in _READS + _WRITES:
        return [Rule("paths", action, text) for text in _path(rest, verb in _WRITES, action)]
    if verb.startswith("git-"):
        if action == "allow":
            raise _LeftOut("git's read-only commands are allowed already")
        return [Rule("commands", action, "git status" if verb == "git-changed" else verb.replace("-", " ", 1))]
    raise _LeftOut(f"bide has no tool like {shown(verb)}")


def _command(text: str, action: str) -> list[str]:
    if not text:
        raise _LeftOut(
            {
                "allow": "it would allow every command. If you mean that, run `bide policy allow '*'`",
                "ask": "what no rule allows asks anyway",
                "deny": "a deny rule binds you too. To be asked about everything, run `bide policy ask '*'`",
            }[action]
        )
    command = _OTHER_FLAGS.sub("", text)
    if action == "allow" and (command != text or "*" in text):
        raise _LeftOut("it would allow more here: * is a wildcard, and a rule is not tied to a directory")
    if quoted := re.fullmatch(r"""(["'])([^"']*)\1?""", command):
        command = quoted[2]
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = list(lexer)
    except ValueError:
        raise _LeftOut("it ends inside a quote") from None
    if not words or "\n" in command or any(re.fullmatch(r"[();<>|&]+", word) for word in words):
        raise _LeftOut("a rule here is one simple command, with no pipe, list or redirection")
    command = " ".join(word if re.fullmatch(r"""[^\s"'\\]+""", word) else shlex.quote(word) for word in words)
    if command.endswith(("/", "=", ":")):
        return [command + "*"]
    return [command, command + "/*"] if action != "allow" and "/" in words[-1] and words[1:] else [command]


def _path(text: str, writes: bool, action: str) -> list[str]:
    found = re.fullmatch(r"""(?:--(?:file|dir|path)[\s=]+)?["']?([^-\s"'][^"']*?)["']?(\s+--.*)?""", text, re.DOTALL)
    if action == "allow":
        if not writes:
            raise _LeftOut("reading the project is allowed already, and a path's allow rule covers writing too")
        if text and (not found or found[2] or "*" in text):
            raise _LeftOut("it would allow more here")
        return ["." if not found else found[1] if "/" in found[1].rstrip("/") else f"./{found[1]}"]
    if found:
        return [found[1]] if found[1].endswith(("/", "*")) else [found[1], f"{found[1]}.*"]
    if writes:
        raise _LeftOut("writes ask unless a rule allows them, and a path's rule would cover reading too")
    return ["/"]
