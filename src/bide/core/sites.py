"""The names of the places where commands run. `sessions/sites/` has what each one does.

A site's name is its kind, and for another machine also a colon and that machine's name, as in "node:build".
Callers and stored rows know the field as `host`.
"""

from typing import Literal

SiteKind = Literal["gateway", "sandbox", "node"]


def is_remote(site: str) -> bool:
    """Whether its files and processes are another machine's."""
    return ":" in site
