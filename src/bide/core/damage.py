"""The folders in which damaged databases are kept aside, each with a notice of what was recovered."""

import os
from contextlib import suppress

ASIDE = "damaged-"
NOTICE = "notice.txt"


def kept_aside(state: str) -> dict[str, str]:
    """The notices by folder, oldest first."""
    found = {}
    for name in sorted(os.listdir(state)) if os.path.isdir(state) else ():
        folder = os.path.join(state, name)
        if name.startswith(ASIDE):
            with suppress(OSError), open(os.path.join(folder, NOTICE), encoding="utf-8", errors="replace") as file:
                found[folder] = file.read().strip()
    return found
