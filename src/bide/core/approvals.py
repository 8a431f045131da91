"""What policy judges, and what is stored about the user's answers."""

from typing import Any, Literal

from msgspec import Struct

from bide.core.states import ApprovalState
from bide.core.times import rfc3339


class Subject(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Something that policy judges, exactly as it would be done."""

    kind: Literal["command", "url"]
    text: str
    cwd: str = ""
    env: dict[str, str] = {}
    host: str = "gateway"
    method: str = "GET"
    variables: tuple[str, ...] = ()  # whose values would be sent to the URL
    body: str | None = None
    repeats: bool = False  # a probe, which runs again and again


class Approval(Struct, kw_only=True):
    id: str
    owner: str
    fingerprint: str
    project_fingerprint: str  # what "always" would cover
    sealed: str  # its Subject, whose environment or URL may hold secrets
    purpose: str
    created_at: float
    expires_at: float
    state: ApprovalState = "pending"
    used_by: str | None = None  # the key of the one call that the answer applied to

    def public(self, subject: Subject) -> dict[str, Any]:
        what: dict[str, Any] = {"command": subject.text, "cwd": subject.cwd, "env": subject.env}
        if subject.kind == "url":
            what = {"url": subject.text, "method": subject.method, "body": subject.body}
            what["variables"] = list(subject.variables)
        return {
            "id": self.id,
            "owner": self.owner,
            "state": self.state,
            "purpose": self.purpose,
            **what,
            "host": subject.host,
            "createdAt": rfc3339(self.created_at),
            "expiresAt": rfc3339(self.expires_at),
        }
