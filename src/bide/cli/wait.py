"""`bide wait`: a park that is waited for, with its conditions told from their spelling."""

from argparse import ArgumentParser, Namespace

from bide.cli import items, park, targets
from bide.cli.logs import each_change
from bide.cli.show import Json, client_for, emit
from bide.client.sync import Client
from bide.core.errors import Refusal
from bide.protocol.status_ops import Item, short

_EXAMPLES = """\
examples:
  bide wait 5m                     or 02:00, or friday 17:00
  bide wait :8080 && open http://localhost:8080
  bide wait https://example.com/health ./report.txt --timeout 10m
  bide wait build                  the command with this title, or an id

It exits 0, 1 if something failed, or 124 at the timeout. Ctrl-C calls it off,
unless something is to follow it."""
_GOOD_ENDS = ("completed", "finished", "approved")


def define_wait(parser: ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument("targets", metavar="TARGET", nargs="*", help=targets.FORMS)
    parser.add_argument("--any", action="store_true", help="end at the first target, not the last")
    park.define_options(parser)
    parser.set_defaults(wait=True, brief=True)


def run_wait(args: Namespace) -> int:
    client = client_for(args)
    if not args.targets and not args.pid:
        raise Refusal(f"say what to wait for, as in `bide wait 5m`: {targets.FORMS}.")
    found = [park.target(client, word) for word in targets.joined(args.targets)]
    conditions = [one.condition for one in found if one.condition]
    if args.pid:
        conditions.append({"mode": "for_process", "pid": args.pid})
        args.pid = None
    others = [one.item for one in found if one.item and not one.condition]
    if others and (args.any or park.has_sequel(args)):
        raise Refusal(
            f"{short(others[0]['id'])} is not a command, so it cannot go with --any, --then, --else or --notify. "
            "Write `bide wait ID && CMD`."
        )
    limit = park.deadline_of(args)
    if conditions and (code := park.submit(client, args, _fields(args, conditions), passing=True)):
        return code
    for item in others:
        if code := _wait_for_item(client, args, item, limit):
            return code
    return 0


def _fields(args: Namespace, conditions: list[Json]) -> Json:
    for condition in conditions:
        if condition["mode"] in ("for_url", "for_port", "for_file"):
            condition |= {"probe_now": True, "brisk": not args.interval, "interval": args.interval or "5s"}
    options = {name: value for name, value in park.options(args).items() if value is not None}
    if len(conditions) == 1 and not (conditions[0]["mode"] in ("delay", "until") and args.deadline):
        return options | conditions[0]
    own = {name: options.pop(name) for name in list(options) if name not in park.OF_THE_WHOLE}
    taken = {"delay": {}, "until": {}, "for_port": {"gone": args.gone}}
    members = [taken.get(one["mode"], own) | one for one in conditions]
    return options | {"mode": "any" if args.any else "all", "of": members}


def _wait_for_item(client: Client, args: Namespace, item: Item, limit: float | None) -> int:
    if item["kind"] == "park":
        return park.wait_for(client, args, item["job"], limit)
    *_, item = item, *each_change(client, item, until=limit)
    over = item["section"] == "finished" or item["state"] == "stopped"
    said = f"{short(item['id'])} ({items.title(item)}): {item['state'] if over else 'still ' + item['state']}."
    emit(args, item, item["id"] if args.only_id else said)
    return 124 if not over else 0 if item["state"] in _GOOD_ENDS else 1
