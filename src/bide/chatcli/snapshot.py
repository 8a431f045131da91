"""Reads and writes version 1 of the snapshot file."""

import json
import re
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from bide.core import codec, jsonc, limits
from bide.core.encoding import UNICODE, decode
from bide.core.errors import Refusal, fold, shown
from bide.core.times import parse_duration, rfc3339

VERSION = 1
NANOSECONDS = 1_000_000_000
_TOKEN = re.compile(r"[A-Za-z0-9._-]{8,128}")


class _Part(Struct, kw_only=True, omit_defaults=True):
    pass


class SnapshotCall(_Part, kw_only=True):
    id: str = ""
    type: str = ""
    name: str
    arguments: Any = None


class Message(_Part, kw_only=True):
    role: Literal["system", "user", "assistant", "tool"]
    content: str | None = None
    tool_calls: list[SnapshotCall] = []
    tool_call_id: str = ""
    is_error: bool = False
    error_code: str = ""


class Wait(_Part, kw_only=True):
    """What it is parked on. Durations are nanoseconds."""

    mode: Literal["delay", "until", "for_url", "for_cmd"]
    delay: int | float | str = 0
    until: str = ""
    url: str = ""
    http_method: str = ""
    http_headers: dict[str, str] = {}
    command: str = ""
    interval: int | float | str = 0
    deadline: str = ""
    success_when: str = ""
    note: str = ""


class Snapshot(_Part, kw_only=True):
    version: int
    token: str
    created_at: str
    history: list[Message] | None = None
    is_coder_mode: bool = False
    provider: str = ""
    model: str = ""
    original_query: str = ""
    additional_context: str = ""
    park: Wait
    scheduler_job_id: str = ""
    pending_tool_call_id: str = ""
    pending_tool_name: str = ""
    last_resume_at: str = ""
    pending_user_directives: list[str] = []

    def created(self) -> float:
        return _required_time(self.created_at, "created_at")

    def resumed(self) -> float | None:
        return _time(self.last_resume_at, "last_resume_at")

    def due(self) -> float:
        """When the timer ends, or the poll gives up."""
        if self.park.mode == "until":
            return _required_time(self.park.until, "park.until")
        if self.park.mode != "delay":
            return _required_time(self.park.deadline, "park.deadline")
        if not (delay := _seconds(self.park.delay, "park.delay")):
            raise Refusal("park.delay is not set. Give the wait in nanoseconds.")
        return self.created() + delay

    def park_fields(self) -> dict[str, Any]:
        """The arguments for bide's `park`, with every time absolute. A delay becomes an `until`."""
        park, due = self.park, rfc3339(self.due())
        if park.mode in ("delay", "until"):
            return {"mode": "until", "when": due, "note": park.note}
        fields: dict[str, Any] = {"mode": park.mode, "deadline": due, "note": park.note}
        if interval := _seconds(park.interval, "park.interval"):
            fields["interval"] = f"{max(interval, limits.MIN_INTERVAL_SECONDS):g}s"
        if park.success_when:
            fields["success_when"] = park.success_when
        name, target = ("url", park.url) if park.mode == "for_url" else ("command", park.command)
        if not target.strip():
            raise Refusal(f"park.{name} is not set, and mode {park.mode} needs it.")
        if park.mode == "for_url":
            fields |= {"method": park.http_method or "GET", "headers": park.http_headers}
        else:
            fields["stream"] = "both"  # ChatCLI's matchers read the two together
        return fields | {name: target}


def parse(data: bytes) -> tuple[Any, list[str]]:
    """The JSON in any of ChatCLI's files, and remarks on how it was read."""
    if not (found := decode(data, (*UNICODE, "cp1252"), guessed=("utf_16_le", "utf_16_be"))):
        raise Refusal("it is not text in UTF-8, UTF-16 or Windows-1252. Save the file as UTF-8.")
    if found.encoding == "cp1252":
        remark = "The file is not UTF-8, so it was read as Windows-1252."
        return _parse(found.text, " It is not valid UTF-16 or UTF-8, so it was read as Windows-1252."), [remark]
    return _parse(found.text), []


def from_document(document: Any, remarks: list[str]) -> tuple[Snapshot, list[str]]:
    """A snapshot whose methods all succeed, and remarks on how it was read. Anything else is refused."""
    document = _tidy(document, Snapshot)
    if not isinstance(document, dict):
        raise Refusal("it is not a snapshot, which is one JSON object. Give each snapshot a file of its own.")
    if "version" not in document or not {"token", "park"} & document.keys():
        raise Refusal("it is not a snapshot, which has a version, a token and a park.")
    if str(document["version"]) not in (f"{VERSION}", f"{VERSION}.0"):
        raise Refusal(f"its version is {shown(document['version'])}, and bide reads only version {VERSION}.")
    if "park" in document:
        document["park"] = _tidy(document["park"], Wait)
    for message in _tidy_each(document, "history", Message):
        _tidy_each(message, "tool_calls", SnapshotCall)
    try:
        snapshot = msgspec.convert(document, Snapshot, strict=False)
    except msgspec.ValidationError as error:
        cause = shown(str(error).replace("`$.", "`").replace(" - at ", " at "), 300)[1:-1]
        raise Refusal(f"it is not a valid snapshot: {cause[0].lower()}{cause[1:]}.") from None
    if not _TOKEN.fullmatch(snapshot.token):
        raise Refusal(f"token {shown(snapshot.token)} must be 8 to 128 letters, digits, dots, hyphens or underscores.")
    for check in (snapshot.created, snapshot.resumed, snapshot.park_fields):
        check()
    return snapshot, remarks


def write(snapshot: Snapshot) -> str:
    text = json.dumps(msgspec.to_builtins(snapshot), indent=2, ensure_ascii=False)
    return text.encode(errors="replace").decode() + "\n"


def _parse(text: str, note: str = "") -> Any:
    text = text.lstrip("\ufeff").rstrip("\0\x1a \t\r\n")
    if fenced := re.fullmatch(r"\s*```\w*(.*)```", text, re.DOTALL):  # pasted from a chat
        text = fenced[1].rstrip()
    if not text:
        raise Refusal("it is empty.")
    try:
        document = jsonc.read(text)
        codec.check_depth(document)
        # An escape can spell half of a surrogate pair, which no provider or terminal takes.
        return json.loads(json.dumps(document, ensure_ascii=False, allow_nan=False).encode(errors="replace"))
    except json.JSONDecodeError as error:
        cut = error.pos >= len(text) or error.msg.startswith("Unterminated")
        cause = "it ends too soon" if cut else error.msg.removesuffix(" at").lower()
        raise Refusal(f"it is not valid JSON: {cause} at line {error.lineno}, column {error.colno}.{note}") from None
    except RecursionError:
        raise codec.too_deep() from None
    except ValueError:
        raise Refusal("it holds a number that is infinite, too long or not a number.") from None


def _tidy(value: Any, kind: type[Struct]) -> Any:
    """As in Go, null is the same as absent, and a field's name may be in any letter case."""
    if not isinstance(value, dict):
        return value
    names = {fold(name): name for name in kind.__struct_fields__}
    fields = {names.get(fold(name), name): item for name, item in value.items() if item is not None}
    words = {name: fields[name].strip().lower() for name in ("role", "mode") if isinstance(fields.get(name), str)}
    return fields | words


def _tidy_each(parent: Any, name: str, kind: type[Struct]) -> list[Any]:
    if not isinstance(parent, dict) or not isinstance(parent.get(name), list):
        return []
    parent[name] = items = [_tidy(item, kind) for item in parent[name]]
    return items


def _time(text: str, field: str) -> float | None:
    """None for Go's zero time."""
    if not text or text.startswith("0001-01-01"):
        return None
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        moment = None
    if not moment or not moment.tzinfo or not 1970 < moment.year < 3000:
        raise Refusal(f"{field} {shown(text)} is not a time with a zone. Write it like 2027-01-31T15:04:05Z.")
    return moment.astimezone(UTC).timestamp()


def _required_time(text: str, field: str) -> float:
    if (at := _time(text, field)) is None:
        raise Refusal(f"{field} is not set. Give a time like 2027-01-31T15:04:05Z.")
    return at


def _seconds(value: float | str, field: str) -> float:
    if isinstance(value, str):
        try:
            value = float(value or 0)
        except ValueError:
            return parse_duration(value, field)
    if not 0 <= value < 2**63:
        raise Refusal(f"{field} is {shown(value)}. Give a positive number of nanoseconds.")
    return value / NANOSECONDS
