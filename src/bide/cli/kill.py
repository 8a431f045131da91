"""`bide kill`."""

import argparse
import re
import sys
from argparse import ArgumentParser, Namespace

from bide.cli import items
from bide.cli.commands import parse_intermixed
from bide.cli.show import add_quiet, client_for, emit
from bide.client.sync import Client
from bide.core.errors import Refusal
from bide.core.width import fit
from bide.protocol import conversation_ops, job_ops, status_ops, tool_ops
from bide.protocol.status_ops import Item, short


def define_kill(parser: ArgumentParser) -> None:
    parser.epilog = "A command gets TERM, with all that it started, and KILL 5 s later. `bide daemon stop` stops bide."
    parser.add_argument("ids", metavar="ID", nargs="*", help=items.ID_HELP)
    parser.add_argument("-s", "--signal", metavar="NAME", help="for a command: default TERM. -9 and -INT work too")
    add_quiet(parser)
    parser.set_defaults(parse=_parse)


def _parse(parser: ArgumentParser, argv: list[str]) -> argparse.Namespace:
    """kill(1) takes its signal as an option's name."""
    words = [
        f"--signal={word[1:]}" if re.fullmatch(r"-([0-9]{1,2}|[A-Z][A-Z0-9]{2,})", word) else word for word in argv
    ]
    return parse_intermixed(parser, words)


def run_kill(args: Namespace) -> int:
    client = client_for(args)
    if not args.ids:
        candidates = items.under_way(client, "session", "park", "schedule", "conversation")
        raise items.which("bide kill ID", candidates, "nothing is running or waiting.")
    found = [items.find(client, name) for name in args.ids]  # a slip in one must not end the others
    for item in found:
        if item["kind"] == "approval":
            raise Refusal(f"{item['id']} is an approval. To say no: `bide deny {item['id']}`.")
    results, code = [], 0
    for item in found:
        try:
            said = end(client, item, args.signal)
        except Refusal as error:
            if len(found) == 1:
                raise
            print(f"bide: {error}", file=sys.stderr)
            code = 1
            continue
        results.append(next(iter(client.send(status_ops.find(name=item["id"]))), item))
        if not args.json:
            print(item["id"] if args.only_id else said, flush=True)
    emit(args, results[0] if len(found) == 1 else results, "")
    return code


define_stop, run_stop = define_kill, run_kill


def end(client: Client, item: Item, signal: str | None = None) -> str:
    """Returns what to tell the person."""
    name = f"{short(item['id'])} ({fit(items.title(item), 40)})"
    if item["section"] == "finished" and item["state"] != "lost":  # a lost command may have left processes
        return f"{name} had ended already: {item['state']}."
    if item["kind"] == "conversation":
        client.send(conversation_ops.stop(id=item["id"]))
        return f"Stopped {name}.\n`bide agent --continue {item['id']}` goes on with it."
    if item["kind"] != "session":
        view = client.send(job_ops.cancel(job=item["job"]))
        return f"Cancelled {name}." if view["changed"] else f"{name} had ended already."
    fields = {"action": "kill", "sessionId": item["id"], "signal": signal}
    details = client.send(tool_ops.call(name="process", args=fields))["details"]  # its output stays unread
    if "error" in details:
        raise Refusal(details["error"].removeprefix("process: "))
    if details["status"] == "running":
        raise Refusal(f"{name} has not ended. `bide status {short(item['id'])}` shows how it is.")
    return f"Killed {name}."
