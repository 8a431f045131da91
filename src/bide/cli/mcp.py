"""`bide mcp` and `bide setup`."""

import os
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace

from bide.core.errors import Refusal, shown
from bide.hosts.table import HOSTS, WAKEABLE

_REOPEN = "when a park ends and its conversation is closed, run that conversation's next turn in the background"
_PROGRAM = "the host's program, if it is not on PATH under its usual name"


def define_mcp(parser: ArgumentParser) -> None:
    parser.add_argument("--host", choices=tuple(HOSTS), help="who runs this server; `bide setup` writes it")
    parser.add_argument("--project", metavar="DIR", help="where commands run (default: the current directory)")
    parser.add_argument("--block", metavar="SECONDS", help="the longest that one call may take")
    parser.add_argument("--home", metavar="DIR", help="BIDE_HOME, for a host that does not pass it on")
    parser.add_argument("--reopen", action="store_true", help=_REOPEN)
    parser.add_argument("--program", metavar="PATH", help=_PROGRAM)
    parser.add_argument("--hook", choices=tuple(WAKEABLE), help=SUPPRESS)


def run_mcp(args: Namespace) -> int:
    if args.home:
        os.environ["BIDE_HOME"] = args.home
    if args.hook:
        from bide.mcp import hooks

        return hooks.run(WAKEABLE[args.hook])
    import asyncio

    from bide.core.times import parse_duration
    from bide.mcp.callers import ServerOptions

    # A host with no folder open leaves its placeholder as it is.
    project = "." if args.project in (None, "${workspaceFolder}") else args.project
    if not os.path.isdir(project):
        raise Refusal(f"--project {shown(project, 500)} is not a directory. Create it, or give another.")
    options = ServerOptions(
        project=os.path.realpath(project),
        host=args.host,
        owner=args.owner or (None if args.host else os.environ.get("BIDE_OWNER")),
        program=args.program,
        reopen=args.reopen,
        block=None if args.block is None else parse_duration(args.block, "--block"),
    )
    if sys.stdin.isatty():
        print("This serves MCP on stdio, for an agent to run. `bide setup HOST` registers it.", file=sys.stderr)
    from bide.mcp.server import Front

    asyncio.run(Front(options).serve())
    return 0


def define_setup(parser: ArgumentParser) -> None:
    parser.add_argument("host", choices=tuple(HOSTS))
    parser.add_argument("--reopen", action="store_true", help=_REOPEN)
    parser.add_argument("--program", metavar="PATH", help=_PROGRAM)
    parser.add_argument("--env", metavar="NAME", action="append", default=[], help="a variable for Codex to pass on")
    parser.add_argument("--remove", action="store_true", help="take bide out again")
    parser.add_argument("--dry-run", action="store_true", help="only show the change")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask first")


def run_setup(args: Namespace) -> int:
    import difflib

    from bide.cli.show import emit
    from bide.core.cleaning import visible
    from bide.hosts import setup

    choices = setup.Setup(
        host=HOSTS[args.host], remove=args.remove, reopen=args.reopen, program=_program(args), variables=tuple(args.env)
    )
    changes, diffs = setup.plan(choices), []
    for change in changes:
        old, new = ((text or "").splitlines() for text in (change.before, change.after))
        # With no context, because the lines nearby may hold keys.
        lines = difflib.unified_diff(old, new, str(change.path), str(change.path), n=0, lineterm="")
        diffs.append({"path": str(change.path), "diff": "\n".join(lines)})
    notes = [] if args.remove else _notes(args)
    if not args.json:
        print(visible("\n\n".join([*(diff["diff"] for diff in diffs), *notes])), end="\n\n" * bool(diffs or notes))
    applied = bool(changes) and not args.dry_run and (args.yes or args.json or _agreed())
    if applied:
        for change in setup.plan(choices):  # afresh, since a running host may have rewritten its files meanwhile
            setup.apply(change)
    verdict = f"Done. Restart {args.host} to pick it up." if applied else "Nothing was changed."
    view = {"host": args.host, "changes": diffs, "applied": applied, "notes": notes}
    emit(args, view, verdict if changes else "Nothing needs changing.")
    return int(bool(changes) and not applied and not args.dry_run)


def _program(args: Namespace) -> str | None:
    import shutil

    if args.host not in WAKEABLE and (args.reopen or args.program):
        raise Refusal(f"bide cannot wake {args.host}, so --reopen and --program do not apply. Leave them out.")
    if args.env and not HOSTS[args.host].filters_environment:
        raise Refusal("--env is only for codex, which keeps its environment from MCP servers. Leave it out.")
    if any("=" in name for name in args.env):
        raise Refusal("--env takes a variable's name, with no value. Codex passes on the value that it has.")
    if args.program is None:
        return None
    if not (found := shutil.which(args.program)):
        raise Refusal(f"--program {shown(args.program, 500)} is not a program. Give the path of {args.host}.")
    return os.path.abspath(str(found))


def _notes(args: Namespace) -> list[str]:
    if args.host not in WAKEABLE:
        waking = f"bide cannot wake {args.host}, so a park holds its call open, and the model renews it."
    elif args.reopen:
        waking = "When a park ends in a closed conversation, bide runs that conversation's next turn with nobody there."
    else:
        waking = "Open conversations are woken. A closed one waits until you resume it, unless you add --reopen."
    sandbox = f"bide's tools run commands as you, outside {args.host}'s own sandbox. This does not auto-approve them."
    return [f"{sandbox}\n{waking}"]


def _agreed() -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        return True
    try:
        return input("Make this change? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
