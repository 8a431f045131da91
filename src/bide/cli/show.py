"""What every command does to talk to the daemon and show the answer."""

from __future__ import annotations

import json
import os
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from bide.client.sync import Client
from bide.core.cleaning import visible
from bide.core.errors import Refusal
from bide.core.style import Style, paint
from bide.core.times import parse_duration, span
from bide.core.width import fit, text_width
from bide.system import terminal

if TYPE_CHECKING:
    from bide.protocol import Message
    from bide.protocol.views import Details, ToolResult

Json = dict[str, Any]

STYLES: dict[str, Style] = {
    **dict.fromkeys(("completed", "matched", "elapsed", "manual", "finished"), "green"),
    **dict.fromkeys(("failed", "failing", "stuck", "error", "timeout", "lost", "exit", "undeliverable"), "red"),
    **dict.fromkeys(("running", "working", "waiting", "parked"), "cyan"),
    **dict.fromkeys(("input", "password", "paused", "approval", "unreachable", "leftovers"), "yellow"),
}


def client_for(args: Namespace) -> Client:
    return Client(args.owner, actor="person")


def add_quiet(parser: ArgumentParser, *, long: bool = True) -> None:
    """A park has a `--quiet` of its own."""
    parser.add_argument("-q", *["--quiet"] * long, dest="only_id", action="store_true", help="print only the id")


def screen_width() -> int:
    """For text that is laid out to fit even in a pipe."""
    given = os.environ.get("COLUMNS", "")
    columns = (window_size() or (int(given) if given.isdecimal() and len(given) < 5 else 80,))[0]
    return max(columns, 40) - 1


def emit(args: Namespace, value: Any, text: str | Callable[[], str]) -> None:
    """Print the value as JSON, or else the text. Text from outside must already be `visible`."""
    output = json.dumps(value) if args.json else text if isinstance(text, str) else text()
    if output:
        print(output, flush=True)


def remark(text: str) -> None:
    """Something for the person, which a script that reads the output does not want in it."""
    print(paint(visible(text), "dim", sys.stderr), file=sys.stderr, flush=True)


def put(data: bytes) -> None:
    """Write all of it to stdout, with no buffer: a thread that holds a buffer's lock at exit aborts Python."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(1, rest) :]
        except BlockingIOError:  # Node, for one, leaves the pipes that it shares non-blocking
            terminal.wait_to_write()


def window_size() -> tuple[int, int] | None:
    """Of the terminal that shows this process's output, if one does."""
    try:
        cols, rows = os.get_terminal_size(1)
    except OSError:
        return None
    return min(max(cols or 80, 2), 1000), min(max(rows or 24, 2), 1000)


def text_of(result: ToolResult) -> str:
    from bide.cli.wording import for_person

    return for_person(result["content"][0]["text"])


def end_if_refused(args: Namespace, result: Mapping[str, Any]) -> None:
    if "error" in result["details"]:
        if args.json:
            print(json.dumps(result))
            raise SystemExit(2)
        raise Refusal(result["details"]["error"])


def tool_result(
    client: Client, args: Namespace, message: Message[ToolResult], render: Callable[[ToolResult], str] | None = text_of
) -> Details:
    """Get a result, and show it unless `render` is None. A refusal ends the command."""

    def show(result: ToolResult) -> None:
        end_if_refused(args, result)
        if result["details"]["status"] == "approval-pending":
            emit(args, result, text_of(result))
            raise SystemExit(3)
        if render:
            emit(args, result, lambda: render(result))

    return client.send_tool(message, show)["details"]


def table(
    headings: Sequence[str],
    rows: Sequence[Sequence[object]],
    empty: str,
    beneath: Sequence[Sequence[str]] = (),
    width: int | None = None,
) -> str:
    """One line a row, and then its lines in `beneath`. The widest columns are cut to fit a terminal, or `width`."""
    if not rows:
        return empty
    width = width or (screen_width() if sys.stdout.isatty() else 10_000)
    cells = [list(headings), *([one_line(cell) for cell in row] for row in rows)]
    used = [i for i in range(len(headings)) if any(row[i] for row in cells[1:])]
    widths = {i: min(max(text_width(row[i]) for row in cells), 100) for i in used}
    room = width - 2 * len(used) + 2
    while sum(widths.values()) > room and widths[widest := max(used[1:] or used, key=widths.__getitem__)] > 8:
        widths[widest] -= 1
    lines = []
    for number, row in enumerate(cells):
        parts = []
        for i in used:
            text = fit(row[i], widths[i])
            style = STYLES.get(row[i].partition(" ")[0]) if headings[i] == "STATUS" else None
            parts.append(paint(text, style if number else "bold") + " " * (widths[i] - text_width(text)))
        lines.append("  ".join(parts).rstrip())
        for line in beneath[number - 1] if beneath and number else ():
            lines.append(fit(" " * (widths[used[0]] + 2) + one_line(line), width))
    return "\n".join(lines)


def owner_column(owner: str) -> str:
    """Blank for the default owner, so that the column appears only when it says something."""
    return "" if owner == "cli" else owner


def seconds_until(instant: str) -> float:
    from datetime import datetime  # `bide exec` does without it

    return datetime.fromisoformat(instant).timestamp() - time.time()


def relative(instant: str | None) -> str:
    if not instant:
        return ""
    seconds = round(seconds_until(instant))
    return f"in {span(seconds)}" if seconds > 0 else f"{span(-seconds)} ago" if seconds else "now"


def in_units(text: str | None, flag: str, unit: float) -> str | float | None:
    """A flag that takes a number of these units, in seconds, or a duration. The daemon checks a bare number."""
    if text is None or not text.strip()[-1:].isalpha():
        return text
    return parse_duration(text, flag) / unit


def pairs(items: list[str] | None, separator: str, flag: str) -> dict[str, str]:
    found = {}
    for item in items or ():
        name, between, value = item.partition(separator)
        if not between:
            raise Refusal(f"{flag} takes NAME{separator}VALUE.")
        found[name.strip()] = value
    return found


def one_line(cell: object) -> str:
    return visible(" ".join(str("" if cell is None else cell)[:300].split()))


def said_yes(question: str) -> bool | None:
    """None if there is no terminal to ask on."""
    if not (os.isatty(0) and os.isatty(2)):
        return None
    sys.stdout.flush()
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.buffer.readline().strip().lower() in (b"y", b"yes")
