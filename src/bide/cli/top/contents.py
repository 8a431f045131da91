"""What `bide top` shows of one item: its output or screen, its conditions, its transcript or its question."""

from bide.cli.items import Piece
from bide.cli.job_lines import condition_lines, latest_run, trail_line
from bide.cli.transcript import Transcript
from bide.client.sync import Client
from bide.core.cleaning import visible
from bide.protocol import job_ops, policy_ops, session_ops
from bide.protocol.approval_text import approval_text
from bide.protocol.status_ops import Item
from bide.protocol.views import ApprovalView

MOST_LINES = 500


class Contents:
    """It waits for the daemon, so call `read` in a thread."""

    def __init__(self, client: Client, item: Item) -> None:
        self._client = client
        self._transcript = Transcript(client, item["id"])
        self._said: list[Piece] = []

    def read(self, item: Item) -> list[Piece]:
        match item["kind"]:
            case "session":
                text = self._client.send(session_ops.look(session=item["id"], lines=MOST_LINES))
                return _plain(text.rstrip()) if text.strip() else [Piece("It has printed nothing.", "dim")]
            case "conversation":
                self._said = [*self._said, *self._transcript.catch_up()][-MOST_LINES:]
                return self._said
            case "approval":
                view = pending_approval(self._client, item)
                return _plain(question(view) if view else item["detail"])
            case "wake":
                return _plain(f"{item['detail']}\n\n{item['action']}")
        job = self._client.send(job_ops.show(job=item["job"], output=True))
        lead = [] if job["kind"] == "park" else [job["summary"]]
        lines = _plain("\n".join([*lead, *condition_lines(job), "", latest_run(job, MOST_LINES)]).rstrip())
        return [*lines, Piece(""), *(Piece(trail_line(entry), "dim") for entry in job["trail"])]


def pending_approval(client: Client, item: Item) -> ApprovalView | None:
    return next((view for view in client.send(policy_ops.approvals()) if view["id"] == item["id"]), None)


def question(view: ApprovalView) -> str:
    return f"{view['owner']} asks to {approval_text(view)}\n{view['reason']}".rstrip()


def _plain(text: str) -> list[Piece]:
    return [Piece(line) for line in visible(text).split("\n")]
