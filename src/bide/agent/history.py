"""Reads a journal: where the conversation stands, and what it has spent."""

from typing import NamedTuple

from bide.core.journal import Answered, Call, Entry, Parked, Replied, Said, Started, Woke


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
            later = len(entry.calls) - answered - 1
            return OpenCall(entry.calls[answered], f"{seq}.{answered}", later, isinstance(last, Started), parked)
    return None


def turns_used(entries: list[Entry]) -> int:
    """Replies since the user spoke or the agent was last woken from a park or from idleness."""
    turns = 0
    for entry in reversed(entries):
        if isinstance(entry, Said | Parked) or (isinstance(entry, Replied) and not entry.calls):
            break
        turns += isinstance(entry, Replied)
    return turns


def parks_in_a_row(entries: list[Entry]) -> int:
    """Parks with no other call, and no word from the user, in between."""
    parks = 0
    for entry in reversed(entries):
        if isinstance(entry, Said) or (isinstance(entry, Replied) and any(c.name != "park" for c in entry.calls)):
            break
        parks += isinstance(entry, Parked)
    return parks


def awaits_reply(entries: list[Entry]) -> bool:
    return bool(entries) and isinstance(entries[-1], Said | Woke | Answered)
