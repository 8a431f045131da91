"""Shows a conversation as it happens: for a person, as JSON lines, or not at all."""

import asyncio
import json
import os
import sys
import termios
from typing import Any

from bide.agent.conversation import View
from bide.agent.display import Answer
from bide.core.approval_text import approval_text
from bide.core.cleaning import visible
from bide.core.journal import Call
from bide.core.style import Style, paint

ANSWERS: dict[str, Answer] = {"y": "yes", "yes": "yes", "a": "always", "always": "always", "n": "no", "no": "no"}
QUESTION = "Allow it? [y]es, [a]lways, [n]o: "
_RESULT_LINES = 8


class Console:
    """The model's words go to stdout, and everything else to stderr. It writes only whole lines."""

    def __init__(self, *, bell: bool, everything_to_stdout: bool = False) -> None:
        self._bell = bell
        self._one_stream = everything_to_stdout
        self._unfinished = ""

    def put(self, text: str, style: Style | None = None, *, aside: bool = True) -> None:
        stream = sys.stderr if aside and not self._one_stream else sys.stdout
        print(paint(text, style, stream), file=stream, flush=True)

    def ring(self) -> None:
        if self._bell and os.isatty(2):
            os.write(2, b"\a")

    def text(self, piece: str) -> None:
        lines, newline, self._unfinished = (self._unfinished + piece).rpartition("\n")
        if newline:
            self.put(visible(lines), aside=False)

    def replied(self, text: str) -> None:
        if self._unfinished:
            self.text("\n")

    def calling(self, call: Call) -> None:
        fields = _arguments(call)
        if call.name == "exec" and isinstance(fields, dict) and isinstance(fields.get("command"), str):
            line = f"$ {fields['command']}" + " &" * (fields.get("background") is True)
        else:
            line = f"{call.name} {json.dumps(fields, ensure_ascii=False)}"
        self.put(visible(line if len(line) <= 500 else line[:500] + "…"), "cyan")

    def answered(self, text: str, details: View) -> None:
        if details["status"] == "running" and "output" not in details and "tail" in details:
            text = text.partition("\n")[0]  # the rest is advice to the model
        self.put(_brief(text), "red" if "error" in details else "dim")

    def parked(self, text: str, token: str) -> None:
        self.put(f"⏸ {visible(text)}", "yellow")

    def woke(self, wake: View) -> None:
        head, _, rest = wake["text"].partition("\n")
        self.put(f"🔔 {visible(head)}", "bold")
        if rest:
            self.put(_brief(rest), "dim")

    def notice(self, text: str) -> None:
        self.replied("")
        self.put(visible(text), "yellow")

    def show_approval(self, approval: View) -> None:
        self.put(f"The agent asks to {approval_text(approval)}", "bold")

    async def ask(self, approval: View) -> Answer | None:
        self.show_approval(approval)
        if not (os.isatty(0) and os.isatty(2)):
            self.put(f"Answer from any terminal: `bide approve {approval['id']}` or `bide deny {approval['id']}`.")
            return None
        self.ring()
        termios.tcflush(0, termios.TCIFLUSH)  # what was typed before the question is no answer to it
        while True:
            print(QUESTION, end="", file=sys.stderr, flush=True)
            if not (line := await _read_line()):
                return "no"
            if answer := ANSWERS.get(line.strip().lower()):
                return answer


async def _read_line() -> str:
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(0, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(0)
    return os.read(0, 4096).decode(errors="replace")


def _arguments(call: Call) -> Any:
    try:
        return json.loads(call.args) if isinstance(call.args, str) else call.args
    except (ValueError, RecursionError):
        return call.args


def _brief(text: str) -> str:
    lines = [line[:300] for line in visible(text).rstrip().split("\n")]
    if len(lines) > _RESULT_LINES + 1:
        lines[3 : 3 - _RESULT_LINES] = [f"… {len(lines) - _RESULT_LINES} more lines"]
    return "\n".join(f"  {line}" for line in lines)
