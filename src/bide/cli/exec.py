"""`bide exec`."""

from __future__ import annotations

import argparse
import base64
import os
import queue
import re
import signal
import threading
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from typing import TYPE_CHECKING

from bide.cli.show import add_quiet, client_for, in_units, pairs, put, remark, tool_result, window_size
from bide.client.sync import Client
from bide.core.errors import BideError, Refusal
from bide.core.times import span
from bide.protocol import daemon_ops, session_ops, tool_ops
from bide.system import shells, signals

if TYPE_CHECKING:
    from bide.protocol import Message
    from bide.protocol.views import Details, ToolResult

_FORWARDED = (*signals.FROM_KEYS, *signals.ENDING, *signals.USER_DEFINED)
_SHELL_LINE = re.compile(r"[\s;|&<>()$`*]")
_EXAMPLES = """\
examples:
  bide exec make -j8                    options after a program are the program's
  bide exec 'make | tail' --timeout 60  options after a quoted shell line are bide's
  bide exec -b -- ./serve --port 8080   everything after -- is the command
  sort names | bide exec -i uniq"""


def define_exec(parser: ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument("-b", "--background", action="store_true", help="return at once with a session id")
    parser.add_argument("--yield-ms", metavar="MS", help="go to the background if it takes longer than this")
    parser.add_argument("-i", "--stdin", action="store_true", default=None, help="pass this input on to it")
    define_options(parser, timeout="kill it after this long, such as 90 or 2h (default 30m; 0 for never)")


def define_options(parser: ArgumentParser, *, timeout: str) -> None:
    """Those that `bide run` has too."""
    add_quiet(parser)
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, help="one word is a shell line; several are a program and its arguments"
    )
    parser.add_argument("--timeout", metavar="DURATION", help=timeout)
    parser.add_argument("-C", "--workdir", metavar="DIR", help="where to run it")
    parser.add_argument("-e", "--env", action="append", metavar="NAME=VALUE", help="add a variable")
    parser.add_argument("--pty", action="store_true", help="run it in a terminal")
    parser.add_argument("--cols", metavar="N", help="the terminal's width")
    parser.add_argument("--rows", metavar="N", help="the terminal's height")
    parser.add_argument("--title", help="a label for listings, which also serves as its id")
    parser.add_argument("--key", help="start it only once: the same key finds the first session")
    parser.add_argument("--notify", action="store_true", help="tell me when it ends: see `bide notify`")
    parser.add_argument("--host", help="gateway (this machine), sandbox or node")
    parser.add_argument("--node", metavar="NAME", help="run it on this node")
    parser.add_argument("--elevated", action="store_true", help="leave the sandbox, if the settings allow that")
    parser.set_defaults(parse=_parse)


def _parse(parser: ArgumentParser, argv: list[str]) -> Namespace:
    """Options after the command are bide's only if all of them are: `bide exec ls -l` leaves -l to ls."""
    args = parser.parse_args(argv)
    words = args.command[1:] if args.command[:1] == ["--"] else args.command
    before = argv[: len(argv) - len(words)]
    quoted = bool(words and _SHELL_LINE.search(words[0])) and not os.path.exists(words[0])
    if len(words) > 1 and "--" not in before and (quoted or words[1].startswith("--")):
        try:
            retry = parser.parse_args(before + words[1:]) if quoted or "--help" not in words else None
        except Refusal:
            if quoted:
                raise
            retry = None
        if retry and not retry.command:
            args, words = retry, words[:1]
    if not words:
        parser.error("give the command to run")
    args.command = words[0] if len(words) == 1 else shells.join(words)
    return args


def run_exec(args: Namespace) -> int:
    client = client_for(args)
    names = ("command", "workdir", "pty", "cols", "rows", "stdin", "title", "background")
    fields = {name: getattr(args, name) for name in (*names, "host", "node", "elevated", "key")} | {
        "env": pairs(args.env, "=", "--env"),
        "timeout": in_units(args.timeout, "--timeout", 1),
        "yield_ms": in_units(args.yield_ms, "--yield-ms", 0.001),
    }
    if args.notify:
        from bide.cli.notify import warn_if_unreachable

        warn_if_unreachable(client)
        fields["notify"] = True
    if args.background:
        return _start(client, args, tool_ops.call(name="exec", args=fields))
    window = None
    if args.pty and not (args.json or args.yield_ms) and os.isatty(0) and (window := window_size()):
        fields |= {"cols": args.cols or window[0], "rows": args.rows or window[1]}
    client.send(daemon_ops.status())  # while the daemon starts, a signal has nothing to reach and should just end this
    with Forwarder(client) as forwarder:
        session = tool_result(client, args, tool_ops.start_exec(args=fields, viewer=bool(window)), None)["sessionId"]
        forwarder.aim(session)
        verdict = _attend(client, session, window, forwarder) if window else None
        if window and not verdict:
            return 0  # the person detached
        if args.stdin and not window:
            threading.Thread(target=_pass_input, args=(client, session), daemon=True).start()
        if not args.yield_ms:
            return follow(client, args, session, forwarder, verdict)
        code = _start(client, args, tool_ops.wait_for_exec(session=session, args=fields))
        if forwarder.used:  # whoever sent the signal wants nothing left in the background
            details = client.send_tool(tool_ops.call(name="process", args={"action": "kill", "sessionId": session}))[
                "details"
            ]
            return code if "error" in details else exit_code(details)
        return code


def _start(client: Client, args: Namespace, message: Message[ToolResult]) -> int:
    """Show a call's result, which is the session id if the command has gone to the background."""
    details = tool_result(client, args, message, lambda result: _started(client, args, result))
    return exit_code(details) if details["status"] != "running" else 0


def _attend(client: Client, session: str, window: tuple[int, int], forwarder: Forwarder) -> str | None:
    from bide.cli.attach import attach_own

    try:
        return attach_own(client, session, window)
    except OSError:
        # The window was closed. Its SIGHUP may come later, or, where a shell owns the terminal, not at all.
        forwarder.send(signals.HANG_UP)
        raise


def follow(
    client: Client, args: Namespace, session: str, forwarder: Forwarder | None, verdict: str | None = None
) -> int:
    """Stream a session's output to its end, and return its exit code. With --json, print its result instead.

    `verdict` is what became of one whose output has been shown already.
    """
    try:
        verdict = verdict or (None if args.json else _stream(client, session))
    except OSError:  # a closed pipe or a full disk, which would have ended the command had it written there itself
        if forwarder:
            client.tool("process", {"action": "remove", "sessionId": session})
        raise
    message = tool_ops.exec_result(session=session, streamed=not args.json)
    details = tool_result(client, args, message, (lambda _: "") if args.json else None)
    if verdict and details.get("timedOut"):
        remark(f"bide: the command {verdict}. --timeout 0 lifts the limit.")
    elif (
        verdict and details["status"] != "completed" and not (forwarder and forwarder.used) and not details["exitCode"]
    ):
        remark(f"bide: the command {verdict}.")
    if details.get("leftovers") and forwarder and forwarder.used:
        client.tool("process", {"action": "kill", "sessionId": session})
    elif details.get("leftovers") and not args.json:
        remark(f"bide: it left {details['leftovers']} running; `bide process kill {session}` ends them.")
    return exit_code(details)


def exit_code(details: Details) -> int:
    """As a shell would report it, and 124 for a timeout, as timeout(1) does."""
    if details.get("timedOut"):
        return 124
    if (code := details.get("exitCode")) is not None:
        return code
    if name := details.get("exitSignal"):
        return 128 + int(getattr(signals.Signal, name, None) or name.removeprefix("SIG"))
    return 125


class Forwarder:
    """Passes the signals that this process gets on to a session, including those that come before it starts."""

    def __init__(self, client: Client) -> None:
        self.used = False
        self._client = client
        self._caught: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._sender: threading.Thread | None = None

    def __enter__(self) -> Forwarder:
        wanted = [number for number in _FORWARDED if signal.getsignal(number) != signal.SIG_IGN]  # as under nohup
        self._previous = {number: signal.signal(number, lambda number, _: self.send(number)) for number in wanted}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)
        self._caught.put(0)
        if self._sender:
            self._sender.join()

    def aim(self, session: str) -> None:
        # Not from the handler itself, which may have interrupted a restart of the daemon and would wait on its lock.
        self._sender = threading.Thread(target=self._pass_on, args=(session,), daemon=True)
        self._sender.start()

    def send(self, number: int) -> None:
        self.used |= number not in signals.USER_DEFINED
        self._caught.put(number)

    def _pass_on(self, session: str) -> None:
        interrupts = 0
        while number := self._caught.get():
            interrupts += number == signal.SIGINT
            # Whoever sends TERM or HUP means the whole job, and may not wait long. Ctrl-C may be handled, twice.
            fatal = number in signals.ENDING or interrupts > 2
            with suppress(BideError):
                name = signals.Signal(number).name
                if self._client.send(session_ops.signal(session=session, name=name, fatal=fatal)):
                    remark("bide: its node is unreachable. The command will be killed once it is back.")
                    os._exit(128 + number)


def _started(client: Client, args: Namespace, result: ToolResult) -> str:
    details = result["details"]
    if details["status"] != "running":
        if details["exitCode"] is None or details.get("timedOut"):
            remark(f"bide: {result['content'][0]['text'].splitlines()[0]}")
        return details["aggregated"].removesuffix("\n")
    session = details["sessionId"]
    if not args.only_id:
        from bide.protocol import status_ops

        name, found = status_ops.short(session), client.send(status_ops.find(name=session))
        remark(f"Running in the background (pid {details['pid']}). `bide logs {name} -f` follows it.")
        if found and (limit := found[0]["timeout"]) and args.timeout is None:
            remark(f"It will be killed after {span(limit)}. `bide run`, or --timeout 0, sets no limit.")
    return session


def _stream(client: Client, session: str) -> str:
    offset, away = 0, False
    while True:
        piece = client.send(session_ops.read(session=session, offset=offset, mine=True, away=away))
        for notice in filter(None, (piece.get("notice"), piece["gap"])):
            remark(notice)
        put(base64.b64decode(piece["data"]))
        offset, away = piece["offset"], piece.get("away", False)
        if piece["ended"]:
            return piece["ended"]


def _pass_input(client: Client, session: str) -> None:
    with suppress(BideError, OSError):  # the command has ended, or closed its input
        while True:
            data = os.read(0, 1 << 18)
            text = base64.b64encode(data).decode()
            client.send(session_ops.give_input(session=session, data=text, eof=not data, patient=True))
            if not data:
                return
