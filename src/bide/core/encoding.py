"""Turns a file's bytes into text. A command's output is always read as UTF-8, and does not come here."""

import codecs
from collections.abc import Sequence
from typing import NamedTuple

UNICODE = ("utf_8", "utf_16", "utf_32")  # the last two only after a byte-order mark


class Decoded(NamedTuple):
    text: str
    encoding: str  # with its byte order, so that the text encodes to the bytes after the mark
    mark: bytes


def decode(data: bytes, preferred: Sequence[str], guessed: Sequence[str] = ()) -> Decoded | None:
    """Read the bytes in the first of `preferred` that fits them, or else in the likeliest of `guessed`.

    None means that none fits, or that the file is binary. The library's own ranking is kept for `guessed`, since on a
    short or unusual text it can put another encoding above valid UTF-8.
    """
    from charset_normalizer import from_bytes

    order = [*preferred, *guessed]
    matches = from_bytes(data, cp_isolation=order, preemptive_behaviour=False, threshold=1e9, steps=1, chunk_size=64)
    fitting = [match for match in matches if "\0" not in str(match).rstrip("\0")]
    if not fitting:
        return None
    best = min(fitting, key=lambda match: min(order.index(match.encoding), len(preferred)))
    name = best.encoding.replace("utf_", "utf-")
    if best.bom and name != "utf-8":
        name += "-le" if data.startswith(codecs.BOM_UTF16_LE) else "-be"
    mark = "\ufeff".encode(name) if best.bom else b""
    return Decoded(str(best).removeprefix("\ufeff"), name, mark)
