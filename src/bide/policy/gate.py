"""Decides whether a caller may do something, and opens an approval where the user must be asked."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bide.core import codec, limits
from bide.core.approvals import Approval, Grant, Subject
from bide.core.caller import Caller
from bide.core.clock import Clock
from bide.core.errors import BideError, Refusal, shown
from bide.core.settings import Settings
from bide.core.settings.policy import PolicySettings
from bide.policy import audit, grants, offers
from bide.policy.approvals import Approvals
from bide.policy.files import project_of, runs_code
from bide.policy.judging import judge, local_folder, may_leave, names_guarded_file, rules_for
from bide.policy.project import tightened
from bide.policy.redacting import redacted, summary
from bide.policy.rules import Verdict
from bide.protocol.views import ApprovalView
from bide.secrets.masking import Masker
from bide.secrets.sealing import Sealer
from bide.store.store import Store
from bide.system import caller_paths
from bide.system.sandbox import within

# `policy.askFor` names callers as the manual does.
_ASK_FOR = {"person": "cli", "program": "sdk", "mcp": "mcp", "agent": "agent"}
AFTER_THE_WAKE = "run after the wake"


class _Question(NamedTuple):
    subject: Subject
    verdict: Verdict
    wider: Subject  # what "always" covers
    always: str | None  # that in words, if it is offered
    project: str
    offer: Grant | None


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
    def __init__(self, store: Store, clock: Clock, sealer: Sealer, approvals: Approvals) -> None:
        self._approvals = approvals
        self._grants = approvals.grants
        self._sealer = sealer
        self._store = store
        self._table = store.approvals
        self._clock = clock

    async def authorize(
        self,
        subjects: Sequence[Subject],
        purpose: str,
        caller: Caller,
        settings: Settings,
        key: str,
        ask: str,
        policy: PolicySettings | None = None,
        wanted: Grant | None = None,
    ) -> None:
        """Return if all of it may be done. Each approval covers one call, the one with this key.

        `policy` saves a visit to the folders, if it has just been read for these subjects.
        `wanted` is a grant that the call asks for besides. One question then covers both.
        """
        verdicts = [(subject, await self._decide(subject, caller, settings, ask, policy)) for subject in subjects]
        asked = await self._questions(verdicts, caller, settings)
        joint = grants.joined(wanted, [question.offer for question in asked]) if wanted and asked else None
        if joint and (together := await self._grant_question(joint, caller, settings)):
            self._use_approvals(together, grants.FOR_THE_TASK, caller, key)
        elif asked:
            self._use_approvals(asked, purpose, caller, key)
        for subject, verdict in verdicts:
            if verdict.decision == "allow":
                _record("allow", subject, caller, rule=verdict.rule, reason=not verdict.rule and verdict.reason)

    async def ask_ahead(self, subjects: Sequence[Subject], caller: Caller, settings: Settings) -> list[Approval]:
        """Open approvals for what will be done later. Returns those that the user has yet to answer."""
        verdicts = [(subject, await self._decide(subject, caller, settings, "off")) for subject in subjects]
        asked = await self._questions(verdicts, caller, settings)
        with self._store.transaction():
            approvals = [self._approval(question, AFTER_THE_WAKE, caller, None) for question in asked]
        return [approval for approval in approvals if approval.state == "pending"]

    async def ask_for_grant(self, wanted: Grant, caller: Caller, settings: Settings) -> list[Approval]:
        """The same for a grant, of which only the part that is not yet allowed is asked for."""
        asked = await self._grant_question(wanted, caller, settings)
        approvals = [self._approval(question, grants.FOR_THE_TASK, caller, None) for question in asked]
        return [approval for approval in approvals if approval.state == "pending"]

    async def _grant_question(self, wanted: Grant, caller: Caller, settings: Settings) -> list[_Question]:
        project = await caller_paths.run(caller.place.cwd, project_of, caller.place.cwd)
        own = Grant(settings.policy.allow, settings.policy.urls.allow, "." in settings.policy.paths.allow)
        held = self._grants.held(caller.owner, project, wanted.site)
        if caller.yes or not (new := grants.beyond(wanted, [own, *held])):
            return []
        subject, verdict = grants.as_subject(new, project), Verdict("ask", None, "Your ask and deny rules still hold.")
        return [_Question(subject, verdict, subject, None, project, None)]

    async def granted(self, subject: Subject, verdict: Verdict, policy: PolicySettings, owner: str) -> Verdict | None:
        """Whether the user has allowed it with "always", with a rule for the project, or for the owner's task."""
        project = await _project(subject)
        wider, offered = _always(subject, verdict, project)
        if offered and self._table.granted(_fingerprint(wider)):
            return Verdict("allow", None, 'The user answered "always".')
        allowed = await _allowed_by(self._grants.held(owner, project, subject.site), subject, policy)
        if allowed and await may_leave(project, subject, allowed):
            allowed = await _allowed_by(self._grants.held_anywhere(owner), subject, policy)
        if allowed:
            rule = "edits" if subject.kind == "file" else allowed.rule
            return Verdict("allow", f"grant: {rule}", "The user granted it.")
        return None

    async def _decide(
        self, subject: Subject, caller: Caller, settings: Settings, ask: str, policy: PolicySettings | None = None
    ) -> Verdict:
        """Allow or ask, for this caller. A denial is raised."""
        policy = policy or await load_policy(subject, caller, settings)
        # A request that carries a secret or changes something is more than a host's own approval covers.
        risky = bool(subject.variables) or subject.insecure or subject.method not in ("GET", "HEAD")
        asks = is_asked(caller, policy) or ask != "off" or (risky and caller.actor == "mcp")
        if asks or rules_for(subject, policy).deny:
            contained = settings.tools.sandbox.auto_allow and subject.site == "sandbox" and not subject.elevated
            verdict = await judge(subject, policy, contained=contained)
            _refuse_denial(subject, verdict, caller.place.env, owner=caller.owner, caller=_ASK_FOR[caller.actor])
        if not asks:
            return Verdict("allow", None, "This caller is not asked.")
        if verdict.decision == "allow" and ask != "always":
            return verdict
        if caller.yes:
            return Verdict("allow", None, "The user gave --yes.")
        if ask == "always":
            return Verdict("ask", None, "The call itself asks for an approval.")
        granted = await self.granted(subject, verdict, policy, caller.owner)
        # The approval that was answered "always" is used up like any other, or it would outlive its grant.
        known = self._table.about(caller.owner, _fingerprint(subject))
        unused = any(approval.state == "approved" and not approval.used_by for approval in known)
        return granted if granted and not unused else verdict

    async def _questions(
        self, verdicts: list[tuple[Subject, Verdict]], caller: Caller, settings: Settings
    ) -> list[_Question]:
        questions = []
        for subject, verdict in verdicts:
            if verdict.decision == "ask":
                project, offer = await _project(subject), offers.offer(subject, verdict)
                if offer:
                    secrets = Masker.of(caller.place.env, subject.env, command=subject.text)
                    allowed = await _allowed_by([offer], subject, await load_policy(subject, caller, settings))
                    if allowed and grants.anywhere(offer) != offer and await may_leave(project, subject, allowed):
                        allowed = None
                    offer = offer if allowed and not subject.label and secrets.text(str(offer)) == str(offer) else None
                questions.append(_Question(subject, verdict, *_always(subject, verdict, project), project, offer))
        return questions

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
            raise ApprovalNeeded(
                [self._approvals.view(approval) for approval in {one.id: one for one in pending}.values()]
            )
        for question, approval in zip(asked, approvals, strict=True):
            _record("allow", question.subject, caller, approval=approval.id, reason="The user approved it.")

    def _approval(self, question: _Question, purpose: str, caller: Caller, key: str | None) -> Approval:
        subject, verdict, wider, always, project, offer = question
        fingerprint = grants.task_fingerprint(subject.grant) if subject.grant else _fingerprint(subject)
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
            grant=subject.grant,
            offer=offer,
            project=project,
        )
        self._table.put(approval)
        if caller.actor in ("mcp", "program"):  # a conversation's are told of once nobody is watching it
            self._approvals.announce(approval, f"The caller {shown(caller.owner)}", caller.place.env, desktop=False)
        self._store.after_commit(lambda: _record("ask", subject, caller, rule=verdict.rule, approval=approval.id))
        return approval


def _record(decision: str, subject: Subject, caller: Caller, **facts: object) -> None:
    audit.record(decision, subject, caller.place.env, owner=caller.owner, caller=_ASK_FOR[caller.actor], **facts)


def _fingerprint(subject: Subject) -> str:
    canonical = replace(subject, env=dict(sorted(subject.env.items())), headers=dict(sorted(subject.headers.items())))
    return hashlib.sha256(codec.encode(canonical).encode()).hexdigest()


async def _allowed_by(held: list[Grant], subject: Subject, policy: PolicySettings) -> Verdict | None:
    if not held or names_guarded_file(subject):
        return None
    verdict = await judge(subject, grants.widened(policy, held, subject.site))
    return verdict if verdict.decision == "allow" else None


async def _project(subject: Subject) -> str:
    return await caller_paths.run(subject.cwd, project_of, subject.cwd) if local_folder(subject) else subject.cwd


def _always(subject: Subject, verdict: Verdict, project: str) -> tuple[Subject, str | None]:
    """What "always" covers, and that in words. There are none where it is not offered."""
    wider = replace(subject, cwd=project, diff="", session="")
    if subject.keys or (subject.write and runs_code(subject.text)):
        return wider, None
    if subject.kind != "file":
        return wider, f"exactly this, in {project}" if project else "exactly this"
    if subject.write and within(subject.text, project) and not verdict.rule:
        return replace(wider, text=project), f"writing files in {project}"
    return wider, f"{'writing' if subject.write else 'reading'} this file"
