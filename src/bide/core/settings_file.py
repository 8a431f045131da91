"""Load config.toml and the caller's variables into Settings, going only by what the Structs declare."""

import os
import re
import stat
import time
import tomllib
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import inspect

from bide.core.encoding import UNICODE, decode
from bide.core.errors import Refusal, TemporaryRefusal, shown, suggestion
from bide.core.settings import Settings
from bide.core.settings.table import Table

_MAX_BYTES = 1 << 20
_MAX_CACHED = 64
_PREFIXES = ("BIDE_", "OPENCLAW_")
_STAMP_STEP = 0.05  # file times come from a coarse clock, so two saves this close can look like one

_Path = tuple[str, ...]
_T = TypeVar("_T", bound=Table)


class Key(NamedTuple):
    attribute: str
    name: str
    spellings: tuple[str, ...]
    annotation: Any
    default: Any
    shape: inspect.Type
    table: type[Table] | None
    variables: tuple[str, ...]
    clamp: tuple[int, int] | None


class _Mistake(Exception):
    """A fault at a key, which is spelt as in the file so that its line can be found."""

    def __init__(self, path: _Path, message: str) -> None:
        super().__init__(message)
        self.path = path


class SettingsFile:
    """The settings as they are now. An unchanged file costs one stat."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._variables = [name for _, key in _all_keys(Settings) for name in key.variables]
        self._identity: object = None
        self._ever_read = False
        self._values: dict[str, Any] = {}
        self._loaded: dict[tuple[str | None, ...], Settings] = {}

    def load(self, env: Mapping[str, str]) -> Settings:
        try:
            self._refresh()
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise Refusal(
                f"{shown(self.path, 4096)} cannot be read: {cause}. Check its path and permissions."
            ) from None
        variables = tuple(map(env.get, self._variables))
        settings = self._loaded.get(variables)
        if settings is None:
            if len(self._loaded) >= _MAX_CACHED:
                self._loaded.clear()
            settings = self._loaded[variables] = _build(Settings, self._values, env)
        return settings

    def last_good(self, env: Mapping[str, str]) -> Settings:
        """For work with no caller to refuse: a slip in the file must not end a park that is under way."""
        try:
            return self.load(env)
        except Refusal as mistake:
            if not self._ever_read:
                raise TemporaryRefusal(str(mistake)) from None  # the defaults would drop its deny rules
            return _build(Settings, self._values, {})

    def _refresh(self) -> None:
        try:
            info = os.stat(self.path)
            identity: object = (info.st_dev, info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns)
        except FileNotFoundError:
            info, identity = None, "missing"
        if identity == self._identity:
            return
        if info is None:
            # Taking a broken link for a missing file would silently drop the deny rules behind it.
            if os.path.islink(self.path):
                raise Refusal(f"{self.path} is a link to a file that is missing. Mend the link or remove it.")
            values = {}
        elif not stat.S_ISREG(info.st_mode) or info.st_size > _MAX_BYTES:
            raise Refusal(f"{self.path} is not a text file of at most 1 MiB. Move it away or replace it.")
        else:
            if abs(time.time() - info.st_ctime) < _STAMP_STEP:
                identity = None
            with open(self.path, "rb") as file:
                values = _parse(file.read(_MAX_BYTES), self.path)
        self._values, self._loaded, self._identity = values, {}, identity
        self._ever_read = True


@cache
def keys_of(table: type[Table]) -> tuple[Key, ...]:
    keys = []
    for field in msgspec.structs.fields(table):
        shape = inspect.type_info(field.type)
        assert isinstance(shape, inspect.Metadata), f"{field.name} needs a description"
        extra = shape.extra or {}
        alias, variable = extra.get("alias", ""), extra.get("variable")
        names = (field.encode_name, field.name, re.sub("_(.)", lambda m: m[1].upper(), alias), alias)
        keys.append(
            Key(
                attribute=field.name,
                name=field.encode_name,
                spellings=tuple(filter(None, names)),
                annotation=field.type,
                default=field.default,
                shape=shape.type,
                table=type(field.default) if isinstance(field.default, Table) else None,
                variables=tuple(prefix + variable for prefix in _PREFIXES) if variable else (),
                clamp=extra.get("clamp"),
            )
        )
    return tuple(keys)


def _all_keys(table: type[Table], path: _Path = ()) -> Iterator[tuple[_Path, Key]]:
    for key in keys_of(table):
        yield path, key
        if key.table:
            yield from _all_keys(key.table, (*path, key.name))


def decoded(data: bytes, file: str) -> str:
    if not (found := decode(data, UNICODE)):
        line = re.split("[\0\ufffd]", data.decode(errors="replace"))[0].count("\n") + 1
        raise Refusal(f"{file}, line {line}: the text is not valid UTF-8. Save the file as UTF-8.")
    return re.sub("\r\n?", "\n", found.text)


def _parse(data: bytes, file: str) -> dict[str, Any]:
    text = decoded(data, file)
    lines = text.split("\n")
    try:
        return _checked(Settings, tomllib.loads(text), ())
    except _Mistake as mistake:
        raise Refusal(f"{file}, line {_line_of(mistake.path, lines)}: {mistake}") from None
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).rpartition(" (at ")
        found = re.match("line ([0-9]+)", place)
        # With no line named, a list or a string was never closed: point at where it opens.
        line = int(found[1]) if found else _line_of(None, lines)
        raise Refusal(
            f"{file}, line {line}: {shown(lines[line - 1].strip())} is not valid TOML: {cause[:160]}. "
            'Write each setting once, like key = "text", key = 10 or key = ["a", "b"].'
        ) from None
    except (ValueError, RecursionError):
        raise Refusal(f"{file} holds a number too long or a list too deep to read. Remove it.") from None


def _checked(table: type[Table], given: dict[str, Any], path: _Path) -> dict[str, Any]:
    """One table's values, validated and keyed by attribute."""
    values: dict[str, Any] = {}
    for name, value in given.items():
        here = (*path, name)
        key = next((key for key in keys_of(table) if name in key.spellings), None)
        if key is None:
            raise _Mistake(here, _unknown(name, table, path))
        if key.attribute in values:
            raise _Mistake(here, f"{'.'.join(here)} sets {key.name} a second time. Keep one spelling.")
        if key.table and isinstance(value, dict):
            values[key.attribute] = _checked(key.table, value, here)
            continue
        try:
            values[key.attribute] = converted(value, key)
        except msgspec.ValidationError:
            kind = f"a table, headed [{'.'.join(here)}]" if key.table else wanted(key.shape)
            raise _Mistake(here, f"{'.'.join(here)} is {shown(value)}, but it must be {kind}.") from None
    return values


def _unknown(name: str, table: type[Table], path: _Path) -> str:
    from difflib import get_close_matches

    def heading(path: _Path) -> str:
        return f"under [{'.'.join(path)}]" if path else "at the top of the file"

    problem = f"{shown(name)} is not a setting {heading(path)}."
    known = [key.name for key in keys_of(table)]
    everywhere = list(_all_keys(Settings))
    spellings = {spelling for _, key in everywhere for spelling in key.spellings}
    nearest = get_close_matches(name[:200], spellings, n=1, cutoff=0.8)
    homes = [(home, key) for home, key in everywhere if nearest and nearest[0] in key.spellings]
    if not homes or any(home == path for home, _ in homes):
        return f"{problem} {suggestion(name, known)}"
    home, key = homes[0]
    if key.table:
        return f"{problem} Did you mean the table [{'.'.join((*home, key.name))}]?"
    return f'{problem} "{key.name}" belongs {" or ".join(heading(home) for home, _ in homes)}.'


def converted(value: object, key: Key, *, strict: bool = True) -> Any:
    if isinstance(value, float) and value.is_integer() and isinstance(key.shape, inspect.IntType):
        value = int(value)
    if key.clamp and type(value) is int:
        value = min(max(value, key.clamp[0]), key.clamp[1])
    return msgspec.convert(value, key.annotation, strict=strict)


def wanted(shape: inspect.Type) -> str:
    match shape:
        case inspect.UnionType():
            return " or ".join(wanted(one) for one in shape.types if not isinstance(one, inspect.NoneType))
        case inspect.BoolType():
            return "true or false"
        case inspect.IntType() | inspect.FloatType():
            noun = "a whole number" if isinstance(shape, inspect.IntType) else "a number"
            return f"{noun} from {shape.ge or 0:g} to {shape.le or 2**63:.0e}, with no quotes or unit"
        case inspect.LiteralType():
            return "one of " + ", ".join(map(shown, shape.values))
        case inspect.StrType():
            return "text in quotes, and not empty"
        case inspect.VarTupleType():
            return f"a list in [brackets], each item {wanted(shape.item_type)}"
    return "a table"


def _line_of(path: _Path | None, lines: list[str]) -> int:
    """The line that sets `path`, else the first that never parses.

    tomllib keeps no positions, so this parses one statement at a time under its table's header.
    """
    header, start = "", 0
    for end, line in enumerate(lines, 1):
        if end > start + 1 and not re.search("]|\"\"\"|'''|}", line):
            continue  # this line cannot be the one that closes a long value
        is_header = lines[start].lstrip().startswith("[")
        try:
            node: Any = tomllib.loads("\n".join(["" if is_header else header, *lines[start:end]]))
        except tomllib.TOMLDecodeError:
            continue
        for name in path or ():
            node = node.get(name) if isinstance(node, dict) else None
        if path and node is not None:
            break
        header, start = line if is_header else header, end
    return min(start + 1, len(lines))


def _build(table: type[_T], values: dict[str, Any], env: Mapping[str, str]) -> _T:
    fields = dict(values)
    for key in keys_of(table):
        if key.table:
            fields[key.attribute] = _build(key.table, values.get(key.attribute, {}), env)
        elif key.attribute not in values:
            name = next((name for name in key.variables if env.get(name, "").strip()), None)
            if name:
                fields[key.attribute] = _from_variable(name, env[name], key)
    return table(**fields)


def _from_variable(name: str, text: str, key: Key) -> Any:
    value = text.strip()
    try:
        if isinstance(key.shape, inspect.IntType | inspect.FloatType) and value.isascii():
            return converted(float(value), key)
        return converted(value, key, strict=False)
    except (ValueError, msgspec.ValidationError):
        raise Refusal(
            f"The variable {name} is {shown(text)}, but it must be {wanted(key.shape)}. Change or unset it."
        ) from None
