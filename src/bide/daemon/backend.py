"""Chooses between the embedded store and a cluster. This is the daemon's only way into `bide.cluster`."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from shlex import quote
from typing import TYPE_CHECKING, Any, Literal

from bide.core.clock import Clock
from bide.core.errors import BideError, Refusal
from bide.core.settings.cluster import ClusterSettings
from bide.core.settings_file import SettingsFile
from bide.protocol.daemon_ops import ClusterStatus
from bide.schedule.driver import Driver, EmbeddedDriver
from bide.schedule.scheduler import Scheduler
from bide.secrets.sealing import Sealer
from bide.store import peek
from bide.store.store import Store
from bide.system import WINDOWS
from bide.system.locks import try_lock, write_pid
from bide.system.paths import Paths

if TYPE_CHECKING:
    from bide.cluster.member import Member

Finding = tuple[Literal["ok", "warning", "problem"], str, str | None]

_STRANDED = (
    "cluster.database is set, but this machine's own store has pending work, which would be stranded. "
    "Run `bide cluster move`, or remove the setting."
)


@dataclass
class Backend:
    store: Store
    sealer: Sealer
    driver: Driver
    settings: ClusterSettings  # as they were when it was opened
    member: "Member | None" = None
    scheduler: type[Scheduler] = Scheduler

    async def status(self, settings: ClusterSettings) -> ClusterStatus:
        view = await self.member.view() if self.member else ClusterStatus(machine=None)
        return view | {"outdated": settings != self.settings}


def open_backend(paths: Paths, file: SettingsFile, clock: Clock, *, take_over: bool = False) -> Backend:
    mistake = None
    try:
        settings = file.load({}).cluster
    except Refusal as error:
        settings, mistake = ClusterSettings(), error
    with ExitStack() as on_failure:
        store = Store(paths.database, take_over=take_over)
        on_failure.callback(store.close)
        if mistake and store.meta.get("machine"):
            raise mistake  # it has been in a cluster, and nothing says that it has left
        if store.meta.get("moving"):
            raise Refusal("a move into a cluster was interrupted. Run `bide cluster move` again to finish it.")
        if not settings.database:
            on_failure.pop_all()
            return Backend(store, Sealer(paths.key), EmbeddedDriver(store, clock), settings)
        if store.jobs.pending_count() or store.wakes.waiting_counts() or store.conversations.unfinished():
            raise Refusal(_STRANDED)
    return _join(paths, settings, clock)


def _join(paths: Paths, settings: ClusterSettings, clock: Clock) -> Backend:
    with extra():
        from bide.cluster.config import Config
        from bide.cluster.driver import TemporalDriver
        from bide.cluster.member import Member
        from bide.cluster.scheduler import ClusterScheduler
        from bide.cluster.store import ClusterStore

    config = Config(settings, paths)
    store = ClusterStore(paths.database, config)
    try:
        driver = TemporalDriver(store, clock)
        return Backend(store, config.sealer, driver, settings, Member(store, driver), ClusterScheduler)
    except BaseException:
        store.close()
        raise


@contextmanager
def extra() -> Iterator[None]:
    if WINDOWS:  # whose event loop cannot wait on the database's socket
        raise Refusal("a cluster is not available on Windows. Remove [cluster] from config.toml, or use bide in WSL.")
    try:
        yield
    except ImportError as error:
        raise BideError(f"a cluster needs the extra ({error.name} is missing). Install 'bide[cluster]'.") from None


# For the command line, with or without a daemon


def configured(paths: Paths) -> ClusterSettings:
    settings = SettingsFile(paths.config).load({}).cluster
    if not settings.database:
        raise Refusal(f"this machine is in no cluster. Set cluster.database and cluster.keyFile in {paths.config}.")
    return settings


def make_key(path: str) -> None:
    if os.path.lexists(path):
        raise Refusal(f"{path} exists. Whatever was sealed with it would be lost, so choose another file.")
    Sealer(path).seal("")


def reach(paths: Paths) -> None:
    """Raises if the settings are wrong or the database is down, before anybody stops a daemon for nothing."""
    with extra():
        from bide.cluster import checkup
        from bide.cluster.config import Config

    checkup.check_fit(Config(configured(paths), paths), paths.database)


def check_worker(paths: Paths) -> None:
    """The same for a worker, which may start while the servers are down."""
    settings = configured(paths)
    with extra():
        from bide.cluster.config import Config

    Config(settings, paths)
    if peek.has_pending_jobs(paths.database):
        raise Refusal(_STRANDED)


def move(paths: Paths) -> dict[str, Any]:
    with extra():
        from bide.cluster import move
        from bide.cluster.config import Config

    if (lock := try_lock(paths.daemon_lock)) is None:
        raise BideError("a daemon has started meanwhile. Run this again.")
    try:
        write_pid(lock)
        return move.move(paths, Config(configured(paths), paths))
    finally:
        os.close(lock)


def findings(paths: Paths) -> Iterator[Finding]:
    """None, unless a cluster is configured."""
    if (settings := SettingsFile(paths.config).load({}).cluster).database:
        with extra():
            from bide.cluster import checkup
            from bide.cluster.config import Config

        config = Config(settings, paths)
        if config.address.parts.get("password") and os.stat(paths.config).st_mode & 0o077:
            yield "warning", "other users can read the database's password.", f"Run: chmod 600 {quote(paths.config)}"
        if os.stat(config.key_file).st_mode & 0o007:
            yield "warning", "other users can read the cluster's key.", f"Run: chmod 600 {quote(config.key_file)}"
        yield from checkup.findings(config)
