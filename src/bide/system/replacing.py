"""Replaces a file whole or not at all."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress

from bide.system import files


def replace_file(
    path: str, data: bytes, *, sync: bool = True, keep_mode: bool = False, check: Callable[[str], None] | None = None
) -> None:
    """The new file is 0600 unless `keep_mode`. `check` gets the draft's path, and may raise to keep the old file."""
    draft = os.path.join(os.path.dirname(path), f".bide-{os.urandom(6).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
            if sync:
                file.flush()
                files.sync(file.fileno())
        if check:
            check(draft)
        if keep_mode and os.path.exists(path):
            shutil.copymode(path, draft)
        files.replace(draft, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise
