"""bide's public names, as one line for each thing that a program may rely on."""

import inspect
import typing

import msgspec

import bide
from bide.cli.commands import COMMANDS, parser_for, top_parser
from bide.client import shapes
from bide.core import park_modes
from bide.core.settings import Settings
from bide.tools import park_args
from bide.tools.exec import ExecArgs
from bide.tools.process_common import ProcessArgs

_FOR_BIDES_OWN_FRONTS = ("exchange", "result")


def public_names():
    return sorted({*_library(), *_shapes(), *_commands(), *_tools(), *_settings(Settings, "")})


def broken_promises(then, now):
    """What is gone, and what an old call would now have to give. Anything else may be added."""
    subjects = {line.partition(": ")[0] for line in then}
    demands = [line for line in set(now) - set(then) if ": requires " in line and line.partition(": ")[0] in subjects]
    return sorted([line for line in set(then) - set(now) if ": requires " not in line] + demands)


def _library():
    for name in bide.__all__:
        yield f"python bide: exports {name}"
        if not inspect.isclass(kind := getattr(bide, name)):
            continue
        if issubclass(kind, Exception):
            yield from (f"python {name}: is a {base.__name__}" for base in kind.__mro__[1:-2])
            continue
        for member, function in inspect.getmembers(kind, inspect.isfunction):
            special = member in ("__init__", "__enter__", "__aenter__")
            if special or not (member.startswith("_") or member in _FOR_BIDES_OWN_FRONTS):
                yield from _signature(f"python {name}.{member}", function)


def _signature(subject, function):
    awaited = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    yield f"{subject}: is {'async' if awaited else 'plain'}"
    for position, parameter in enumerate(list(inspect.signature(function).parameters.values())[1:], 1):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"{subject}: takes any {parameter.kind.description.split()[1]} arguments"
            continue
        if parameter.kind != parameter.POSITIONAL_ONLY:
            yield f"{subject}: takes {parameter.name}"
        if parameter.kind != parameter.KEYWORD_ONLY:
            yield f"{subject}: takes {parameter.name} in place {position}"
        if parameter.default is parameter.empty:
            yield f"{subject}: requires {parameter.name}"
        else:
            yield f"{subject}: has {parameter.name}={parameter.default!r}"


def _shapes():
    for name, shape in vars(shapes).items():
        if typing.is_typeddict(shape):
            yield from (f"python shapes.{name}: has {key}" for key in shape.__annotations__)
        elif not name.startswith("_"):
            yield from (f"python shapes.{name}: may be {value}" for value in _choices(shape))


def _choices(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return list(typing.get_args(annotation))
    return [choice for part in typing.get_args(annotation) for choice in _choices(part)]


def _commands():
    for subject, parser in {"bide": top_parser(), **{f"bide {name}": parser_for(name) for name in COMMANDS}}.items():
        yield f"command {subject}: exists"
        place = 0
        for action in parser._actions:
            if action.help == "==SUPPRESS==":
                continue
            place += not action.option_strings
            for name in action.option_strings or [f"argument {place}"]:
                yield f"command {subject}: takes {name}{' VALUE' * bool(action.option_strings and action.nargs != 0)}"
                yield from (f"command {subject}: {name} may be {choice}" for choice in action.choices or ())
                if action.required and action.nargs in (None, "+"):
                    yield f"command {subject}: requires {name}"


def _fields(struct):
    """Each field, with what it was annotated with."""
    hints = typing.get_type_hints(struct, include_extras=True)
    for field in msgspec.structs.fields(struct):
        metas = [meta for meta in typing.get_args(hints[field.name]) if isinstance(meta, msgspec.Meta)]
        yield field, {key: value for meta in metas for key, value in (meta.extra or {}).items()}


def _tools():
    kinds = {"exec": ExecArgs, "process": ProcessArgs, "park": park_args.AheadArgs, "park note": park_args.ManageArgs}
    for tool, struct in (kinds | {f"park {mode}": kind for mode, kind in park_args.CONDITIONS.items()}).items():
        for field, extra in _fields(struct):
            yield from (f"tool {tool}: takes {name}" for name in (field.encode_name, *extra.get("aliases", ())))
            yield from (f"tool {tool}: {field.encode_name} may be {choice}" for choice in _choices(field.type))
            if field.required:
                yield f"tool {tool}: requires {field.encode_name}"
    yield from (f"tool park: mode {name} means {mode}" for name, mode in park_modes._SPELLINGS.items())


def _settings(table, prefix):
    for field, extra in _fields(table):
        name = prefix + field.encode_name
        yield f"setting {name}: exists"
        yield from (
            f"setting {name}: has the {what} {extra[what]}" for what in ("alias", "variable") if extra.get(what)
        )
        yield from (f"setting {name}: may be {choice}" for choice in _choices(field.type))
        for inner in _tables(field.type):
            yield from _settings(inner, f"{name}.")


def _tables(annotation):
    if isinstance(annotation, type) and issubclass(annotation, msgspec.Struct):
        return [annotation]
    return [table for part in typing.get_args(annotation) for table in _tables(part)]
