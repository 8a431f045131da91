"""Operations that bring a park in from a ChatCLI snapshot, and write one out."""

from typing import Any, Literal, Required, TypedDict

from bide.core.states import Mode
from bide.protocol import op
from bide.protocol.conversation_ops import Entries


class SnapshotPark(TypedDict):
    """The client reads the file, which can be large, and turns its history into entries."""

    token: str
    mode: str
    created_at: float
    due_at: float
    fields: dict[str, Any]  # as the park tool takes them
    notes: list[str]


class ProbeView(TypedDict, total=False):
    """It has `url` or `command`, with the fields beneath that."""

    interval: Required[float]

    url: str
    method: str
    body: None
    headers: list[str]  # their names
    variables: list[str]

    command: str
    cwd: str
    env: dict[str, str]


class ImportView(TypedDict, total=False):
    status: Required[Literal["skipped", "ready", "imported"]]
    reason: str  # if skipped
    resumeAt: str  # otherwise
    probe: ProbeView | None  # if ready

    # If imported
    token: str
    job: str
    owner: str
    conversation: str | None
    mode: str
    summary: str
    createdAt: str
    advice: str


class Exported(TypedDict):
    token: str
    text: str
    leftOut: list[str]


@op("import.check", masked=False, needs_user=False)
def check_import(*, park: SnapshotPark) -> ImportView:
    """Refuse whatever `import.add` would, and say what it would probe. Nothing changes."""


@op("import.add", masked=False, needs_user=False, reach="everyone")
def add_import(*, park: SnapshotPark, entries: Entries, title: str, model: str, mode: Mode | None = ...) -> ImportView:
    """The user has agreed to the probe, and to nothing that the agent may do afterwards."""


@op("export", masked=False, needs_user=False)
def export(*, token: str) -> Exported: ...
