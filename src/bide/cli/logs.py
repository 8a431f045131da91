"""`bide logs`."""

import json
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from bide.cli import items
from bide.cli.job_lines import job_story
from bide.cli.process import print_output
from bide.cli.show import client_for, emit, one_line
from bide.client.sync import Client
from bide.core.errors import Refusal
from bide.core.style import paint
from bide.protocol import job_ops, policy_ops, status_ops
from bide.protocol.approval_text import approval_text
from bide.protocol.status_ops import Item

_ALL_LINES = 1 << 60
_PAUSE = 0.1  # changes come in bursts


def define_logs(parser: ArgumentParser) -> None:
    parser.epilog = "It marks nothing as read. With no ID, it shows the only thing that is under way."
    parser.add_argument("id", metavar="ID", nargs="?", help=items.ID_HELP)
    parser.add_argument("-f", "--follow", action="store_true", help="go on until it ends")
    parser.add_argument("-n", "--lines", "--tail", type=int, metavar="N", help="only the last N lines of the output")


def run_logs(args: Namespace) -> None:
    client = client_for(args)
    if args.lines is not None and args.lines < 0:
        raise Refusal(f"--lines is {args.lines}. Give a number of lines.")
    item = _only(client) if args.id is None else items.find(client, args.id)
    match item["kind"]:
        case "session":
            lines = _ALL_LINES if args.lines is None else min(args.lines, _ALL_LINES)
            print_output(client, args, item["id"], lines, follow=args.follow)
        case "conversation":
            _conversation(client, args, item)
        case "approval":
            asked = [view for view in client.send(policy_ops.approvals()) if view["id"] == item["id"]]
            if not asked:
                raise Refusal(f"approval {item['id']} is {item['state']}. `bide audit` lists the decisions.")
            emit(args, asked[0], f"{one_line(item['owner'])} asks to {approval_text(asked[0])}")
        case _:
            _job(client, args, item)


def _only(client: Client) -> Item:
    candidates = items.under_way(client, "session", "park", "schedule", "conversation")
    candidates = candidates or client.send(status_ops.overview(limit=11))["finished"]
    if len(candidates) != 1:
        raise items.which("bide logs ID", candidates, "nothing has been run.")
    return candidates[0]


def each_change(client: Client, item: Item, *, follow: bool = True, until: float | None = None) -> Iterator[Item]:
    """The item as it is now, and again whenever it may have changed, until it is over, gone or too late."""
    revision = ""
    while True:
        revision = client.send(status_ops.changes(after=revision, seconds=until and until - time.time()))
        if not (found := client.send(status_ops.find(name=item["id"], kinds=[item["kind"]]))):
            return
        yield found[0]
        if not follow or found[0]["section"] == "finished" or found[0]["state"] == "stopped":
            return
        if until and time.time() >= until:
            return
        time.sleep(_PAUSE)


def _job(client: Client, args: Namespace, item: Item) -> None:
    """When it is followed, each line of its story is printed once, and each run's output when that run has ended."""
    printed: set[object] = set()
    for now in each_change(client, item, follow=args.follow):
        view = client.send(job_ops.show(job=now["job"], output=True))
        if args.json:
            lines: list[tuple[object, str]] = [(text := json.dumps(view), text)]
        else:
            lines = list(job_story(view, args.lines, following=args.follow))
        for key, line in lines:
            if key not in printed:
                print(line, flush=True)
        printed = {key for key, _ in lines}
        if args.follow and view.get("thenSessionId") and not args.json:
            print_output(client, args, view["thenSessionId"] or "", _ALL_LINES, follow=True)


def _conversation(client: Client, args: Namespace, item: Item) -> None:
    from bide.cli.transcript import Transcript

    transcript = Transcript(client, item["id"])
    for now in each_change(client, item, follow=args.follow):
        start = len(transcript.entries)
        lines = transcript.catch_up()
        if args.json and (not start or len(transcript.entries) > start):
            print(json.dumps(transcript.as_json(start)), flush=True)
        elif not args.json:
            for line in lines if start or args.lines is None else lines[max(len(lines) - args.lines, 0) :]:
                print(paint(line.text, line.style), flush=True)
        item = now
    if not args.json:
        print(paint(f"[{item['state']}: {one_line(item['detail'])}]", "dim"))
