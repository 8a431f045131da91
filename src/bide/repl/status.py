"""The words before the cursor, and the status line beneath it."""

import time
from dataclasses import dataclass

from prompt_toolkit.formatted_text import StyleAndTextTuples

from bide.core.cleaning import visible
from bide.core.width import text_width
from bide.protocol.conversation_ops import ConversationView
from bide.protocol.prompt_ops import PromptOverview

_MODES = {"coder": "coder", "agent": "agent", "chat": "chat (runs nothing: /coder does)"}


@dataclass(frozen=True)
class Status:
    mode: str
    model: str | None
    front: ConversationView | None
    activity: str  # what the conversation in front is doing this moment, if anything
    others: list[ConversationView]
    overview: PromptOverview

    def prefix(self) -> StyleAndTextTuples:
        state = self.front["state"] if self.front else ""
        marks = ["working" if self.activity or state == "running" else "parked" if state == "parked" else ""]
        if ready := sum(view["ready"] for view in self.others):
            marks.append(f"resume ready: {ready}")
        return [*(("class:state", f"[{mark}] ") for mark in marks if mark), ("class:prompt", "bide> ")]

    def line(self, width: int) -> StyleAndTextTuples:
        """What does not fit is left out, the least urgent first."""
        overview, needs = self.overview, sum(view["state"] == "approval" for view in self.others)
        working = sum(view["state"] == "running" for view in self.others)
        tokens = self.front["tokens"]["total"] if self.front else 0
        parts = [  # each with its rank
            (1, _MODES[self.mode]),
            (6, self.activity and f"{self.activity}…"),
            (0, needs and f"needs you: {needs} (/switch)"),
            (5, working and f"{working} working behind"),
            (2, overview["running"] and f"{overview['running']} running"),
            (2, overview["parked"] and f"{overview['parked']}{'+' * overview['partial']} parked"),
            (3, not overview["partial"] and _next_wake(overview)),
            (4, tokens and f"{_count(tokens)} tokens"),
            (7, visible(self.model.partition(":")[2] or self.model) if self.model else "no model"),
        ]
        kept = [(rank, str(text)) for rank, text in parts if text]
        while len(kept) > 1 and text_width(" · ".join(text for _, text in kept)) > width:
            kept.remove(max(kept))
        fragments: StyleAndTextTuples = []
        for rank, text in kept:
            fragments += [("class:status", " · "), ("class:status" if rank else "class:status.urgent", text)]
        return fragments[1:]


def _next_wake(overview: PromptOverview) -> str:
    """A time of day, unlike a countdown, needs no redrawing."""
    if not (instant := overview["nextWake"]):
        return ""
    at, now = time.localtime(instant), time.localtime()
    form = "%H:%M" if at[:3] == now[:3] else "%a %H:%M" if instant < time.time() + 518_400 else "%b %d"
    return f"next wake {'by ' * overview['nextIsDeadline']}{time.strftime(form, at)}"


def _count(number: int) -> str:
    return str(number) if number < 1000 else f"{number / 1000:.1f}k" if number < 999_950 else f"{number / 1e6:.1f}M"
