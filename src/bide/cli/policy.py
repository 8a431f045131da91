"""`bide policy`, `config` and `audit`."""

import os
import re
import textwrap
from argparse import ArgumentParser, Namespace
from datetime import datetime

from bide.cli.show import client_for, emit, owner_column, pairs, remark, table
from bide.core.cleaning import visible
from bide.core.errors import Refusal, shown
from bide.core.style import paint
from bide.protocol import policy_ops
from bide.protocol.approval_text import subject_of
from bide.protocol.policy_ops import AuditEntry, CheckKind, PolicyView, RuleView
from bide.system import shells

_DECISIONS = ("deny", "ask", "allow")
ACTIONS = {name: name for name in ("check", "rules", *_DECISIONS, "forget")} | {"list": "rules"}
_OF_GRANTS = ("granted", "rule", "dropped", "ended")
_LOGGED = (*_DECISIONS, "approved", "always", "denied", "expired", "withdrawn", "revoked", "ignored", *_OF_GRANTS)
_NOUNS = {"commands": "command", "urls": "URL", "paths": "path"}
_KINDS: dict[str, CheckKind] = {"commands": "command", "urls": "url"}
_EXAMPLES = """\
examples:
  bide policy rules
  bide policy check 'git log && touch x'
  bide policy check https://ci.example.com/status --variable CI_TOKEN
  bide policy check --write src/main.py
  bide policy allow 'make *'
  bide policy deny --path .env
  bide policy forget 'make *'"""


def define_policy(parser: ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument("action", choices=tuple(ACTIONS), nargs="?", default="rules", metavar="ACTION",
                        help="check, rules (the default), allow, ask, deny or forget")  # fmt: skip
    define_subject(parser, "CMD", "a command, a URL or a rule; quote it, or put -- first")


def define_subject(parser: ArgumentParser, name: str, about: str) -> None:
    parser.add_argument("words", metavar=name, nargs="*", help=about)
    parser.add_argument("--path", action="store_true", help="it is a path, for the agent's file tools")
    parser.add_argument("--write", action="store_true", help="check: it is a path, to be written")
    parser.add_argument("--env", metavar="NAME=VALUE", action="append", help="check: a variable that the call adds")
    parser.add_argument("--variable", metavar="NAME", action="append", help="a variable that goes to the URL")


def run_policy(args: Namespace) -> None:
    if (action := ACTIONS[args.action]) == "rules":
        if args.words:
            raise Refusal(f"rules takes no command. To judge one: bide policy check {shells.quote(args.words[0])}")
        view = client_for(args).send(policy_ops.rules())
        emit(args, view, lambda: _rules_text(view))
        return
    if not args.words:
        raise Refusal(f"{action} needs a command, a URL or a path, as in: bide policy {action} 'git push'")
    text = shells.join(args.words) if args.words[1:] else args.words[0]
    is_url = re.match(r"\s*[A-Za-z*]+://", text)
    kind = "paths" if args.path or args.write else "urls" if is_url else "commands"
    if args.variable and kind != "urls":
        raise Refusal("--variable goes with a URL. For a command, use --env NAME=VALUE.")
    (_check if action == "check" else _edit)(args, kind, text)


def _check(args: Namespace, listed: str, text: str) -> None:
    kind, env = _KINDS.get(listed, "write" if args.write else "read"), pairs(args.env, "=", "--env")
    view = client_for(args).send(policy_ops.check(command=text, kind=kind, env=env, variables=args.variable or []))
    where = f"\nThe rule is in {view['source']}." if os.path.isabs(view["source"] or "") else ""
    emit(args, view, visible(f"{view['decision']}: {view['reason']}{where}"))


def _edit(args: Namespace, listed: str, text: str) -> None:
    text += "".join(f" ${{{name}}}" for name in args.variable or ())
    if args.action == "forget":
        change = policy_ops.edit(
            remove=[RuleView(table=name, decision=one, text=text) for one in _DECISIONS for name in _NOUNS]
        )
    else:
        change = policy_ops.edit(add=[RuleView(table=listed, decision=args.action, text=text)])
    view = client_for(args).send(change)
    if args.action == "forget" and not view["removed"]:
        raise Refusal(f"{view['file']} has no rule {shown(text)}. `bide policy rules` lists them.")
    lines = [f"Added to {view['file']}: {rule_text(rule)}" for rule in view["added"]]
    lines += [f"Removed from {view['file']}: {rule_text(rule)}" for rule in view["removed"]]
    emit(args, view, visible("\n".join(lines) or f"{view['file']} has that rule already."))
    for warning in view["warnings"]:
        remark(f"Warning: {warning}.")


def rule_text(rule: RuleView) -> str:
    return f"{rule['decision']} {_NOUNS[rule['table']]} {shown(rule['text'], 500)}"


def _rules_text(view: PolicyView) -> str:
    lines = []
    for path in (view["file"], *view["projectFiles"]):
        rows = [
            f"  {rule['decision']:<5}  {_NOUNS[rule['table']]:<7}  {_line(rule['rule'])}"
            + (paint(f"  ({rule['warning']})", "yellow") if rule["warning"] else "")
            for rule in view["rules"]
            if rule["source"] == path
        ]
        lines += [paint(_line(path), "bold"), *(rows or ["  No rules."]), ""]
    if view["always"]:
        lines.append(paint('Answered "always"', "bold") + " (take one back with `bide approvals --revoke ID`)")
        lines += [f"  {one['id']}  {_line(subject_of(one))}  ({_line(one['always'] or '')})" for one in view["always"]]
        lines.append("")
    lines.append(paint("Allowed beneath your rules, in the forms that only read", "bold"))
    names = ", ".join(name.replace(" ", "\0") for name in view["readOnly"])  # so that `git log` stays on one line
    lines += [*("  " + line.replace("\0", " ") for line in textwrap.wrap(names, 76, break_on_hyphens=False)), ""]
    lines.append("Deny beats ask, and ask beats allow. Deny binds every caller.")
    lines.append(f"What no rule allows needs an approval for: {', '.join(view['askFor'])}.")
    return "\n".join(lines)


def _line(text: str) -> str:
    return visible(text).replace("\n", "\\n")


def define_audit(parser: ArgumentParser) -> None:
    parser.add_argument("-n", "--limit", type=int, default=50, metavar="N", help="the last N decisions (default 50)")
    parser.add_argument("--decision", choices=_LOGGED, help="only these")


def run_audit(args: Namespace) -> None:
    if args.limit < 1:
        raise Refusal(f"--limit is {args.limit}. Give a number of decisions, 1 or more.")
    entries = client_for(args).send(policy_ops.read_audit(limit=min(args.limit, 1 << 30), decision=args.decision))
    headings = ("TIME", "DECISION", "OWNER", "KIND", "HOST", "WHAT", "WHY")
    emit(args, entries, lambda: table(headings, [_audit_row(entry) for entry in entries], "No decisions yet."))


def _audit_row(entry: AuditEntry) -> list[str]:
    why = f"rule {shown(entry['rule'])}" if "rule" in entry else entry.get("reason", "")
    return [
        f"{datetime.fromisoformat(entry['at']).astimezone():%Y-%m-%d %H:%M:%S}",
        entry["decision"],
        owner_column(entry.get("owner", "")),
        entry["kind"],
        "" if entry["host"] == "gateway" else entry["host"],
        entry.get("text", ""),
        f"approval {entry['approval']}" if "approval" in entry and entry["decision"] != "ignored" else why,
    ]
