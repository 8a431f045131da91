"""How free a process is. On Windows a daemon refuses a caller with fewer rights, so none is ever replaced for this."""

from typing import Any


def describe() -> dict[str, Any]:
    return {}


def is_freer_than(other: dict[str, Any]) -> bool:
    return False


def resources() -> dict[str, list[int]]:
    return {}
