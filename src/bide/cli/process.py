"""`bide process`."""

import json
import os
import sys
import threading
from argparse import ArgumentParser, Namespace

from bide.cli import items
from bide.cli.show import (
    Json,
    client_for,
    end_if_refused,
    in_units,
    owner_column,
    put,
    remark,
    table,
    text_of,
    tool_result,
)
from bide.client.sync import Client
from bide.client.wire import add_page, flattened, rest_of_list
from bide.core.errors import Refusal
from bide.core.times import span
from bide.protocol import session_ops, tool_ops
from bide.protocol.views import Details, ToolResult
from bide.system import terminal

ACTIONS = (
    "list",
    "poll",
    "log",
    "write",
    "send-keys",
    "submit",
    "paste",
    "screen",
    "resize",
    "kill",
    "clear",
    "remove",
)
_OPTIONS = (
    "timeout",
    "offset",
    "limit",
    "grep",
    "data",
    "eof",
    "literal",
    "hex",
    "text",
    "bracketed",
    "signal",
    "cols",
    "rows",
)


_EXAMPLES = """\
examples:
  bide process log a3f --follow
  bide process log a3f --grep 'error|warning'
  bide process write a3f yes --timeout 2000
  bide process send-keys a3f Escape :wq Enter"""


def define_process(parser: ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument("action", metavar="ACTION", nargs="?", default="list", help=", ".join(ACTIONS))
    parser.add_argument("session", metavar="ID", nargs="?", help="a session's id, the start of it, or its title")
    parser.add_argument(
        "words", metavar="WORD", nargs="*", help="text to write or paste (- for stdin), keys, or COLS ROWS"
    )
    parser.add_argument(
        "--timeout", metavar="MS", help="poll and input: wait this long for output; or a duration, such as 5s"
    )
    parser.add_argument("--offset", metavar="N", help="log: first line, from 0; list: first session")
    parser.add_argument("-n", "--limit", metavar="N", help="log: how many lines; list: how many sessions")
    parser.add_argument("--grep", metavar="REGEX", help="log: only the lines that match")
    parser.add_argument("-f", "--follow", action="store_true", help="log: go on until the command ends")
    parser.add_argument("--data", metavar="TEXT", help="write: exactly this (WORDs get a newline added)")
    parser.add_argument("--eof", action="store_true", default=None, help="write: then close the input")
    parser.add_argument("--literal", metavar="TEXT", help="send-keys: text to type first")
    parser.add_argument("--hex", action="append", metavar="BYTE", help="send-keys: a raw byte")
    parser.add_argument("--text", help="paste: the text")
    parser.add_argument("--bracketed", metavar="BOOL", help="paste: default as the program asked")
    parser.add_argument("--cols", metavar="N", help="resize: width")
    parser.add_argument("--rows", metavar="N", help="resize: height")
    parser.add_argument("--signal", metavar="NAME", help="kill: default TERM")


def run_process(args: Namespace) -> None:
    client, action = client_for(args), args.action.lower().replace("_", "-")
    args.session = args.session and items.id_for(client, args.session, "session")
    if args.follow:
        if action != "log" or not args.session or args.grep or args.offset:
            raise Refusal("--follow goes with `log ID`, and perhaps --limit. To filter it, pipe it to grep.")
        if args.limit and not (args.limit.isascii() and args.limit.isdigit() and int(args.limit[:18])):
            raise Refusal("--limit must be a number of lines, 1 or more.")
        print_output(client, args, args.session, int((args.limit or "200")[:18]), follow=True)
        return
    fields = {"action": args.action, "sessionId": args.session} | {name: getattr(args, name) for name in _OPTIONS}
    fields["timeout"] = in_units(args.timeout, "--timeout", 0.001)
    fields |= _words(action, args.words)
    if action == "list" and args.json:
        _print_all_pages(client, args, fields)
        return
    render = {"list": _listing, "log": _output, "poll": _output}.get(action, text_of)
    tool_result(client, args, tool_ops.call(name="process", args=fields), render)


def _print_all_pages(client: Client, args: Namespace, fields: Json) -> None:
    result = client.tool("process", fields)
    end_if_refused(args, result)
    while rest := rest_of_list(fields, result["details"]):
        add_page(result["details"], flattened(client.tool("process", rest)))
    print(json.dumps(result))


def _words(action: str, words: list[str]) -> Json:
    if not words:
        return {}
    piped = words == ["-"] and action in ("write", "paste")
    text = sys.stdin.buffer.read().decode(errors="surrogateescape") if piped else " ".join(words)
    match action:
        case "write":
            return {"data": text if piped or text.endswith("\n") else text + "\n"}
        case "submit" | "paste":
            return {"text": text}
        case "send-keys":
            return {"keys": words}
        case "resize" if len(words) == 2:
            return {"cols": words[0], "rows": words[1]}
    raise Refusal(f"process {action} does not take `{text}`. See `bide process --help`.")


def _status(session: Details) -> str:
    if session.get("unreachable") and session["status"] == "running":
        return "unreachable"
    if session["status"] == "running":
        return "password" if session["needsHuman"] else "input" if session["waitingForInput"] else "running"
    left = f" +{session['leftovers']} left" if session.get("leftovers") else ""
    if session.get("timedOut"):
        return f"timeout{left}"
    if session["exitCode"] and session["status"] != "killed":
        return f"exit {session['exitCode']}{left}"
    return f"{session['status']} {session.get('exitSignal') or ''}".strip() + left


def _listing(result: ToolResult) -> str:
    rows = [
        (
            s["sessionId"],
            _status(s),
            span(s["runtimeMs"] / 1000),
            owner_column(s["owner"]),
            s["title"] or s["name"],
            s["command"],
        )
        for s in result["details"]["sessions"]
    ]
    listing = table(("ID", "STATUS", "TIME", "OWNER", "NAME", "COMMAND"), rows, "No sessions.")
    offset = result["details"].get("nextOffset")
    return f"{listing}\nThere are more: `bide process list --offset {offset}`." if offset else listing


def _output(result: ToolResult) -> str:
    """The output alone goes to stdout, so that it can be piped."""
    details = result["details"]
    _write(details["output"])
    parts = [f"{details['sessionId']}: {_status(details)}"]
    if "nextOffset" in details:
        parts.append(f"{details['totalLines']} lines; go on with --offset {details['nextOffset']}")
    elif details.get("offset"):
        parts.append(f"from offset {details['offset']} of {details['totalLines']} lines")
    elif "matches" in details:
        parts.append(f"{len(details['lines'])} of {details['matches']} matching lines shown")
    unfinished = details["output"] and not details["output"].endswith("\n")
    remark("\n" * bool(unfinished and sys.stdout.isatty()) + f"[{'; '.join(parts)}]")
    return ""


def _write(text: str) -> None:
    put(text.encode(sys.stdout.encoding, "backslashreplace"))


def print_output(client: Client, args: Namespace, session: str, lines: int, *, follow: bool) -> None:
    """Its last `lines` lines, and with `follow` the rest as it comes. Nothing is marked as read."""
    view = client.send(session_ops.attach(session=session, lines=lines))
    if follow and not os.isatty(1):  # or `log --follow | grep -m1 ready` would hang until the command next spoke
        threading.Thread(target=terminal.exit_with_reader, daemon=True).start()
    offset, held, last, away, ended = view["offset"], "", "", False, None
    while not ended and (follow or offset < view["end"] or not view["running"]):
        piece = client.send(session_ops.follow(session=view["sessionId"], offset=offset, away=away))
        offset, text, away, ended = piece["offset"], piece["text"], piece.get("away", False), piece["ended"]
        if piece.get("notice"):
            remark(piece["notice"])
        if args.json and follow:
            text = json.dumps({"output": text, "replacesLine": piece["replacesLine"], "ended": ended}) + "\n"
        elif args.json:
            text, held = "", (held[: held.rfind("\n") + 1] if piece["replacesLine"] else held) + text
        elif sys.stdout.isatty():
            text = "\r\x1b[K" * piece["replacesLine"] + text
        else:  # a line in a file cannot be taken back, so it is written once it is finished
            text, newline, held = (held * (not piece["replacesLine"]) + text).rpartition("\n")
            text += newline
        _write(text)
        last = text[-1:] or last
    if args.json and not follow:
        held = json.dumps({"sessionId": view["sessionId"], "output": held, "ended": ended}) + "\n"
    _write(held)
    unfinished = sys.stdout.isatty() and not args.json and last not in ("", "\n")
    remark("\n" * unfinished + f"[{view['sessionId']} {ended or 'is still running'}]")
