"""The states of sessions, jobs and wakes, and the moves between them."""

from collections.abc import Mapping
from typing import Literal, TypeVar

SessionStatus = Literal["running", "completed", "failed", "killed", "lost"]
# A holder may be alive in three of these. "lingering" is after the exit, while it looks after what the command left.
SessionState = Literal["running", "lingering", "finished", "removing", "removed"]
JobStatus = Literal["waiting", "paused", "done", "cancelled"]
Outcome = Literal["elapsed", "matched", "failed", "timeout", "manual", "error"]
WakeState = Literal["queued", "delivered", "undeliverable"]
ApprovalState = Literal["pending", "approved", "denied", "expired"]
# A stopped conversation (interrupted, cancelled or given up on) differs from an idle one in that no event wakes it.
ConversationState = Literal["running", "parked", "approval", "idle", "stopped"]
StopCause = Literal["user", "model", "limit", "crash"]
# Which tools a conversation has: the shell and the file tools, the shell alone, or none.
Mode = Literal["coder", "agent", "chat"]
Author = Literal["user", "program", "model", "command", "unknown"]  # of a park's note
Effort = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]

SUCCESSES: frozenset[Outcome] = frozenset({"elapsed", "matched", "manual"})

SESSION_MOVES: Mapping[SessionState, frozenset[SessionState]] = {
    "running": frozenset({"lingering", "removing"}),
    "lingering": frozenset({"finished", "removing"}),
    "finished": frozenset({"removed"}),
    "removing": frozenset({"removed"}),
    "removed": frozenset(),
}
JOB_MOVES: Mapping[JobStatus, frozenset[JobStatus]] = {
    "waiting": frozenset({"paused", "done", "cancelled"}),
    "paused": frozenset({"waiting", "done", "cancelled"}),
    "done": frozenset(),
    "cancelled": frozenset(),
}
CONVERSATION_MOVES: Mapping[ConversationState, frozenset[ConversationState]] = {
    "idle": frozenset({"running", "parked", "stopped"}),  # an imported one begins in its park
    "running": frozenset({"idle", "parked", "approval", "stopped"}),
    "parked": frozenset({"running", "stopped"}),
    "approval": frozenset({"running", "stopped"}),
    "stopped": frozenset({"running"}),
}
WAKE_MOVES: Mapping[WakeState, frozenset[WakeState]] = {
    "queued": frozenset({"delivered", "undeliverable"}),
    "undeliverable": frozenset({"queued", "delivered"}),
    "delivered": frozenset(),
}

State = TypeVar("State")


def sources(moves: Mapping[State, frozenset[State]], target: State) -> list[State]:
    """The states from which `target` can be reached."""
    return [state for state, targets in moves.items() if target in targets]


def check_move(moves: Mapping[State, frozenset[State]], source: State, target: State) -> None:
    if target not in moves[source]:
        raise ValueError(f"there is no move from {source} to {target}")
