"""`bide cluster` and `bide worker`."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from bide.cli.daemon import no_other_starts, stop
from bide.cli.show import client_for, emit, remark, table
from bide.client.hello import greet
from bide.client.launch import start_daemon
from bide.client.sync import Client
from bide.core.cleaning import visible
from bide.core.errors import Refusal
from bide.protocol import daemon_ops
from bide.protocol.daemon_ops import ClusterStatus

if TYPE_CHECKING:
    from bide.daemon.backend import Finding

_ACTIONS_HELP = """\
actions:
  status     both servers, and the cluster's machines
  key FILE   make a sealing key, to copy to every machine
  move       join the cluster in config.toml, and move this machine's jobs, wakes and conversations into it"""
_OUTDATED = "The settings under `cluster` have changed since the daemon started."


def define_cluster(parser: ArgumentParser) -> None:
    parser.epilog = _ACTIONS_HELP
    parser.add_argument("action", metavar="ACTION", nargs="?", choices=("status", "key", "move"), default="status")
    parser.add_argument("file", metavar="FILE", nargs="?", help="key: where to write it")


def run_cluster(args: Namespace) -> int:
    from bide.daemon import backend

    client = client_for(args)
    if (args.action == "key") != bool(args.file):
        raise Refusal("`bide cluster key` takes a file, and the other actions take none.")
    if args.action == "status":
        return _status(args, client)
    if args.action == "key":
        backend.make_key(path := os.path.abspath(args.file))
        emit(args, {"keyFile": path}, visible(f"Wrote {path}. Copy it to each machine, and set cluster.keyFile."))
        return 0
    backend.reach(client.paths)
    with no_other_starts(client.paths):
        stop(client.paths)
        moved = backend.move(client.paths)
    start_daemon(client.paths)[0].close()
    counts = ", ".join(f"{kind} {count}" for kind, count in moved.items() if kind != "notes")
    emit(args, moved, visible("\n".join([f"This machine is in the cluster. Moved: {counts}.", *moved["notes"]])))
    return 0


def _status(args: Namespace, client: Client) -> int:
    view = client.send(daemon_ops.cluster_status())
    text = "This machine is in no cluster."
    if view["machine"]:
        rows = [
            [m["name"], "gone" if m["gone"] else "up", m["seenAt"], m["version"], m["jobs"], m["conversations"]]
            for m in view["machines"]
        ]
        text = visible(f"Machine:  {view['machine']}\nDatabase: {view['database']}\nTemporal: {view['temporal']}")
        heads = ["MACHINE", "STATE", "LAST SEEN", "VERSION", "OWN JOBS", "CONVERSATIONS"]
        text = f"{text}\n\n{table(heads, rows, '')}".strip()
    emit(args, view, text)
    if view["outdated"]:
        remark(f"{_OUTDATED} {_remedy(view)}")
    return 0 if view.get("database", "ok") == view.get("temporal", "ok") == "ok" else 1


def _remedy(view: ClusterStatus) -> str:
    return "Run `bide daemon stop`." if view["machine"] else "Run `bide cluster move`."


def define_worker(parser: ArgumentParser) -> None:
    parser.epilog = "It is this machine's daemon, in the foreground. It replaces one that was started on demand."


def run_worker(args: Namespace) -> int:
    from bide.daemon import backend
    from bide.daemon.main import run

    paths = client_for(args).paths
    backend.check_worker(paths)
    if os.path.exists(paths.service):
        raise Refusal("the installed service is this machine's worker already. See `bide daemon status`.")
    stop(paths)
    return run(paths, take_over=False)


def findings(client: Client) -> Iterator["Finding"]:
    """For `bide doctor`."""
    from bide.daemon import backend

    yield from backend.findings(client.paths)
    if found := greet(client.paths):
        found[0].close()
        if (view := client.send(daemon_ops.cluster_status()))["outdated"]:
            yield "warning", _OUTDATED, _remedy(view)
