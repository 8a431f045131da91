"""A copy of a session's row in its own folder, from which it is found again if the store loses it.

Quick foreground commands get none, so they pay nothing for it.
"""

import os
import shutil
import time
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from bide.core import codec, limits
from bide.core.sessions import SessionRow
from bide.core.settings import Settings
from bide.holder import record as records
from bide.store.database import StoreError
from bide.store.store import Store
from bide.system.locks import is_locked
from bide.system.paths import Paths
from bide.system.replacing import replace_file

LABEL = "label"


def write(folder: str, row: SessionRow) -> None:
    with suppress(OSError):  # on a full disk the command matters more
        replace_file(os.path.join(folder, LABEL), codec.encode(row).encode(), sync=False)


def ensure(folder: str, row: SessionRow) -> None:
    if not row.removed and not os.path.exists(os.path.join(folder, LABEL)):
        write(folder, row)


def remove(folder: str) -> None:
    """Before the row is deleted, or a crash in between would bring the session back."""
    with suppress(OSError):
        os.unlink(os.path.join(folder, LABEL))


def reconcile(paths: Paths, store: Store) -> None:
    """Give a row to each folder that should have one, and delete those that a crash left half removed."""
    for name in set(os.listdir(paths.sessions)) - store.sessions.ids():
        folder = paths.session(name)
        if row := _read(folder) or _unlabelled(folder):
            # As if it had just started: its holder, or the record that it left, says the rest.
            row = replace(row, id=name, _held=True, _ending=None, started=True, launch="")
            if store.sessions.id_for_key(row.key):
                row.key = f"found:{name}"
            with suppress(StoreError):  # the next start tries again
                store.sessions.put(row)
        else:
            shutil.rmtree(folder, ignore_errors=True)


def _read(folder: str) -> SessionRow | None:
    try:
        with open(os.path.join(folder, LABEL), "rb") as file:
            return codec.decode(file.read(), SessionRow)
    except (OSError, ValueError, msgspec.MsgspecError):
        return None


def _unlabelled(folder: str) -> SessionRow | None:
    """A command that is alive must be in somebody's list, even if nothing says whose it is."""
    if not is_locked(os.path.join(folder, records.STATUS)):
        return None
    record = records.load(folder) or records.blank(time.time())
    return SessionRow(
        id="",
        key=f"found:{os.path.basename(folder)}",
        owner="cli",
        role="background",
        command="(unknown: found again after the store was lost)",
        cwd="",
        started_at=record["startedAt"],
        timeout=0,
        cap=Settings().tools.exec.max_log_bytes,
        keep_seconds=limits.KEEP_UNREAD_SECONDS,
        notify="always",
        cols=record["sizes"][0][1] if record["sizes"] else 0,
    )
