"""The notes that are added to a park. Each is shown with who wrote it, since a model heeds only the user's."""

from collections.abc import Iterable

from bide.core.caller import Caller
from bide.core.states import Author

_HEEDED = "Note added while parked:"
_HEADINGS: dict[Author, str] = {"user": "From the user:", "program": "From a program of the user's:"}
_OTHERS: dict[Author, str] = {"model": "the model", "command": "a command that bide ran"}


def author_of(caller: Caller) -> Author:
    """Of a note that comes through the tool."""
    if caller.actor in ("agent", "mcp"):
        return "model"
    if caller.place.is_bides_command:
        return "command"
    return "user" if caller.actor == "person" else "program"


def indented(text: str) -> str:
    """So that none of its later lines can pass for one of the user's notes."""
    return "\n  ".join(text.splitlines())


def signed(author: Author, text: str) -> str:
    """The user's own words stay as they are."""
    return f"Note from {_OTHERS[author]}, not from the user: {indented(text)}" if author in _OTHERS else text


def note_lines(notes: Iterable[tuple[Author, str]]) -> list[str]:
    """For a model."""
    lines, previous = [], None
    for author, text in notes:
        if author != previous and author in _HEADINGS:
            lines.append(_HEADINGS[author])
        lines.append(signed(author, text) if author in _OTHERS else f"{_HEEDED} {text}")
        previous = author
    return lines
