"""Reads a model's sloppy arguments into a Struct, and describes that Struct to the model."""

import json
import math
import os
import re
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

from msgspec import Meta, Struct, inspect

from bide.core import codec, limits
from bide.core.errors import Refusal, choose, fold, shown, suggestion

S = TypeVar("S", bound=Struct)

BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_TEXTUAL = (inspect.StrType, inspect.AnyType, inspect.UnionType)
_VARIABLE_BYTES = 1 << 17  # Linux would refuse to start the command
_NAME = re.compile(r"[^=\x00]+")


def about(description: str = "", *aliases: str) -> Meta:
    """Describe a field. One with no description is accepted, but not advertised."""
    return Meta(description=description, extra={"aliases": aliases})


def as_object(value: Any, name: str) -> dict[str, Any]:
    found = _from_json(value) if isinstance(value, str) else {} if value is None else value
    if not isinstance(found, dict):
        raise Refusal(f'{name} must be a JSON object such as {{"name": "value"}}, not {shown(value)}.')
    return found


def parse(raw: Mapping[str, Any], kind: type[S]) -> S:
    fields, spellings = _fields(kind)
    values: dict[str, Any] = {}
    for given, value in raw.items():
        field = spellings.get(fold(given))
        if value is None:
            continue
        if not field:
            names = [known.encode_name for known in fields]
            raise Refusal(f"there is no field {shown(given)}. {suggestion(given, names)}")
        shape = _bare(field.type)
        if value == "" and not field.required and not isinstance(shape, _TEXTUAL):
            continue  # some models fill in every field
        value = _coerce(value, shape, given)
        if values.setdefault(field.name, value) != value:
            raise Refusal(f"{field.encode_name} is given twice, once as {given}={shown(value)}. Keep one.")
    for field in fields:
        if field.required and field.name not in values:
            raise Refusal(f"{field.encode_name} is required. Add it to the call.")
    return kind(**values)


def knows(kind: type[Struct], name: str) -> bool:
    return fold(name) in _fields(kind)[1]


def properties(*kinds: type[Struct]) -> dict[str, Any]:
    """The advertised fields as JSON Schema, in the plain subset that every provider accepts."""
    found: dict[str, Any] = {}
    for kind in kinds:
        for field in _fields(kind)[0]:
            assert isinstance(field.type, inspect.Metadata)
            if description := (field.type.extra_json_schema or {}).get("description"):
                found.setdefault(field.encode_name, {**_schema(_bare(field.type)), "description": description})
    return found


def check_text(text: str, name: str) -> None:
    """For text that will be handed to the operating system."""
    if "\0" in text:
        raise Refusal(f"{name} {shown(text)} holds a NUL character, which no program can be given. Remove it.")
    try:
        text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise Refusal(f"{name} {shown(text)} is not valid Unicode. Send it as UTF-8.") from None


def check_command(command: str, name: str = "command") -> None:
    if not command.strip():
        raise Refusal(f"{name} is empty. Give the shell command to run.")
    check_text(command, name)
    if (size := len(os.fsencode(command))) > limits.COMMAND_BYTES:
        raise Refusal(f"{name} is {size:,} bytes, over the limit of 1 MiB. Put it in a script, and run that.")


def check_env(env: Mapping[str, str]) -> None:
    for name, value in env.items():
        if not _NAME.fullmatch(name):
            raise Refusal(f"env name {shown(name)} cannot be a variable. Use letters, digits and underscores.")
        check_text(name + value, f"env {name}")
        if (size := len(os.fsencode(f"{name}={value}"))) >= _VARIABLE_BYTES:
            raise Refusal(f"env {shown(name)} is {size:,} bytes, over the limit of 128 KiB. Pass it in a file.")


@cache
def _fields(kind: type[Struct]) -> tuple[tuple[inspect.Field, ...], dict[str, inspect.Field]]:
    info = inspect.type_info(kind)
    assert isinstance(info, inspect.StructType)
    spellings = {}
    for field in info.fields:
        assert isinstance(field.type, inspect.Metadata)
        for name in (field.name, *(field.type.extra or {}).get("aliases", ())):
            spellings[fold(name)] = field
    return info.fields, spellings


def _bare(shape: inspect.Type) -> inspect.Type:
    """Without its description, and without None."""
    if isinstance(shape, inspect.Metadata):
        return _bare(shape.type)
    if isinstance(shape, inspect.UnionType):
        types = tuple(member for member in shape.types if not isinstance(member, inspect.NoneType))
        return types[0] if len(types) == 1 else inspect.UnionType(types)
    return shape


def _schema(shape: inspect.Type) -> dict[str, Any]:
    match shape:
        case inspect.LiteralType():
            return {"type": "string", "enum": list(shape.values)}
        case inspect.ListType():
            return {"type": "array", "items": _schema(shape.item_type)}
        case inspect.DictType(value_type=inspect.StrType()):
            return {"type": "object", "additionalProperties": {"type": "string"}}
        case inspect.DictType():
            return {"type": "object"}
    names = {inspect.BoolType: "boolean", inspect.IntType: "integer", inspect.FloatType: "number"}
    return {"type": names.get(type(shape), "string")}


def _coerce(value: Any, shape: inspect.Type, name: str) -> Any:
    match shape:
        case inspect.AnyType():
            return value
        case inspect.UnionType():  # text, or a list of it
            listed = [member for member in shape.types if isinstance(member, inspect.ListType)]
            return _coerce(value, listed[0] if isinstance(value, list) else inspect.StrType(), name)
        case inspect.LiteralType():
            return choose(value, name, {str(word): str(word) for word in shape.values})
        case inspect.DictType():
            pairs = as_object(value, name).items()
            return {k: _coerce(v, shape.value_type, f"{name}.{k}") for k, v in pairs if v is not None}
        case inspect.ListType():
            items = _from_json(value) if isinstance(value, str) and value.lstrip().startswith("[") else value
            return [_coerce(item, shape.item_type, name) for item in (items if isinstance(items, list) else [value])]
        case inspect.StrType() if isinstance(value, str | int | float):
            return value if isinstance(value, str) else json.dumps(value)
        case inspect.BoolType() if isinstance(value, str | int) and str(value).strip().lower() in BOOLEANS:
            return BOOLEANS[str(value).strip().lower()]
        case inspect.FloatType() if (number := _number(value)) is not None:
            return number
        case inspect.IntType() if (number := _number(value)) is not None and number.is_integer():
            return int(number)
    wanted = {"boolean": "true or false", "integer": "a whole number", "number": "a number", "string": "text"}
    raise Refusal(f"{name} is {shown(value)}, but must be {wanted[_schema(shape)['type']]}.")


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) and not isinstance(value, bool) else None


def _from_json(text: str) -> Any:
    try:
        value = json.loads(text, strict=False)
    except RecursionError:
        raise codec.too_deep() from None
    except ValueError:
        return None
    codec.check_depth(value)
    return value
