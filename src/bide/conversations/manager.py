"""Keeps the agent's conversations, and knows when each has something to do."""

import hashlib
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from bide.core.caller import AGENT_PREFIX, Place
from bide.core.conversations import Conversation, QueuedMessage
from bide.core.errors import Refusal, only_match
from bide.core.jobs import Job
from bide.core.journal import Compacted, Entry, Replied, Said
from bide.core.paths import Paths
from bide.core.states import ConversationState, Mode, StopCause
from bide.core.tasks import Topics
from bide.core.times import rfc3339
from bide.core.wakes import Wake
from bide.policy.gate import Gate
from bide.protocol.conversation_ops import ConversationView, MessageView
from bide.schedule.jobs import Jobs
from bide.schedule.schedules import RunResult
from bide.secrets.masking import Masker
from bide.secrets.transcript import masked_entries
from bide.system.locks import is_locked

LONGEST_BACKOFF = 600.0


def digest(wake: Wake) -> str:
    return hashlib.sha256(wake.text.encode(errors="replace")).hexdigest()[:16]


class Conversations:
    def __init__(self, jobs: Jobs, paths: Paths, gate: Gate, on_change: Callable[[str], None]) -> None:
        self._jobs = jobs
        self._gate = gate
        self._store = jobs.store
        self._table = jobs.store.conversations
        self._clock = jobs.clock
        self._paths = paths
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
            machine=self._store.peers.machine,
        )
        self._table.put(conversation)
        return conversation

    def adopt(self, conversation: Conversation, place: Place, model: str | None, yes: bool) -> None:
        if self._store.peers.adopt(conversation) and conversation.state == "running":
            # A call that its old machine had begun cannot be found from here, and must not be made again.
            conversation.state, conversation.reason = "stopped", "its machine went away in mid-step"
        conversation.sealed = self._jobs.sealer.seal(place)
        conversation.model, conversation.yes = model or conversation.model, yes or conversation.yes
        conversation.attempts, conversation.retry_at = 0, 0.0
        self._table.put(conversation)

    def entries(self, conversation: Conversation, start: int, limit: int = 200) -> list[Any]:
        sealed = self._table.entries(conversation.id, start, limit)
        return [self._jobs.sealer.unseal(text, dict[str, Any]) for text in sealed]

    def masked(self, conversation: Conversation, entries: list[Any], reader: Place) -> list[Any]:
        """Without the secrets of either environment, or those that the calls among them spell out."""
        place = self._jobs.sealer.unseal(conversation.sealed, Place)
        return masked_entries(entries, Masker.of(place.env, reader.env))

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
            conversation.told = tuple(told for told in conversation.told if told.id not in heard)
            parks = (*conversation.parks, awaiting) if state == "parked" and awaiting else conversation.parks
            conversation.parks = tuple(token for token in dict.fromkeys(parks) if self._owed(token))
            for job in filter(None, (self._park(token) for token in set(parks) - set(conversation.parks))):
                if f"park-{job.id}" not in taken:
                    self._pass_on_notes(job)
            if state == "idle" and conversation.told:
                state = "running"
            elif state == "idle" and conversation.parks:  # it was called away from a park, and has dealt with that
                state, awaiting = "parked", conversation.parks[-1]
            conversation.state, conversation.awaiting, conversation.reason = state, awaiting, reason
            conversation.cause = cause if state == "stopped" else None
            conversation.updated_at = self._clock.now()
            if entries:
                conversation.attempts, conversation.retry_at = 0, 0.0
            for entry in entries:
                self._table.append(conversation.id, conversation.length, self._jobs.sealer.seal(entry))
                conversation.length += 1
                if isinstance(entry, Replied | Compacted):
                    conversation.usage += entry.usage
                    conversation.context = entry.usage.output + entry.usage.input * isinstance(entry, Replied)
            self._table.put(conversation)
            if state in ("idle", "stopped"):
                # What was approved ahead was for this task, not for whatever the conversation turns to next.
                self._gate.forget(conversation.owner)
                self._jobs.poke_waiting(f"exit:{conversation.id}")
            self._store.after_commit(lambda: self.poke(conversation.owner))

    def _withdraw_questions(self, conversation: Conversation) -> None:
        """Those that were asked ahead are a park's, and stay."""
        for approval in self._store.approvals.pending(conversation.owner):
            if approval.purpose != "run after the wake":
                self._gate.withdraw(approval, conversation.id)

    def _pass_on_notes(self, job: Job) -> None:
        """They were to go with a wake that the agent will now never read, and one may be "don't deploy"."""
        if notes := [f"Note added while parked: {note}" for note in job.park.notes]:
            text, now = "\n".join([f"Park {job.park.token} was called off.", *notes]), self._clock.now()
            self._jobs.inbox.post(
                Wake(id=f"notes-{job.id}", owner=job.owner, kind="park", outcome="cancelled", text=text, at=now)
            )

    def tell(self, conversation: Conversation, text: str, message_id: str) -> None:
        """Keep the user's message for whichever runner takes the next step."""
        if message_id in conversation.told_ids:
            return
        state = conversation.state
        conversation.told += (QueuedMessage(message_id, self._jobs.sealer.seal(text), revives=state == "stopped"),)
        conversation.told_ids = (*conversation.told_ids[-19:], message_id)
        conversation.attempts, conversation.retry_at = 0, 0.0
        self.write(conversation, [], "running" if state == "stopped" else state, awaiting=conversation.awaiting)

    def told(self, conversation: Conversation) -> list[MessageView]:
        unseal = self._jobs.sealer.unseal
        return [{"id": t.id, "text": unseal(t.sealed, str), "revives": t.revives} for t in conversation.told]

    def changed(self, taken: Mapping[str, str]) -> bool:
        """Whether any of these wakes has gained a note since a runner was given it, with its `digest`."""
        wakes = (self._store.wakes.get(wake_id) for wake_id in taken)
        return any(wake and digest(wake) != taken[wake.id] for wake in wakes)

    def _park(self, token: str | None) -> Job | None:
        return next(iter(self._store.jobs.by_token(token, None)), None) if token else None

    def _owed(self, token: str) -> bool:
        if not (job := self._park(token)):
            return False
        wake = self._store.wakes.get(f"park-{job.id}")
        return job.pending or bool(wake and wake.state != "delivered")

    def set_back(
        self, conversation: Conversation, reason: str, tries: int, cause: StopCause, wait: float | None = None
    ) -> None:
        """Try again later, or stop once `tries` in a row have failed. `wait` takes the place of the usual backoff."""
        if conversation.state == "stopped":
            return
        tries += bool(conversation.told)  # a message that came meanwhile gets a try of its own
        conversation.attempts += 1
        backoff = 2.0 ** min(conversation.attempts - 1, 10)
        # A provider that keeps asking for a short wait must not use up a day's tries in a minute.
        wait = backoff if wait is None else wait if conversation.attempts <= 5 else max(wait, backoff)
        conversation.retry_at = self._clock.now() + min(wait, LONGEST_BACKOFF)
        if conversation.attempts >= tries:
            self.write(conversation, [], "stopped", reason=reason, cause=cause)
        else:
            self.write(conversation, [], conversation.state, awaiting=conversation.awaiting, reason=reason)

    def stop(self, prefix: str, reason: str) -> Conversation:
        """Its runner stops at its next step. A command that is already running is left to finish."""
        conversation = self.find(prefix)
        tokens = dict.fromkeys((*conversation.parks, conversation.awaiting if conversation.state == "parked" else None))
        with self._store.transaction():
            for job in filter(None, map(self._park, tokens)):
                if job.pending and self._jobs.end(job, "cancelled"):
                    self._jobs.poke(job.id)  # its tick clears away any probe
                # One that had just ended must not set the agent going on the old task when the user next writes.
                self._jobs.inbox.acknowledge([f"park-{job.id}"], "to nobody: the agent was stopped")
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
        at = conversation.retry_at if conversation.retry_at <= now + LONGEST_BACKOFF else now
        match conversation.state:
            case "running":
                return at
            case "approval" | "parked" if conversation.told:
                return now
            case "approval":
                found = self._store.approvals.matching(conversation.awaiting or "")
                return None if found and found[0].state == "pending" else at
            case "idle" | "parked" if self.wakes(conversation):
                return at
            case "parked" if not ((job := self._park(conversation.awaiting)) and job.pending):
                if self.wakes(conversation):
                    return at  # another machine ended the park between the two looks
                self.write(conversation, [], "stopped", reason="its park was cancelled")
            case "idle" | "parked":
                return inbox.next_release(conversation.owner)
        return None

    def wakes(self, conversation: Conversation) -> list[Wake]:
        """Those that should reach it now. In a park, other news waits, unless a command needs an answer."""
        ready = self._jobs.inbox.ready(conversation.owner)
        if conversation.state != "parked":
            return ready
        own = [wake for wake in ready if wake.token == conversation.awaiting]
        job = None if own else self._park(conversation.awaiting)
        if job and (wake := self._store.wakes.get(f"park-{job.id}")):
            own.append(wake)  # somebody emptied its inbox by hand
        return own or [wake for wake in ready if wake.outcome == "input"]

    def view(self, conversation: Conversation) -> ConversationView:
        usage = conversation.usage
        retry = conversation.state == "running" and conversation.retry_at
        return {
            "id": conversation.id,
            "owner": conversation.owner,
            "title": conversation.title,
            "model": conversation.model,
            "mode": conversation.mode,
            "cwd": conversation.cwd,
            "machine": conversation.machine,
            "yes": conversation.yes,
            "maxTurns": conversation.max_turns,
            "state": conversation.state,
            "awaiting": conversation.awaiting,
            "reason": conversation.reason,
            "cause": conversation.cause,
            "length": conversation.length,
            "seen": conversation.seen,
            "queued": len(conversation.told),
            "parks": [token for token in conversation.parks if self._owed(token)],
            "ready": self._has_work(conversation),
            "attempts": conversation.attempts,
            "retryAt": rfc3339(conversation.retry_at) if retry else None,
            "tokens": {
                "input": usage.input,
                "output": usage.output,
                "cached": usage.cached,
                "total": usage.input + usage.output,
                "context": conversation.context,
            },
            "updatedAt": rfc3339(conversation.updated_at),
        }

    def _has_work(self, conversation: Conversation) -> bool:
        """Whether it was waiting, and now has a wake or a message that no runner has taken up yet."""
        return conversation.state in ("idle", "parked") and bool(conversation.told or self.wakes(conversation))

    # For schedules

    def start_task(self, text: str, place: Place, model: str, yes: bool) -> str:
        if not os.path.isdir(place.cwd):
            raise Refusal(f"its directory {place.cwd} is gone")
        max_turns = self._jobs.settings.last_good(place.env).agent.max_turns
        conversation = self.create(os.urandom(4).hex(), text, place, model, yes, max_turns)
        self.write(conversation, [Said(text)], "running")
        return conversation.id

    def stop_task(self, conversation_id: str) -> None:
        if self._table.get(conversation_id):
            self.stop(conversation_id, "its job was cancelled")

    def forget_task(self, conversation_id: str) -> None:
        """Delete a conversation that is over, unless somebody has it open."""
        conversation, lock = self._table.get(conversation_id), self._paths.conversation_lock(conversation_id)
        if conversation and conversation.state in ("idle", "stopped") and not is_locked(lock):
            with self._store.transaction(durable=False):
                self._jobs.inbox.acknowledge([w.id for w in self._store.wakes.waiting(conversation.owner)], "to nobody")
                self._table.delete(conversation_id)
            with suppress(FileNotFoundError):
                os.unlink(lock)

    def task_result(self, conversation_id: str) -> RunResult | None:
        conversation = self.find(conversation_id)
        if conversation.state == "stopped":
            return RunResult("failed", f"stopped in conversation {conversation.id}: {conversation.reason}")
        if conversation.state != "idle":
            return None
        last = self._jobs.sealer.unseal(self._table.entries(conversation.id, conversation.length - 1, 1)[0], Replied)
        return RunResult("completed", f"finished in conversation {conversation.id}", last.text[-2000:])
