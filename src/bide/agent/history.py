"""Reads a journal: where the conversation stands, and what it has spent."""

from collections.abc import Iterator
from typing import NamedTuple

from bide.core.errors import fold
from bide.core.journal import Answered, Call, Compacted, Entry, Parked, Replied, Said, Started, Woke, Writing


class OpenCall(NamedTuple):
    """The first call that has no answer."""

    call: Call
    place: str  # its position in the journal, which names it for good
    later: int  # how many calls of the same reply follow it
    started: bool
    parked: Parked | None


def open_call(entries: list[Entry]) -> OpenCall | None:
    answered = 0
    for seq in reversed(range(len(entries))):
        entry = entries[seq]
        answered += isinstance(entry, Answered)
        if isinstance(entry, Replied):
            if answered >= len(entry.calls):
                return None
            last = entries[-1]
            parked = last if isinstance(last, Parked) else None
            started = isinstance(last, Started | Writing)
            later = len(entry.calls) - answered - 1
            return OpenCall(entry.calls[answered], f"{seq}.{answered}", later, started, parked)
    return None


def turns_used(entries: list[Entry]) -> int:
    """Replies since the user spoke or the agent was last woken from a park or from idleness."""
    turns = 0
    for entry in reversed(entries):
        if isinstance(entry, Said | Parked) or (isinstance(entry, Replied) and not entry.calls):
            break
        turns += isinstance(entry, Replied)
    return turns


def tokens_used(entries: list[Entry]) -> int:
    """Since the user spoke."""
    tokens = 0
    for entry in reversed(entries):
        if isinstance(entry, Said):
            break
        if isinstance(entry, Replied | Compacted):
            tokens += entry.usage.input + entry.usage.output
    return tokens


def parks_in_a_row(entries: list[Entry]) -> int:
    """Parks since the user spoke, or since a call of another tool really ran."""
    parks, ran = 0, {seq for seq, call, answer in exchanges(entries) if _ran(call, answer)}
    for seq, entry in reversed(list(enumerate(entries))):
        if isinstance(entry, Said) or seq in ran:
            break
        parks += isinstance(entry, Parked)
    return parks


def awaits_reply(entries: list[Entry]) -> bool:
    return bool(entries) and isinstance(entries[-1], Said | Woke | Answered | Compacted)


def exchanges(entries: list[Entry]) -> Iterator[tuple[int, Call, Answered]]:
    """Each answer, with its position and its call."""
    calls: Iterator[Call] = iter(())
    for seq, entry in enumerate(entries):
        if isinstance(entry, Replied):
            calls = iter(entry.calls)
        elif isinstance(entry, Answered):
            yield seq, next(calls), entry


def tool_name(call: Call) -> str:
    return fold(call.name).removeprefix("@")


def _ran(call: Call, answer: Answered) -> bool:
    return answer.status not in ("", "refused") and tool_name(call) != "park"
