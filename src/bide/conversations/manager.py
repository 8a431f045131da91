"""Moves the agent's conversations from state to state."""

from collections.abc import Callable, Collection, Sequence

from bide.conversations.agenda import Agenda
from bide.conversations.views import conversation_view
from bide.core import wake_ids
from bide.core.backoff import Backoff
from bide.core.caller import AGENT_PREFIX, Place
from bide.core.conversations import Conversation, QueuedMessage
from bide.core.errors import Refusal, only_match
from bide.core.jobs import Job
from bide.core.journal import Compacted, Entry, Replied
from bide.core.notes import note_lines
from bide.core.states import ConversationState, Mode, StopCause
from bide.core.tasks import Topics
from bide.core.wakes import Wake
from bide.policy.approvals import Approvals
from bide.policy.gate import AFTER_THE_WAKE
from bide.policy.grants import FOR_THE_TASK
from bide.protocol.conversation_ops import ConversationView
from bide.schedule.jobs import Jobs
from bide.secrets.masking import Masker

_BACKOFF = Backoff()


class Conversations:
    def __init__(self, jobs: Jobs, approvals: Approvals, on_change: Callable[[str], None]) -> None:
        self._jobs = jobs
        self._approvals = approvals
        self._store = jobs.store
        self._table = jobs.store.conversations
        self._clock = jobs.clock
        self.agenda = Agenda(jobs.store, jobs.inbox)
        self.changes = Topics()
        self._on_change = on_change

    def find(self, prefix: str) -> Conversation:
        prefix = prefix.removeprefix(AGENT_PREFIX)
        return only_match(self._table.matching(prefix), "conversation", prefix, "`bide agent --list` shows them.")

    def find_here(self, prefix: str) -> Conversation:
        """For its runner. A lock keeps out other runners on this machine, and this keeps out other machines."""
        found = self.find(prefix)
        if not self._store.peers.here(found.machine):
            raise Refusal(f"conversation {found.id} has gone on elsewhere, on machine {found.machine}. Open it again.")
        return found

    def create(
        self,
        conversation_id: str,
        title: str,
        place: Place,
        model: str,
        yes: bool,
        max_turns: int,
        mode: Mode | None = None,
        *,
        starter: str = "cli",
        scheduled: bool = False,
    ) -> Conversation:
        now = self._clock.now()
        conversation = Conversation(
            id=conversation_id,
            title=" ".join(Masker.of(place.env, command=title).text(title).split())[:100],
            model=model,
            cwd=place.cwd,
            sealed=self._jobs.sealer.seal(place),
            created_at=now,
            updated_at=now,
            yes=yes,
            mode=mode or self._jobs.settings.last_good(place.env).agent.mode,
            max_turns=max_turns,
            starter=starter,
            scheduled=scheduled,
            machine=self._store.peers.machine,
        )
        self._table.put(conversation)
        return conversation

    def adopt(self, conversation: Conversation, place: Place, model: str | None, yes: bool) -> None:
        if self._store.peers.adopt(conversation) and conversation.state == "running":
            # A call that its old machine had begun cannot be found from here, and must not be made again.
            conversation.move("stopped", reason="its machine went away in mid-step")
        conversation.sealed, conversation.wiped = self._jobs.sealer.seal(place), False
        conversation.scheduled = False
        conversation.model, conversation.yes = model or conversation.model, yes or conversation.yes
        conversation.attempts, conversation.retry_at = 0, 0.0
        self._table.put(conversation)

    def write(
        self,
        conversation: Conversation,
        entries: Sequence[Entry],
        state: ConversationState,
        *,
        awaiting: str | None = None,
        reason: str = "",
        cause: StopCause = "user",
        taken: Collection[str] = (),
        heard: Collection[str] = (),
    ) -> None:
        """The entries, the state and the acknowledgement of the wakes that they hold are one step.

        That is what brings each wake, and each of the user's messages (`heard`), into the conversation exactly once.
        """
        with self._store.transaction():
            self._jobs.inbox.acknowledge(taken, "to the agent")
            if conversation.state == "approval" and entries:  # the call that asked has been dropped
                self._withdraw_questions(conversation)
            conversation.queued = tuple(message for message in conversation.queued if message.id not in heard)
            parks = (*conversation.parks, awaiting) if state == "parked" and awaiting else conversation.parks
            conversation.parks = tuple(token for token in dict.fromkeys(parks) if self.agenda.awaits(token))
            for job in filter(None, (self.agenda.park(token) for token in set(parks) - set(conversation.parks))):
                if wake_ids.park(job.id) not in taken:
                    self._pass_on_notes(job)
            if state == "idle" and conversation.queued:
                state = "running"
            elif state == "idle" and conversation.parks:  # it was called away from a park, and has dealt with that
                state, awaiting = "parked", conversation.parks[-1]
            conversation.move(state, awaiting, reason)
            conversation.cause = cause if state == "stopped" else None
            conversation.updated_at = self._clock.now()
            if entries:
                conversation.attempts, conversation.retry_at = 0, 0.0
            for entry in entries:
                self._table.append(conversation.id, conversation.length, self._jobs.sealer.seal(entry))
                conversation.length += 1
                if isinstance(entry, Replied | Compacted):
                    conversation.usage += entry.usage
                    conversation.context = entry.usage.output + (entry.usage.input if isinstance(entry, Replied) else 0)
            self._table.put(conversation)
            only_summary = len(entries) == 1 and isinstance(entries[0], Compacted)  # which ends no task
            if state in ("idle", "stopped") and not only_summary:
                # What was approved ahead was for this task, not for whatever the conversation turns to next.
                if state == "stopped" or not self._repeats(conversation.owner):
                    self._approvals.forget(conversation.owner)
                self._jobs.poke_waiting(f"exit:{conversation.id}")
            self._store.after_commit(lambda: self.poke(conversation.owner))

    def _repeats(self, owner: str) -> bool:
        """Its task goes on, even when it has replied, for as long as a repeating park will wake it."""
        return bool(self._store.jobs.repeating(owner))

    def park_cancelled(self, owner: str) -> None:
        """An idle conversation's task ends with its last repeating park."""
        conversation = self._table.get(owner.removeprefix(AGENT_PREFIX)) if owner.startswith(AGENT_PREFIX) else None
        if conversation and conversation.state == "idle" and not self._repeats(owner):
            self._approvals.forget(owner)
        self.poke(owner)

    def _withdraw_questions(self, conversation: Conversation) -> None:
        """Those that were asked ahead are a park's, and stay."""
        for approval in self._store.approvals.pending(conversation.owner):
            if approval.id == conversation.awaiting or approval.purpose not in (AFTER_THE_WAKE, FOR_THE_TASK):
                self._approvals.withdraw(approval, conversation.id)

    def _pass_on_notes(self, job: Job) -> None:
        """They were to go with a wake that the agent will now never read, and one may be "don't deploy"."""
        if notes := note_lines(job.park.authored_notes()):
            text, now = "\n".join([f"Park {job.park.token} was called off.", *notes]), self._clock.now()
            self._jobs.inbox.post(
                Wake(id=wake_ids.notes(job.id), owner=job.owner, kind="park", outcome="cancelled", text=text, at=now)
            )

    def tell(self, conversation: Conversation, text: str, message_id: str) -> None:
        """Keep the user's message for whichever runner takes the next step."""
        if message_id in conversation.message_ids:
            return
        state = conversation.state
        conversation.queued += (QueuedMessage(message_id, self._jobs.sealer.seal(text), revives=state == "stopped"),)
        conversation.message_ids = (*conversation.message_ids[-19:], message_id)
        conversation.attempts, conversation.retry_at = 0, 0.0
        self.write(conversation, [], "running" if state == "stopped" else state, awaiting=conversation.awaiting)

    def set_back(
        self, conversation: Conversation, reason: str, tries: int, cause: StopCause, wait: float | None = None
    ) -> None:
        """Try again later, or stop once `tries` in a row have failed. `wait` takes the place of the usual backoff."""
        if conversation.state == "stopped":
            return
        if conversation.queued:
            tries += 1  # a message that came meanwhile gets a try of its own
        conversation.attempts += 1
        backoff = _BACKOFF.delay(conversation.attempts)
        # A provider that keeps asking for a short wait must not use up a day's tries in a minute.
        wait = backoff if wait is None else wait if conversation.attempts <= 5 else max(wait, backoff)
        conversation.retry_at = self._clock.now() + min(wait, _BACKOFF.longest)
        if conversation.attempts >= tries:
            self.write(conversation, [], "stopped", reason=reason, cause=cause)
        else:
            self.write(conversation, [], conversation.state, awaiting=conversation.awaiting, reason=reason)

    def stop(self, prefix: str, reason: str) -> Conversation:
        """Its runner stops at its next step. A command that is already running is left to finish."""
        conversation = self.find(prefix)
        tokens = dict.fromkeys((*conversation.parks, conversation.awaiting if conversation.state == "parked" else None))
        with self._store.transaction():
            for job in filter(None, map(self.agenda.park, tokens)):
                if job.pending and self._jobs.end(job, "cancelled"):
                    self._jobs.poke(job.id)  # its tick clears away any probe
                # One that had just ended must not set the agent going on the old task when the user next writes.
                self._jobs.inbox.acknowledge([wake_ids.park(job.id)], "to nobody: the agent was stopped")
            for job in filter(None, map(self._store.jobs.get, self._store.jobs.repeating(conversation.owner))):
                if self._jobs.end(job, "cancelled"):
                    self._jobs.poke(job.id)
            self.write(conversation, [], "stopped", reason=reason)
        return conversation

    def poke(self, owner: str) -> None:
        if owner.startswith(AGENT_PREFIX):
            conversation_id = owner.removeprefix(AGENT_PREFIX)
            self.changes.notify(conversation_id)
            self._on_change(conversation_id)

    def ready_at(self, conversation: Conversation) -> float | None:
        """When it next has something to do, as far as is known."""
        now, inbox = self._clock.now(), self._jobs.inbox
        at = _BACKOFF.due_at(conversation.retry_at, now)
        match conversation.state:
            case "running":
                return at
            case "approval" | "parked" if conversation.queued:
                return now
            case "approval":
                found = self._store.approvals.matching(conversation.awaiting or "")
                return None if found and found[0].state == "pending" else at
            case "idle" | "parked" if self.agenda.wakes(conversation):
                return at
            case "parked" if not ((job := self.agenda.park(conversation.awaiting)) and job.pending):
                if self.agenda.wakes(conversation):
                    return at  # another machine ended the park between the two looks
                self.write(conversation, [], "stopped", reason="its park was cancelled")
            case "idle" | "parked":
                return inbox.next_release(conversation.owner)
        return None

    def view(self, conversation: Conversation) -> ConversationView:
        return conversation_view(conversation, self.agenda)
