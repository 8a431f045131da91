"""`bide park`."""

import json
import os
import re
import sys
import time
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from functools import partial
from typing import NamedTuple

from bide.cli import items, targets
from bide.cli.commands import parser_for
from bide.cli.exec import exit_code, follow
from bide.cli.job_lines import outcome_lines
from bide.cli.notify import warn_if_unreachable
from bide.cli.parked import list_parks
from bide.cli.show import (
    Json,
    add_quiet,
    client_for,
    emit,
    one_line,
    pairs,
    relative,
    remark,
    seconds_until,
    text_of,
    tool_result,
)
from bide.cli.wording import for_person, is_standing_warning, labelled, not_said_before, with_local_times
from bide.client.sync import Client
from bide.core.cleaning import visible
from bide.core.errors import Refusal, shown
from bide.core.park_modes import MAIN_FIELDS, mode_named
from bide.core.states import SUCCESSES
from bide.core.times import caller_zone, parse_when, span
from bide.protocol import job_ops, job_text, status_ops, tool_ops, wake_ops
from bide.protocol.job_ops import AwaitedPark, JobView
from bide.protocol.status_ops import Item, short
from bide.protocol.views import Details, ToolResult, WakeView
from bide.system import processes, shells

# The first field of each mode needs no flag, but may have one.
_MAIN_FLAGS = ("duration", "when", "url", "command", "session_id", "port", "path", "name", "ref", "token", "text")
# The flags that are fields of the same name.
_OPTIONS = (
    *_MAIN_FLAGS,
    *("note", "tz", "deadline", "key", "success_when", "fail_when", "since", "changed", "repeat", "cooldown"),
    *("interval", "probe_now", "probe_timeout", "fail_fast", "method", "body", "insecure", "ca_file"),
    *("workdir", "host", "node", "stream", "quiet", "whole_tree", "pid", "gone", "steady", "cron", "repo", "checks"),
)
OF_THE_WHOLE = ("note", "deadline", "tz", "notify", "key")  # options that a group does not hand to its members
_EXAMPLES = """\
examples:
  bide park 10m --note 'check the queue'
  bide park until 02:00 --then ./deploy.sh
  bide park for_url https://ci.example.com/42 --success-when 'body contains:green' --fail-when 'body contains:red'
  bide park for_cmd 'test -f done' --deadline 1m --then 'echo ready' --wait
  bide park for_ci --then ./deploy.sh --else 'notify-send red'
  bide park for_file build.log --success-when ERROR --since now --repeat --wait
  bide park any 'for_port 8080' 'for_file crash.log' --deadline 5m --wait"""


def define_park(parser: ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument("mode", metavar="MODE", help=", ".join(MAIN_FIELDS) + "; or a target, as for wait")
    parser.add_argument(
        "values", metavar="VALUE", nargs="*", help="the duration, time, URL, command, session, port, path or name"
    )
    parser.add_argument(
        "--wait", action="store_true", help="block, and exit 0, 1 (failed), 124 (timeout) or as CMD did"
    )
    aliases = {"command": ["--cmd"], "text": ["--message"], "session_id": ["--sessionId"]}
    for name in _MAIN_FLAGS:
        parser.add_argument(f"--{name.replace('_', '-')}", *aliases.get(name, []), help=SUPPRESS)
    define_options(parser)
    parser.set_defaults(brief=False)


def define_options(parser: ArgumentParser) -> None:
    """Those that `bide wait` has too."""
    add_quiet(parser, long=False)
    parser.add_argument("--then", metavar="CMD", help="run this on success, even if every terminal is closed")
    parser.add_argument(
        "--else", dest="otherwise", metavar="CMD", help="run this after a failure, a timeout or an error"
    )
    parser.add_argument("--notify", action="store_true", help="tell me when it ends: see `bide notify`")
    parser.add_argument("--note", "--title", help="a reminder that comes back with the wake")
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


class Target(NamedTuple):
    condition: Json | None  # None for an item that no park can wait for
    item: Item | None = None


def run_park(args: Namespace) -> int:
    client = client_for(args)
    fields = _fields(client, args)
    if [value for value in fields.values() if value is not None] == ["list"] and not (args.json or has_sequel(args)):
        list_parks(client, args, everything=False)
        return 0
    return submit(client, args, fields)


def submit(client: Client, args: Namespace, fields: Json, *, passing: bool = False) -> int:
    """Park, and perhaps wait. A `passing` park is there only for this process's sake, unless it has a sequel."""
    passing = passing and not has_sequel(args)
    if args.notify:
        warn_if_unreachable(client)
        fields = fields | {"notify": True}
    if args.wait and '"for_cmd"' in json.dumps(fields):
        processes.hide_arguments("bide park --wait")  # or a probe such as `pgrep -f NAME` would find this process
    message = tool_ops.park(args=fields, then=args.then, otherwise=args.otherwise, attended=args.wait or not args.json)

    def render(result: ToolResult) -> str:
        if result["details"]["status"] != "parked":
            return text_of(result)
        if args.only_id:
            return "" if args.wait else result["details"]["token"]
        view = client.send(job_ops.show(job=result["details"]["job"]))
        _, *remarks = text_of(result).split("\n")
        remarks = (
            [line for line in remarks if not is_standing_warning(line)] if passing else not_said_before(client, remarks)
        )
        if not args.wait:
            return "\n".join([_waits_for(view), *remarks, *_where_it_goes(client, view, quietly=has_sequel(args))])
        for line in remarks if passing else [_waits_for(view), *remarks]:
            remark(line)
        return ""

    details = tool_result(client, args, message, None if args.wait and args.json else render)
    if not args.wait or "resumeAt" not in details:
        return 0
    try:
        return wait_for(client, args, details["job"], None, details)
    except KeyboardInterrupt:
        if passing:
            client.send(job_ops.cancel(job=details["job"]))
        else:
            remark(f"\nThe park goes on. `bide cancel-park {short(details['token'])}` ends it.")
        raise


def has_sequel(args: Namespace) -> bool:
    """Whether something is to happen when it ends, whoever is there."""
    return any(getattr(args, name, None) for name in ("then", "otherwise", "notify"))


def deadline_of(args: Namespace) -> float | None:
    zone = args.tz or caller_zone(os.environ)
    return parse_when(args.deadline, time.time(), zone, "--timeout") if args.deadline else None


def _waits_for(view: JobView) -> str:
    name, end = short(view["token"]), f"{labelled(view['resumeAt'])}, {relative(view['resumeAt'])}"
    if view["mode"] in ("delay", "until"):
        return f"Parked until {end}. Token {name}."
    if view["repeat"]:
        return f"Park {name} repeats: {one_line(view['summary'])}. `bide kill {name}` ends it."
    members = [one_line(with_local_times(member["summary"])) for member in view["conditions"]]
    what = (" or " if view["mode"] == "any" else " and ").join(members) if len(members) < 4 else view["summary"]
    return f"Parked on {what}, for up to {span(max(round(seconds_until(view['resumeAt'])), 0))}. Token {name}."


def _where_it_goes(client: Client, view: JobView, *, quietly: bool) -> list[str]:
    if route := client.send(wake_ops.show_route())["target"]:
        return [visible(f"The wake will go to {route}.")]
    owner = "" if view["owner"] == "cli" else f" --owner {shells.quote(view['owner'])}"
    return [] if quietly else [visible(f"The result will be in `bide status` and `bide inbox{owner}`.")]


def target(client: Client, word: str) -> Target:
    """What a word with no mode before it asks to wait for."""
    if condition := targets.by_spelling(word):
        return Target(condition)
    # An id can be all digits, or read as days, and a title can be any word.
    if (len(word) >= 6 or not targets.is_duration(word)) and client.send(status_ops.find(name=word)):
        item = items.find(client, word)
        return Target({"mode": "for_process", "sessionId": item["id"]} if item["kind"] == "session" else None, item)
    if condition := targets.by_time(word):
        return Target(condition)
    first, slash, _ = word.replace(os.sep, "/").partition("/")
    if slash or os.path.lexists(word):
        hostname = "." in first.strip(".") and not os.path.lexists(first)
        if not hostname:
            return Target({"mode": "for_file", "path": word})
    fix = f"For a file, write ./{word}; for a URL, https://{word}." if "." in word else f"Give {targets.FORMS}."
    raise Refusal(f"{shown(word)} is nothing that bide knows, or can wait for. {one_line(fix)}")


def options(args: Namespace) -> Json:
    fields = {name: getattr(args, name, None) for name in _OPTIONS}
    return fields | {
        "headers": pairs(args.header, ":", "--header") or None,
        "env": pairs(args.env, "=", "--env") or None,
    }


def _fields(client: Client, args: Namespace) -> Json:
    try:
        mode, values = mode_named(args.mode), args.values
    except Refusal as no_mode:
        return options(args) | _without_mode(client, [args.mode, *args.values], no_mode)
    fields: Json = {"mode": mode} | options(args)
    if mode in ("any", "all"):
        fields["of"] = [member for value in values for member in _members(client, value)]
    elif mode == "note":
        token, *words = [args.token, *values] if args.token or not values else values
        fields |= {"token": token, "text": args.text or " ".join(words)}
    elif mode == "every" and values and _is_cron(" ".join(values)):
        fields["cron"] = " ".join(values)
    elif values and not MAIN_FIELDS[mode]:
        raise Refusal(f"park {mode} takes no value.")
    elif values and fields.get(MAIN_FIELDS[mode]) is not None:
        raise Refusal(f"{MAIN_FIELDS[mode]} is given twice, with its flag and without. Keep one.")
    elif mode == "for_url" and values:
        fields["url"] = targets.whole_url(" ".join(values))
    elif mode == "for_port" and len(values) == 1 and (address := targets.by_spelling(values[0])) and "port" in address:
        fields |= address | {"host": args.host or address["host"]}
    elif mode == "for_process" and len(values) == 1 and not re.fullmatch("[0-9a-f]+", values[0]):
        fields["sessionId"] = items.find(client, values[0], "session")["id"]
    elif values:
        fields[MAIN_FIELDS[mode]] = shells.join(values) if mode == "for_cmd" and values[1:] else " ".join(values)
    return fields


def _is_cron(text: str) -> bool:
    return text.startswith("@") or "*" in text or len(text.split()) == 5


def _without_mode(client: Client, words: list[str], no_mode: Refusal) -> Json:
    words = targets.joined(words)
    try:
        conditions = [target(client, word).condition for word in words]
    except Refusal:
        if re.fullmatch("[A-Za-z_@-]*", words[0]):  # more likely a slip in a mode's name
            raise no_mode from None
        raise
    if not all(conditions):
        raise Refusal("a park cannot wait for another job, or for a conversation. Use `bide wait ID`.")
    return {"mode": "all", "of": conditions} if len(conditions) > 1 else conditions[0] or {}


def _members(client: Client, value: str) -> list[object]:
    """Conditions as JSON, or one written as it would follow `bide park`."""
    try:
        if value.lstrip()[:1] in ("{", "["):
            parsed = json.loads(value)
            return parsed if isinstance(parsed, list) else [parsed]
        member = parser_for("park").parse_intermixed_args(shells.split(value))
    except (ValueError, RecursionError) as error:
        raise Refusal(f"the condition {shown(value)} cannot be read: {error}.") from None
    if member.then or member.otherwise or member.notify or member.wait:
        raise Refusal("--then, --else, --notify and --wait belong to the whole park. Put them outside the quotes.")
    return [_fields(client, member)]


def wait_for(client: Client, args: Namespace, job: str, until: float | None, own: Details | None = None) -> int:
    """`own` has the details of a park that this process made, and whose wake it therefore takes."""
    view = _wait(client, args, job, until, bool(own), progress=sys.stderr.isatty() and not (args.json or args.only_id))
    if not view:  # it has been removed
        emit(args, {**(own or {}), "status": "cancelled"}, "The park was cancelled.")
        return 1
    if not view["endedAt"]:
        emit(args, view, f"Park {short(view['token'])} is still waiting.")
        return 124
    return _report(client, args, view, own=bool(own))


def _wait(
    client: Client, args: Namespace, job: str, until: float | None, own: bool, *, progress: bool
) -> AwaitedPark | None:
    """A repeating park's wakes are printed as they come."""
    shown_wakes = 0
    try:
        while True:
            left = until and max(until - time.time(), 0)
            seconds = min(left or 1, 1) if progress else left
            view = client.send(job_ops.wait_for_park(job=job, seconds=seconds, after=shown_wakes if own else None))
            if view and view["events"]:
                shown_wakes = view["wakes"]
                _show_events(client, args, view["events"], progress=progress)
            if not view or view["endedAt"] or (until and time.time() >= until):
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
        print(json.dumps(wake) if args.json else for_person(wake["text"]), flush=True)
    if not client.send(wake_ops.show_route())["target"]:
        client.ack(*(wake["id"] for wake in wakes))


def _report(client: Client, args: Namespace, view: AwaitedPark, *, own: bool) -> int:
    wake, session = view.get("wake"), view.get("thenSessionId")
    code = 0 if view.get("outcome") in SUCCESSES else 124 if view.get("outcome") == "timeout" else 1
    if view.get("then") and not session:
        code = code or 1  # it could not be started, and the wake says why
    text = for_person(wake["text"]) if wake else f"Park {short(view['token'])} ended: {job_text.state_of(view)}."
    if args.brief:
        text = "\n".join(outcome_lines(view))
    failed = 0 if view.get("outcome") in SUCCESSES else code  # which an --else that succeeds must not hide
    if session and args.json:
        result = tool_result(client, args, tool_ops.exec_result(session=session), None)
        emit(args, {**view, "thenResult": result}, "")
        code = exit_code(result)
    elif session:
        remark(text)  # stdout is the command's
    else:
        emit(args, view, view["token"] if args.only_id else text)
    if own and wake and not client.send(wake_ops.show_route())["target"]:
        client.ack(wake["id"])
    if session and not args.json:
        code = follow(client, args, session, None)
    return failed or code
