"""The store of a machine in a cluster. Sessions stay in its own SQLite, and the rest is in PostgreSQL."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from bide.cluster import schema
from bide.cluster.config import Config
from bide.cluster.machines import Machines
from bide.cluster.postgres import Postgres, PostgresConnection
from bide.cluster.tables import SharedAnswers, SharedJobs, SharedWakes
from bide.core.conversations import Conversation
from bide.core.crash import crash_point
from bide.secrets.sealing import Sealer, SealError
from bide.store.approvals import ApprovalTable
from bide.store.conversations import WIPED, ConversationTable
from bide.store.database import StoreError, TransientError
from bide.store.meta import MetaTable
from bide.store.store import Store

T = TypeVar("T")

PATIENCE = 20.0  # requests wait out this much of an outage
_PAUSE = 0.2


class ClusterStore(Store):
    jobs: SharedJobs
    wakes: SharedWakes
    peers: Machines

    def __init__(self, path: str, config: Config, *, take_over: bool = False) -> None:
        super().__init__(path, take_over=take_over)
        self.config = config
        self.shared = db = Postgres(config.address, config.machine)
        self.changes.append(db.changes)
        self.shared_meta = MetaTable(db)
        self.peers = Machines(db, config, self.meta.settle("machine", os.urandom(8).hex()))
        self.jobs = SharedJobs(db)
        self.wakes = SharedWakes(db, config, self.sessions)
        self.job_answers = SharedAnswers(db)
        self.approvals = ApprovalTable(db)
        self.conversations = ConversationTable(db)
        self.cluster_id = ""  # keeps clusters that share a Temporal namespace apart; known once connected

    def dial(self) -> PostgresConnection:
        """This is the slow part of connecting, and may run in a thread."""
        connection = self.config.address.connect(self.config.machine)
        try:
            schema.prepare(connection, self.config.address)
        except BaseException:
            connection.close()
            raise
        return connection

    def join(self, connection: PostgresConnection) -> None:
        """Start using the connection, unless this machine does not fit the cluster at its other end."""
        self.shared.attach(connection)
        try:
            check_key(self.shared_meta.settle("key check", self.config.sealer.seal("")), self.config)
            self.cluster_id = self.shared_meta.settle("cluster", os.urandom(6).hex())
            self.peers.beat()
        except StoreError:
            self.shared.close()
            raise

    @contextmanager
    def transaction(self, *, durable: bool = True, launches: bool = False) -> Iterator[None]:
        """Two databases cannot commit as one, so they commit in the order in which a crash between does no harm.

        A wake is saved before its session's row: the exit is then heard again, and the wake's id is the same.
        A session is saved before the job that launched it: the job then tries again, and its key finds the session.
        """
        own, shared = self._db.transaction(durable=durable), self.shared.transaction(durable=durable)
        outermost = not self.shared.open
        with shared if launches else own:
            with own if launches else shared:
                yield
                both = outermost and self.shared.begun
            if both and launches:
                crash_point("between-launch-commits")
            elif both:
                crash_point("between-commits")

    async def with_retry(self, work: Callable[[], Awaitable[T]]) -> T:
        since = None
        while True:
            began = time.monotonic()
            try:
                return await work()
            except TransientError:
                now = time.monotonic()
                since = now if since is None or now - began > PATIENCE else since  # a long wait meets a new outage
                if max(now - since, self.shared.down_for) >= PATIENCE:
                    raise
            await asyncio.sleep(_PAUSE)

    def resting_conversations(self, before: float) -> list[Conversation]:
        """With those of machines that have been forgotten, or nobody would look after them."""
        sql = """SELECT doc FROM conversations WHERE updated_at <= ? AND state IN ('idle', 'stopped') AND doc NOT LIKE ?
                 AND machine NOT IN (SELECT name FROM machines WHERE name <> ?) ORDER BY updated_at DESC LIMIT 5000"""
        return self.shared.docs(Conversation, sql, before, WIPED, self.peers.machine)

    def expire(self) -> None:
        self.shared.write("DELETE FROM answers WHERE at < now() - interval '1 hour'", durable=False)
        self.peers.forget_old()

    def close(self) -> None:
        self.shared.close()
        super().close()


def check_key(sample: str, config: Config) -> None:
    try:
        Sealer(config.key_file).unseal(sample, str)
    except SealError:
        raise StoreError(
            f"{config.key_file} is not the key that this cluster uses. Copy that from another of its machines."
        ) from None
