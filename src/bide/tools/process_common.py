"""What the actions of `process` share: their arguments, and how a session's state and news are reported."""

import asyncio
from typing import Annotated, Any, Literal

from msgspec import Struct

from bide.core.arguments import about
from bide.sessions import report
from bide.sessions.output import Excerpt, Output
from bide.sessions.session import Session
from bide.tools.call import Receipt, Result, ToolCall, paragraphs
from bide.tools.exec import terminal_hint

Action = Literal[
    "list", "poll", "log", "write", "send-keys", "submit", "paste", "screen", "resize", "kill", "clear", "remove"
]
_LONGEST_WAIT_MS = 30_000
_EXIT_FOLLOWS = 0.02  # last words are usually followed at once by the exit, which is worth reporting with them


class ProcessArgs(Struct, kw_only=True, rename="camel"):
    action: Annotated[Action, about("What to do.")]
    session_id: Annotated[str | None, about("For every action but list.")] = None
    timeout: Annotated[float | None, about("Milliseconds to wait for output, up to 30000.", "timeoutMs")] = None
    offset: Annotated[int | None, about("log: first line, from 0. Default: the last lines.")] = None
    limit: Annotated[int | None, about("log: how many lines.")] = None
    grep: Annotated[str | None, about("log: only lines that match this regex.")] = None
    data: Annotated[str | None, about("write: the text, with its own newline.")] = None
    eof: Annotated[bool, about("write: then close the input.")] = False
    literal: Annotated[str | None, about("send-keys: text to type first.")] = None
    hex: Annotated[list[str], about()] = []
    keys: Annotated[list[str], about("send-keys: such as Enter, Escape, Tab, Up, F5, C-c, M-x.")] = []
    text: Annotated[str | None, about("paste: the text.")] = None
    bracketed: Annotated[bool | None, about()] = None
    cols: Annotated[int | None, about("resize: width.")] = None
    rows: Annotated[int | None, about("resize: height.")] = None
    signal: Annotated[str | None, about("kill: default TERM. KILL follows after 5 s.")] = None

    @property
    def wait_seconds(self) -> float:
        return min(max(self.timeout or 0, 0), _LONGEST_WAIT_MS) / 1000


def state_fields(call: ToolCall, session: Session) -> dict[str, Any]:
    now, idle_ms = call.now(), call.settings.tools.exec.input_wait_idle_ms
    return {"sessionId": session.id} | report.status_fields(session, now) | report.input_fields(session, now, idle_ms)


def state_line(call: ToolCall, session: Session, *, answered: bool = False) -> str:
    """A caller who has just `answered` knows how to."""
    waiting = session.waiting_for_input(call.now(), call.settings.tools.exec.input_wait_idle_ms)
    if waiting and answered and not session.needs_human:
        return "It is waiting for input."
    advice = report.input_advice(session) if waiting else report.away_advice(session) or report.leftover_advice(session)
    return f"Session {session.id} {report.verdict(session)}. {advice}".strip()


def receipt(call: ToolCall, session: Session, cursor: int | None = None) -> Receipt | None:
    """A person who looks at somebody else's session takes nothing away from its owner."""
    if session.row.owner != call.caller.owner:
        return None
    asked = session.record["inputs"] if session.blocked else None
    if cursor is None and asked is None and not session.row.ending:
        return None
    return Receipt(session.id, cursor=cursor, exit_seen=bool(session.row.ending), asked=asked)


async def wait_for_news(session: Session, seconds: float) -> None:
    """Until there is new text, an exit or a new question. Bytes that show nothing do not count."""
    row, loop = session.row, asyncio.get_running_loop()
    end = loop.time() + seconds

    def stopped() -> bool:
        return bool(row.ending) or session.newly_blocked

    seen = row.cursor
    while not stopped() and (left := end - loop.time()) > 0:
        await session.output_after(seen, left, stopped)
        seen = session.record["size"]
        if (await session.read(lambda output: output.since(row.cursor, 100))).text:
            await session.until(lambda: row.ending, _EXIT_FOLLOWS)
            return


async def news(call: ToolCall, session: Session, lead: str = "") -> Result:
    """The output since the last poll, and the state. With a `lead`, it is the reply to input."""
    config, row = call.settings.tools.exec, session.row
    # The state is taken first, so that a result which shows the exit has all the output before it.
    fields, seen = state_fields(call, session), receipt(call, session, 0)
    line = state_line(call, session, answered=bool(lead))
    cursor, flushed = row.cursor, row.exit_seen and not row.held and row.cursor >= session.record["size"]

    start = max(cursor, row.previewed) if lead and seen else cursor

    def read(output: Output) -> tuple[Excerpt, Excerpt, Excerpt, int, str]:
        new = output.since(cursor, config.max_output_chars, flushed=flushed)
        limit = call.text_room
        fits = len(new.text) <= limit and start == cursor
        brief = output.last_frame(start, limit) or (new if fits else output.since(start, limit, flushed=flushed))
        whole = output.everything(config.max_output_chars)
        return new, brief, whole, output.log.size, output.encoding_notice(brief.text)

    new, brief, whole, size, encoding = await session.read(read)
    fields |= {"output": new.text, "aggregated": whole.text}
    if new.truncated or whole.truncated:
        fields["truncated"] = True
    if new.replaces_line:
        fields["replacesLine"] = True
    if (lead or size > cursor) and (screen := await call.services.sessions.full_screen(session)):
        fields["screen"], brief = screen, Excerpt(screen[-call.text_room :])
    failed = fields["status"] != "running" and fields["exitCode"] != 0
    text = paragraphs(
        lead,
        failed and line,
        brief.text or "(no new output)",
        encoding,
        brief.truncated and "Read the rest with process log (offset, limit or grep).",
        not failed and line,
        failed and report.failure_advice(session),
        failed and terminal_hint(session, brief.text),
        failed and session.site.failure_hint(session, brief.text),
    )
    return Result(text, fields, seen and Receipt(session.id, size, seen.exit_seen, seen.asked))
