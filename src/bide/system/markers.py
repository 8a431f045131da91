"""The files that tell a watcher that its daemon is still wanted. `daemon/revival.py` explains them."""

import glob
import os
from contextlib import suppress

from bide.system.paths import Paths

_PREFIX = "watched-"


def new_marker(paths: Paths) -> str:
    return os.path.join(paths.state, _PREFIX + os.urandom(6).hex())


def remove_markers(paths: Paths, keep: str = "") -> None:
    for marker in glob.glob(os.path.join(glob.escape(paths.state), f"{_PREFIX}*")):
        if marker != keep:
            with suppress(OSError):
                os.unlink(marker)
