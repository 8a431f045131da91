"""The life of an approval once it is open: it is announced, answered, withdrawn, revoked or expires."""

from collections.abc import Callable, Mapping
from typing import Literal

from msgspec.structs import replace

from bide.core import limits
from bide.core.approvals import Approval, Grant, Subject
from bide.core.caller import AGENT_PREFIX
from bide.core.clock import Clock
from bide.core.errors import Refusal, only_match
from bide.core.states import ApprovalState
from bide.core.tasks import Topics
from bide.core.wakes import ADDRESS_PREFIX
from bide.policy import audit, grants
from bide.policy.announcing import announcement
from bide.policy.views import approval_view
from bide.protocol.views import ApprovalView
from bide.secrets.sealing import Sealer, SealError
from bide.store.store import Store

_LOOK_AGAIN = 2.0  # an answer given on another machine may go unannounced
_LATE_ANSWERS = 60.0  # how long an answer that was given in time, while the daemon was away, has to arrive

Scope = Literal["once", "always", "task", "project"]


class Approvals:
    def __init__(
        self,
        store: Store,
        clock: Clock,
        sealer: Sealer,
        tell_person: Callable[..., None],
        on_answer: Callable[[str], None],
    ) -> None:
        """`tell_person` is the notifier's `tell`. `on_answer` gets the owner of each approval that is over."""
        self.grants = grants.Grants(store, clock, sealer)
        self._tell_person = tell_person
        self._overdue_since: dict[str, float] = {}
        self._sealer = sealer
        self._store = store
        self._table = store.approvals
        self._clock = clock
        self.answers = Topics()
        self._on_answer = on_answer

    def announce(self, approval: Approval, who: str, env: Mapping[str, str], *, desktop: bool) -> str:
        """Tell the person of it. Returns what they are told."""
        text = announcement(who, approval, self.subject(approval))
        with self._store.transaction():
            for current in self._table.matching(approval.id):  # another machine may have answered it meanwhile
                self._table.put(replace(current, announced=True))
            cause = f"approval-{approval.id}"
            self._tell_person(cause, text, env=env, desktop=env if desktop else None, approval=approval.id)
        return text

    def subject(self, approval: Approval) -> Subject:
        return self._sealer.unseal(approval.sealed, Subject)

    def view(self, approval: Approval) -> ApprovalView:
        return approval_view(approval, self.subject(approval))

    def find(self, prefix: str) -> Approval:
        return only_match(self._table.matching(prefix), "approval", prefix, "`bide approvals` lists them.")

    def answer(
        self, prefix: str, state: ApprovalState, scope: Scope = "once", *, by: str = "", at: float | None = None
    ) -> Approval:
        """`by` is the message from the user's phone that gives the answer, and `at` when it was sent."""
        self.expire()
        with self._store.transaction():
            approval = self.find(prefix.strip().lower())
            late = approval.state == "pending" and (at or self._clock.now()) >= approval.expires_at
            if late or approval.state not in ("pending", state):
                raise Refusal(f"approval {approval.id} is already {'expired' if late else approval.state}.")
            always = scope == "always" and bool(approval.always) and not approval.grant
            changed, approval.state, approval.answered_by = always or approval.state != state, state, by
            if always:
                self._table.grant(approval, self._clock.now())
            if state == "approved" and (approval.grant or scope in ("task", "project")):
                self._grant(approval, scope, changed)
            self._table.put(approval)
        if changed:
            self._answered(approval, "always" if always else state)
        return approval

    def _grant(self, approval: Approval, scope: Scope, newly_approved: bool) -> None:
        if not (given := approval.grant or approval.offer):
            raise Refusal(
                f"no rule can safely stand for approval {approval.id}, so nothing was approved. "
                "Approve it once, or write a rule with `bide policy allow`."
            )
        if scope == "project":
            self.grants.keep(approval.owner, given, approval.project)
        if approval.grant:
            approval.expires_at, approval.always = grants.NEVER, grants.until_the_end(given)
            if newly_approved:
                self.grants.log("granted", approval, given)
        elif scope == "task":
            if not approval.owner.startswith(AGENT_PREFIX):
                raise Refusal("only a conversation of bide's agent has a task. --rule allows this in the project.")
            self.grants.give(approval.owner, given, approval.project)
        self.withdraw_covered(approval.owner, given, but=approval.id)

    def withdraw_covered(self, owner: str, given: Grant, but: str = "") -> None:
        """A question that a new grant answers must not hold up the task. Its call is made again, and judged afresh."""
        for other in self._table.pending(owner):
            wanted = other.offer or other.grant
            if other.id != but and wanted and not grants.beyond(wanted, [given]):
                self.withdraw(other, owner)
                self._store.after_commit(lambda: self._on_answer(owner))

    def withdraw(self, approval: Approval, used_by: str) -> None:
        """It counts as used, so that the same call, made later, asks afresh."""
        self._table.put(replace(approval, state="expired", used_by=used_by))
        self._store.after_commit(lambda: self._withdrawn(approval))

    def forget(self, owner: str) -> None:
        """Drop all of an owner's approvals, answered or not."""
        with self._store.transaction():
            for approval in self._table.pending(owner):
                self.withdraw(approval, owner)
            for approval in self.grants.of_task(owner):
                self.grants.log("ended", approval, approval.grant or "")
            self._table.delete_for(owner)

    async def wait(self, approval_id: str) -> None:
        """Until it has been answered, has expired or is gone."""

        def over() -> bool:
            return all(approval.state != "pending" for approval in self._table.matching(approval_id))

        while not await self.answers.until(approval_id, over, _LOOK_AGAIN):
            pass

    def standing(self) -> list[Approval]:
        """All that the user has allowed beyond one call: for a project, and for the tasks under way."""
        return [*self._table.grants(), *self.grants.of_task(None)]

    def revoke(self, prefix: str) -> Approval:
        matches = [approval for approval in self.standing() if approval.id.startswith(prefix)]
        found = only_match(matches, "grant", prefix, "`bide approvals --always` lists them.")
        if found in self._table.grants():
            self._table.revoke(found)
        else:
            self._table.delete(found.id)
        self._log("revoked", found)
        return found

    def expire(self) -> None:
        now = self._clock.now()
        since = self._overdue_since = {one.id: self._overdue_since.get(one.id, now) for one in self._table.overdue(now)}
        for overdue in self._table.overdue(now):
            on_phone = overdue.announced and self._store.wakes.route_owners(ADDRESS_PREFIX)
            if on_phone and now < since.get(overdue.id, now) + _LATE_ANSWERS:
                continue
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
            subject = self.subject(approval)
        except SealError:
            subject = Subject(kind="command", text="(sealed with a key that is gone)")
        by = "It was answered from the phone." if approval.answered_by else ""
        audit.record(decision, subject, {}, owner=approval.owner, approval=approval.id, reason=by)
