"""How free a process is, so that a client can tell when the daemon would hold it back. Every command imports this."""

from __future__ import annotations

import os
import resource

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NO_LIMIT = 1 << 63
# The daemon raises its own soft limit on open files, so only the hard one tells.
_SOFT_AND_HARD = (resource.RLIMIT_CPU, resource.RLIMIT_FSIZE, resource.RLIMIT_DATA, resource.RLIMIT_NPROC)


def describe() -> dict[str, Any]:
    return {"allowances": _allowances(), "restrictions": sorted(_restrictions())}


def is_freer_than(other: dict[str, Any]) -> bool:
    """Freer in some way and less so in none, so two clients can never keep replacing each other's daemon."""
    pairs = list(zip(_allowances(), other["allowances"], strict=False))
    allowed_more, theirs = any(own > given for own, given in pairs), set(other["restrictions"])
    if not allowed_more and not theirs:
        return False
    if (mine := _restrictions()) != theirs:
        return mine < theirs
    return allowed_more and all(own >= given for own, given in pairs)


def resources() -> dict[str, list[int]]:
    """This process's resource limits, as `holder/limits.py` spells them."""
    pairs = {name[7:]: resource.getrlimit(getattr(resource, name)) for name in dir(resource) if name[:7] == "RLIMIT_"}
    pairs.pop("OFILE", None)
    return {name: [-1 if n == resource.RLIM_INFINITY else n for n in pair] for name, pair in pairs.items()}


def _allowances() -> list[int]:
    limits = [resource.getrlimit(resource.RLIMIT_NOFILE)[1]]
    for kind in (*_SOFT_AND_HARD, getattr(resource, "RLIMIT_AS", resource.RLIMIT_DATA)):
        limits += resource.getrlimit(kind)
    return [-os.getpriority(os.PRIO_PROCESS, 0), *(_NO_LIMIT if n == resource.RLIM_INFINITY else n for n in limits)]


def _restrictions() -> set[str]:
    from bide.holder.confinement import restrictions

    return restrictions(os.getpid())
