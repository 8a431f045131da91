"""`bide mcp`. Hosts wait for it at their start, and run its hooks at every turn, so it imports little."""

from __future__ import annotations

import os
import sys

from bide.core.errors import Refusal, shown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace
    from typing import Any

REOPEN = "when a park ends and its conversation is closed, run that conversation's next turn in the background"
PROGRAM = "the host's program, if it is not on PATH under its usual name"

_VALUED = ("host", "project", "block", "home", "program", "hook", "steer", "owner")
_FLAGS = ("reopen", "approve", "ready", "roots")


def define_mcp(parser: ArgumentParser) -> None:
    from bide.hosts.table import HOSTS, WAKEABLE

    parser.add_argument("--host", choices=tuple(HOSTS), help="who runs this server; `bide setup` writes it")
    parser.add_argument("--project", metavar="DIR", help="where commands run (default: the current directory)")
    parser.add_argument("--roots", action="store_true", help="run commands in the host's folder, not the server's")
    parser.add_argument("--shows", choices=("text", "structure", "both"), help="what the host's model sees of a result")
    parser.add_argument("--block", metavar="SECONDS", help="the longest that one call may take")
    parser.add_argument("--home", metavar="DIR", help="BIDE_HOME, for a host that does not pass it on")
    parser.add_argument("--reopen", action="store_true", help=REOPEN)
    parser.add_argument("--program", metavar="PATH", help=PROGRAM)
    parser.add_argument("--approve", action="store_true", help="the host allows park, so move commands to park_cmd")
    parser.add_argument("--hook", choices=tuple(WAKEABLE), help="be that host's hook or listener, and not a server")
    parser.add_argument("--ready", action="store_true", help="with --hook, only wait until the host has the tools")
    parser.add_argument("--steer", choices=tuple(HOSTS), help="be the hook that turns a long sleep into advice")


def usual_form(words: list[str]) -> Any:
    """The options as `bide setup` writes them, read without the parser. None for any other form."""
    from types import SimpleNamespace

    options: dict[str, object] = dict.fromkeys((*_VALUED, "shows")) | dict.fromkeys(_FLAGS, False)
    rest = iter(words)
    for word in rest:
        if word.startswith("--") and word[2:] in _FLAGS:
            options[word[2:]] = True
        elif word.startswith("--") and word[2:] in _VALUED and not (value := next(rest, "-")).startswith("-"):
            options[word[2:]] = value
        else:
            return None
    if not (options["host"] or options["hook"] or options["steer"]):
        return SimpleNamespace(**options)
    from bide.hosts.table import HOSTS, WAKEABLE

    known = {options["host"], options["steer"]} <= {*HOSTS, None} and options["hook"] in {*WAKEABLE, None}
    return SimpleNamespace(**options) if known else None


def run_mcp(args: Namespace) -> int:
    if args.home:
        os.environ["BIDE_HOME"] = args.home
    if args.ready:
        from bide.hosts.readiness import await_listing

        await_listing()
        return 0
    if args.hook or args.steer:
        from bide.hosts.table import HOSTS, WAKEABLE
        from bide.mcp import hooks

        return hooks.steer(HOSTS[args.steer]) if args.steer else hooks.run(WAKEABLE[args.hook], args.approve)
    from bide.mcp.opening import answer_opening
    from bide.mcp.startup import Startup

    # A host with no folder open leaves its placeholder as it is.
    project = "." if args.project in (None, "${workspaceFolder}") else args.project
    if not os.path.isdir(project):
        raise Refusal(f"--project {shown(project, 500)} is not a directory. Create it, or give another.")
    project, block = os.path.realpath(project), None
    if args.block is not None:
        from bide.core.times import parse_duration

        block = parse_duration(args.block, "--block")
    if sys.stdin.isatty():
        print("This serves MCP on stdio, for an agent to run. `bide setup HOST` registers it.", file=sys.stderr)
    startup = Startup(args.host, project)
    unread = answer_opening(project, args.approve, startup.on_listed)
    startup.finish(closed=not unread)
    if not unread:
        return 0
    import asyncio

    from bide.mcp.callers import ServerOptions
    from bide.mcp.server import Front

    owner = args.owner or (None if args.host else os.environ.get("BIDE_OWNER"))
    options = ServerOptions(
        project=project,
        host=args.host,
        owner=owner,
        program=args.program,
        reopen=args.reopen,
        block=block,
        waits_only=args.approve,
        roots=args.roots and not args.project,
        shows=args.shows,
    )
    asyncio.run(Front(options).serve(unread))
    return 0
