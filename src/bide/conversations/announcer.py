"""Tells of a conversation that nobody is watching: a wake for the owner that started it, and a word to the person."""

import asyncio
from contextlib import suppress

from bide.conversations.views import journal_view
from bide.core import wake_ids
from bide.core.approvals import Approval
from bide.core.caller import Place
from bide.core.conversations import Conversation
from bide.core.errors import BideError
from bide.core.tasks import Tasks
from bide.core.wakes import Wake
from bide.policy.approvals import Approvals
from bide.schedule.jobs import Jobs
from bide.secrets.masking import Masker, scrubbed
from bide.sessions.announcer import password_request
from bide.sessions.session import Session
from bide.store.database import StoreError
from bide.system.locks import is_locked
from bide.system.paths import Paths

AWAY_SECONDS = 60.0  # a question that a terminal has shown for this long has probably not been seen
_LOOK_AGAIN = 1.0  # nothing announces that a terminal has closed
_REPLY_CHARS = 8000
_ENTRIES_SEARCHED = 200  # for secrets that its calls spelt out, and that its reply may repeat
_KEPT_ENDINGS = 20


class Announcer:
    def __init__(self, paths: Paths, jobs: Jobs, approvals: Approvals, tasks: Tasks) -> None:
        self._paths = paths
        self._jobs = jobs
        self._store = jobs.store
        self._approvals = approvals
        self._tasks = tasks
        self._watched: set[str] = set()

    def watch(self, conversation_id: str) -> None:
        """Announce its questions once its terminal has gone, or has left them unanswered."""
        if conversation_id not in self._watched:
            self._watched.add(conversation_id)
            self._tasks.spawn(self._watch(conversation_id))

    def step(self, conversation: Conversation) -> None:
        """For one that has no terminal. Call it inside the transaction that stores the step."""
        self.questions(conversation)
        if conversation.state == "stopped":
            self._stopped(conversation)
        elif conversation.state == "idle":
            self._finished(conversation)

    def questions(self, conversation: Conversation, *, at_terminal: bool = False) -> None:
        """With a terminal, only the person's addresses are told."""
        for wake_id, question in self._open_questions(conversation).items():
            env, who = self._environment(conversation), _who(conversation)
            with self._store.transaction():
                if isinstance(question, Approval):
                    desktop = not at_terminal and self._jobs.desktop_for(env) is not None
                    text = self._approvals.announce(question, who, env, desktop=desktop)
                    wake = self._wake(conversation, wake_id, "approval", text)
                    wake.approval = question.id
                else:
                    text = f"{who} needs a password\n{password_request(question)}"
                    self._jobs.inbox.notifier.tell(wake_id, text, env=env)
                    wake = self._wake(conversation, wake_id, "input", text)
                    wake.session_id = question.id
                if not at_terminal:
                    self._jobs.inbox.post(wake)

    async def _watch(self, conversation_id: str) -> None:
        clock, since, told = self._jobs.clock, dict[str, float](), set[str]()
        try:
            while (found := self._store.conversations.get(conversation_id)) and self._store.peers.here(found.machine):
                if not (waiting := self._open_questions(found)):
                    return
                since = {wake_id: since.get(wake_id, clock.now()) for wake_id in waiting}
                if not is_locked(self._paths.conversation_lock(conversation_id)):
                    self.questions(found)
                elif overdue := {one for one in since if clock.now() >= since[one] + AWAY_SECONDS} - told:
                    self.questions(found, at_terminal=True)
                    told |= overdue
                await asyncio.sleep(_LOOK_AGAIN)
        except StoreError:
            pass  # its next change, or the next daemon, looks again
        finally:
            self._watched.discard(conversation_id)

    def _open_questions(self, conversation: Conversation) -> dict[str, Approval | Session]:
        """Those that have no wake yet, by the id that it would have."""
        found: dict[str, Approval | Session] = {}
        for approval in self._store.approvals.pending(conversation.owner):
            found[wake_ids.agent(conversation.id, f"approval-{approval.id}")] = approval
        for session in self._jobs.sessions.active.values():
            if session.row.owner == conversation.owner and session.row.role == "background" and session.needs_human:
                found[wake_ids.agent(conversation.id, f"input-{session.id}-{session.record['inputs']}")] = session
        return {wake_id: question for wake_id, question in found.items() if not self._store.wakes.get(wake_id)}

    def _finished(self, conversation: Conversation) -> None:
        env, start = self._environment(conversation), max(conversation.length - _ENTRIES_SEARCHED, 0)
        sealed = self._store.conversations.entries(conversation.id, start, _ENTRIES_SEARCHED)
        entries = journal_view(conversation, sealed, self._jobs.sealer, Place(conversation.cwd, env, 0))
        reply = next((entry.get("text", "") for entry in reversed(entries) if entry["type"] == "replied"), "")
        reply = scrubbed(reply).strip() or "It gave no reply."
        if len(reply) > _REPLY_CHARS:
            reply = f"{reply[:_REPLY_CHARS]}\n[… cut short …]"
        text = f"{_who(conversation)} has finished\n{reply}\n`bide agent --show {conversation.id}` prints all of it."
        wake_id = wake_ids.agent(conversation.id, f"finished-{conversation.length}")
        wake = self._wake(conversation, wake_id, "finished", text)
        if not conversation.scheduled:  # its job has a wake for that
            self._jobs.inbox.post(wake)
            self._drop_old_endings(conversation)
        self._tell(wake, env)

    def _drop_old_endings(self, conversation: Conversation) -> None:
        """One with a repeating park finishes again and again."""
        prefix = wake_ids.agent(conversation.id, "finished-")
        endings = [wake.id for wake in self._store.wakes.waiting(conversation.starter) if wake.id.startswith(prefix)]
        self._jobs.inbox.acknowledge(endings[:-_KEPT_ENDINGS], "to nobody")

    def _stopped(self, conversation: Conversation) -> None:
        text = (
            f"{_who(conversation)} has stopped: {conversation.reason}\n"
            f"To go on: bide agent --continue {conversation.id}"
        )
        wake_id = wake_ids.agent_stopped(conversation.id, conversation.length, conversation.attempts)
        wake = Wake(id=wake_id, owner="cli", kind="job", outcome="error", text=text, at=self._jobs.clock.now())
        self._jobs.inbox.post(wake)
        if conversation.starter != wake.owner and not conversation.scheduled:
            self._jobs.inbox.post(self._wake(conversation, f"{wake_id}-stopped", "stopped", text))
        self._tell(wake, self._environment(conversation))

    def _wake(self, conversation: Conversation, wake_id: str, outcome: str, text: str) -> Wake:
        return Wake(
            id=wake_id,
            owner=conversation.starter,
            kind="agent",
            outcome=outcome,
            text=Masker.of(self._environment(conversation)).text(text),
            at=self._jobs.clock.now(),
            conversation=conversation.id,
        )

    def _tell(self, wake: Wake, env: dict[str, str]) -> None:
        desktop = self._jobs.desktop_for(env)
        self._jobs.inbox.notifier.tell(wake.id, wake.text, env=env, desktop=desktop, outcome=wake.outcome)

    def _environment(self, conversation: Conversation) -> dict[str, str]:
        with suppress(BideError):
            return self._jobs.sealer.unseal(conversation.sealed, Place).env
        return {}


def _who(conversation: Conversation) -> str:
    return f'The agent ("{conversation.title}")'
