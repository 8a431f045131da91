"""The arguments of `park` that belong to no one condition, and the two shapes that a call can have."""

import re
from typing import Annotated, Any

from msgspec import Struct

from bide.core.arguments import about, as_object, knows, parse, properties
from bide.core.errors import Refusal, fold, shown
from bide.core.idempotency import Key
from bide.core.park_modes import MAIN_FIELDS, is_mode, mode_named
from bide.schedule.conditions import KINDS
from bide.schedule.conditions.base import ConditionArgs, DeadlineArgs


class GroupArgs(DeadlineArgs, kw_only=True):
    of: Annotated[
        list[dict[str, Any]], about("any, all: conditions, each with its own mode. all ends at the first failure.")
    ]
    interval: Annotated[str | None, about()] = None
    probe_now: Annotated[bool | None, about()] = None


class ManageArgs(Struct, kw_only=True):
    token: Annotated[str | None, about("note, cancel: the park.")] = None
    text: Annotated[str | None, about("note: what to add.", "note", "message")] = None


class KeyArgs(Struct, kw_only=True):
    key: Key = None


class NotifyArgs(Struct, kw_only=True):
    notify: Annotated[bool, about()] = False


class AheadArgs(Struct, kw_only=True):
    """`approve_ahead` as a list of exact commands, each to be run once."""

    approve_ahead: Annotated[list[str], about()] = []


class GrantArgs(Struct, kw_only=True):
    """All that the rest of the task may need, whatever the outcome, for the user to allow before leaving."""

    commands: Annotated[list[str], about('Leading words, as narrow as will do: "git push".', "command", "rules")] = []
    urls: Annotated[list[str], about("Origins that you will wait on.", "url", "origins")] = []
    edits: Annotated[bool, about("Changing the project's files.", "edit", "write")] = False


CONDITIONS: dict[str, type[ConditionArgs]] = {mode: kind.args for mode, kind in KINDS.items()}
CONDITIONS |= {"any": GroupArgs, "all": GroupArgs}


def ahead_schema() -> dict[str, Any]:
    return {"approve_ahead": {"type": "object", "description": GrantArgs.__doc__, "properties": properties(GrantArgs)}}


def take_ahead(fields: dict[str, Any]) -> tuple[list[str], GrantArgs]:
    """Remove `approve_ahead`, and return the exact commands or the rules that it asks for."""
    value = take(fields, "approve_ahead")
    if isinstance(value, dict) or (isinstance(value, str) and re.match(r'\s*\{\s*["}]', value)):
        return [], parse(as_object(value, "approve_ahead"), GrantArgs)
    return parse({"approve_ahead": value}, AheadArgs).approve_ahead, GrantArgs()


def split(raw: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The mode and its fields, from `{"cmd": MODE, "args": {…}}` or `{"mode": MODE, …}`."""
    fields = {name: value for name, value in raw.items() if value is not None}
    inner = as_object(take(fields, "args"), "args")
    inner = {name: value for name, value in inner.items() if value is not None}
    # `cmd` is also the command of for_cmd, so it names the mode only when nothing else does.
    places = [(fields, "mode"), (fields, "cmd"), (inner, "mode"), (inner, "cmd")]
    mode = mode_named(next((named for place, name in places if (named := take(place, name)) is not None), None))
    for place, name in places:
        if (name == "mode" or mode != "for_cmd" or place.get(name) == mode) and is_mode(place.get(name), mode):
            del place[name]  # said twice
    for name, value in inner.items():
        if fields.get(name, value) != value:
            raise Refusal(f"{name} is given twice, as {shown(fields[name])} and {shown(value)}. Keep one.")
    return mode, fields | inner


def parse_condition(mode: str, fields: dict[str, Any]) -> ConditionArgs:
    """A field of another mode more likely shows a wrong mode than a misspelling."""
    kept = {}
    for name, value in fields.items():
        takers = [other for other, kind in CONDITIONS.items() if knows(kind, name)]
        if mode in takers or not takers:
            kept[name] = value
        elif value is not False and value not in (None, "", [], {}):  # some models fill in every field
            raise Refusal(_misplaced(mode, name, takers))
    return parse(kept, CONDITIONS[mode])


def _misplaced(mode: str, name: str, takers: list[str]) -> str:
    problem = f"{mode} has no field {shown(name)}."
    if mode == "every" and "until" in takers:
        return f'{problem} For a time of day, give cron: "30 9 * * *" is 09:30 each day.'
    built_on = [other for other in takers if fold(MAIN_FIELDS[other]) == fold(name)]
    if built_on and len(takers) <= 2:
        return f'{problem} Did you mean "{MAIN_FIELDS[mode]}", or mode "{built_on[0]}"?'
    hint = ' To wake on the clock again and again, use mode "every".' if fold(name) == "repeat" else ""
    return f"{problem} The modes that take it are {', '.join(takers)}.{hint}"


def take(fields: dict[str, Any], name: str) -> Any:
    """Remove a field, however it is spelt, and return its value."""
    found = [key for key in fields if fold(key) == fold(name)]
    return fields.pop(found[0]) if found else None
