"""`bide status`."""

from argparse import ArgumentParser, Namespace

from bide.cli import items
from bide.cli.show import add_quiet, client_for, emit, one_line, screen_width
from bide.cli.wording import with_local_times
from bide.client.passive import NotRunning, PassiveClient
from bide.core.errors import Refusal
from bide.core.style import paint
from bide.core.width import fit, text_width
from bide.protocol import status_ops
from bide.protocol.status_ops import MOST_ITEMS, SECTIONS, Item, Overview

_SHOWN, _FINISHED_SHOWN, _IN_JSON = 10, 5, 50
_DETAIL_LINES = 6
_INDENT = " " * 12
_NOTHING = "Nothing is running or waiting. `bide run CMD` starts something."


def define_status(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", nargs="?", help="only this: " + items.ID_HELP)
    parser.add_argument("-n", "--limit", type=int, metavar="N", help="in each section (default 10; 50 with --json)")
    parser.add_argument("-a", "--all", action="store_true", help=f"up to {MOST_ITEMS:,} in each section")
    parser.add_argument("--line", action="store_true", help="one line for a status bar; it never starts the daemon")
    add_quiet(parser)


def run_status(args: Namespace) -> None:
    if args.line:
        _line(args)
        return
    client = client_for(args)
    if args.id is not None:
        item = items.find(client, args.id)
        emit(args, item, item["id"] if args.only_id else "\n".join(_lines(item, screen_width(), most=None)))
        return
    if args.limit is not None and not 1 <= args.limit <= MOST_ITEMS:
        raise Refusal(f"--limit is {args.limit}. Give a number from 1 to {MOST_ITEMS}.")
    limit = args.limit or (MOST_ITEMS if args.all or args.only_id else None)
    overview = client.send(status_ops.overview(limit=limit or (_IN_JSON if args.json else _SHOWN)))
    if args.only_id:
        under_way = [item for section in SECTIONS if args.all or section != "finished" for item in overview[section]]
        emit(args, overview, "\n".join(item["id"] for item in under_way if item["kind"] != "wake"))
    else:
        emit(args, overview, lambda: _text(overview, limit or _FINISHED_SHOWN))


define_ls, run_ls = define_status, run_status


def _line(args: Namespace) -> None:
    try:
        overview = PassiveClient(args.owner, actor="person").send(status_ops.overview(limit=0))
    except NotRunning:
        emit(args, {"running": False}, "not running")
        return
    text = ", ".join(piece.text for piece in items.counted(overview, SECTIONS[:-1])) or "idle"
    emit(args, {"running": True, "counts": overview["counts"]}, text)


def _text(overview: Overview, finished: int) -> str:
    width, parts = screen_width(), []
    for section in SECTIONS:
        shown = overview[section][: finished if section == "finished" else None]
        lines = [line for item in shown for line in _lines(item, width, most=_DETAIL_LINES)]
        if shown and (more := overview["counts"][section] - len(shown)) > 0:
            lines.append(paint(fit(f"  … and {more:,} more: bide status --all", width), "dim"))
        if shown:
            parts.append("\n".join([paint(items.HEADINGS[section], "bold"), *lines]))
    return "\n\n".join(parts) or _NOTHING


def _lines(item: Item, width: int, *, most: int | None) -> list[str]:
    """The row, and then its details, with its command beside the first. A command is never cut."""
    first, *rest = [one_line(line) for line in with_local_times(item["detail"]).split("\n")]
    room, action = max(width - len(_INDENT), 8), one_line(item["action"])
    if most and len(rest) > most:
        rest[most - 1 :] = [f"… bide logs {status_ops.short(item['id'])} shows the rest"]
    lines = [paint(fit(line, room), "dim") for line in (first, *rest)]
    beside = room - text_width(action) - 2
    if text_width(first) <= beside:
        lines[0] = paint(items.padded(first, beside), "dim") + "  " + paint(action, "cyan")
    else:
        lines.append(" " * (beside + 2) + paint(action, "cyan"))
    head = "".join(paint(piece.text, piece.style) for piece in items.row(item, width))
    return [head.rstrip(), *(_INDENT + line for line in lines)]
