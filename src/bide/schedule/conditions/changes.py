"""`changed`: the value that is compared from probe to probe, and the difference that a wake shows."""

import difflib
import hashlib
import json
import zlib
from typing import NamedTuple

from bide.core import matchers
from bide.core.errors import fold
from bide.core.jobs import Watch
from bide.core.matchers import Observation
from bide.schedule.conditions.matching import excerpt, refuse_cut_json
from bide.schedule.conditions.scanning import shown_line
from bide.secrets.masking import Masker

WHOLE = "true"
_DIFFED_LINES = 2000  # difflib takes quadratic time


class Change(NamedTuple):
    lead: str
    text: str


def plan_changed(given: str | None) -> str:
    """As it is stored: empty, `WHOLE` or a JMESPath."""
    text = (given or "").strip().removeprefix("json:").strip()
    if fold(text) in ("", "false", "0"):
        return ""
    if fold(text) in ("true", "1"):
        return WHOLE
    matchers.json_query(text, "changed")
    return text


def value_of(changed: str, seen: Observation) -> str | None:
    """None if the query does not fit. JSON is laid out a value to a line, and the order of keys counts for nothing."""
    if changed != WHOLE:
        refuse_cut_json(seen)
    try:
        value = json.loads(seen.body.removeprefix("\ufeff"))
        if changed != WHOLE:
            value = matchers.json_query(changed, "changed")(value)
        # With commas, the line before a new last item would differ too.
        return json.dumps(value, indent=1, separators=("", ": "), sort_keys=True, ensure_ascii=False)
    except (ValueError, TypeError, RecursionError):
        return seen.body if changed == WHOLE else None


def compare(watch: Watch, value: str, rest: str, masker: Masker) -> Change | None:
    """Makes the value the watch's baseline. `rest` is a digest of whatever else counts, and cannot be shown."""
    digest = hashlib.sha256((value + rest).encode(errors="replace")).hexdigest()
    if digest == watch.digest:
        return None
    before = zlib.decompress(watch.baseline).decode() if watch.digest else None
    after = masker.text(value).encode(errors="replace")
    watch.digest, watch.baseline = digest, zlib.compress(after)
    return None if before is None else _difference(before.splitlines(), after.decode().splitlines())


def _difference(old: list[str], new: list[str]) -> Change:
    if old == new:
        return Change("Changed: in a secret, in its line ends, or in a part that is too long or not text.", "")
    if len(old) <= 1 and len(new) <= 1:
        before, after = "".join(old) or "(nothing)", "".join(new) or "(nothing)"
        column = next((at for at, pair in enumerate(zip(before, after, strict=False)) if pair[0] != pair[1]), 0)
        return Change(f"Changed: {' → '.join(shown_line(text, Masker(), column) for text in (before, after))}", "")
    if len(old) + len(new) <= _DIFFED_LINES:
        lines = [line for line in list(difflib.unified_diff(old, new, lineterm="", n=1))[2:] if line[0] != "@"]
    else:
        was, now = set(old), set(new)
        lines = [f"-{line}" for line in old if line not in now] + [f"+{line}" for line in new if line not in was]
    added, removed = ([line[1:].strip() for line in lines if line[0] == sign] for sign in "+-")
    what = f"now has {' '.join(added[:50])}" if added else f"no longer has {' '.join(removed[:50])}"
    lead = shown_line(what, Masker()) if lines else "lines were moved or repeated"
    return Change(f"Changed: {excerpt(lead)}", excerpt("\n".join(lines)))
