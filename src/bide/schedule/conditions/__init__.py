"""A file for each condition that a park can wait for. The table of them is in `core/park_modes.py`."""

from pkgutil import resolve_name

from bide.core.conditions import Condition
from bide.core.park_modes import CONDITIONS
from bide.schedule.conditions.base import AnyKind

KINDS: dict[str, type[AnyKind]] = {mode: resolve_name(f"{__name__}.{line[0]}") for mode, line in CONDITIONS.items()}
_BY_STRUCT = {kind.stored: kind for kind in KINDS.values()}


def kind_of(condition: Condition) -> type[AnyKind]:
    return _BY_STRUCT[type(condition)]


def describe(condition: Condition) -> str:
    return kind_of(condition).describe(condition)
