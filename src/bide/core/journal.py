"""The entries of a conversation's journal. Each is written before the step that follows it."""

from typing import Any

from msgspec import Struct


class _Entry(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    pass


class Said(_Entry, frozen=True, tag="said"):
    """The user spoke."""

    text: str


class Woke(_Entry, frozen=True, tag="woke"):
    """An event arrived, other than the end of the park that the conversation was waiting in."""

    text: str


class Call(Struct, frozen=True):
    id: str
    name: str
    args: Any  # as the model sent them: an object, or text that may not even be JSON


class Replied(_Entry, frozen=True, tag="replied", kw_only=True):
    """The model spoke. `text` and `calls` are enough to go on with if `message` can no longer be loaded."""

    text: str = ""
    calls: tuple[Call, ...] = ()
    message: dict[str, Any] | None = None  # in the library's own form, which keeps thinking and signatures
    library: str = ""  # the version of the library that wrote `message`


class Started(_Entry, frozen=True, tag="started"):
    """The first call that has no answer is about to be made."""


class Parked(_Entry, frozen=True, tag="parked"):
    """That call parked. Its answer will be the wake."""

    token: str
    text: str


class Answered(_Entry, frozen=True, tag="answered"):
    """The answer to the first call that had none."""

    text: str


Entry = Said | Woke | Replied | Started | Parked | Answered
