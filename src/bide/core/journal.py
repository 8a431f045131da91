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


class Usage(Struct, frozen=True, omit_defaults=True):
    """Tokens, as the provider counts them."""

    input: int = 0
    output: int = 0
    cached: int = 0  # the part of `input` that was read from the provider's cache

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(self.input + other.input, self.output + other.output, self.cached + other.cached)


class Replied(_Entry, frozen=True, tag="replied", kw_only=True):
    """The model spoke. `text` and `calls` are enough to go on with if `message` can no longer be loaded."""

    text: str = ""
    calls: tuple[Call, ...] = ()
    message: dict[str, Any] | None = None  # in the library's own form, which keeps thinking and signatures
    library: str = ""  # the version of the library that wrote `message`
    cut_short: bool = False
    usage: Usage = Usage()


class Started(_Entry, frozen=True, tag="started"):
    """The first call that has no answer is about to be made."""


class Writing(_Entry, frozen=True, tag="writing"):
    """That call is about to replace a file. After a crash, the file's SHA-256 tells whether it did."""

    path: str
    before: str | None
    after: str
    text: str  # the answer, if it did and the call has no more files to write


class Parked(_Entry, frozen=True, tag="parked"):
    """That call parked, and its answer will be the wake. With no call open, bide itself parked the conversation."""

    token: str
    text: str


class Image(Struct, frozen=True):
    media_type: str
    data: str  # base64


class Answered(_Entry, frozen=True, tag="answered"):
    """The answer to the first call that had none."""

    text: str
    status: str = ""  # the result's own, or "refused". A call that was never made, or that parked, has none.
    diff: str = ""  # of the file that it changed. It is for people, and the model is not sent it.

    image: Image | None = None  # that it read


class Compacted(_Entry, frozen=True, tag="compacted"):
    """From here on the model is sent `text` in place of the first `upto` entries."""

    text: str
    upto: int
    kept: tuple[int, ...] = ()  # the user's messages among them that are still sent
    usage: Usage = Usage()


Entry = Said | Woke | Replied | Started | Writing | Parked | Answered | Compacted
