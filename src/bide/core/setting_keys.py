"""Settings by their dotted names, as `bide config` takes them."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

import msgspec
from msgspec import inspect

from bide.core.arguments import BOOLEANS
from bide.core.errors import Refusal, fold, shown
from bide.core.settings import Settings
from bide.core.settings.table import Table
from bide.core.settings_file import Key, converted, keys_of, wanted
from bide.core.times import parse_duration

_UNITS = {"Sec": 1, "Ms": 1000}
_PASSWORD = re.compile(r"(?<=://)([^:/@]*:)[^/]*(?=@)|(\bpassword\s*=\s*)(?:'(?:\\.|[^'])*'|[^\s&]+)")


class Setting(NamedTuple):
    keys: tuple[Key, ...]  # from the top of the file down

    @property
    def name(self) -> str:
        return ".".join(key.name for key in self.keys)

    def value(self, settings: Settings) -> object:
        """For showing, so without the database's password."""
        value = self._within(settings)
        if self.name == "cluster.database" and isinstance(value, str):
            return _PASSWORD.sub(r"\1\2***", value)
        return int(value) if isinstance(value, float) and value.is_integer() else value

    def is_changed(self, settings: Settings) -> bool:
        return self._within(settings) != self._within(Settings())

    def _within(self, settings: Settings) -> object:
        return reduce(getattr, (key.attribute for key in self.keys), settings)

    def parse(self, words: list[str]) -> object:
        """What to write in the file for a value that was typed."""
        key, text = self.keys[-1], " ".join(words)
        try:
            value = converted(self._read(words), key)
            text.encode()
        except (ValueError, KeyError, msgspec.ValidationError):
            raise Refusal(f"{self.name} cannot be {shown(text)}. It must be {wanted(key.shape)}.") from None
        if isinstance(value, tuple):
            return list(value)
        return int(value) if isinstance(value, float) and value.is_integer() else value

    def _read(self, words: list[str]) -> object:
        key, text = self.keys[-1], " ".join(words)
        match key.shape:
            case inspect.BoolType():
                return BOOLEANS[text.strip().lower()]
            case inspect.IntType() | inspect.FloatType():
                unit = next((size for ending, size in _UNITS.items() if key.name.endswith(ending)), None)
                return unit * parse_duration(text, self.name) if unit and text[-1:].isalpha() else float(text)
            case inspect.VarTupleType():
                if text.startswith("["):
                    with suppress(tomllib.TOMLDecodeError):
                        return tomllib.loads(f"list = {text}")["list"]
                    if text.endswith("]") and not text.startswith("[ "):  # `[ -f x ]` is a command
                        raise ValueError
                return words if text else []
        return text


def _all(table: type[Table], above: tuple[Key, ...] = ()) -> Iterator[Setting]:
    for key in keys_of(table):
        yield from _all(key.table, (*above, key)) if key.table else [Setting((*above, key))]


def under(name: str) -> list[Setting]:
    """The setting with this name, or all of those in the table with it. Its last parts will do, if they are unique."""
    parts, everything = [fold(part) for part in name.split(".") if part], list(_all(Settings))

    def spelt(keys: tuple[Key, ...]) -> bool:
        pairs = zip(parts, keys, strict=False)
        return len(keys) == len(parts) and all(part in map(fold, key.spellings) for part, key in pairs)

    if found := [setting for setting in everything if spelt(setting.keys[: len(parts)])]:
        return found
    found = [setting for setting in everything if spelt(setting.keys[-len(parts) :])]
    if len(found) == 1:
        return found
    from difflib import get_close_matches

    names = [setting.name for setting in everything]
    begun = [one for one in names if fold(one.rpartition(".")[2]).startswith(parts[-1])]
    near = [setting.name for setting in found] or begun or get_close_matches(name[:200], names, n=1, cutoff=0.75)
    advice = f"Did you mean {' or '.join(near[:4])}?" if near else "`bide config show` lists them."
    raise Refusal(f"{shown(name)} is not a setting. {advice}")


def named(name: str) -> Setting:
    first, *others = under(name)
    if others:
        raise Refusal(f"{shown(name)} is a table. Name one of its keys, such as {first.name}.")
    return first
