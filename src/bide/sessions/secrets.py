"""A session's secrets: sealed in its row for as long as its log is kept, and masked as the log is read.

Masking raw bytes, before any text is cut or searched, is what keeps half of a value from slipping out.
"""

from contextlib import suppress

from bide.core.sessions import SessionRow
from bide.secrets.masking import MASK, Masker, spans
from bide.secrets.sealing import Sealer, SealError
from bide.sessions.rawlog import RawLog

_FRAGMENT = 4  # this much of a value counts as the value, where the rest is yet to come or was dropped


def keep(row: SessionRow, masker: Masker, sealer: Sealer) -> None:
    if masker:
        row.command, row.title = masker.text(row.command), row.title and masker.text(row.title)
        with suppress(SealError):  # with no key, commands still run, and the caller's own secrets are still masked
            row.secrets = sealer.seal(sorted(masker.values))


def recall(row: SessionRow, sealer: Sealer) -> Masker:
    with suppress(SealError):
        return Masker(sealer.unseal(row.secrets, list[str]) if row.secrets else ())
    return Masker()


def masked(log: RawLog, start: int, data: bytes, masker: Masker, growing_at: int | None) -> bytes:
    """The bytes that were read at `start`, masked and of the same length: the padding is NULs, which cleaning drops.

    `growing_at` is where the output ends for now, if more may follow.
    """
    if not masker or not data:
        return data
    needles, end = masker.raw_forms, start + len(data)
    reach = max(map(len, needles))
    last = end + reach if growing_at is None else min(end + reach, growing_at)
    first, last = next(span for span in [*log.spans(max(start - reach, 0), last), (start, end)] if span[1] >= end)
    around = log.read(first, start) + data + log.read(end, last)
    found = spans(around, needles)
    if last == growing_at or (log.gap and last == log.gap["start"]):
        found += [(len(around) - size, len(around)) for needle in needles if (size := _overlap(around, needle))]
    if log.gap and first == log.gap["end"]:
        found += [(0, size) for needle in needles if (size := _overlap(around[:reach][::-1], needle[::-1]))]
    if not found:
        return data
    result = bytearray(around)
    for at, stop in sorted(found, reverse=True):
        result[at:stop] = MASK.encode().ljust(stop - at, b"\0")
    return bytes(result[start - first : end - first])


def _overlap(data: bytes, needle: bytes) -> int:
    """The length of the longest beginning of the needle that the data ends with."""
    at = data.find(needle[:_FRAGMENT], max(len(data) - len(needle) + 1, 0))
    while at >= 0 and not needle.startswith(data[at:]):
        at = data.find(needle[:_FRAGMENT], at + 1)
    return len(data) - at if at >= 0 else 0
