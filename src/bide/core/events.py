"""The events of a repeating park that no wake has reported yet. However many come, they take little room."""

from collections.abc import Callable, Sequence

from msgspec import Struct

_FIRST, _LAST = 5, 15
_CHARS = 4000  # for each of the two ends


class Events(Struct, omit_defaults=True):
    count: int = 0
    first: list[str] = []
    last: list[str] = []  # those between the two lists are only counted

    @property
    def left_out(self) -> int:
        return self.count - len(self.first) - len(self.last)

    def add(self, texts: Sequence[str], show: Callable[[str], str] = str) -> None:
        """`show` is applied only to those that are kept."""
        for text in texts[:_FIRST]:
            self._keep(show(text))
        rest = texts[_FIRST:]
        self.skip(max(len(rest) - _LAST, 0))
        for text in rest[-_LAST:]:
            self._keep(show(text))

    def skip(self, count: int) -> None:
        """Count events without keeping them. Later ones must follow."""
        if count:
            self.count += count
            self.last = []

    def merge(self, later: "Events", prefix: str = "") -> None:
        self.add([prefix + text for text in later.first])
        self.skip(later.left_out)
        self.add([prefix + text for text in later.last])

    def lines(self) -> list[str]:
        gap = [f"[… {self.left_out:,} more …]"] if self.left_out else []
        return [*self.first, *gap, *self.last]

    def _keep(self, text: str) -> None:
        if self.count == len(self.first) < _FIRST and sum(map(len, self.first)) < _CHARS:
            self.first.append(text)
        else:
            self.last.append(text)
            while len(self.last) > _LAST or sum(map(len, self.last[1:])) > _CHARS:
                del self.last[0]
        self.count += 1
