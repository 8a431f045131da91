"""Everything that the daemon remembers, behind one transaction."""

from bide.store.approvals import ApprovalTable
from bide.store.conversations import ConversationTable
from bide.store.jobs import JobTable
from bide.store.migrate import open_database
from bide.store.sessions import SessionTable
from bide.store.wakes import WakeTable


class Store:
    def __init__(self, path: str, *, take_over: bool = False) -> None:
        db = open_database(path, take_over=take_over)
        self.transaction = db.transaction
        self.after_commit = db.after_commit
        self.close = db.close
        self.sessions = SessionTable(db)
        self.jobs = JobTable(db)
        self.wakes = WakeTable(db)
        self.approvals = ApprovalTable(db)
        self.conversations = ConversationTable(db)
