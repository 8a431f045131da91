"""`bide daemon`."""

import os
from argparse import ArgumentParser, Namespace

from bide.cli.show import View, client_for, emit
from bide.client.connect import greet
from bide.client.launch import start_daemon, stop_daemon
from bide.client.sync import Client
from bide.core.locks import is_locked
from bide.core.times import parse_duration
from bide.core.version import PROTOCOL, VERSION

_ACTIONS_HELP = """\
actions:
  status   whether it is running; this never starts it
  start    any other command would start it too
  stop     commands keep running, and parks fire when it next starts
  drain    wait until no command is running
  run      stay in the foreground, for a service manager"""


def define_daemon(parser: ArgumentParser) -> None:
    parser.epilog = _ACTIONS_HELP
    actions = ("status", "start", "stop", "drain", "run")
    parser.add_argument("action", metavar="ACTION", nargs="?", choices=actions, default="status")
    parser.add_argument(
        "--take-over", action="store_true", help="start: replace another installation's daemon and upgrade its state"
    )
    parser.add_argument("--timeout", metavar="DURATION", help="drain: give up after this long, and exit 124")


def run_daemon(args: Namespace) -> int:
    client = client_for(args)
    if args.action == "run":
        from bide.daemon.main import run

        return run(client.paths, take_over=args.take_over)
    if args.action == "stop":
        stopped = stop_daemon(client.paths)
        text = "Stopped. Commands keep running, and parks fire when it next starts." if stopped else "Not running."
        emit(args, {"running": False, "stopped": stopped}, text)
        return 0
    if args.action == "start":
        start_daemon(client.paths, take_over=args.take_over)[0].close()
    if args.action == "drain":
        client.request("drain", seconds=parse_duration(args.timeout, "--timeout") if args.timeout else None)
    view = status(client)
    text = f"Not running. Any other command starts it. {view['busy']} busy."
    if view["running"]:
        text = f"Running: pid {view['pid']}, bide {view['version']}, {view['busy']} busy."
    emit(args, view, text)
    return 124 if args.action == "drain" and view["busy"] else 0


def status(client: Client) -> View:
    if found := greet(client.paths):
        connection, hello = found
        connection.close()
        if hello["protocol"] == PROTOCOL:
            return dict(client.request("status"))
        return {"running": True, "busy": _held(client), "pendingJobs": None} | hello
    return {"running": False, "pid": None, "version": VERSION, "busy": _held(client)}


def _held(client: Client) -> int:
    """With no daemon to ask, the sessions whose holders are alive."""
    names = os.listdir(client.paths.sessions) if os.path.isdir(client.paths.sessions) else []
    return sum(is_locked(os.path.join(client.paths.session(name), "status")) for name in names)
