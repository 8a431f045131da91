"""`bide park`."""

import json
import os
import shlex
import sys
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from functools import partial

from bide.cli.commands import parser_for
from bide.cli.exec import exit_code, follow
from bide.cli.show import Json, client_for, emit, pairs, remark, seconds_until, text_of, tool_result
from bide.client.sync import Client
from bide.core.cleaning import visible
from bide.core.errors import Refusal, shown
from bide.core.park_modes import MAIN_FIELDS, mode_named
from bide.core.states import SUCCESSES
from bide.core.times import span
from bide.protocol import job_ops, tool_ops, wake_ops
from bide.protocol.job_ops import AwaitedPark
from bide.protocol.views import ToolResult, WakeView

# The first field of each mode needs no flag, but may have one.
_MAIN_FLAGS = ("duration", "when", "url", "command", "session_id", "port", "path", "name", "ref", "token", "text")
# The flags that are fields of the same name.
_OPTIONS = (
    *_MAIN_FLAGS,
    *("note", "tz", "deadline", "key", "success_when", "fail_when", "since", "changed", "repeat", "cooldown"),
    *("interval", "probe_now", "probe_timeout", "fail_fast", "method", "body", "insecure", "ca_file"),
    *("workdir", "host", "node", "stream", "quiet", "whole_tree", "pid", "gone", "steady", "cron", "repo", "checks"),
)
_EXAMPLES = """\
examples:
  bide park delay 10m --note 'check the queue'
  bide park until 02:00 --then ./deploy.sh
  bide park for_url https://ci.example.com/42 --success-when 'body contains:green' --fail-when 'body contains:red'
  bide park for_cmd 'test -f done' --deadline 1m --then 'echo ready' --wait
  bide park for_ci --then ./deploy.sh --else 'notify-send red'
  bide park for_file build.log --success-when ERROR --since now --repeat --wait
  bide park any 'for_port 8080' 'for_file crash.log' --deadline 5m --wait"""


def define_park(parser: ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument("mode", metavar="MODE", help=", ".join(MAIN_FIELDS))
    parser.add_argument(
        "values", metavar="VALUE", nargs="*", help="the duration, time, URL, command, session, port, path or name"
    )
    parser.add_argument("--then", metavar="CMD", help="run this on success, even if every terminal is closed")
    parser.add_argument(
        "--else", dest="otherwise", metavar="CMD", help="run this after a failure, a timeout or an error"
    )
    parser.add_argument(
        "--wait", action="store_true", help="block, and exit 0, 1 (failed), 124 (timeout) or as CMD did"
    )
    parser.add_argument("--note", help="a reminder that comes back with the wake")
    parser.add_argument(
        "--deadline", "--timeout", metavar="WHEN", help="give up then (default 1h if polled, else 14 days)"
    )
    parser.add_argument("--interval", metavar="DURATION", help="between probes (default 30s or less; at least 5s)")
    parser.add_argument(
        "--success-when",
        action="append",
        metavar="MATCHER",
        help="status=2xx, exit=0, body contains:TEXT, body matches:RE, json:PATH",
    )
    parser.add_argument("--fail-when", action="append", metavar="MATCHER", help="wake at once if this holds")
    parser.add_argument("--probe-now", action="store_true", default=None, help="probe at once, not after one interval")
    parser.add_argument("--probe-timeout", metavar="DURATION", help="for one probe (default 30s, or 10m for a command)")
    parser.add_argument("--tz", metavar="ZONE", help="for local times (default: this shell's)")
    parser.add_argument("--method", help="for_url: default GET")
    parser.add_argument(
        "-H",
        "--header",
        action="append",
        metavar="'NAME: VALUE'",
        help="for_url: ${NAME} is filled from the environment",
    )
    parser.add_argument("--body", help="for_url: the request's body")
    parser.add_argument("-C", "--workdir", metavar="DIR", help="for_cmd: where to run it")
    parser.add_argument("-e", "--env", action="append", metavar="NAME=VALUE", help="for_cmd: add a variable")
    parser.add_argument("--host", help="for_port: default localhost; for_cmd: gateway, sandbox or node")
    parser.add_argument("--node", help="for_cmd: the node to run it on")
    flag = partial(parser.add_argument, action="store_true", default=None)
    parser.add_argument("--stream", help="for_cmd: what matchers read: stdout (default), stderr or both")
    parser.add_argument("--since", help="for_process, for_file: where matchers begin: start (default), now or last")
    flag("--repeat", help="wake at each new line, signal or change, and go on")
    parser.add_argument(
        "--cooldown", metavar="DURATION", help="with --repeat: the least time between wakes (default 5s)"
    )
    parser.add_argument(
        "--changed",
        nargs="?",
        const="true",
        metavar="JMESPATH",
        help="wait for the result, or this part of it, to change",
    )
    flag("--gone", help="for_file, for_port: wait for it to go")
    parser.add_argument("--steady", metavar="DURATION", help="for_file: wait until it has not changed for this long")
    parser.add_argument("--quiet", metavar="DURATION", help="for_process: wait until it prints nothing for this long")
    flag("--whole-tree", help="for_process: also wait for what it left running")
    parser.add_argument("--pid", help="for_process: a process that bide did not start")
    parser.add_argument("--fail-fast", action=BooleanOptionalAction, help="end after three probes that cannot work")
    flag("--insecure", help="for_url: do not check the certificate")
    parser.add_argument("--ca-file", metavar="FILE", help="for_url: trust this CA")
    parser.add_argument("--cron", metavar="EXPR", help="every: in place of an interval")
    parser.add_argument("--repo", metavar="OWNER/NAME", help="for_ci: default from the git remote")
    parser.add_argument("--checks", "--check", action="append", metavar="PATTERN", help="for_ci: only these")
    parser.add_argument("--key", help="park only once: the same key finds the first park")
    aliases = {"command": ["--cmd"], "text": ["--message"], "session_id": ["--sessionId"]}
    for name in _MAIN_FLAGS:
        parser.add_argument(f"--{name.replace('_', '-')}", *aliases.get(name, []), help=SUPPRESS)


def run_park(args: Namespace) -> int:
    client = client_for(args)
    message = tool_ops.park(args=_fields(args), then=args.then, otherwise=args.otherwise, attended=args.wait)

    def announce(result: ToolResult) -> str:
        remark(result["content"][0]["text"])
        return ""

    render = text_of if not args.wait else None if args.json else announce
    details = tool_result(client, args, message, render)
    if not args.wait or "resumeAt" not in details:
        return 0
    try:
        view = _wait(client, args, details["job"], progress=sys.stderr.isatty() and not args.json)
    except KeyboardInterrupt:
        remark(f"\nThe park goes on. `bide cancel-park {details['token'][:8]}` ends it.")
        raise
    if not view:  # it has been removed
        emit(args, details | {"status": "cancelled"}, f"Park {details['token']} was cancelled.")
        return 1
    return _report(client, args, view)


def _fields(args: Namespace) -> Json:
    mode, values = mode_named(args.mode), args.values
    fields: Json = {"mode": mode} | {name: getattr(args, name) for name in _OPTIONS}
    fields |= {"headers": pairs(args.header, ":", "--header") or None, "env": pairs(args.env, "=", "--env") or None}
    if mode in ("any", "all"):
        fields["of"] = [member for value in values for member in _members(value)]
    elif mode == "note":
        token, *words = [args.token, *values] if args.token or not values else values
        fields |= {"token": token, "text": args.text or " ".join(words)}
    elif (
        mode == "every"
        and values
        and (values[0].startswith("@") or "*" in "".join(values) or len(" ".join(values).split()) == 5)
    ):
        fields["cron"] = " ".join(values)
    elif values and not MAIN_FIELDS[mode]:
        raise Refusal(f"park {mode} takes no value.")
    elif values and fields.get(MAIN_FIELDS[mode]) is not None:
        raise Refusal(f"{MAIN_FIELDS[mode]} is given twice, with its flag and without. Keep one.")
    elif values:
        fields[MAIN_FIELDS[mode]] = shlex.join(values) if mode == "for_cmd" and values[1:] else " ".join(values)
    return fields


def _members(value: str) -> list[object]:
    """Conditions as JSON, or one written as it would follow `bide park`."""
    try:
        if value.lstrip()[:1] in ("{", "["):
            parsed = json.loads(value)
            return parsed if isinstance(parsed, list) else [parsed]
        member = parser_for("park").parse_intermixed_args(shlex.split(value))
    except (ValueError, RecursionError) as error:
        raise Refusal(f"the condition {shown(value)} cannot be read: {error}.") from None
    if member.then or member.otherwise or member.wait:
        raise Refusal("--then, --else and --wait belong to the whole park. Put them outside the quotes.")
    return [_fields(member)]


def _wait(client: Client, args: Namespace, job: str, *, progress: bool) -> AwaitedPark | None:
    """A repeating park's wakes are printed as they come."""
    shown_wakes = 0
    try:
        while True:
            view = client.send(job_ops.wait_for_park(job=job, seconds=1 if progress else None, after=shown_wakes))
            if view and view["events"]:
                shown_wakes = view["wakes"]
                _show_events(client, args, view["events"], progress=progress)
            if not view or view["endedAt"]:
                return view
            if progress:
                line = f"{view['status']}, {span(max(round(seconds_until(view['resumeAt'])), 0))} left"
                if view["probes"]:
                    line += f"; probe {view['probes']}: " + " ".join((view["lastProbe"] or "").split())
                width = (os.get_terminal_size(2).columns or 80) - 1
                print(f"\r\x1b[K{visible(line)[:width]}", end="", file=sys.stderr, flush=True)
    finally:
        if progress:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def _show_events(client: Client, args: Namespace, wakes: list[WakeView], *, progress: bool) -> None:
    if progress:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)
    for wake in wakes:
        print(json.dumps(wake) if args.json else visible(wake["text"]), flush=True)
    if not client.send(wake_ops.show_route())["target"]:
        client.ack(*(wake["id"] for wake in wakes))


def _report(client: Client, args: Namespace, view: AwaitedPark) -> int:
    wake, session = view.get("wake"), view.get("thenSessionId")
    code = 0 if view.get("outcome") in SUCCESSES else 124 if view.get("outcome") == "timeout" else 1
    if view.get("then") and not session:
        code = code or 1  # it could not be started, and the wake says why
    text = wake["text"] if wake else f"Park {view['token']} was cancelled."
    failed = 0 if view.get("outcome") in SUCCESSES else code  # which an --else that succeeds must not hide
    if session and args.json:
        result = tool_result(client, args, tool_ops.exec_result(session=session), None)
        emit(args, {**view, "thenResult": result}, "")
        code = exit_code(result)
    elif session:
        remark(text)  # stdout is the command's
    else:
        emit(args, view, visible(text))
    if wake and not client.send(wake_ops.show_route())["target"]:
        client.ack(wake["id"])
    if session and not args.json:
        code = follow(client, args, session, None)
    return failed or code
