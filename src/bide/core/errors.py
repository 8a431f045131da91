"""Errors that are shown as one line, with no traceback."""

TYPE_CHECKING = False  # importing typing would slow every command
if TYPE_CHECKING:
    from typing import TypeVar

    T = TypeVar("T")

_MOST_CHOICES = 60


class BideError(Exception):
    """Something went wrong that a person can act on."""


class Refusal(BideError):
    """The caller asked for something that cannot be done. The message names the cause and the fix."""


class TemporaryRefusal(Refusal):
    """Something outside the work is broken for now, such as a settings file. Work under way waits for it to mend."""


class Unresponsive(TemporaryRefusal):
    """A path does not answer."""


class DaemonError(BideError):
    """The daemon could not be started or reached, or it broke while answering."""


def shown(value: object, limit: int = 80) -> str:
    """Quote a caller's value for a message: on one line, cut short, and with control characters spelt out."""
    try:
        text = value if isinstance(value, str) else repr(value)
    except ValueError:
        text = "a number too long to print"
    cut = text[:limit] + ("…" if len(text) > limit else "")
    escaped = "".join(char if char.isprintable() else repr(char)[1:-1] for char in cut)
    return f'"{escaped}"' if isinstance(value, str) else escaped


def suggestion(word: str, known: "list[str] | tuple[str, ...]") -> str:
    """Name the known word that is near a mistaken one, or else the choices, unless they are too many to read."""
    return _near(word, known) or (f"Use one of: {', '.join(known)}." if 0 < len(known) <= _MOST_CHOICES else "")


def _near(word: str, known: "list[str] | tuple[str, ...]") -> str:
    import difflib

    by_fold = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word[:200].lower(), by_fold, n=1, cutoff=0.7)
    return f'Did you mean "{by_fold[nearest[0]]}"?' if nearest else ""


def only_match(matches: "list[T]", what: str, prefix: str, listing: str) -> "T":
    """The one thing that a prefix names. `listing` says how to see them all."""
    if not matches or not prefix:
        raise Refusal(f"no {what} matches {shown(prefix)}. {listing}")
    if len(matches) > 1:
        raise Refusal(f"more than one {what} starts with {shown(prefix)}. Give more of it. {listing}")
    return matches[0]


def fold(name: str) -> str:
    """The same for snake_case, camelCase and kebab-case, in any letter case."""
    return name.strip().lower().replace("_", "").replace("-", "")


def choose(value: object, name: str, choices: "dict[str, str]") -> str:
    """Look a word up among `choices`, which maps each accepted spelling to its meaning."""
    folded = fold(value) if isinstance(value, str) else None
    for spelling, meaning in choices.items():
        if fold(spelling) == folded:
            return meaning
    known = list(dict.fromkeys(choices.values()))
    problem = "is required." if value is None else f"{shown(value)} is not known. {_near(str(value), known)}"
    raise Refusal(f"{name} {problem.rstrip()} Use one of: {', '.join(known)}.")
