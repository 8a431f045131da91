"""Shows a conversation to a person, as it happens or from its journal."""

import asyncio
import json
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

from bide.agent.display import Answer
from bide.core.cleaning import visible
from bide.core.journal import Answered, Call, Compacted, Entry, Parked, Replied, Said, Woke
from bide.core.style import Style, paint
from bide.core.wakes import split_events, unmarked
from bide.protocol.approval_text import approval_parts
from bide.protocol.views import ApprovalView, Details, WakeView
from bide.system import terminal

QUIET_SECONDS = 0.6  # longer than a person takes to notice that the screen has changed, and stop typing
_RESULT_LINES = 8
_DIFF_LINES = 24  # of a change that needed no approval
_TOKEN = re.compile(r"\b(Token|Park) ([0-9a-f]{8})[0-9a-f]{24}\b")
_DIFF_STYLES: dict[str, Style] = {"+": "green", "-": "red", "@": "cyan"}
# The fields that say what a call is about, in the order that they are shown.
_SUBJECTS = ("action", "mode", "sessionId", "url", "cmd", "command", "duration", "when", "name", "pattern", "path")


def question(approval: ApprovalView) -> tuple[str, dict[str, Answer]]:
    """What to ask, and the words that answer it."""
    answers: dict[str, Answer] = {"y": "yes", "yes": "yes", "n": "no", "no": "no"}
    if approval["rule"]:  # `show_approval` has explained these
        answers |= {"t": "task", "task": "task", "r": "rule", "rule": "rule"}
    if not approval["always"]:
        return "Allow it? [y]es, [n]o: ", answers
    return "Allow it? [y]es, [a]lways, [n]o: ", answers | {"a": "always", "always": "always"}


class Console:
    """The model's words go to stdout, and everything else to stderr. It writes only whole lines."""

    def __init__(self, *, bell: bool, everything_to_stdout: bool = False) -> None:
        self._bell = bell
        self._one_stream = everything_to_stdout
        self._unfinished = ""
        self._tool = ""
        self._diff_shown = False  # in the approval of the call under way

    def put(self, text: str, style: Style | None = None, *, aside: bool = True) -> None:
        stream = sys.stderr if aside and not self._one_stream else sys.stdout
        print(paint(text, style, stream), file=stream, flush=True)

    def prose(self, text: str, style: Style) -> None:
        """bide's own sentences, which may be wrapped between words."""
        self.put(text, style)

    def ring(self) -> None:
        if self._bell and os.isatty(2):
            os.write(2, b"\a")

    def said(self, text: str) -> None:
        self.put("\n".join(f"> {line}" for line in visible(text).split("\n")), "bold")

    def text(self, piece: str) -> None:
        lines, newline, self._unfinished = (self._unfinished + piece).rpartition("\n")
        if newline:
            self.put(visible(lines), aside=False)

    def replied(self, text: str) -> None:
        if self._unfinished:
            self.text("\n")

    def calling(self, call: Call) -> None:
        self._tool, self._diff_shown, line = call.name, False, _call_line(call)
        self.put(visible(line if len(line) <= 500 else line[:500] + "…").replace("\n", "\n  "), "cyan")

    def answered(self, text: str, details: Details) -> None:
        failed = "error" in details or details["status"] in ("failed", "refused")
        if details["status"] == "running" and self._tool == "exec":
            text = text.partition("\n")[0].partition(" (pid")[0]  # the rest is for the model
        elif self._tool == "read" and not failed and "\t" in text:  # numbered lines
            text = f"{(count := len(text.splitlines()))} line{'s' * (count != 1)}"
        show = self.prose if "error" in details else self.put
        show(brief(text), "red" if failed else "dim")
        if details.get("diff") and not self._diff_shown:
            lines = visible(details["diff"]).removesuffix("\n").split("\n")
            self._diff([line[:300] for line in lines[:_DIFF_LINES]])
            if len(lines) > _DIFF_LINES:
                self.put(f"  … {len(lines) - _DIFF_LINES} more lines", "dim")

    def parked(self, text: str, token: str) -> None:
        head, found, rest = _short_tokens(visible(text)).partition(" The deadline is ")
        self.prose(f"⏸ {head}".replace("\n", "\n  "), "yellow")
        if found:
            self.prose(brief(f"Deadline {rest}"), "dim")

    def woke(self, wake: WakeView) -> None:
        self.show_wake(wake["text"])

    def show_wake(self, text: str) -> None:
        head, _, rest = text.partition("\n")
        self.prose(f"🔔 {_short_tokens(visible(head))}", "bold")
        if rest:
            self.prose(brief(rest), "dim")

    def notice(self, text: str) -> None:
        self.replied("")
        self.put(visible(text), "yellow")

    def show_approval(self, approval: ApprovalView) -> None:
        """Paths are given from the folder that the user is in."""
        folder = here()
        inside = approval.get("path", "").startswith(f"{folder}/")
        head, lines = approval_parts(approval | {"path": approval["path"][len(folder) + 1 :]} if inside else approval)
        if approval.get("cwd") == folder:
            head = head.replace(f", in {folder}:", ":")
        self.prose(f"The agent asks to {head}", "bold")
        self._diff_shown = bool(approval.get("diff"))
        if self._diff_shown:
            self._diff(lines)
        elif lines:
            # Every line is marked, so that a command's text cannot pass for bide's own.
            self.put("\n".join(f"  │ {line}" for line in lines), "bold")
        if (always := approval["always"]) and not always.startswith("exactly this"):
            always = re.sub(f" in {re.escape(folder)}$", " in this folder", always)
            self.prose(f"  Always would allow {visible(always)}.", "dim")
        if rule := approval["rule"]:
            covers = visible("; and ".join(rule["covers"])).replace(f" in {folder},", " in this folder,")
            self.prose(f"  For this [t]ask, or as a [r]ule for this project, you can let it {covers}.", "dim")

    def diff(self, lines: list[str]) -> None:
        """With the names of its files."""
        for line in visible("\n".join(lines)).split("\n"):
            named = line.startswith(("--- ", "+++ ", "diff --git "))
            self.put(f"  │ {line}", "bold" if named else _DIFF_STYLES.get(line[:1]))

    def _diff(self, lines: list[str]) -> None:
        named = len(lines) > 2 and lines[0].startswith("--- ") and lines[1].startswith("+++ ")
        for line in lines[2 * named :]:  # the file's name has just been given
            self.put(f"  │ {line}", _DIFF_STYLES.get(line[:1]))

    async def ask(self, approval: ApprovalView) -> Answer | None:
        self.show_approval(approval)
        if not (os.isatty(0) and os.isatty(2)):
            self.put(f"Answer from any terminal: `bide approve {approval['id']}` or `bide deny {approval['id']}`.")
            return None
        self.ring()
        text, answers = question(approval)
        await asyncio.sleep(QUIET_SECONDS)
        terminal.discard_input()  # what was typed before the question is no answer to it
        while True:
            print(text, end="", file=sys.stderr, flush=True)
            if not (line := await terminal.read_line()):
                return "no" if os.isatty(0) else None  # Ctrl-D is an answer, and a window that closes is none
            if answer := answers.get(line.strip().lower()):
                return answer


def replay(entries: Sequence[Entry], console: Console, start: int = 0) -> None:
    """Show a journal from `start` on, as it would have looked at the time."""
    calls: list[Call] = []  # those that have no answer yet
    announced = False  # whether the first of them has been shown
    for number, entry in enumerate(entries):
        shown = number >= start
        if isinstance(entry, Replied):
            calls, announced = list(entry.calls), False
        elif isinstance(entry, Parked | Answered) and calls:
            if shown and not announced:
                console.calling(calls[0])
            announced = isinstance(entry, Parked)
            calls = calls if announced else calls[1:]
        if shown:
            _show(entry, console)
    if calls and not announced and start < len(entries):
        console.calling(calls[0])


def _show(entry: Entry, console: Console) -> None:
    match entry:
        case Said():
            words, *attached = split_events(entry.text)
            console.said(words)
            for text in attached:
                console.put(f"  {visible(text.splitlines()[0][:200]).rstrip(':')}", "dim")
        case Replied():
            console.text(entry.text)
            console.replied(entry.text)
        case Parked():
            console.parked(entry.text, entry.token)
        case Answered(status="") | Woke() if (text := unmarked(entry.text)) != entry.text:
            console.show_wake(text)
        case Answered():
            console.answered(entry.text, {"status": entry.status, "diff": entry.diff})
        case Compacted():
            console.put("(From here on, the model has a summary in place of the older messages.)", "dim")


def here() -> str:
    try:
        return os.getcwd()
    except OSError:
        return "(a folder that has been deleted)"


def brief(text: str) -> str:
    """Indented, with the middle left out."""
    lines = text.rstrip().split("\n")
    if len(lines) > _RESULT_LINES + 1:
        lines[3 : 3 - _RESULT_LINES] = [f"… {len(lines) - _RESULT_LINES} more lines"]
    return "\n".join(f"  {visible(line[:300])}{'…' * (len(line) > 300)}" for line in lines)


def _call_line(call: Call) -> str:
    fields = _arguments(call)
    if isinstance(fields, dict):
        if call.name == "exec" and isinstance(fields.get("command"), str):
            return f"$ {fields['command']}" + " &" * (fields.get("background") is True)
        names = (*_SUBJECTS, "data", "literal", "text", "keys") if call.name == "process" else _SUBJECTS
        words = [fields[name] for name in names if fields.get(name)]
        if (words or not fields) and "args" not in fields:
            return " ".join([call.name, *(word if isinstance(word, str) else json.dumps(word) for word in words)])
    return f"{call.name} {json.dumps(fields, ensure_ascii=False)}"


def _arguments(call: Call) -> Any:
    try:
        return json.loads(call.args) if isinstance(call.args, str) else call.args
    except (ValueError, RecursionError):
        return call.args


def _short_tokens(text: str) -> str:
    """Every command takes a prefix."""
    return _TOKEN.sub(r"\1 \2", text)
