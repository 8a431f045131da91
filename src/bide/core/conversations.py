"""What is stored about a conversation with bide's own agent, and about what it asks the user."""

from typing import Any, Literal

from msgspec import Struct

from bide.core.caller import AGENT_PREFIX
from bide.core.states import ApprovalState, ConversationState
from bide.core.times import rfc3339


class Conversation(Struct, kw_only=True):
    id: str
    title: str
    model: str
    cwd: str
    sealed: str  # the Place of the caller who last spoke, with the model's key
    created_at: float
    updated_at: float
    yes: bool = False
    max_turns: int = 100
    state: ConversationState = "idle"
    awaiting: str | None = None  # a park's token, or an approval's id
    reason: str = ""  # why it stopped, or why it must try again
    attempts: int = 0  # tries since the journal last grew
    retry_at: float = 0.0
    length: int = 0

    @property
    def owner(self) -> str:
        return AGENT_PREFIX + self.id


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
