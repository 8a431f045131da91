"""Everything that differs by operating system, outside the holder. This file alone chooses the system.

Each name in `__all__` is a module that every system has in its own folder, with the same functions. Import one as
`from bide.system import sockets`. It loads on first use, since most commands need only one.
"""

import os
import sys

PLATFORM = sys.platform
LINUX = PLATFORM == "linux"
WINDOWS = PLATFORM == "win32"

__all__ = [
    "contexts",
    "detaching",
    "files",
    "folders",
    "groups",
    "identity",
    "signals",
    "sockets",
    "standing",
    "streams",
    "terminal",
    "watcher",
    "zygote",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    if sys.platform == "win32":
        from bide.system.windows import (
            contexts,
            detaching,
            files,
            folders,
            groups,
            identity,
            signals,
            sockets,
            standing,
            streams,
            terminal,
            watcher,
            zygote,
        )
    else:
        from bide.system.posix import (
            contexts,
            detaching,
            files,
            folders,
            groups,
            identity,
            signals,
            sockets,
            standing,
            streams,
            terminal,
            watcher,
            zygote,
        )
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'bide.system' has no attribute {name!r}")
        return __import__(f"bide.system.{'windows' if WINDOWS else 'posix'}.{name}", fromlist=["*"])


def has_proc() -> bool:
    """Whether to use what only Linux's /proc shows."""
    return LINUX and not os.environ.get("BIDE_TEST_PORTABLE")
