"""Decides whether a caller may do something, and keeps the approvals that the user gives."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bide.core import codec, limits
from bide.core.approvals import Approval, Subject
from bide.core.caller import Caller
from bide.core.clock import Clock
from bide.core.errors import BideError, Refusal, only_match, shown
from bide.core.settings import Settings
from bide.core.settings.policy import PolicySettings
from bide.core.states import ApprovalState
from bide.core.tasks import Topics
from bide.policy import audit
from bide.policy.files import project_of, runs_code
from bide.policy.judging import judge, local_folder, rules_for
from bide.policy.project import tightened
from bide.policy.redacting import redacted, summary
from bide.policy.rules import Verdict
from bide.policy.views import approval_view
from bide.protocol.views import ApprovalView
from bide.secrets.masking import Masker
from bide.secrets.sealing import Sealer, SealError
from bide.store.store import Store
from bide.system import caller_paths
from bide.system.sandbox import within

# `policy.askFor` names callers as the manual does.
_ASK_FOR = {"person": "cli", "program": "sdk", "mcp": "mcp", "agent": "agent"}
_LOOK_AGAIN = 2.0  # an answer given on another machine may go unannounced


class _Question(NamedTuple):
    subject: Subject
    verdict: Verdict
    wider: Subject  # what "always" covers
    always: str | None  # that in words, if it is offered


class ApprovalNeeded(BideError):
    def __init__(self, approvals: list[ApprovalView]) -> None:
        super().__init__(
            f"nothing was done: it needs the user's approval. After `bide approve {approvals[0]['id']}`, try again."
        )
        self.approvals = approvals


def policy_for(subject: Subject, caller: Caller, settings: Settings) -> PolicySettings:
    """For a thread of `caller_paths`. On the event loop, use `load_policy`."""
    return tightened(settings.policy, *_folders(subject, caller))


async def load_policy(subject: Subject, caller: Caller, settings: Settings) -> PolicySettings:
    policy = settings.policy
    for folder in _folders(subject, caller):
        policy = await caller_paths.run(folder, tightened, policy, folder)
    return policy


def _folders(subject: Subject, caller: Caller) -> list[str]:
    beside = os.path.dirname(subject.text) if subject.kind == "file" else ""
    return [folder for folder in dict.fromkeys([local_folder(subject), caller.place.cwd, beside]) if folder]


def is_asked(caller: Caller, policy: PolicySettings) -> bool:
    return caller.actor == "agent" or _ASK_FOR[caller.actor] in policy.ask_for


async def refuse_if_denied(subject: Subject, settings: Settings, env: Mapping[str, str] | None = None) -> None:
    """For what was cleared earlier, and is about to be done. `env` holds secrets to keep out of the refusal."""
    folder = local_folder(subject)
    policy = await caller_paths.run(folder, lambda: tightened(settings.policy, folder, strict=False))
    if rules_for(subject, policy).deny:
        _refuse_denial(subject, await judge(subject, policy), env or {})


def _refuse_denial(subject: Subject, verdict: Verdict, env: Mapping[str, str], **who: str) -> None:
    if verdict.decision == "deny":
        audit.record("deny", subject, env, rule=verdict.rule, **who)
        what = subject.label or f"{subject.kind} {shown(summary(subject, env))}"
        raise Refusal(
            f"{what} is denied by the policy rule {shown(verdict.rule)}. "
            "Only the user can change that; `bide policy rules` shows where it is set."
        )


class Gate:
    def __init__(self, store: Store, clock: Clock, sealer: Sealer, on_answer: Callable[[str], None]) -> None:
        """`on_answer` is given the owner of each approval that has been answered, or has expired."""
        self._sealer = sealer
        self._store = store
        self._table = store.approvals
        self._clock = clock
        self.answers = Topics()
        self._on_answer = on_answer

    async def authorize(
        self,
        subjects: Sequence[Subject],
        purpose: str,
        caller: Caller,
        settings: Settings,
        key: str,
        ask: str,
        policy: PolicySettings | None = None,
    ) -> None:
        """Return if all of it may be done. Each approval covers one call, the one with this key.

        `policy` saves a visit to the folders, if it has just been read for these subjects.
        """
        verdicts = [(subject, await self._decide(subject, caller, settings, ask, policy)) for subject in subjects]
        asked = await _questions(verdicts)
        if asked:
            self._use_approvals(asked, purpose, caller, key)
        for subject, verdict in verdicts:
            if verdict.decision == "allow":
                _record("allow", subject, caller, rule=verdict.rule, reason=not verdict.rule and verdict.reason)

    async def ask_ahead(self, subjects: Sequence[Subject], caller: Caller, settings: Settings) -> list[Approval]:
        """Open approvals for what will be done later. Returns those that the user has yet to answer."""
        verdicts = [(subject, await self._decide(subject, caller, settings, "off")) for subject in subjects]
        asked = await _questions(verdicts)
        with self._store.transaction():
            approvals = [self._approval(question, "run after the wake", caller, None) for question in asked]
        return [approval for approval in approvals if approval.state == "pending"]

    def view(self, approval: Approval) -> ApprovalView:
        return approval_view(approval, self._sealer.unseal(approval.sealed, Subject))

    def find(self, prefix: str) -> Approval:
        return only_match(self._table.matching(prefix), "approval", prefix, "`bide approvals` lists them.")

    def answer(self, prefix: str, state: ApprovalState, *, always: bool = False) -> Approval:
        self.expire()
        with self._store.transaction():
            approval = self.find(prefix.strip().lower())
            if approval.state not in ("pending", state):
                raise Refusal(f"approval {approval.id} is already {approval.state}.")
            always = always and bool(approval.always)
            changed, approval.state = always or approval.state != state, state
            self._table.put(approval)
            if always:
                self._table.grant(approval, self._clock.now())
        if changed:
            self._answered(approval, "always" if always else state)
        return approval

    def withdraw(self, approval: Approval, used_by: str) -> None:
        """It counts as used, so that the same call, made later, asks afresh."""
        self._table.put(replace(approval, state="expired", used_by=used_by))
        self._store.after_commit(lambda: self._withdrawn(approval))

    def forget(self, owner: str) -> None:
        """Drop all of an owner's approvals, answered or not."""
        with self._store.transaction():
            for approval in self._table.pending(owner):
                self.withdraw(approval, owner)
            self._table.delete_for(owner)

    async def wait(self, approval_id: str) -> None:
        """Until it has been answered, has expired or is gone."""

        def over() -> bool:
            return all(approval.state != "pending" for approval in self._table.matching(approval_id))

        while not await self.answers.until(approval_id, over, _LOOK_AGAIN):
            pass

    def revoke(self, prefix: str) -> Approval:
        matches = [approval for approval in self._table.grants() if approval.id.startswith(prefix)]
        found = only_match(matches, "grant", prefix, "`bide approvals --always` lists them.")
        self._table.revoke(found)
        self._log("revoked", found)
        return found

    async def is_granted(self, subject: Subject, verdict: Verdict) -> bool:
        wider, offered = await _always(subject, verdict)
        return bool(offered) and self._table.granted(_fingerprint(wider))

    def expire(self) -> None:
        now = self._clock.now()
        for overdue in self._table.overdue(now):
            with self._store.transaction():
                still = [approval for approval in self._table.matching(overdue.id) if approval.state == "pending"]
                for approval in still:
                    approval.state = "expired"
                    self._table.put(approval)
            for approval in still:
                self._answered(approval, "expired")
        # What was approved ahead must outlast the longest park.
        self._table.forget_before(now - limits.PARK_SECONDS)

    def _answered(self, approval: Approval, decision: str) -> None:
        self._log(decision, approval)
        self.answers.notify(approval.id)
        self._on_answer(approval.owner)

    def _withdrawn(self, approval: Approval) -> None:
        self._log("withdrawn", approval)
        self.answers.notify(approval.id)

    def _log(self, decision: str, approval: Approval) -> None:
        try:
            subject = self._sealer.unseal(approval.sealed, Subject)
        except SealError:
            subject = Subject(kind="command", text="(sealed with a key that is gone)")
        audit.record(decision, subject, {}, owner=approval.owner, approval=approval.id)

    async def _decide(
        self, subject: Subject, caller: Caller, settings: Settings, ask: str, policy: PolicySettings | None = None
    ) -> Verdict:
        """Allow or ask, for this caller. A denial is raised."""
        policy = policy or await load_policy(subject, caller, settings)
        # A request that carries a secret or changes something is more than a host's own approval covers.
        risky = bool(subject.variables) or subject.method not in ("GET", "HEAD")
        asks = is_asked(caller, policy) or ask != "off" or (risky and caller.actor == "mcp")
        if asks or rules_for(subject, policy).deny:
            verdict = await judge(subject, policy)
            _refuse_denial(subject, verdict, caller.place.env, owner=caller.owner, caller=_ASK_FOR[caller.actor])
        if not asks:
            return Verdict("allow", None, "This caller is not asked.")
        if verdict.decision == "allow" and ask != "always":
            return verdict
        if caller.yes:
            return Verdict("allow", None, "The user gave --yes.")
        if ask == "always":
            return Verdict("ask", None, "The call itself asks for an approval.")
        granted = await self.is_granted(subject, verdict)
        # The approval that was answered "always" is used up like any other, or it would outlive its grant.
        known = self._table.about(caller.owner, _fingerprint(subject))
        unused = any(approval.state == "approved" and not approval.used_by for approval in known)
        if not unused and granted:
            return Verdict("allow", None, 'The user answered "always".')
        return verdict

    def _use_approvals(self, asked: list[_Question], purpose: str, caller: Caller, key: str) -> None:
        with self._store.transaction():
            approvals = [self._approval(question, purpose, caller, key) for question in asked]
            refused = [approval for approval in approvals if approval.state in ("denied", "expired")]
            pending = [approval for approval in approvals if approval.state == "pending"]
            for approval in refused or ([] if pending else approvals):
                self._table.put(replace(approval, used_by=key))
        if refused:
            subject = asked[approvals.index(refused[0])].subject
            _record("deny", subject, caller, approval=refused[0].id, reason=f"Its approval was {refused[0].state}.")
            why = "the user said no to" if refused[0].state == "denied" else "nobody approved, in 24 hours,"
            raise Refusal(
                f"{why} {shown(summary(subject, caller.place.env))}. Do not try it another way; ask the user."
            )
        if pending:
            raise ApprovalNeeded([self.view(approval) for approval in {one.id: one for one in pending}.values()])
        for question, approval in zip(asked, approvals, strict=True):
            _record("allow", question.subject, caller, approval=approval.id, reason="The user approved it.")

    def _approval(self, question: _Question, purpose: str, caller: Caller, key: str | None) -> Approval:
        subject, verdict, wider, always = question
        fingerprint = _fingerprint(subject)
        known = self._table.about(caller.owner, fingerprint)
        for used_by in (key, None):
            if found := [approval for approval in known if approval.used_by == used_by]:
                return found[0]
        now = self._clock.now()
        public = redacted(subject, caller.place.env)
        # A reason quotes the command cut short, and half of a secret could not be masked.
        reason = verdict.reason if public.text == subject.text and not subject.label else ""
        approval = Approval(
            id=os.urandom(4).hex(),
            owner=caller.owner,
            fingerprint=fingerprint,
            project_fingerprint=_fingerprint(wider),
            sealed=self._sealer.seal(public),
            purpose=purpose,
            reason=Masker.of(caller.place.env, subject.env).text(reason),
            always=always,
            created_at=now,
            expires_at=now + limits.APPROVAL_SECONDS,
        )
        self._table.put(approval)
        self._store.after_commit(lambda: _record("ask", subject, caller, rule=verdict.rule, approval=approval.id))
        return approval


def _record(decision: str, subject: Subject, caller: Caller, **facts: object) -> None:
    audit.record(decision, subject, caller.place.env, owner=caller.owner, caller=_ASK_FOR[caller.actor], **facts)


def _fingerprint(subject: Subject) -> str:
    canonical = replace(subject, env=dict(sorted(subject.env.items())), headers=dict(sorted(subject.headers.items())))
    return hashlib.sha256(codec.encode(canonical).encode()).hexdigest()


async def _questions(verdicts: list[tuple[Subject, Verdict]]) -> list[_Question]:
    return [
        _Question(subject, verdict, *await _always(subject, verdict))
        for subject, verdict in verdicts
        if verdict.decision == "ask"
    ]


async def _always(subject: Subject, verdict: Verdict) -> tuple[Subject, str | None]:
    """What "always" covers, and that in words. There are none where it is not offered."""
    project = await caller_paths.run(subject.cwd, project_of, subject.cwd) if local_folder(subject) else subject.cwd
    wider = replace(subject, cwd=project, diff="", session="")
    if subject.keys or (subject.write and runs_code(subject.text)):
        return wider, None
    if subject.kind != "file":
        return wider, f"exactly this, in {project}" if project else "exactly this"
    if subject.write and within(subject.text, project) and not verdict.rule:
        return replace(wider, text=project), f"writing files in {project}"
    return wider, f"{'writing' if subject.write else 'reading'} this file"
