"""Approvals as callers see them."""

from bide.core.approvals import Approval, Grant, Subject
from bide.core.times import rfc3339
from bide.policy.offers import breadth
from bide.protocol.views import ApprovalView, GrantView, SubjectView


def approval_view(approval: Approval, subject: Subject) -> ApprovalView:
    return {
        "id": approval.id,
        "owner": approval.owner,
        "state": approval.state,
        "purpose": approval.purpose,
        "kind": subject.kind,
        **_what(subject),
        "host": subject.site,
        "repeats": subject.repeats,
        "elevated": subject.elevated,
        "reason": approval.reason,
        "always": approval.always,
        "rule": grant_view(approval.offer, approval.project) if approval.offer else None,
        "createdAt": rfc3339(approval.created_at),
        "expiresAt": rfc3339(approval.expires_at),
    }


def grant_view(grant: Grant, project: str) -> GrantView:
    return GrantView(
        commands=list(grant.commands),
        urls=list(grant.urls),
        edits=grant.edits,
        text=str(grant),
        covers=breadth(grant, project),
    )


def _what(subject: Subject) -> SubjectView:
    match subject.kind:
        case "command":
            return {"command": subject.text, "cwd": subject.cwd, "env": subject.env}
        case "url":
            request = SubjectView(url=subject.text, method=subject.method, body=subject.body, insecure=subject.insecure)
            return request | {"variables": list(subject.variables), "headers": subject.headers}
        case "file":
            return {"path": subject.text, "write": subject.write, "diff": subject.diff, "cwd": subject.cwd}
        case "grant":
            return {"grant": grant_view(subject.grant or Grant(), subject.cwd), "cwd": subject.cwd}
        case "wakes":
            return {"wakes": subject.text, "cwd": subject.cwd}
        case "input":
            typed = subject.keys or subject.text
            return {"input": typed, "sessionId": subject.session, "cwd": subject.cwd, "screen": subject.screen}
