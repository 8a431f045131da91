"""Named points between durable steps, at which a test can have a real process killed."""

import os

_AT = os.environ.get("BIDE_TEST_CRASH_AT")


def crash_point(name: str) -> None:
    """Die here if BIDE_TEST_CRASH_AT names a folder that holds a file of this name. Each file is one death."""
    if _AT:
        try:
            os.unlink(os.path.join(_AT, name))
        except FileNotFoundError:
            return
        os.kill(os.getpid(), 9)
