"""`bide node`."""

from argparse import ArgumentParser, Namespace

from bide.cli.show import client_for, emit, table
from bide.core.cleaning import visible
from bide.core.errors import Refusal
from bide.protocol import node_ops
from bide.protocol.node_ops import NodeView, RemovedNode

_EXAMPLES = """\
examples:
  bide node add build                   a host, or an alias in ~/.ssh/config
  bide node add gpu ada@10.0.0.7 -C '~/train'
  bide exec --node gpu nvidia-smi"""


def define_node(parser: ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument("action", nargs="?", choices=("add", "list", "remove"), default="list")
    parser.add_argument("name", metavar="NAME", nargs="?")
    parser.add_argument("destination", metavar="DESTINATION", nargs="?", help="as ssh takes it (default: NAME)")
    parser.add_argument("-p", "--port", type=int, help="add: as ssh's -p")
    parser.add_argument("-i", "--identity", metavar="FILE", help="add: as ssh's -i")
    parser.add_argument("-F", "--ssh-config", metavar="FILE", help="add: as ssh's -F")
    parser.add_argument("-o", "--option", action="append", metavar="NAME=VALUE", help="add: as ssh's -o")
    parser.add_argument("--python", default="python3", metavar="PROGRAM", help="add: the node's Python, 3.9 or later")
    parser.add_argument("-C", "--workdir", default="~", metavar="DIR", help="add: where its commands run by default")
    parser.add_argument("--no-check", action="store_true", help="add: without connecting to it first")
    parser.add_argument("--check", action="store_true", help="list: connect to each")
    parser.add_argument("--force", action="store_true", help="remove: kill its sessions, or give them up if it is away")


def run_node(args: Namespace) -> int:
    if args.action != "list" and args.name is None:
        raise Refusal(f"give the node's name: `bide node {args.action} NAME`.")
    if (extra := {"list": args.name, "remove": args.destination}.get(args.action)) is not None:
        raise Refusal(f"{visible(extra)!r} is one word too many for node {args.action}. See `bide node --help`.")
    client = client_for(args)
    if args.action == "list":
        views = client.send(node_ops.list_nodes(check=args.check))
        emit(args, views, lambda: _listing(views))
        return int(args.check and any(view["state"] != "connected" for view in views))
    if args.action == "remove":
        removed = client.send(node_ops.remove(name=args.name, force=args.force))
        emit(args, removed, _removed(removed))
        return 0
    view = client.send(
        node_ops.add(
            name=args.name,
            destination=args.destination,
            port=args.port,
            identity=args.identity,
            python=args.python,
            workdir=args.workdir,
            config=args.ssh_config,
            options=args.option or [],
            check=not args.no_check,
        )
    )
    found = f" ({view['system']}, Python {view['pythonVersion']})" if "system" in view else ""
    emit(args, view, visible(f"Added node {view['name']}{found}. Try `bide exec --node {view['name']} hostname`."))
    return 0


def _listing(views: list[NodeView]) -> str:
    rows = [(v["name"], v["state"], v["sessions"], v["destination"], v["workdir"]) for v in views]
    text = table(("NAME", "STATUS", "SESSIONS", "DESTINATION", "WORKDIR"), rows, "No nodes. `bide node add` adds one.")
    return "\n".join([text, *(visible(f"{v['name']}: {v['error']}") for v in views if "error" in v)])


def _removed(view: RemovedNode) -> str:
    text = f"Removed node {view['name']}."
    if view["abandoned"]:
        text += f" These sessions are now lost, and may still be running there: {', '.join(view['abandoned'])}."
    if not view["cleaned"]:
        text += " It could not be reached, so any logs stay in its ~/.local/state/bide/state/remote."
    return text
