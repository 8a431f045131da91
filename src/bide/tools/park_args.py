"""The arguments of `park`, mode by mode, and the two shapes that a call can have."""

from typing import Annotated, Any, Literal

from msgspec import Struct

from bide.core.arguments import about, as_object, knows, parse
from bide.core.errors import Refusal, fold, shown
from bide.core.park_modes import MAIN_FIELDS, is_mode, mode_named

Matchers = str | list[str] | None


class Common(Struct, kw_only=True):
    note: Annotated[str, about("A reminder, returned with the wake.")] = ""
    tz: Annotated[str | None, about("", "timezone")] = None


class Delay(Common, kw_only=True):
    duration: Annotated[str, about("delay: such as 90s, 1h30m or 2d.")]


class Until(Common, kw_only=True):
    when: Annotated[str, about("until: RFC 3339, or local 15:04 or 2027-01-02 15:04.")]


class Bounded(Common, kw_only=True):
    deadline: Annotated[str | None, about("Give up after this duration. Default 1h if polled.", "timeout")] = None


class Matched(Bounded, kw_only=True):
    success_when: Annotated[
        Matchers,
        about(
            "status=200, status=2xx, exit=0, body contains:TEXT, body matches:REGEX or json:JMESPATH. "
            "Default: 2xx, or exit 0."
        ),
    ] = None
    fail_when: Annotated[
        Matchers, about("The same forms. Always set it when waiting for success, so that a failure wakes you at once.")
    ] = None


class Polled(Matched, kw_only=True):
    interval: Annotated[str | None, about("Between probes. Default 30s, at least 5s.")] = None
    probe_now: Annotated[bool | None, about("Probe at once, not after one interval.")] = None
    probe_timeout: Annotated[str | None, about()] = None


class ForUrl(Polled, kw_only=True):
    url: Annotated[str, about("for_url: what to poll.")]
    method: Annotated[str, about("for_url: default GET.")] = "GET"
    headers: Annotated[dict[str, str], about("for_url: ${NAME} in a value is filled from the environment.")] = {}
    body: Annotated[Any, about()] = None


class ForCmd(Polled, kw_only=True):
    command: Annotated[str, about("for_cmd: a check, run again and again.", "cmd")]
    workdir: Annotated[str | None, about("for_cmd: where.")] = None
    env: Annotated[dict[str, str], about()] = {}
    host: Annotated[Literal["auto", "gateway", "sandbox", "node"] | None, about()] = None
    node: Annotated[str | None, about()] = None


class ForProcess(Matched, kw_only=True, rename={"session_id": "sessionId"}):
    session_id: Annotated[str, about("for_process: ends at its exit, or when its output matches.")]


class ForPort(Polled, kw_only=True):
    port: Annotated[int, about("for_port: a TCP port to open.")]
    host: Annotated[str, about("for_port: default localhost.")] = "localhost"


class ForFile(Polled, kw_only=True):
    path: Annotated[str, about("for_file: a path to exist.")]


class ForEvent(Matched, kw_only=True):
    name: Annotated[str, about("for_event: ends on `bide signal NAME`.")]


class Combined(Bounded, kw_only=True):
    of: Annotated[list[dict[str, Any]], about("any, all: conditions, each with its own mode and fields.")]
    interval: Annotated[str | None, about()] = None
    probe_now: Annotated[bool | None, about()] = None


class Manage(Struct, kw_only=True):
    token: Annotated[str | None, about("note, cancel: the park.")] = None
    text: Annotated[str | None, about("note: what to add.", "note")] = None


class Ahead(Struct, kw_only=True):
    approve_ahead: Annotated[
        list[str], about("The exact commands you will run on waking, so that the user can approve them before leaving.")
    ] = []


CONDITIONS: dict[str, type[Common]] = {
    "delay": Delay,
    "until": Until,
    "for_url": ForUrl,
    "for_cmd": ForCmd,
    "for_process": ForProcess,
    "for_port": ForPort,
    "for_file": ForFile,
    "for_event": ForEvent,
    "any": Combined,
    "all": Combined,
}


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


def parse_condition(mode: str, fields: dict[str, Any]) -> Common:
    """A field that another mode is built around more likely shows a wrong mode than a misspelling."""
    for other, main in MAIN_FIELDS.items():
        given = next((name for name in fields if fold(name) == fold(main) and fields[name] is not None), None)
        if given and other in CONDITIONS and not knows(CONDITIONS[mode], given):
            raise Refusal(f'{mode} has no field {shown(given)}. Did you mean "{MAIN_FIELDS[mode]}", or mode "{other}"?')
    return parse(fields, CONDITIONS[mode])


def take(fields: dict[str, Any], name: str) -> Any:
    """Remove a field, however it is spelt, and return its value."""
    found = [key for key in fields if fold(key) == fold(name)]
    return fields.pop(found[0]) if found else None
