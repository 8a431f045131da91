"""Shows items, and finds the one that an ID on the command line means."""

from argparse import Namespace
from collections.abc import Sequence
from typing import NamedTuple

from bide.cli.show import STYLES, one_line, remark, said_yes, seconds_until
from bide.cli.wording import with_local_times
from bide.client.sync import Client
from bide.core.errors import Refusal, shown
from bide.core.style import Style
from bide.core.times import span
from bide.core.width import fit, text_width
from bide.protocol import status_ops
from bide.protocol.status_ops import SECTIONS, Item, ItemKind, Overview, Section, short

HEADINGS: dict[Section, str] = {
    "needsYou": "Needs you",
    "running": "Running",
    "waiting": "Waiting",
    "finished": "Finished",
}
ID_HELP = "any id that bide prints, the start of one, or a title"
_STATE_WIDTH, _OWNER_WIDTH, _WHEN_WIDTH = 11, 16, 8
_CANDIDATES = 10
_NOUNS = {"session": "command", "wake": "wake"}


class Piece(NamedTuple):
    text: str
    style: Style | None = None


def row(item: Item, width: int) -> list[Piece]:
    """One line, of exactly this width."""
    name = "" if item["kind"] == "wake" else short(item["id"])
    owner = "" if item["owner"] == "cli" or item["kind"] == "conversation" or width < 60 else one_line(item["owner"])
    right = f"  {fit(owner, _OWNER_WIDTH)}" * bool(owner) + f"  {when(item):>{_WHEN_WIDTH}}"
    left = [Piece(f"  {name:<8}  "), Piece(f"{item['state']:<{_STATE_WIDTH}} ", state_style(item))]
    room = max(width - sum(len(piece.text) for piece in left) - text_width(right), 2)
    return [*left, Piece(padded(title(item), room)), Piece(right, "dim")]


def title(item: Item) -> str:
    return one_line(with_local_times(item["title"]) if item["kind"] == "park" else item["title"])


def padded(text: str, width: int, filler: str = " ") -> str:
    text = fit(text, width)
    return text + filler * (width - text_width(text))


def state_style(item: Item) -> Style | None:
    return "yellow" if item["section"] == "needsYou" else STYLES.get(item["state"].partition(" ")[0])


def when(item: Item) -> str:
    """In one unit, so that it seldom changes."""
    if not item["at"]:
        return ""
    seconds = seconds_until(item["at"])
    unit = next((size for size in (86400, 3600, 60) if abs(seconds) >= 2 * size), 1)
    length = span(round(abs(seconds) / unit) * unit) if unit > 1 else f"{abs(seconds):.0f}s"
    if item["section"] == "running":
        return length
    return f"in {length}" if seconds > 0 else f"{length} ago"


def counted(overview: Overview, sections: Sequence[Section] = SECTIONS) -> list[Piece]:
    """Such as "2 need you" and "1 running"."""
    pieces = []
    for section in sections:
        if count := overview["counts"][section]:
            words = HEADINGS[section].lower() if count == 1 or section != "needsYou" else "need you"
            pieces.append(Piece(f"{count:,} {words}", "yellow" if section == "needsYou" else None))
    return pieces


def find(client: Client, name: str, *kinds: ItemKind) -> Item:
    found = client.send(status_ops.find(name=name, kinds=list(kinds) or None))
    if found:
        return _meant(name, found)
    if kinds and len(others := client.send(status_ops.find(name=name))) == 1:
        other = others[0]
        raise Refusal(f"{shown(name)} is {_a(other['kind'])}, not {_a(kinds[0])}. Try `{other['action']}`.")
    what = _NOUNS.get(kinds[0], kinds[0]) if len(kinds) == 1 else "id or title"
    raise Refusal(f"no {what} matches {shown(name)}. `bide status` shows what there is.")


def _meant(name: str, found: list[Item]) -> Item:
    """A title is used again and again, as for each build, so of several that are all over it means the latest."""
    if len(found) == 1:
        return found[0]
    if any(item["section"] != "finished" or _starts_with(item, name) for item in found):
        raise Refusal(f"{shown(name)} could be more than one. Give its id:\n{listing(found)}")
    latest, *earlier = sorted(found, key=lambda item: item["at"] or "", reverse=True)
    others = ", ".join(short(item["id"]) for item in earlier[:3]) + ", …" * (len(earlier) > 3)
    remark(f"The latest {shown(name, 30)} is {short(latest['id'])}. Earlier: {others}.")
    return latest


def _starts_with(item: Item, name: str) -> bool:
    return any(one.startswith(name.strip().lower()) for one in (item["id"], item.get("job", "")))


def id_for(client: Client, name: str, *kinds: ItemKind) -> str:
    """For an operation that takes only ids and schedules' names: the id that a title stands for, or else the name."""
    found = client.send(status_ops.find(name=name, kinds=list(kinds)))
    if not found or any(item["kind"] == "schedule" or item["id"].startswith(name.lower()) for item in found):
        return name
    return _meant(name, found)["id"]


def under_way(client: Client, *kinds: ItemKind) -> list[Item]:
    overview = client.send(status_ops.overview(limit=_CANDIDATES + 1))
    found = [*overview["needsYou"], *overview["running"], *overview["waiting"]]
    return [item for item in found if item["kind"] in kinds]


def which(usage: str, candidates: list[Item], none: str) -> Refusal:
    """For a command that was given no ID."""
    if not candidates:
        return Refusal(f"{none} `{usage}` takes an id from `bide status`.")
    return Refusal(f"say which: `{usage}`.\n{listing(candidates)}")


def listing(candidates: list[Item]) -> str:
    lines = ["".join(piece.text for piece in row(item, 79)) for item in candidates[:_CANDIDATES]]
    return "\n".join(lines + ["  `bide status` shows more."] * (len(candidates) > _CANDIDATES))


def agrees(args: Namespace, question: str) -> bool | None:
    """None if there is nobody to ask."""
    return None if args.json else said_yes(question)


def _a(kind: ItemKind) -> str:
    return "an approval" if kind == "approval" else f"a {_NOUNS.get(kind, kind)}"
