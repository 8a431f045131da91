"""Keeps a long conversation within the model's context window. The journal itself loses nothing."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bide.agent import history, wording
from bide.agent.failures import ModelFailure, Overflow
from bide.client.aio import AsyncClient
from bide.core.journal import Answered, Compacted, Entry, Replied, Said, Usage, Woke
from bide.core.notes import note_lines
from bide.core.wakes import event, split_events, unmarked

if TYPE_CHECKING:
    from bide.agent.model import Model

USUAL_WINDOW = 128_000  # for a model that the library does not know. If it has less, an overflow will say so.
_FULL = 0.8
_CHARS_A_TOKEN = 3  # on the safe side for code and logs
_LISTED = 50


def sent(entries: list[Entry]) -> list[Entry]:
    """What the model is sent."""
    if not (last := _latest(entries)):
        return entries
    return [*(entries[seq] for seq in last.kept), Woke(event(last.text)), *entries[last.upto :]]


def tokens(entries: list[Entry]) -> int:
    """Of the next request: the provider's last count, and an estimate of what has come since."""
    for seq in reversed(range(len(entries))):
        if isinstance(entry := entries[seq], Compacted):
            break
        if isinstance(entry, Replied) and entry.usage.input:
            return entry.usage.input + entry.usage.output + _size(entries[seq + 1 :]) // _CHARS_A_TOKEN
    return _size(sent(entries)) // _CHARS_A_TOKEN


def cut_if_full(entries: list[Entry], window: int) -> int | None:
    """Where to cut, if the window is nearly full and a summary would free a good part of it."""
    if tokens(entries) < _FULL * window or isinstance(entries[-1], Compacted):
        return None
    upto = _cut(entries, window * _CHARS_A_TOKEN // 5)
    if not upto or _size(entries[_start(entries) : upto]) < window * _CHARS_A_TOKEN // 5:
        return None
    return upto


def cut_after_overflow(entries: list[Entry]) -> int | None:
    """Most of it at first, then all of it. None when there is nothing more to give up."""
    if isinstance(entries[-1], Compacted):
        return len(entries) if _size(entries[_start(entries) :]) else None
    return _cut(entries, _size(sent(entries)) // 4)


async def compact(
    entries: list[Entry], upto: int, window: int, model: "Model", client: AsyncClient, focus: str = ""
) -> Compacted:
    room = min(window * _CHARS_A_TOKEN, max(_size(sent(entries)), 8000))
    last = _latest(entries)
    older = [*([Woke(last.text)] if last else []), *entries[_start(entries) : upto]]
    summary, usage = await _summarise(older, room // 2, model, focus)
    text = wording.compacted(summary, await _live(client))
    return Compacted(text, upto, _own_words(entries, upto, room // 6), usage)


def _latest(entries: list[Entry]) -> Compacted | None:
    return next((entry for entry in reversed(entries) if isinstance(entry, Compacted)), None)


def _start(entries: list[Entry]) -> int:
    return last.upto if (last := _latest(entries)) else 0


def _cut(entries: list[Entry], tail_chars: int) -> int | None:
    """The earliest place with no call open that leaves no more than this after it."""
    start, size = _start(entries), 0
    upto = len(entries) - isinstance(entries[-1], Said)  # the message that awaits a reply stays whole
    for seq in reversed(range(start + 1, len(entries))):
        if (size := size + _size([entries[seq]])) > tail_chars:
            break
        # Every call has its answer before any of these is written.
        upto = seq if isinstance(entries[seq], Said | Woke | Replied) else upto
    # A lone message that is too long is the user's to shorten.
    return upto if upto > start and any(isinstance(entry, Said | Woke | Replied) for entry in entries[1:]) else None


def _own_words(entries: list[Entry], upto: int, room: int) -> tuple[int, ...]:
    """The user's messages that stay word for word: the latest, the first, and as many more as fit."""
    said = [seq for seq in range(upto) if isinstance(entries[seq], Said)]
    kept = []
    for seq in dict.fromkeys([*said[-1:], *said[:1], *reversed(said)]):
        if (size := _size([entries[seq]])) <= room:
            room -= size
            kept.append(seq)
    return tuple(sorted(kept))


async def _summarise(entries: list[Entry], room: int, model: "Model", focus: str) -> tuple[str, Usage]:
    for attempt in range(3):
        try:
            request = [Said(wording.summary_request(_transcript(entries, room >> attempt), focus))]
            reply = await model.reply(wording.SUMMARISER, request, [], lambda _: None)
        except Overflow:
            continue
        except ModelFailure as failure:
            if failure.transient:
                raise
            break
        if reply.text:
            return _clip(reply.text, room // 3), reply.usage
        break
    return f"No summary could be made. These are extracts:\n{_transcript(entries, room // 6)}", Usage()


def _transcript(entries: list[Entry], room: int) -> str:
    answers = {seq: call for seq, call, _ in history.exchanges(entries)}
    pieces = []
    for seq, entry in enumerate(entries):
        if isinstance(entry, Said):
            words, *attached = split_events(entry.text)
            pieces += [("USER", words), *(("EVENT", text) for text in attached)]
        elif isinstance(entry, Woke):
            pieces.append(("EVENT", unmarked(entry.text)))
        elif isinstance(entry, Replied):
            calls = [f"calls {call.name} {call.args}" for call in entry.calls]
            pieces.append(("AGENT", "\n".join(filter(None, (entry.text, *calls)))))
        elif isinstance(entry, Answered):
            pieces.append((f"RESULT of {answers[seq].name}", unmarked(entry.text)))
    # The longest pieces give way first. Output is indented, so that it cannot pose as a speaker.
    most = room
    while most > 200 and sum(min(len(text), most) + 20 for _, text in pieces) > room:
        most = most * 3 // 4
    return _clip("\n".join(f"{who}: " + _clip(text, most).replace("\n", "\n  ") for who, text in pieces), room)


async def _live(client: AsyncClient) -> list[str]:
    """From the daemon, so that it does not rest on the summary's having kept it."""
    sessions = (await client.tool("process", {"action": "list"}))["details"].get("sessions", [])
    parks = (await client.tool("park", {"mode": "list"}))["details"].get("parks", [])
    running = [session for session in sessions if session["status"] == "running"]
    ended = [session for session in sessions if session["status"] != "running"][:_LISTED]
    lines = [f"Session {s['sessionId']} ({s['status']}): {_line(s['command'])}" for s in (*running, *ended)]
    lines += [f"Park {p['token']} (waiting): {_line(p['summary'])}" for p in parks if not p["endedAt"]]
    notes = [
        (author, _line(text, 2000))
        for park in sorted(parks, key=lambda park: park["createdAt"])
        for author, text in zip(park["noteAuthors"], park["notes"], strict=True)
    ]
    return note_lines(notes[-_LISTED:]) + lines


def _size(entries: Sequence[Entry]) -> int:
    size = sum(len(entry.text) + 20 for entry in entries if isinstance(entry, Said | Woke | Replied | Answered))
    return size + sum(len(str(call.args)) for entry in entries if isinstance(entry, Replied) for call in entry.calls)


def _clip(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}[…]{text[len(text) - most // 2 :]}"


def _line(text: str, most: int = 200) -> str:
    return _clip(" ".join(text.split()), most)
