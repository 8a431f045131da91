"""The audit log: a line of JSON for each decision.

It is a file of its own and not a table, because one append costs an allowed command far less than a commit,
and survives `kill -9` just as well.
"""

import json
import logging
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any

from bide.core.approvals import Subject
from bide.core.clock import Clock
from bide.core.times import rfc3339
from bide.policy.redacting import summary
from bide.system import files

FILE_BYTES, OLDER_FILES = 4 << 20, 3
_TEXT_CHARS = 2000
_encode = json.JSONEncoder(separators=(",", ":")).encode

# Probes, schedules and routes are judged again far from the gate. Through this, they need no handle on its log.
_open_logs: set["AuditLog"] = set()


def record(decision: str, subject: Subject, env: Mapping[str, str], **facts: object) -> None:
    """`env` holds secrets to mask. Of the variables that a call adds, only the names are kept."""
    text = summary(subject, env)
    entry = {
        "decision": decision,
        "kind": ("write" if subject.write else "read") if subject.kind == "file" else subject.kind,
        "text": text[:_TEXT_CHARS] + "…" * (len(text) > _TEXT_CHARS),
        "cwd": subject.cwd,
        "host": subject.site,
        "method": subject.kind == "url" and subject.method,
        "variables": [name[:100] for name in (*subject.env, *subject.variables)[:50]],
        "repeats": subject.repeats,
        "elevated": subject.elevated,
        "sessionId": subject.session,
        **facts,
    }
    for log in tuple(_open_logs):
        log.write(entry)


class AuditLog:
    """Writes every decision from now until it is closed."""

    def __init__(self, state: str, clock: Clock) -> None:
        self._paths = _paths(state)
        self.path = self._paths[0]
        self._clock = clock
        self._failing = False
        self._lock = threading.Lock()
        _open_logs.add(self)

    def close(self) -> None:
        _open_logs.discard(self)

    def write(self, facts: Mapping[str, object]) -> None:
        entry = {"at": rfc3339(self._clock.now())} | {name: value for name, value in facts.items() if value}
        line = ("\n" * self._failing + _encode(entry) + "\n").encode()
        try:
            with self._lock:
                self._failing = self._append(line) < len(line)
        except OSError as error:  # on a full disk, the command that frees it must still run
            if not self._failing:
                logging.getLogger("bide").warning("decisions are missing from %s: %s", self.path, error.strerror)
            self._failing = True

    def _append(self, line: bytes) -> int:
        fd = files.open_fd(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            written = os.write(fd, line)
            if os.fstat(fd).st_size >= FILE_BYTES:
                for newer, older in reversed(list(pairwise(self._paths))):
                    with suppress(FileNotFoundError, PermissionError):  # Windows refuses while somebody reads it
                        os.replace(newer, older)
            return written
        finally:
            os.close(fd)


def newest_first(state: str) -> Iterator[dict[str, Any]]:
    for path in _paths(state):
        with suppress(FileNotFoundError), open(path, "rb") as file:
            for line in reversed(file.read().splitlines()):
                with suppress(ValueError):  # cut short by a full disk or a power cut
                    if isinstance(entry := json.loads(line), dict):
                        yield entry


def _paths(state: str) -> list[str]:
    path = os.path.join(state, "audit.jsonl")
    return [path, *(f"{path}.{number}" for number in range(1, OLDER_FILES + 1))]
