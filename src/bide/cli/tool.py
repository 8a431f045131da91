"""`bide tool`: a tool call in, one JSON line out."""

from __future__ import annotations

import json
import sys

from bide.client.sync import Client
from bide.core import limits
from bide.protocol import tool_ops

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace


def define_tool(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="exec, process or park")
    parser.add_argument("arguments", metavar="JSON", nargs="?", default="{}", help="- reads it from stdin")


def run_tool(args: Namespace) -> int:
    return call(args.name, args.arguments, args.owner)


def call(name: str, text: str, owner: str | None) -> int:
    if text == "-":
        text = sys.stdin.buffer.read(limits.REQUEST_BYTES + 1).decode("utf-8-sig", "surrogateescape")
    try:
        arguments = json.loads(text)
    except (ValueError, RecursionError):
        arguments = text  # the daemon says what is wrong with it, as it would to any front
    result = Client(owner).send_tool(
        tool_ops.call(name=name, args=arguments), lambda result: print(json.dumps(result), flush=True)
    )
    return 2 if "error" in result["details"] else 0
