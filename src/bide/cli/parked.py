"""`bide parked`, and the commands that act on one park."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from bide.cli import items
from bide.cli.show import client_for, emit, owner_column, relative, screen_width, table
from bide.cli.wording import with_local_times
from bide.client.sync import Client
from bide.core.cleaning import visible
from bide.core.errors import Refusal
from bide.protocol import job_ops, job_text
from bide.protocol.job_ops import EndedJob, JobView
from bide.protocol.status_ops import short
from bide.protocol.views import DeliveryView

_FINISHED_SHOWN = 10


def all_jobs(client: Client) -> Iterator[JobView]:
    after = 0
    while (page := client.send(job_ops.page(after=after)))["jobs"]:
        yield from page["jobs"]
        after = page["after"]


def delivery(state: DeliveryView | None) -> str:
    """Blank when there is nothing to worry about."""
    if not state or state["state"] == "delivered":
        return ""
    if not state["error"]:
        return "in the inbox"
    retry = f", again {relative(state['retryAt'])}" if state["retryAt"] else ", given up"
    return f"failed {state['attempts']}x{retry}: {state['error']}"


def define_parked(parser: ArgumentParser) -> None:
    actions = "prune forgets delivered and cancelled parks; gc AGE removes all older ones, even if waiting"
    parser.add_argument("action", nargs="?", choices=("list", "prune", "gc", "help"), default="list", help=actions)
    parser.add_argument("age", metavar="AGE", nargs="?", help="such as 24h")
    parser.add_argument("--all", action="store_true", help="list: every park that is over, not only the last 10")
    parser.set_defaults(usage=parser.format_help)


def run_parked(args: Namespace) -> None:
    client = client_for(args)
    if (args.action == "gc") != bool(args.age):
        raise Refusal("an age goes with gc, and only with gc: `bide parked gc 24h`.")
    if args.action == "help":
        print(args.usage())
    elif args.action == "prune":
        removed = client.send(job_ops.prune(parks_only=True))
        emit(args, {"removed": removed}, f"Removed {len(removed)} finished. Waiting and undelivered parks are kept.")
    elif args.action == "gc":
        swept = client.send(job_ops.collect_parks(age=args.age))
        lines = [visible(f"Cancelled {v['token']}: {v['summary']} {v['note']}".strip()) for v in swept["cancelled"]]
        emit(args, swept, "\n".join([*lines, f"Removed {len(swept['removed']) + len(lines)} in all."]))
    else:
        list_parks(client, args, everything=args.all)


def list_parks(client: Client, args: Namespace, *, everything: bool) -> None:
    parks = [view for view in all_jobs(client) if view["kind"] == "park"]
    emit(args, parks, lambda: _listing(parks, everything=everything))


def _listing(parks: list[JobView], *, everything: bool) -> str:
    parks = most_pressing_first(parks)
    hidden = 0 if everything else max(sum(bool(view["endedAt"]) for view in parks) - _FINISHED_SHOWN, 0)
    parks = parks[: len(parks) - hidden]
    rows = [
        (
            short(view["token"]),
            job_text.state_of(view),
            relative(due(view)),
            owner_column(view["owner"]),
            with_local_times(job_text.title_of(view)),
            view["lastProbe"] if len(view["conditions"]) == 1 else "",
        )
        for view in parks
    ]
    headings = ("TOKEN", "STATUS", "ENDS", "OWNER", "FOR", "LAST PROBE")
    text = table(headings, rows, "No parks.", [lines_beneath(view) for view in parks], screen_width())
    return f"{text}\n… and {hidden:,} older ones that are over: bide parked --all" if hidden else text


def due(view: JobView) -> str | None:
    return view["endedAt"] or view.get("nextAt") or view.get("resumeAt")


def most_pressing_first(jobs: list[JobView]) -> list[JobView]:
    """Those in trouble, then those that are due soonest, and then those that are over, the latest first."""

    def urgency(view: JobView) -> tuple[bool, str]:
        return job_text.state_of(view) not in ("stuck", "failing"), due(view) or ""

    over = sorted((view for view in jobs if view["endedAt"]), key=lambda view: view["endedAt"] or "", reverse=True)
    return sorted((view for view in jobs if not view["endedAt"]), key=urgency) + over


def lines_beneath(view: JobView) -> list[str]:
    """What would not fit in a column: its conditions, what it runs, and any trouble."""
    lines = [view.get("needsYou") or "", *map(with_local_times, job_text.member_lines(view))]
    wake, _, error = delivery(view["delivery"]).partition(": ")  # an error needs a line of its own
    return [line for line in (*lines, *job_text.command_lines(view), wake and f"wake: {wake}", error) if line]


def define_resume(parser: ArgumentParser) -> None:
    parser.add_argument("token", metavar="TOKEN", help="a park's token, the start of it, or its title")


define_cancel_park = define_resume


def run_resume(args: Namespace) -> None:
    client = client_for(args)
    _ended(args, client.send(job_ops.resume_park(token=items.id_for(client, args.token, "park"))), "resumed")


def run_cancel_park(args: Namespace) -> None:
    client = client_for(args)
    _ended(args, client.send(job_ops.cancel_park(token=items.id_for(client, args.token, "park"))), "cancelled")


def _ended(args: Namespace, view: EndedJob, how: str) -> None:
    what = f"is {how}" if view["changed"] else f"had ended already ({view['outcome'] or view['status']})"
    emit(args, view, f"Park {view['token'][:8]} {what}.")


def define_park_note(parser: ArgumentParser) -> None:
    define_resume(parser)
    parser.add_argument("text", metavar="TEXT", nargs="+")


def run_park_note(args: Namespace) -> None:
    client = client_for(args)
    view = client.send(job_ops.add_note(token=items.id_for(client, args.token, "park"), text=" ".join(args.text)))
    emit(args, view, f"The note will arrive with the wake of park {view['token'][:8]}.")


def define_signal(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("text", metavar="TEXT", nargs="*", help="arrives with the wake")


def run_signal(args: Namespace) -> None:
    parks = client_for(args).send(job_ops.signal(name=args.name, text=" ".join(args.text)))
    tokens = ", ".join(view["token"][:8] for view in parks)
    emit(args, parks, f"Signalled {tokens}." if parks else "No park is waiting for that, and signals are not kept.")
