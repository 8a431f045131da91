"""Decides which wakes a session's owner is owed, and posts them."""

from bide.core import wake_ids
from bide.core.caller import AGENT_PREFIX
from bide.core.clock import Clock
from bide.core.tasks import Tasks
from bide.core.times import span
from bide.sessions import report
from bide.sessions.session import Session
from bide.store.store import Store
from bide.system import desktop
from bide.wakes.inbox import Inbox

# A wake is held back this long when the owner is probably about to hear the same news from a call.
_EXIT_HOLD, _INPUT_HOLD = 3.0, 1.0


def password_request(session: Session) -> str:
    return f"{_whole_name(session)}\n{report.last_lines(session)}\nType it with `bide attach {session.id}`."


def _ending(session: Session, now: float) -> str:
    head = f"A command {report.verdict(session).rstrip('.')}, after {span(report.runtime(session, now))}"
    return f"{head}\n{_whole_name(session)}\n{report.last_lines(session)}"


def _whole_name(session: Session) -> str:
    """It is not cut short, since half of a secret could not be masked."""
    return f"Session {session.id}{report.where(session)}: {session.row.title or session.row.command}"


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

    def ending(self, session: Session) -> None:
        """For a person who asked to be told."""
        row = session.row
        assert row.ending
        text = _ending(session, self._clock.now())
        outcome = "failed" if row.ending.code else row.ending.status
        self._inbox.notifier.tell(wake_ids.session_exit(row.id), text, desktop=row.desktop, outcome=outcome)

    def password(self, session: Session) -> None:
        """Only a person can give one. A conversation of bide's agent tells of its own."""
        if session.needs_human and not session.row.owner.startswith(AGENT_PREFIX):
            cause = wake_ids.session_input(session.id, session.record["inputs"])
            self._inbox.notifier.tell(cause, f"A command needs a password\n{password_request(session)}")

    def question(self, session: Session) -> None:
        row, now = session.row, self._clock.now()
        row.asked = session.record["inputs"]
        wake = report.input_wake(session, now)
        wake.due_at = now + _INPUT_HOLD
        self._inbox.post(wake)
        self.password(session)
        if session.needs_human and row.desktop is not None:
            text = f"A command is asking for a password: bide attach {row.id}"
            self._tasks.spawn(desktop.notify(text, row.desktop))
