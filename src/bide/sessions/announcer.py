"""Decides which wakes a session's owner is owed, and posts them."""

from bide.core.clock import Clock
from bide.core.tasks import Tasks
from bide.sessions import report
from bide.sessions.session import Session
from bide.store.store import Store
from bide.system import desktop
from bide.wakes.inbox import Inbox

# A wake is held back this long when the owner is probably about to hear the same news from a call.
_EXIT_HOLD, _INPUT_HOLD = 3.0, 1.0


class Announcer:
    """Call it inside the transaction that stores the session's row."""

    def __init__(self, store: Store, inbox: Inbox, clock: Clock, tasks: Tasks) -> None:
        self._store = store
        self._inbox = inbox
        self._clock = clock
        self._tasks = tasks

    def exit(self, session: Session) -> None:
        row, now = session.row, self._clock.now()
        assert row.ending
        self._store.wakes.withdraw(row.id)  # a question that no longer needs an answer
        silent = row.ending.code == 0 and row.ending.status == "completed" and not session.record["size"]
        wanted = row.notify == "always" or (row.notify == "unless-silent" and not silent)
        parked_on = self._store.jobs.waiting_for(f"claim:{row.id}")
        if wanted and row.ending.status != "killed" and not row.exit_seen and not parked_on:
            wake = report.exit_wake(session, now)
            wake.due_at = now + _EXIT_HOLD if session.waiters else 0
            self._inbox.post(wake)

    def question(self, session: Session) -> None:
        row, now = session.row, self._clock.now()
        row.asked = session.record["inputs"]
        wake = report.input_wake(session, now)
        wake.due_at = now + _INPUT_HOLD
        self._inbox.post(wake)
        if session.needs_human and row.desktop is not None:
            text = f"A command is asking for a password: bide attach {row.id}"
            self._tasks.spawn(desktop.notify(text, row.desktop))
