"""`bide notify`, and the flag `--notify`."""

import sys
from argparse import ArgumentParser, Namespace

from bide.cli.show import client_for, emit, remark, table
from bide.client.sync import Client
from bide.core.cleaning import visible
from bide.core.errors import Refusal
from bide.protocol import notify_ops
from bide.protocol.notify_ops import AddedAddress, AddressView

_WHO_CAN_ANSWER = "Whoever can read the topic can answer, and so can approve commands on this machine."
_EXAMPLES = """\
examples:
  bide notify add ntfys://TOKEN@ntfy.example.com/bide --answers
  bide notify add mailtos://USER:PASSWORD@example.com
  bide notify add - < address.txt       keeps it out of the shell's history
  bide notify test

An address is any Apprise URL: https://appriseit.com lists the services."""


def define_notify(parser: ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument("action", nargs="?", choices=("add", "list", "remove", "test"), default="list")
    parser.add_argument("address", metavar="URL", nargs="?", help="- reads it from stdin; remove and test take an id")
    parser.add_argument("--answers", action="store_true", help="add: give approvals Approve and Deny buttons (ntfy)")


def run_notify(args: Namespace) -> int:
    address = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if args.address == "-" else args.address
    if args.action in ("add", "remove") and not (address or "").strip():
        raise Refusal(f"give the address: `bide notify {args.action} {'URL' if args.action == 'add' else 'ID'}`.")
    if args.answers and args.action != "add":
        raise Refusal("--answers goes with `bide notify add URL`.")
    if args.action == "list" and address:
        raise Refusal("list takes no address. See `bide notify --help`.")
    client = client_for(args)
    if args.action == "add":
        added = client.send(notify_ops.add(url=address, answers=args.answers))
        emit(args, added, _added(added))
        if args.json and args.answers:
            remark(_WHO_CAN_ANSWER)
    elif args.action == "remove":
        removed = client.send(notify_ops.remove(address=address))
        emit(args, removed, visible(f"Removed {_named(removed)}."))
    elif args.action == "test":
        tried = client.send(notify_ops.test(address=address))
        emit(args, tried, visible("\n".join(f"{_named(view)}: {view['error'] or 'sent.'}" for view in tried)))
        return int(any(view["error"] for view in tried))
    else:
        views = client.send(notify_ops.addresses())
        emit(args, views, lambda: _listing(views))
    return 0


def _added(view: AddedAddress) -> str:
    lines = [f"Added {_named(view)}. It gets whatever needs you, and the end of each unattended task."]
    if view["answers"]:
        lines.append(f"Approvals will have Approve and Deny buttons. {_WHO_CAN_ANSWER}")
    return visible("\n".join([*lines, *view["warnings"], "`bide notify test` sends a message now."]))


def _named(view: AddressView) -> str:
    return f"{view['service']} ({view['id']})"


def _listing(views: list[AddressView]) -> str:
    rows = [(v["id"], v["service"], "yes" if v["answers"] else "no", v["waiting"]) for v in views]
    text = table(("ID", "SERVICE", "ANSWERS", "UNSENT"), rows, "No addresses. `bide notify add URL` adds one.")
    return "\n".join([text, *(visible(f"{v['id']}: {v['error']}") for v in views if v["error"])])


def warn_if_unreachable(client: Client) -> None:
    """For a command that was given `--notify`."""
    if not client.send(notify_ops.addresses()):
        remark("bide: --notify can only use the desktop, since you have no address. `bide notify add URL` adds one.")
