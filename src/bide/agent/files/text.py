"""A file's bytes as text, and changes to that text which leave the rest of its bytes as they were."""

import codecs
import difflib
import hashlib
import re
from dataclasses import dataclass
from itertools import islice
from typing import Self

from charset_normalizer.utils import any_specified_encoding

from bide.core.encoding import UNICODE, decode
from bide.core.errors import Refusal, shown
from bide.secrets.masking import MASK, Masker, spans

_STRAY = re.compile("[\udc80-\udcff]")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_UNKNOWN = "\ufffd"
_DIFF_CHARS = 1 << 20
_COMPARED_LINES = 20_000  # difflib can take quadratic time


@dataclass(frozen=True)
class Text:
    text: str  # with the file's own line ends
    encoding: str = "utf-8"
    mark: bytes = b""

    @classmethod
    def of(cls, data: bytes) -> Self | None:
        """None if it is binary. Whatever is returned encodes to the very same bytes."""
        lenient = data.decode("utf-8-sig", "surrogateescape")
        strays = len(_STRAY.findall(lenient))
        marked = data.startswith(codecs.BOM_UTF8)
        if strays and "\0" not in lenient and (marked or len(_NOT_ASCII.findall(lenient)) >= 2 * strays):
            return cls(lenient, "utf-8", codecs.BOM_UTF8 if marked else b"")  # UTF-8 with a few damaged bytes
        declared = any_specified_encoding(data, search_zone=300)
        found = decode(data, [*UNICODE, *filter(None, [declared]), "cp1252", "latin_1"])
        if not found or "\0" in found.text or found.mark + found.text.encode(found.encoding, "replace") != data:
            return None
        return cls(*found)

    def encode(self, text: str) -> bytes:
        try:
            return self.mark + text.encode(self.encoding, "surrogateescape" if self.encoding == "utf-8" else "strict")
        except UnicodeEncodeError as error:
            raise Refusal(
                f"the file is in {self.encoding}, which cannot hold {shown(text[error.start])}. "
                "Leave that character out, or convert the file first."
            ) from None

    @property
    def line_end(self) -> str:
        """The commonest."""
        if "\n" not in self.text:
            return "\r" if "\r" in self.text else "\n"
        return "\r\n" if 2 * self.text.count("\r\n") > self.text.count("\n") else "\n"

    def describe(self) -> str:
        """What is unusual about it, if anything."""
        ends = {"\r\n": "CRLF", "\r": "CR"}.get(self.line_end, "")
        return ", ".join(filter(None, (self.encoding * (self.encoding != "utf-8"), "BOM" * bool(self.mark), ends)))

    def lines(self, masker: Masker) -> list[str]:
        """As the model may see them."""
        text = _STRAY.sub(_UNKNOWN, masker.text(self.text))
        lines = text.split("\r") if self.line_end == "\r" else text.replace("\r\n", "\n").split("\n")
        return lines if lines[-1] else lines[:-1]

    def replaced(self, content: str, masker: Masker) -> str:
        """The whole text, with this file's line ends."""
        if MASK in content and spans(self.text, masker.forms):
            raise Refusal(
                f"the file holds a secret that you are shown as {MASK}, and this would write over it. "
                "Use patch, on the text around it."
            )
        if _UNKNOWN in content and _STRAY.search(self.text):
            raise Refusal(
                f"the file holds bytes that you are shown as {_UNKNOWN}, and this would lose them. Use patch."
            )
        content = content.removeprefix("\ufeff") if self.mark else content
        if "\n" not in self.text and "\r" not in self.text:
            return content
        end = self.line_end
        # In a file of mixed line ends, a line that is still there keeps its own.
        own = dict(re.findall(r"([^\n]*?)(\r?\n)", self.text)) if "\r\n" in self.text else {}
        *lines, last = re.split(r"\r?\n", content)
        return "".join(line + own.get(line, end) for line in lines) + last

    def patched(self, old: str, new: str, masker: Masker, *, every: bool) -> tuple[str, int]:
        """The text, and how many places were changed."""
        if not old:
            raise Refusal("old is empty. Give the text to replace, or use write to create a file.")
        end = self.line_end
        breaks = "\r" if end == "\r" else r"(?:\r\n|(?<!\r)\n)"
        pattern = breaks.join(map(re.escape, re.split(r"\r?\n", old)))
        # Part of a secret never matches, or its value could be found out letter by letter.
        secrets = spans(self.text, masker.forms)
        places: list[tuple[int, int]] = []
        for found in re.finditer(f"({pattern})" if every else f"(?=({pattern}))", self.text):
            start, stop = found.span(1)
            if not any(a < start < b or a < stop < b for a, b in secrets):
                places.append((start, stop))
                if not every and len(places) > 20:
                    break
        if not places:
            raise Refusal(f"old does not occur in the file, so nothing was changed. {self._hint(old, masker)}")
        if len(places) > 1 and not every:
            numbers = ", ".join(str(self.text.count(end[-1], 0, start) + 1) for start, _ in places[:20])
            raise Refusal(
                f"old occurs more than once (lines {numbers}), so nothing was changed. "
                "Add text from around the one that you mean, or set all."
            )
        pieces, at = [], 0
        for start, stop in places:
            local = re.compile(r"\r?\n").search(self.text, start)
            pieces += [self.text[at:start], (local[0] if local else end).join(re.split(r"\r?\n", new))]
            at = stop
        return "".join([*pieces, self.text[at:]]), len(places)

    def _hint(self, old: str, masker: Masker) -> str:
        lines = self.lines(masker)
        if (MASK in old or _UNKNOWN in old) and old.replace("\r\n", "\n") in "\n".join([*lines, ""]):
            return f"{MASK} and {_UNKNOWN} stand for what you cannot be shown. Patch the text around them."
        wanted, bare = [line.split() for line in old.strip().split("\n")], [line.split() for line in lines]
        for number, words in enumerate(bare):
            if words == wanted[0] and bare[number : number + len(wanted)] == wanted:
                return f"The text at line {number + 1} differs from it only in white space."
        return "Read the file, and copy the text exactly."


def diff(before: str, after: str, name: str, *, created: bool) -> str:
    """A unified diff."""
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", _STRAY.sub(_UNKNOWN, text)) for text in (before, after))
    shortest = min(len(old), len(new))
    head = next((n for n in range(shortest) if old[n] != new[n]), shortest)
    tail = next((n for n in range(shortest - head) if old[-1 - n] != new[-1 - n]), shortest - head)
    head, tail = max(head - 3, 0), max(tail - 3, 0)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if max(len(old), len(new)) > _COMPARED_LINES:
        body = [f"@@ -1,{len(old)} +1,{len(new)} @@\n", *(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    else:
        body = list(islice(difflib.unified_diff(old, new), 2, None))
    lines = [f"--- {'/dev/null' if created else name}", f"+++ {name}"]
    for line in body:
        if line.startswith("@@"):
            line = re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + head), line)
        lines += [re.sub(r"\r?\n\Z", "", line), *([] if line.endswith("\n") else ["\\ No newline at end of file"])]
    text = "\n".join(lines) + "\n"
    if len(text) > _DIFF_CHARS:  # the digest keeps an approval tied to the whole change
        digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()
        return f"{text[:_DIFF_CHARS]}\n[… {len(text) - _DIFF_CHARS:,} more characters left out, sha256 {digest} …]\n"
    return text
