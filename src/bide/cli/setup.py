"""`bide setup`."""

import difflib
import os
import shutil
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from bide.cli.mcp import PROGRAM, REOPEN
from bide.cli.show import emit
from bide.core.cleaning import visible
from bide.core.errors import BideError, Refusal, shown
from bide.hosts.base import Host, WakeableHost
from bide.hosts.table import KNOWN

if TYPE_CHECKING:
    from bide.hosts.setup import Setup


def define_setup(parser: ArgumentParser) -> None:
    parser.add_argument("host", nargs="?", choices=tuple(KNOWN), help="default: offer each one that is found")
    parser.add_argument("--reopen", action="store_true", help=REOPEN)
    parser.add_argument("--approve", action="store_true", help="let the host park without asking, if nothing is run")
    parser.add_argument("--no-steer", action="store_true", help="leave out the hook that advises park over sleep")
    parser.add_argument("--program", metavar="PATH", help=PROGRAM)
    parser.add_argument("--env", metavar="NAME", action="append", default=[], help="a variable for the host to pass on")
    parser.add_argument("--remove", action="store_true", help="take bide out again")
    parser.add_argument("--dry-run", action="store_true", help="only show the change")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask first")


def run_setup(args: Namespace) -> int:
    if any("=" in name or not name for name in args.env):
        raise Refusal("--env takes a variable's name, with no value. The host passes on the value that it has.")
    if args.host:
        _check_options(KNOWN[args.host], args)
        view = _offer(_setup(KNOWN[args.host], args), args, unasked=True)
        emit(args, view, _verdict(view))
        return int(bool(view["changes"]) and not view["applied"] and not args.dry_run)
    if args.program:
        raise Refusal("--program is one host's. Name it: `bide setup HOST --program PATH`.")
    views, failed = [], False
    for host in KNOWN.values():
        setup = _setup(host, args)
        if not (setup.is_installed if args.remove else setup.is_found):
            continue
        if not args.json:
            print(f"{host.title}:")
        try:
            view = _offer(setup, args, unasked=False)
        except Refusal as error:  # one host's broken file must not keep bide from the rest
            view, failed = {"host": host.name, "changes": [], "applied": False, "notes": [], "error": str(error)}, True
        views.append(view)
        if not args.json:
            print(visible(view.get("error") or _verdict(view)), end="\n\n")
    closing = f"Found {', '.join(view['host'] for view in views)}." if views else "No host was found."
    if not views and not args.remove:
        closing += f" Name one: {', '.join(KNOWN)}."
    elif any(view["changes"] and not view["applied"] for view in views):
        closing += " `bide setup HOST` changes one, and --yes all."
    emit(args, views, closing)
    return 2 if failed else 0


def _check_options(host: Host, args: Namespace) -> None:
    if not isinstance(host, WakeableHost) and (args.reopen or args.program):
        raise Refusal(f"bide cannot wake {host.name}, so --reopen and --program do not apply. Leave them out.")
    if args.env and not host.filters_environment:
        raise Refusal(f"--env does not apply to {host.name}, which keeps no variable from MCP servers. Leave it out.")


def _setup(host: Host, args: Namespace) -> "Setup":
    from bide.hosts.setup import Setup

    program = args.program and shutil.which(args.program)
    if args.program is not None and not program:
        raise Refusal(f"--program {shown(args.program, 500)} is not a program. Give the path of {host.name}.")
    return Setup(
        host=host,
        remove=args.remove,
        reopen=args.reopen and isinstance(host, WakeableHost),
        approve=args.approve,
        steer=not args.no_steer,
        program=program and os.path.abspath(program),
        variables=tuple(args.env),
    ).knowing_what_is_installed()


def _offer(setup: "Setup", args: Namespace, *, unasked: bool) -> dict[str, Any]:
    """`unasked` says whether to go ahead when there is nobody to ask."""
    changes, diffs = setup.plan(), []
    for change in changes:
        old, new = ((text or "").splitlines() for text in (change.before, change.after))
        # With no context, because the lines nearby may hold keys.
        lines = difflib.unified_diff(old, new, str(change.path), str(change.path), n=0, lineterm="")
        diffs.append({"path": str(change.path), "diff": "\n".join(lines)})
    notes = [] if args.remove else _notes(setup)
    if not args.json:
        shown_diffs = [_abridged(change.path.name, diff) for change, diff in zip(changes, diffs, strict=True)]
        print(visible("\n\n".join([*shown_diffs, *notes])), end="\n\n" * bool(diffs or notes))
    applied = bool(changes) and not args.dry_run and (args.yes or (unasked if args.json else _agreed(unasked)))
    if applied:
        for change in setup.plan():  # afresh, since a running host may have rewritten its files meanwhile
            change.apply()
        if not args.remove:
            _list_tools()
    return {"host": setup.host.name, "changes": diffs, "applied": applied, "notes": notes}


def _list_tools() -> None:
    """The first listing has to start the daemon, and some hosts begin their first turn without a slow server."""
    from bide.mcp import listing

    with suppress(BideError):  # the server tries again, and tells the host why it cannot
        listing.remembered(os.getcwd())


def _abridged(name: str, diff: dict[str, str]) -> str:
    """bide's own plugin and skill would bury the changes to the person's settings."""
    if not name.endswith((".js", ".mjs", ".md")):
        return diff["diff"]
    head = [line for line in diff["diff"].splitlines() if line[1:].startswith("const SERVER")]
    return "\n".join([f"bide's own file: {diff['path']}", *head])


def _verdict(view: dict[str, Any]) -> str:
    if view["applied"]:
        return f"Done. Restart {view['host']} to pick it up."
    return "Nothing was changed." if view["changes"] else "Nothing needs changing."


def _notes(setup: "Setup") -> list[str]:
    host = setup.host
    if not setup.approve:
        approval = "This does not auto-approve them."
    elif host.approves:
        approval = "This approves only park, which then refuses any wait that would run a command or send data."
    else:
        approval = f"bide approves nothing in {host.name}. If it asks, you can allow park: it now runs no command."
    if not isinstance(host, WakeableHost):
        waking = f"bide cannot wake {host.name}, so a park holds its call open, and the model renews it."
    elif host.never_closes:
        waking = "Its sessions are woken, also after it has been restarted."
    elif setup.reopen:
        waking = "When a park ends in a closed conversation, bide runs that conversation's next turn with nobody there."
        waking += " Add --approve if that turn should be able to park again." * (host.approves and not setup.approve)
    else:
        waking = "Open conversations are woken. A closed one waits until you resume it, unless you add --reopen."
    sandbox = f"bide's tools run commands as you, outside {host.name}'s own sandbox. {approval}"
    return ["\n".join([sandbox, waking, *host.notes(setup)])]


def _agreed(unasked: bool) -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        return unasked
    try:
        return input("Make this change? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
