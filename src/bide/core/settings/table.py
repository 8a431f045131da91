"""What settings are declared with."""

from typing import Annotated

from msgspec import Meta, Struct

_MOST = 2**53  # what JSON and a float both hold exactly

Text = Annotated[str, Meta(pattern=r"^[^\x00]+$")]
Texts = tuple[Text, ...]
Count = Annotated[int, Meta(ge=0, le=_MOST)]
Positive = Annotated[int, Meta(ge=1, le=_MOST)]
Seconds = Annotated[float, Meta(ge=0, le=_MOST)]


def key(description: str, *, variable: str = "", alias: str = "", clamp: tuple[int, int] | None = None) -> Meta:
    """Describe a key. Its `variable` is read as BIDE_…, then OPENCLAW_…, when the file leaves it unset."""
    return Meta(description=description, extra={"variable": variable, "alias": alias, "clamp": clamp})


class Table(Struct, frozen=True, kw_only=True, rename="camel"):
    """A table of the settings file."""
