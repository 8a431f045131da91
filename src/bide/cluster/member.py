"""Keeps a machine in its cluster: connected, known to be alive, and told of what the others do."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress

import psycopg

from bide.cluster.driver import TemporalDriver
from bide.cluster.postgres import PostgresConnection
from bide.cluster.store import ClusterStore
from bide.core.tasks import Tasks, Topics, log
from bide.protocol.daemon_ops import ClusterStatus
from bide.store.database import StoreError, StoreUnreachable, TransientError
from bide.wakes.inbox import Inbox

_RECONNECT_SECONDS = 0.5
_LONGEST_BEAT = 2.0  # leases are given up at this pace too
_SWEEP_SECONDS = 30.0


class Member:
    def __init__(self, store: ClusterStore, driver: TemporalDriver) -> None:
        """A database that is down does not stop the daemon, which has commands to look after. A wrong one does."""
        self._store = store
        self._driver = driver
        self._db = store.shared
        self._lost = self._db.lost
        self._inbox: Inbox
        self._topics: Sequence[Topics]
        try:
            store.join(store.dial())
        except StoreUnreachable as error:
            self._db.trouble = str(error)

    async def run(self, inbox: Inbox, topics: Sequence[Topics]) -> None:
        """`topics` are where requests wait for something that another machine could change."""
        self._inbox, self._topics = inbox, topics
        tasks = Tasks()
        try:
            while True:
                await self._connect()
                try:
                    with closing(await _in_thread(self._listen)) as listener:
                        tasks.spawn(self._hear(listener))
                        try:
                            await self._stay()
                        finally:
                            await tasks.stop()
                except StoreError as error:
                    log.info("%s", error)
                    self._db.close()
                    self._db.trouble = str(error)
                await asyncio.sleep(_RECONNECT_SECONDS / 5)
        finally:
            await tasks.stop()
            with suppress(StoreError):
                self._store.peers.release(self._inbox.leases.held())

    async def view(self) -> ClusterStatus:
        view: ClusterStatus = {"machine": self._store.peers.machine, "temporal": await self._driver.trouble() or "ok"}
        try:
            return view | {"database": "ok", "machines": self._store.peers.views()}
        except StoreError as error:
            return view | {"database": str(error), "machines": []}

    async def _connect(self) -> None:
        while not self._db.connected:
            try:
                self._store.join(await _in_thread(self._store.dial))
            except StoreError as error:
                self._db.trouble = str(error)
                await asyncio.sleep(_RECONNECT_SECONDS)
        self._lost.clear()
        log.info("connected to %s as machine %s", self._db.address, self._store.peers.machine)

    async def _stay(self) -> None:
        """Until the connection is lost."""
        peers, away, swept = self._store.peers, True, 0.0
        while not self._lost.is_set():
            try:
                away = peers.beat() or away
                peers.release(self._inbox.leases.held())
                if away:
                    # Its jobs may have been put off while it was gone, and only a running daemon listens to output.
                    self._store.jobs.arm_waiting(f"machine:{peers.machine}")
                    self._driver.sweep()
                if away or time.monotonic() - swept > _SWEEP_SECONDS:
                    self._sweep(away)
                    self._store.expire()
                    away, swept = False, time.monotonic()
            except TransientError:
                pass
            with suppress(TimeoutError):
                await asyncio.wait_for(self._lost.wait(), min(self._store.config.gone_after / 8, _LONGEST_BEAT))
        raise StoreUnreachable(self._db.trouble)

    def _sweep(self, was_away: bool) -> None:
        """News is not kept for a machine that was not listening, so now and then everybody looks again."""
        for owner in self._store.wakes.owners_to_serve(parked=was_away):
            self._inbox.changed(owner)
        for topics in self._topics:
            topics.notify_all()

    def _listen(self) -> PostgresConnection:
        listener = self._db.address.connect(self._store.peers.machine)
        try:
            listener.execute("LISTEN bide")
        except psycopg.Error as error:
            listener.close()
            raise self._db.address.unreachable(error) from None
        return listener

    async def _hear(self, listener: PostgresConnection) -> None:
        loop, readable, socket = asyncio.get_running_loop(), asyncio.Event(), listener.pgconn.socket
        loop.add_reader(socket, readable.set)
        try:
            while True:
                await readable.wait()
                readable.clear()
                listener.pgconn.consume_input()
                while news := listener.pgconn.notifies():
                    self._pass_on(news.extra.decode(errors="replace"))
        except psycopg.Error as error:
            self._db.trouble = str(self._db.address.unreachable(error))
            self._lost.set()
        finally:
            loop.remove_reader(socket)

    def _pass_on(self, news: str) -> None:
        machine, name, owner = [*news.split(" ", 2), "", ""][:3]
        if machine == self._store.peers.machine:
            return
        for topics in self._topics if name else ():
            topics.notify(name)
        if owner:
            with suppress(StoreError):  # the next sweep makes up for it
                self._inbox.changed(owner)


async def _in_thread(connect: Callable[[], PostgresConnection]) -> PostgresConnection:
    """One of its own, since every shared one may be busy."""
    pool = ThreadPoolExecutor(1)
    attempt = pool.submit(connect)
    pool.shutdown(wait=False)
    try:
        return await asyncio.wrap_future(attempt)
    except asyncio.CancelledError:
        attempt.add_done_callback(_close)
        raise


def _close(attempt: "Future[PostgresConnection]") -> None:
    if not attempt.cancelled() and not attempt.exception():
        attempt.result().close()
