"""Wakes, and the routes that they take."""

from typing import Any, Literal

from msgspec import Struct

from bide.core.states import WakeState
from bide.core.times import rfc3339


class Wake(Struct, kw_only=True, omit_defaults=True):
    id: str  # derived from its cause, so that it is the same however often it is written or sent
    owner: str
    kind: Literal["park", "exec", "job"]
    outcome: str
    text: str
    at: float
    token: str | None = None
    session_id: str | None = None
    job: str | None = None
    exit_code: int | None = None
    state: WakeState = "queued"
    due_at: float = 0.0  # held back until then, because the owner may be about to learn it some other way
    attempts: int = 0
    retry_at: float = 0.0
    error: str | None = None

    def public(self) -> dict[str, Any]:
        links = {"token": self.token, "sessionId": self.session_id, "job": self.job, "exitCode": self.exit_code}
        return {
            "id": self.id,
            "owner": self.owner,
            "kind": self.kind,
            **{name: value for name, value in links.items() if value is not None},
            "outcome": self.outcome,
            "text": self.text,
            "at": rfc3339(self.at),
        }

    def delivery(self) -> dict[str, Any]:
        retry = rfc3339(self.retry_at) if self.state == "queued" and self.retry_at else None
        return {"state": self.state, "attempts": self.attempts, "error": self.error, "retryAt": retry}


class Route(Struct, frozen=True):
    kind: Literal["cmd", "url"]
    shown: str  # a webhook's address is often its only secret, so this has the host alone
    sealed: str  # a RouteSecrets


class RouteSecrets(Struct, frozen=True):
    target: str
    cwd: str
    env: dict[str, str]
    umask: int
    headers: dict[str, str] = {}
