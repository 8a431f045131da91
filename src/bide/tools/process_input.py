"""The actions of `process` that type into a session or look at its terminal."""

import asyncio
import re
import signal
from contextlib import suppress

from bide.core.cleaning import clean
from bide.core.errors import Refusal, shown
from bide.sessions.keys import encode_hex, encode_keys, encode_paste
from bide.sessions.link import Gone
from bide.sessions.output import Output
from bide.sessions.session import Session
from bide.tools import input_policy
from bide.tools.call import Result, ToolCall, check_size, paragraphs
from bide.tools.process_common import ProcessArgs, news, receipt, state_fields, state_line

_QUIET = 0.3  # a reply that is followed by this much silence is taken as complete
_ECHO_BYTES = 4096
_REPL_PROMPT = re.compile(r".{0,40}?(?:>|\.\.\.|\||\]:) ")


async def write(call: ToolCall, args: ProcessArgs, session: Session) -> Result:
    if args.data is None and not args.eof:
        raise Refusal("data is required for write. To only close the input, give eof: true.")
    return await _send(call, args, session, _bytes(args.data or "", "data"), eof=args.eof)


async def submit(call: ToolCall, args: ProcessArgs, session: Session) -> Result:
    typed = _bytes(args.data or args.text or args.literal or "", "data")
    return await _send(call, args, session, typed + (b"\r" if session.row.cols else b"\n"))


async def send_keys(call: ToolCall, args: ProcessArgs, session: Session) -> Result:
    if not (args.literal or args.hex or args.keys):
        raise Refusal('send-keys has nothing to send. Give keys such as ["Enter"], or literal, or hex.')
    cursor, keypad, _ = await _modes(call, session)
    keys, as_text = encode_keys(args.keys, application_cursor=cursor, application_keypad=keypad)
    data = _bytes(args.literal or "", "literal") + encode_hex(args.hex)
    remark = f" Not key names, so typed as text: {', '.join(map(shown, as_text[:20]))}." if as_text else ""
    if session.row.cols:
        return await _send(call, args, session, data + keys, remark=remark)
    # On pipes no terminal gives these keys their meaning, so bide does.
    if keys == b"\x03" and not data and not session.row.ending:
        with suppress(Gone):
            await session.ask("signal", signal=signal.SIGINT)
        return await _reply(call, args, session, "Sent SIGINT.", session.record["size"])
    data += keys.removesuffix(b"\x04").replace(b"\r", b"\n")
    return await _send(call, args, session, data, eof=keys.endswith(b"\x04"), remark=remark)


async def paste(call: ToolCall, args: ProcessArgs, session: Session) -> Result:
    if args.text is None:
        raise Refusal("text is required for paste.")
    bracketed = (await _modes(call, session))[2] if args.bracketed is None else args.bracketed
    return await _send(call, args, session, encode_paste(args.text, bracketed))


async def screen(call: ToolCall, args: ProcessArgs, session: Session) -> Result:
    _require_terminal(session, "screen")
    await session.refresh()
    fields, line, seen = state_fields(call, session), state_line(call, session), receipt(call, session)
    async with call.services.sessions.mirror(session).screen() as shown_now:
        text, (row, col), (cols, rows) = session.masker.screen(shown_now.text()), shown_now.cursor, shown_now.size
    fields |= {"screen": text, "cursor": {"row": row, "col": col}, "cols": cols, "rows": rows}
    where = f"[{cols}x{rows}; cursor at row {row}, column {col}, from 0]"
    return Result(paragraphs(text or "(blank screen)", where, line), fields, seen)


async def resize(call: ToolCall, args: ProcessArgs, session: Session) -> Result:
    _require_terminal(session, "resize")
    if args.cols is None and args.rows is None:
        raise Refusal("resize needs cols, rows or both.")
    await session.refresh()
    if session.row.ending:
        raise Refusal(f"session {session.id} has ended ({session.status}), so it cannot be resized.")
    _, cols, rows = session.record["sizes"][-1]
    cols, rows = cols if args.cols is None else args.cols, rows if args.rows is None else args.rows
    check_size(cols, rows)
    await session.ask("resize", cols=cols, rows=rows)
    fields = state_fields(call, session) | {"cols": cols, "rows": rows}
    return Result(f"Session {session.id} is now {cols}x{rows}.", fields)


async def _modes(call: ToolCall, session: Session) -> tuple[bool, bool, bool]:
    """Whether the program has asked for application cursor keys, the application keypad and bracketed paste."""
    if not session.row.cols or session.row.ending:
        return False, False, False
    await session.refresh()
    async with call.services.sessions.mirror(session).screen() as now:
        return now.application_cursor, now.application_keypad, now.bracketed_paste


async def _send(
    call: ToolCall, args: ProcessArgs, session: Session, data: bytes, *, eof: bool = False, remark: str = ""
) -> Result:
    if args.wait_seconds:
        await session.refresh()
    before = session.record["size"]
    await input_policy.send(call, session, data, eof=eof)
    lead = f"Sent {len(data)} byte{'s' * (len(data) != 1)}{', then the end of input' * eof}.{remark}"
    entered = data.endswith((b"\n", b"\r")) and not eof
    return await _reply(call, args, session, lead, before, data if entered else None)


def _owes_answer(output: Output, offset: int, line: bytes) -> bool:
    """Whether a line was entered at a prompt, and only its echo has come.

    A program with an event loop, such as node's REPL, goes on reading its input while it works on that.
    """
    log = output.log
    start = log.line_start(offset, _ECHO_BYTES)
    if log.size - offset > _ECHO_BYTES or not _REPL_PROMPT.match(prompt := clean(log.read(start, offset))):
        return False
    if not output.cols or log.size == offset:
        return log.size == offset
    finished, _, unfinished = clean(log.read(start, log.size)).rpartition("\n")
    typed = "".join(clean(line.replace(b"\r", b"\n")).split()) or "".join(prompt.split())
    return not unfinished.strip() and "".join(finished.split()).endswith(typed[-20:])


async def _reply(
    call: ToolCall, args: ProcessArgs, session: Session, lead: str, size: int, line: bytes | None = None
) -> Result:
    """`size` is that of the output before the input, and `line` the input if it ended a line."""
    if not args.wait_seconds:
        return Result(lead, state_fields(call, session))
    loop = asyncio.get_running_loop()
    end = loop.time() + args.wait_seconds

    before, size = size, session.record["size"]

    def owed() -> bool:
        return line is not None and session.read_now(lambda output: _owes_answer(output, before, line))

    def done() -> bool:
        return bool(session.row.ending) or (session.blocked and not owed())

    # A terminal echoes at once, so the first output proves nothing. The reply is over when the program asks
    # again or exits. Where that cannot be seen, silence after some output has to do.
    heard = False
    while not done() and (left := end - loop.time()) > 0:
        unsure = heard and (not session.row.cols or session.record["reading"] != "busy")
        if await session.output_after(size, min(left, _QUIET), done):
            heard, size = True, session.record["size"]
            await asyncio.sleep(0.01)  # a flood is looked at now and then, not write by write
        elif unsure and not owed():
            break
    return await news(call, session, lead)


def _require_terminal(session: Session, action: str) -> None:
    if not session.row.cols:
        raise Refusal(f"{action} needs a terminal, and session {session.id} has none. Start it with pty: true.")


def _bytes(text: str, name: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise Refusal(f"{name} {shown(text)} is not valid Unicode. For raw bytes, use hex in send-keys.") from None
