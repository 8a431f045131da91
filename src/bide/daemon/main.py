"""The daemon process: one for each state folder."""

import asyncio
import logging
import os
import signal
import sys
import time
from contextlib import suppress
from functools import partial
from typing import Any

from bide.core.clock import Clock
from bide.core.crash import crash_point
from bide.core.errors import BideError
from bide.core.tasks import Tasks, log
from bide.core.version import PROTOCOL, VERSION, build, installation
from bide.daemon.app import App
from bide.daemon.callers import SpawnerUpkeep
from bide.daemon.dispatch import dispatch
from bide.daemon.revival import Revival, is_needed
from bide.daemon.server import Connection, Listener
from bide.system import caller_paths, detaching, files, signals, standing
from bide.system.locks import try_lock, write_pid
from bide.system.markers import remove_markers
from bide.system.paths import Paths, make_private
from bide.system.services import scopes

_IDENTITY = {"protocol": PROTOCOL, "version": VERSION, "build": build(), "installation": installation()}
_CHORES_EVERY = 2.0
_LOG_BYTES = 4 << 20
_WANTED_FILES = 10_240  # a connection for each holder, and files for their logs


def run(paths: Paths, *, take_over: bool, on_demand: bool = False, revived_by: str | None = None) -> int:
    """`on_demand` says that a client has started it, so that no service manager will start it again."""
    detaching.become_daemon()
    make_private(paths.state)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    lock = _take_lock(paths)
    if lock is None:
        log.info("another daemon is running")
        return 0
    if revived_by and not os.path.exists(revived_by):
        return 0  # `bide daemon stop` came first. Had it come later, it would have found the lock held.
    if on_demand:
        scopes.separate(os.getpid(), "daemon")
    # Pure-Python work in a thread gives the interpreter back to the loop this often.
    sys.setswitchinterval(0.001)
    # asyncio reads each message into 256 KB. Once glibc has freed a larger block, it stops mapping those afresh.
    bytes(1 << 19)
    file_limit = files.open_limit()  # commands get this, and not the daemon's
    files.raise_open_limit(_WANTED_FILES)
    try:
        asyncio.run(
            _serve(paths, lock, file_limit, take_over, Revival(paths, revived_by, file_limit) if on_demand else None)
        )
    except (BideError, OSError) as error:
        print(f"cannot start: {error}", file=sys.stderr)  # the client that started this shows it
        return 1
    if caller_paths.is_busy():
        # A thread on a mount that hangs may outlast the process, and would keep all its files and locks.
        os.closerange(3, max(file_limit, _WANTED_FILES))
        os._exit(0)
    return 0


async def _serve(paths: Paths, lock: int, file_limit: int, take_over: bool, revival: Revival | None) -> None:
    asyncio.get_running_loop().getaddrinfo = caller_paths.look_up  # type: ignore[method-assign]
    try:
        app = await _start(paths, file_limit, take_over)
    except Exception:
        # Damage may show as any error. If there is none, the error stands.
        from bide.daemon.checkup import repair

        if not (notice := repair(paths, take_over=take_over)):
            raise
        log.warning("%s", notice)
        app = await _start(paths, file_limit, take_over)
    if revival:
        revival.begin()
    else:
        remove_markers(paths)
    connections = Tasks()
    connections.spawn(SpawnerUpkeep(app).run())
    greeting = _IDENTITY | {"pid": os.getpid()} | ({"standing": standing.describe()} if revival else {})
    listener = Listener(paths.socket, lambda: Connection(partial(_answer, app, greeting), connections))
    await listener.mend()
    log.info("bide %s started, pid %d", VERSION, os.getpid())
    try:
        # A daemon whose folder has been deleted can never be reached or stopped again, so it stops itself.
        while not app.stopping.is_set() and os.fstat(lock).st_nlink:
            with suppress(OSError):
                await listener.mend()
            await app.keep_house()
            _cap_log(paths.log)
            with suppress(TimeoutError):
                await asyncio.wait_for(app.stopping.wait(), _CHORES_EVERY)
    finally:
        listener.close()
        if revival:
            await revival.tasks.stop()
        await connections.stop()
        if revival and revival.is_wanted() and is_needed(paths):
            await app.sessions.contexts.leave_spawner()
        await app.stop()


async def _start(paths: Paths, file_limit: int, take_over: bool) -> App:
    app = App(paths, Clock(), file_limit=file_limit, take_over=take_over)
    signals.call_on((signal.SIGTERM, signal.SIGINT), app.stopping.set)
    try:
        await app.start()
    except Exception:
        await app.stop()
        raise
    return app


async def _answer(app: App, greeting: dict[str, Any], message: Any, connection: Connection) -> dict[str, Any]:
    # These two never change shape, so that any version can recognise and stop any other.
    if message == {"op": "hello"}:
        return {"result": greeting}
    if message == {"op": "stop"}:
        app.stopping.set()
        return {"result": None}
    reply = await dispatch(app, message, connection)
    if "key" in message:
        crash_point("answer")  # whatever was asked is done, and its caller does not know
    return reply


def _take_lock(paths: Paths) -> int | None:
    for _ in range(20):
        if (lock := try_lock(paths.daemon_lock)) is not None:
            with suppress(OSError):
                write_pid(lock)
            return lock
        time.sleep(0.01)
    return None


def _cap_log(path: str) -> None:
    """In place, because holders and runners have the file open."""
    with suppress(OSError):
        if os.stat(path).st_size > _LOG_BYTES:
            with open(path, "r+b") as file:
                file.seek(-_LOG_BYTES // 4, os.SEEK_END)
                recent = file.read()
                file.seek(0)
                file.write(b"(older lines were dropped)\n" + recent.partition(b"\n")[2])
                file.truncate()
