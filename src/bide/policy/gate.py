"""Decides whether a caller may do something, and keeps the approvals that the user gives."""

import asyncio
import hashlib
import os
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from bide.core import codec, limits
from bide.core.approvals import Approval, Subject
from bide.core.caller import Caller
from bide.core.clock import Clock
from bide.core.errors import BideError, Refusal, only_match, shown
from bide.core.settings import Settings
from bide.core.states import ApprovalState
from bide.core.tasks import Topics
from bide.policy.files import judge_file, project_of, runs_code, within
from bide.policy.rules import Rules, Verdict, judge_command, judge_url
from bide.policy.sealing import Sealer
from bide.store.store import Store

# `policy.askFor` names callers as the manual does.
_ASK_FOR = {"person": "cli", "program": "sdk", "mcp": "mcp", "agent": "agent"}


class ApprovalNeeded(BideError):
    def __init__(self, approvals: list[dict[str, Any]]) -> None:
        super().__init__(f"it needs the user's approval: bide approve {approvals[0]['id']}")
        self.approvals = approvals


async def judge(subject: Subject, settings: Settings) -> Verdict:
    policy = settings.policy
    if subject.kind == "url":
        return judge_url(subject.text, Rules(policy.urls.allow, policy.urls.ask, policy.urls.deny))
    if subject.kind == "file":
        rules = Rules(policy.paths.allow, policy.paths.ask, policy.paths.deny)
        return judge_file(subject.text, subject.write, project_of(subject.cwd), rules)
    rules = Rules(policy.allow, policy.ask, policy.deny)
    verdict = await asyncio.to_thread(judge_command, subject.text, subject.env, rules)
    if subject.elevated and verdict.decision == "allow" and verdict.rule not in policy.allow:
        return Verdict("ask", None, "It leaves the sandbox, which the read-only list does not cover.")
    return verdict


async def refuse_if_denied(subject: Subject, settings: Settings) -> None:
    policy = settings.policy
    if {"url": policy.urls.deny, "file": policy.paths.deny}.get(subject.kind, policy.deny):
        _refuse_denial(subject, await judge(subject, settings))


def _refuse_denial(subject: Subject, verdict: Verdict) -> None:
    if verdict.decision == "deny":
        raise Refusal(
            f"{subject.kind} {shown(subject.text)} is denied by the policy rule {shown(verdict.rule)}. "
            "Only the user can change that, in config.toml."
        )


class Gate:
    def __init__(self, store: Store, clock: Clock, sealer: Sealer) -> None:
        self._sealer = sealer
        self._store = store
        self._table = store.approvals
        self._clock = clock
        self.answers = Topics()
        self.on_answer: Callable[[Approval], None] = lambda _: None

    async def clear(
        self, subjects: Sequence[Subject], purpose: str, caller: Caller, settings: Settings, key: str, ask: str
    ) -> None:
        """Return if all of it may be done. Each approval covers one call, the one with this key."""
        asked = [subject for subject in subjects if await self._must_ask(subject, caller, settings, ask)]
        if not asked:
            return
        with self._store.transaction():
            approvals = [self._approval(subject, purpose, caller.owner, key) for subject in asked]
            refused = [approval for approval in approvals if approval.state in ("denied", "expired")]
            pending = [approval for approval in approvals if approval.state == "pending"]
            for approval in refused or ([] if pending else approvals):
                self._table.put(replace(approval, used_by=key))
        if refused:
            why = "the user said no to" if refused[0].state == "denied" else "nobody approved, in 24 hours,"
            raise Refusal(
                f"{why} {shown(asked[approvals.index(refused[0])].text)}. Do not try it another way; ask the user."
            )
        if pending:
            raise ApprovalNeeded([self.view(approval) for approval in pending])

    async def ask_ahead(self, subjects: Sequence[Subject], caller: Caller, settings: Settings) -> list[Approval]:
        """Open approvals for what will be done later. Returns those that the user has yet to answer."""
        asked = [subject for subject in subjects if await self._must_ask(subject, caller, settings, "off")]
        with self._store.transaction():
            approvals = [self._approval(subject, "run after the wake", caller.owner, None) for subject in asked]
        return [approval for approval in approvals if approval.state == "pending"]

    def view(self, approval: Approval) -> dict[str, Any]:
        return approval.public(self._sealer.unseal(approval.sealed, Subject))

    def find(self, prefix: str) -> Approval:
        return only_match(self._table.matching(prefix), "approval", prefix, "`bide approvals` lists them.")

    def answer(self, prefix: str, state: ApprovalState, *, always: bool = False) -> Approval:
        self.expire()
        approval = self.find(prefix)
        if approval.state not in ("pending", state):
            raise Refusal(f"approval {approval.id} is already {approval.state}.")
        approval.state = state
        with self._store.transaction():
            self._table.put(approval)
            if always and approval.always:
                self._table.grant(approval, self._clock.now())
        self._answered(approval)
        return approval

    def expire(self) -> None:
        for approval in self._table.overdue(self._clock.now()):
            approval.state = "expired"
            self._table.put(approval)
            self._answered(approval)

    def _answered(self, approval: Approval) -> None:
        self.answers.notify(approval.id)
        self.on_answer(approval)

    async def _must_ask(self, subject: Subject, caller: Caller, settings: Settings, ask: str) -> bool:
        asks = caller.actor == "agent" or ask != "off" or _ASK_FOR[caller.actor] in settings.policy.ask_for
        # A request that carries a secret or changes something is more than a host's own approval covers.
        risky = bool(subject.variables) or subject.method not in ("GET", "HEAD")
        if not asks and not (risky and caller.actor == "mcp"):
            await refuse_if_denied(subject, settings)
            return False
        verdict = await judge(subject, settings)
        _refuse_denial(subject, verdict)
        if caller.yes:
            return False
        if ask == "always":
            return True
        if verdict.decision == "allow" and not subject.variables:
            return False
        # The approval that was answered "always" is used up like any other, or it would outlive its grant.
        known = self._table.about(caller.owner, _fingerprint(subject))
        unused = any(approval.state == "approved" and not approval.used_by for approval in known)
        return unused or not _always(subject)[1] or not self._table.granted(_project_fingerprint(subject))

    def _approval(self, subject: Subject, purpose: str, owner: str, key: str | None) -> Approval:
        fingerprint = _fingerprint(subject)
        known = self._table.about(owner, fingerprint)
        for used_by in (key, None):
            if found := [approval for approval in known if approval.used_by == used_by]:
                return found[0]
        now = self._clock.now()
        approval = Approval(
            id=os.urandom(4).hex(),
            owner=owner,
            fingerprint=fingerprint,
            project_fingerprint=_project_fingerprint(subject),
            sealed=self._sealer.seal(subject),
            purpose=purpose,
            always=_always(subject)[1],
            created_at=now,
            expires_at=now + limits.APPROVAL_SECONDS,
        )
        self._table.put(approval)
        return approval


def _fingerprint(subject: Subject) -> str:
    canonical = replace(subject, env=dict(sorted(subject.env.items())))
    return hashlib.sha256(codec.encode(canonical).encode()).hexdigest()


def _project_fingerprint(subject: Subject) -> str:
    return _fingerprint(_always(subject)[0])


def _always(subject: Subject) -> tuple[Subject, str | None]:
    """What "always" covers, and that in words. There are none where it is not offered."""
    project = project_of(subject.cwd)
    wider = replace(subject, cwd=project, diff="")
    if subject.kind != "file":
        return wider, f"exactly this, in {project}" if project else "exactly this"
    if subject.write and runs_code(subject.text):
        return wider, None
    if subject.write and within(subject.text, project):
        return replace(wider, text=project), f"writing files in {project}"
    return wider, f"{'writing' if subject.write else 'reading'} this file"
