"""What was typed at the prompt, in a file that only its owner can read."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from prompt_toolkit.history import FileHistory

_RECALLED = 5000


class PrivateHistory(FileHistory):
    """A full disk or an unreadable file costs the history, and not the prompt."""

    def load_history_strings(self) -> Iterable[str]:
        with suppress(OSError):
            return list(islice(super().load_history_strings(), _RECALLED))
        return []

    def store_string(self, string: str) -> None:
        if string.startswith(" "):  # as in a shell
            return
        with suppress(OSError):
            os.close(os.open(self.filename, os.O_WRONLY | os.O_CREAT, 0o600))
            os.chmod(self.filename, 0o600)
            super().store_string(string.encode(errors="replace").decode())
