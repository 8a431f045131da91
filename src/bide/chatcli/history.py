"""Turns a snapshot's history into a journal, and back."""

import html
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from bide.chatcli.snapshot import Message, Snapshot, SnapshotCall
from bide.core import codec
from bide.core.errors import Refusal
from bide.core.journal import Answered, Call, Entry, Replied, Said, Started, Woke
from bide.core.wakes import event, unmarked

OTHER_TOOLS = (
    "This conversation began in ChatCLI and goes on in bide. Call only the tools that you are offered now, "
    "in the way that you are now told to."
)
NO_RESULT = "No result of this call was recorded. It may or may not have run."
_SHARED_RESULT = "Its result is part of that of the first call in this reply."
_NOT_RUN = "Not run: it came after a park in the same reply."
_OWN_TOOLS = ("exec", "process", "park")

# Models leave apostrophes unescaped inside args='…', so only the end of the tag ends the value.
_TAG = re.compile(
    r"""<tool_call\s+name=["']([^"'<>]{1,100})["']\s+args=(["'])((?:(?!<tool_call\s).)*?)\2\s*(?:/>|>\s*</tool_call>)""",
    re.DOTALL,
)
_TEXT_RESULT = re.compile(r"<tool_output>|\AResult of @")


@dataclass
class _Call:
    id: str
    name: str
    args: dict[str, Any]
    result: str | None = None
    skipped: bool = False


@dataclass
class _Reply:
    text: str
    calls: list[_Call] = field(default_factory=list)
    tagged: bool = False  # its calls were text, so their results come as one message from "the user"


def to_journal(snapshot: Snapshot) -> list[Entry]:
    """A journal that ends at the start of the park's call, with every earlier call answered."""
    turns = list(_turns(snapshot))
    if not turns:
        return []
    if not isinstance(last := turns[-1], _Reply) or not (park := _open_park(last, snapshot.pending_tool_call_id)):
        args = snapshot.park_fields()
        args.pop("headers", None)
        park = _Call("", "park", args)
        turns.append(last := _Reply("", [park]))
    # Answers go by position, and what follows the park is held back. So a later call that did run moves up.
    later = last.calls[next(i for i, call in enumerate(last.calls) if call is park) + 1 :]
    held = [call for call in later if call.result is None or call.skipped]
    answered = [call for call in last.calls if not any(call is other for other in (park, *held))]
    last.calls = [*answered, park, *held]

    entries: list[Entry] = []
    ids: set[str] = set()
    for turn in turns:
        if isinstance(turn, _Reply):
            calls = tuple(Call(_fresh_id(call.id, ids), call.name, call.args) for call in turn.calls)
            entries.append(Replied(text=turn.text, calls=calls))
            done = answered if turn is last else turn.calls
            entries += [Answered(NO_RESULT if call.result is None else call.result) for call in done]
        else:
            entries.append(turn)
    notice = event(OTHER_TOOLS)
    replies = [turn for turn in turns if isinstance(turn, _Reply)]
    foreign = any(reply.tagged or call.name not in _OWN_TOOLS for reply in replies for call in reply.calls)
    if foreign and Woke(notice) not in entries:
        entries.insert(0, Woke(notice))
    return [*entries, Started()]


def from_journal(entries: list[Entry]) -> tuple[list[Message], str]:
    """The history of a parked conversation, and the id of the park's call, which alone has no result."""
    messages: list[Message] = []
    waiting: list[Call] = []
    for entry in entries:
        match entry:
            case Said() | Woke():
                messages.append(Message(role="user", content=entry.text))
            case Replied() if entry.text or entry.calls:
                waiting = list(entry.calls)
                calls = [
                    SnapshotCall(id=c.id, type="function", name=c.name, arguments=_object(c.args)) for c in waiting
                ]
                messages.append(Message(role="assistant", content=entry.text, tool_calls=calls))
            case Answered():
                messages.append(Message(role="tool", content=entry.text, tool_call_id=waiting.pop(0).id))
    if not waiting:
        raise Refusal("the agent is not waiting in a park call of its own, which ChatCLI's format needs.")
    park, *held = waiting
    messages += [
        Message(role="tool", content=_NOT_RUN, tool_call_id=call.id, is_error=True, error_code="not_executed")
        for call in held
    ]
    return messages, park.id


def _turns(snapshot: Snapshot) -> Iterator[Said | Woke | _Reply]:
    """A reply is yielded before its results have been filled in."""
    history = snapshot.history or []
    if snapshot.additional_context.strip():
        yield Woke(event(f"Context given with the task:\n{snapshot.additional_context}"))
    if snapshot.original_query.strip() and not any(message.role == "user" for message in history):
        yield Said(snapshot.original_query)
    reply: _Reply | None = None
    begun = False
    for message in history:
        text = message.content or ""
        if message.role == "assistant":
            reply = _reply(message)
            if reply.text or reply.calls:
                yield reply
        elif message.role == "user" and unmarked(text) != text:  # it comes from bide's own export
            yield Woke(text)
        elif message.role == "tool" or (message.role == "user" and _TEXT_RESULT.search(text) and reply):
            if not (reply and _answer(reply, message)):
                yield Woke(event(f"A tool's output:\n{text}"))
        elif message.role == "user" and text.strip():
            yield Said(text)
        elif begun and text.strip():  # the opening system prompt is left out: it teaches tools that bide lacks
            yield Woke(event(text))
        begun |= message.role != "system"


def _reply(message: Message) -> _Reply:
    text = (message.content or "").strip()
    if message.tool_calls:
        return _Reply(text, [_Call(c.id, _name(c.name), _object(c.arguments)) for c in message.tool_calls])
    calls = [_Call("", _name(name), _object(args)) for name, _, args in _TAG.findall(text)]
    return _Reply(_TAG.sub("", text).strip(), calls, tagged=True)


def _answer(reply: _Reply, message: Message) -> bool:
    """Give a result to the call that it belongs to. Returns whether there was one."""
    unanswered = [call for call in reply.calls if call.result is None]
    if not reply.tagged:
        unanswered = [call for call in unanswered if message.role == "tool" and call.id == message.tool_call_id][:1]
    for position, call in enumerate(unanswered):
        if position and call.name == "park":
            break
        call.result = _SHARED_RESULT if position else message.content or ""
        call.skipped = message.error_code == "not_executed"
        if call.name == "park":
            break
    return bool(unanswered)


def _open_park(reply: _Reply, call_id: str) -> _Call | None:
    unanswered = [call for call in reply.calls if call.result is None]
    named = [call for call in unanswered if call_id and call.id == call_id]
    return next(iter(named or [call for call in unanswered if call.name == "park"]), None)


def _name(name: str) -> str:
    """One that every provider accepts."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name.removeprefix("@"))[:64] or "tool"


def _fresh_id(wanted: str, taken: set[str]) -> str:
    """Providers refuse a call's id if it is repeated, long, or has unusual characters."""
    number = len(taken)
    while wanted in taken or not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", wanted):
        number += 1
        wanted = f"call_imported_{number}"
    taken.add(wanted)
    return wanted


def _object(args: Any) -> dict[str, Any]:
    """A call's arguments must be an object, though a model may have written anything."""
    for text in (args, html.unescape(args), args.replace('\\"', '"')) if isinstance(args, str) else ():
        try:
            parsed = json.loads(text, strict=False)
            codec.check_depth(parsed)
            json.dumps(parsed, ensure_ascii=False, allow_nan=False).encode()
        except (ValueError, RecursionError, Refusal):
            continue
        args = parsed
        break
    return args if isinstance(args, dict) else {} if args in (None, "") else {"args": args}
