"""Operations on approvals and policy."""

from collections.abc import Sequence
from typing import Literal, Required, TypedDict

from bide.protocol import UserOnly, op
from bide.protocol.views import ApprovalView, GrantView

CheckKind = Literal["command", "url", "read", "write"]


class RuleView(TypedDict):
    table: str  # commands, urls or paths
    decision: str  # allow, ask or deny
    text: str


class RuleInForce(TypedDict):
    table: str
    decision: str
    rule: str
    source: str  # the file that it is in
    warning: str | None


class Judgement(TypedDict):
    decision: str
    rule: str | None
    source: str | None
    reason: str


class PolicyView(TypedDict):
    file: str
    projectFiles: list[str]
    rules: list[RuleInForce]
    askFor: list[str]
    readOnly: list[str]
    always: list[ApprovalView]


class PolicyChange(TypedDict):
    file: str
    added: list[RuleView]
    removed: list[RuleView]
    warnings: list[str]


class AuditEntry(TypedDict, total=False):
    """A line of the audit log, which leaves out what is empty. These are the fields that `bide audit` shows."""

    at: Required[str]
    decision: Required[str]
    kind: Required[str]
    host: Required[str]
    owner: str
    text: str
    rule: str
    reason: str
    approval: str


@op("approval.list", masked=False, needs_user=False, reach="none")
def approvals() -> list[ApprovalView]:
    """Those that wait for an answer."""


@op("approval.answer", masked=False, needs_user=[UserOnly("approve", when="approve")])
def answer(*, id: str, approve: bool, always: bool = ..., task: bool = ..., rule: bool = ...) -> ApprovalView:
    """Where "always" is not offered, it counts as this once. `task` and `rule` grant the rule that it offers."""


@op("approval.wait", masked=False, needs_user=False, reach="none")
def wait_for_answer(*, id: str) -> None:
    """Return once it has been answered, from anywhere, or is gone."""


@op("grant.list", masked=False, needs_user=False, reach="none")
def grants() -> list[ApprovalView]:
    """All that is allowed beyond one call: by "always", by a project's rule, or for a task under way."""


@op("grant.revoke", masked=False, needs_user=False)
def revoke(*, id: str) -> ApprovalView: ...


@op("grant.task", masked=False, needs_user=False)
def task_grants(*, id: str) -> list[GrantView]:
    """Those of a conversation's task."""


@op("grant.give", masked=False, needs_user=[UserOnly("give a grant")])
def give(*, id: str | None, commands: Sequence[str] = ..., urls: Sequence[str] = ..., edits: bool = ...) -> GrantView:
    """For a conversation's task. With no `id`, the rules are only checked."""


@op("grant.drop", masked=False, needs_user=False)
def drop(*, id: str, rule: str | None = ...) -> list[GrantView]:
    """One rule of a conversation's task, "edits", or all. Returns what is left."""


@op("policy.check", masked=False, needs_user=False)
def check(
    *, command: str, kind: CheckKind = ..., env: dict[str, str] | None = ..., variables: Sequence[str] = ...
) -> Judgement:
    """What bide's agent would be told here. `command` is the URL or the path, for those kinds."""


@op("policy.rules", masked=False, needs_user=False)
def rules() -> PolicyView:
    """All that is in force in the caller's directory."""


@op("policy.edit", masked=False, needs_user=[UserOnly("change policy")], reach="everyone")
def edit(*, add: Sequence[RuleView] = ..., remove: Sequence[RuleView] = ...) -> PolicyChange: ...


@op("audit.read", masked=False, needs_user=False, reach="none")
def read_audit(*, limit: int = ..., decision: str | None = ...) -> list[AuditEntry]:
    """The latest decisions, oldest first."""
