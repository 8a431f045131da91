"""Named points between durable steps, at which a test can have a real process killed."""

import os

_AT = os.environ.get("BIDE_TEST_CRASH_AT")


def crash_point(name: str) -> None:
    """Die here if BIDE_TEST_CRASH_AT names a folder that holds a file of this name.

    Each file is one death, and each byte in it puts that off by one visit.
    """
    if _AT:
        path = os.path.join(_AT, name)
        try:
            if spared := os.path.getsize(path):
                os.truncate(path, spared - 1)
                return
            os.unlink(path)
        except FileNotFoundError:
            return
        os.kill(os.getpid(), 9)
