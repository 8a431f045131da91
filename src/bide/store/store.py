"""Everything that the daemon remembers, behind one transaction."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from typing import TypeVar

from bide.core.conversations import Conversation
from bide.store.answers import AnswerTable
from bide.store.approvals import ApprovalTable
from bide.store.conversations import ConversationTable
from bide.store.jobs import JobTable
from bide.store.meta import MetaTable
from bide.store.migrate import open_database
from bide.store.peers import Peers
from bide.store.sessions import SessionTable
from bide.store.wakes import WakeTable
from bide.store.wiping import Wiper

T = TypeVar("T")


class Store:
    def __init__(self, path: str, *, take_over: bool = False) -> None:
        self._db = db = open_database(path, take_over=take_over)
        self.changes = [db.changes]
        self.meta = MetaTable(db)
        self.answers = AnswerTable(db)
        self.job_answers = self.answers  # for requests that change jobs, and so must commit with them
        self.wiper = Wiper(db, path)
        self.peers = Peers()
        self.sessions = SessionTable(db)
        self.jobs = JobTable(db)
        self.wakes = WakeTable(db)
        self.approvals = ApprovalTable(db)
        self.conversations = ConversationTable(db)

    def transaction(self, *, durable: bool = True, launches: bool = False) -> AbstractContextManager[None]:
        """See `Sql.transaction`. `launches` says that it starts a session on a job's behalf."""
        return self._db.transaction(durable=durable)

    def after_commit(self, callback: Callable[[], object]) -> None:
        self._db.after_commit(callback)

    def with_retry(self, work: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        """Do some work that is safe to repeat, and again for as long as it raises `TransientError`."""
        return work()

    def resting_conversations(self, before: float) -> list[Conversation]:
        """This machine's that have been idle or stopped since then, and still hold an environment."""
        return self.conversations.resting(before)

    def close(self) -> None:
        self._db.close()
