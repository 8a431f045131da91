"""Looks at what the daemon keeps, from outside it, so that `bide doctor` can tell why it will not start."""

import os

from bide.secrets.sealing import Sealer, SealError
from bide.store import health, salvage
from bide.store.migrate import Damaged, finish_rebuild
from bide.system.paths import Paths

Fault = tuple[str, str]  # what is wrong, and how to mend it


def database_fault(paths: Paths) -> Fault | None:
    return health.fault(paths.database)


def is_damaged(paths: Paths) -> bool:
    try:
        health.examine(paths.database)
    except Damaged:
        return True
    return False


def repair(paths: Paths, *, take_over: bool = False) -> str | None:
    """Rebuild the database if it is damaged, and say what came of it. The caller holds the daemon's lock."""
    finish_rebuild(paths.database)
    try:
        health.examine(paths.database)
    except Damaged as damage:
        return salvage.rebuild(paths.database, damage.cause, take_over=take_over)
    return None


def key_fault(paths: Paths) -> Fault | None:
    texts = health.sealed_in_use(paths.database)
    fix = "Put the old key file back. Failing that, cancel those jobs and set the routes again."
    if not os.path.exists(paths.key):
        return (f"{paths.key} is missing, and jobs or routes were sealed with it.", fix) if texts else None
    sealer = Sealer(paths.key)
    try:
        sealer.seal("")
    except SealError:
        return f"{paths.key} cannot be read as a key.", "Restore it from a backup, or remove it to get a new one."
    for text in texts:
        try:
            sealer.unseal(text, object)
        except SealError:
            return f"{paths.key} is not the key that some jobs or routes were sealed with.", fix
    return None
