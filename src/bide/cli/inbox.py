"""`bide inbox` and `bide route`."""

import math
import time
from argparse import ArgumentParser, Namespace

from bide.cli.parked import delivery
from bide.cli.show import client_for, emit, pairs, relative, remark
from bide.cli.wording import for_person
from bide.core.cleaning import visible
from bide.core.errors import Refusal
from bide.core.style import paint
from bide.core.times import parse_duration
from bide.protocol import wake_ops
from bide.protocol.views import WakeView

_PAGE = 1000  # the most that the daemon hands over at once


def define_inbox(parser: ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("ack",), help="acknowledge wakes that were only peeked at")
    parser.add_argument("ids", metavar="ID", nargs="*")
    parser.add_argument("--wait", metavar="DURATION", nargs="?", const="", default="0", help="wait for a wake")
    parser.add_argument("--peek", action="store_true", help="do not acknowledge them")


def run_inbox(args: Namespace) -> None:
    client = client_for(args)
    if args.action:
        if not args.ids:
            raise Refusal("give the id of the wake: `bide inbox ack ID`.")
        ids = client.send(wake_ops.acknowledge(ids=args.ids))
        emit(args, {"acknowledged": ids}, f"Acknowledged {len(ids)}.")
        return
    seconds = parse_duration(args.wait, "--wait") if args.wait else math.inf
    wakes = client.send(wake_ops.take(until=time.time() + min(seconds, 1e9), peek=args.peek))
    emit(args, wakes, lambda: "\n\n".join(map(_wake, wakes)) or "No wakes.")
    # Only once they are printed, so that a crash or a closed pipe loses none.
    if wakes and not args.peek:
        client.ack(*(wake["id"] for wake in wakes))
    if len(wakes) >= _PAGE:
        remark(f"These are the oldest {_PAGE:,}. Once they are acknowledged, `bide inbox` shows any more.")


def _wake(wake: WakeView) -> str:
    return paint(f"{wake['id']} ({relative(wake['at'])})", "bold") + "\n" + for_person(wake["text"])


def define_route(parser: ArgumentParser) -> None:
    parser.add_argument("--cmd", help="run this for each wake, with the wake as JSON on stdin")
    parser.add_argument("--url", help="POST each wake here as JSON")
    parser.add_argument("-H", "--header", action="append", metavar="'NAME: VALUE'", help="with --url")
    parser.add_argument("--clear", action="store_true", help="leave wakes in the inbox")


def run_route(args: Namespace) -> None:
    client = client_for(args)
    chosen = (args.cmd is not None) + (args.url is not None) + args.clear
    if chosen > 1 or (args.header and not args.url):
        raise Refusal("give one of --cmd, --url and --clear. --header goes with --url.")
    if chosen:
        view = client.send(wake_ops.set_route(cmd=args.cmd, url=args.url, headers=pairs(args.header, ":", "--header")))
    else:
        view = client.send(wake_ops.show_route())
    lines = [f'Wakes for "{view["owner"]}" go to {view["target"] or "its " + view["kind"]}.']
    for wake in view["waiting"]:
        on_its_way = view["kind"] != "inbox" and not wake["error"]
        lines.append(f"  {wake['id']}: {'on its way' if on_its_way else delivery(wake)}")
    emit(args, view, visible("\n".join(lines)))
