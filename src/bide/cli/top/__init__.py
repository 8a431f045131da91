"""`bide top`. Textual is loaded only when it runs."""

import sys
from argparse import ArgumentParser, Namespace

from bide.cli.show import client_for
from bide.core.errors import Refusal
from bide.core.style import is_dumb
from bide.protocol import daemon_ops


def define_top(parser: ArgumentParser) -> None:
    parser.epilog = "Its keys are on its last line, and ? lists them all."


def run_top(args: Namespace) -> int:
    if args.json or is_dumb() or not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Refusal("top needs a terminal. `bide status` prints the same once, and `bide status --json` as JSON.")
    client_for(args).send(daemon_ops.status())  # the one time that it starts the daemon
    from bide.cli.top.app import Top

    top = Top(args.owner)
    top.run(mouse=False)  # so that the terminal can still select and copy
    return top.return_code or 0
