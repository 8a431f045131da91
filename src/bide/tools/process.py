"""The `process` tool: listing, reading and ending sessions. Typing into them is in process_input.py."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from bide.core.arguments import parse
from bide.core.cleaning import visible
from bide.core.errors import Refusal, shown, suggestion
from bide.core.times import span
from bide.sessions import report
from bide.sessions.names import derive_name
from bide.sessions.output import GREP_COUNT, Output, Page
from bide.sessions.session import Session
from bide.store.database import StoreError
from bide.system import signals
from bide.tools import process_input
from bide.tools.call import Result, ToolCall, paragraphs
from bide.tools.process_common import ProcessArgs, news, receipt, state_fields, state_line, wait_for_news

DESCRIPTION = """\
Manage background sessions from exec. poll: new output and status. log: page or grep the whole output. \
write, send-keys, submit, paste: give input; add timeout to get the reply. screen: what a pty shows. \
kill ends the whole process tree. To wait for an exit, use park, not repeated polls."""

_DEFAULT_LINES = 200
_NODE_WAIT = 3.0
_LISTED_COMMAND_CHARS = 2000
_LISTED_SESSIONS = 1000


async def run(call: ToolCall, raw: dict[str, Any]) -> Result:
    args = parse(raw, ProcessArgs)
    if args.action == "list":
        return await _list(call, args)
    if not args.session_id:
        raise Refusal(f"sessionId is required for {args.action}. process list shows the sessions.")
    sessions = call.services.sessions
    earlier = args.action in ("clear", "remove") and call.services.store.answers.get(call.key)
    if earlier and (not (left := sessions.get(earlier["sessionId"])) or left.row.removed):
        return Result(f"Session {earlier['sessionId']} is removed.", earlier)  # by this call, whose answer was lost
    session = sessions.find(args.session_id, call.caller.scope)
    with session.awaited():
        if session.unreachable:
            await _await_node(call, args, session)
        return await _ACTIONS[args.action](call, args, session)


async def _await_node(call: ToolCall, args: ProcessArgs, session: Session) -> None:
    """Reading goes on from the copy that is here. Whatever needs the node is refused unless it comes back."""
    session.site.hurry(call.caller.place.env)
    needed = args.action not in ("poll", "log", "screen", "clear", "remove")
    if needed and not await session.until_reachable(_NODE_WAIT):
        raise Refusal(f"nothing was sent. {_away(session)}")


def _away(session: Session) -> str:
    advice = "Try again later, or use remove, which kills it once the node is back."
    return f"Session {session.id} {report.verdict(session)}. {advice}"


async def _list(call: ToolCall, args: ProcessArgs) -> Result:
    # Some models fill in every field, with 0.
    offset = min(max(args.offset or 0, 0), sys.maxsize)
    page = min(args.limit, _LISTED_SESSIONS) if args.limit and args.limit > 0 else _LISTED_SESSIONS
    sessions, more = await call.services.sessions.page(call.caller.scope, offset, page)
    for site in {session.site.name: session.site for session in sessions if session.unreachable}.values():
        site.hurry(call.caller.place.env)
    await asyncio.gather(*(session.refresh() for session in sessions if not session.row.ending))
    rows, lines = [], []
    for session in sessions:
        row, seconds = session.row, report.runtime(session, call.now())
        name = derive_name(row.command)
        fields = state_fields(call, session)
        rows.append(
            fields
            | {"name": name, "title": row.title, "owner": row.owner, "pty": bool(row.cols)}
            | {"command": row.command[:_LISTED_COMMAND_CHARS], "runtimeMs": round(seconds * 1000)}
        )
        state = "is waiting for input" if fields["waitingForInput"] else report.verdict(session)
        lines.append(f"{session.id} {visible(row.title or name)} {state} ({span(seconds)}): {shown(row.command)}")
    # Read after the states, so that a row which shows the exit has the last lines before it.
    tails = await asyncio.to_thread(lambda: [report.tail(session, 5) for session in sessions])
    rows = [fields | {"tail": tail} for fields, tail in zip(rows, tails, strict=True)]
    limit = call.text_room
    text = "\n".join(lines) or "No sessions."
    if len(text) > limit:
        kept = text[:limit].rpartition("\n")[0]
        text = f"{kept}\n[… {len(lines) - len(kept.splitlines())} older sessions left out …]"
    details: dict[str, Any] = {"status": "completed", "sessions": rows}
    if more:
        details["nextOffset"] = offset + page
        text += f"\nThere are more: list again with offset {offset + page}."
    return Result(text, details)


async def _poll(call: ToolCall, args: ProcessArgs, session: Session) -> Result:
    await session.refresh()
    await wait_for_news(session, args.wait_seconds)
    return await news(call, session)


async def _log(call: ToolCall, args: ProcessArgs, session: Session) -> Result:
    for name, value, least in (("offset", args.offset, 0), ("limit", args.limit, 1)):
        if value is not None and value < least:
            raise Refusal(f"{name} is {value}. Give a number of lines, {least} or more.")
    await session.refresh()
    fields, line, seen = state_fields(call, session), state_line(call, session), receipt(call, session)
    text, found = await (_search if args.grep else _page)(call, args, session)
    return Result(paragraphs(text, line), fields | found, seen)


async def _page(call: ToolCall, args: ProcessArgs, session: Session) -> tuple[str, dict[str, Any]]:
    config = call.settings.tools.exec

    def read(output: Output) -> tuple[Page, Page, int]:
        def page(limit: int) -> Page:
            if args.offset is None:
                return output.last_lines(args.limit or _DEFAULT_LINES, limit)
            return output.page(args.offset, args.limit, limit)

        total = output.log.total_lines()
        whole = page(config.max_output_chars)
        fits = len(whole.text) <= call.text_room
        return whole, whole if fits else page(call.text_room), total

    whole, brief, total = await session.read_lines(read)
    encoding = await session.read(lambda output: output.encoding_notice(brief.text))
    details = {"output": whole.text, "totalLines": total, "offset": whole.first, "truncated": whole.truncated}
    if whole.next is not None:
        details["nextOffset"] = whole.next
    hint = ""
    if brief.next is not None:
        hint = f"[Lines from offset {brief.first}, of {total} in all. Go on with offset {brief.next}.]"
    elif args.offset is None and brief.first:
        hint = f"[The last {total - brief.first} of {total} lines. Page with offset (from 0) and limit, or use grep.]"
    elif args.offset is not None and args.offset >= total > 0:
        hint = f"[The log has {total} lines, so the last offset is {total - 1}.]"
    return paragraphs(brief.text or "(no output)", hint, encoding), details


async def _search(call: ToolCall, args: ProcessArgs, session: Session) -> tuple[str, dict[str, Any]]:
    config, pattern, count = call.settings.tools.exec, args.grep or "", min(args.limit or _DEFAULT_LINES, GREP_COUNT)

    def read(output: Output) -> tuple[list[tuple[int, str]], int, int, str]:
        return *output.grep(pattern, args.offset, count), output.log.total_lines(), output.gap_notice().strip()

    def fitting(matches: list[tuple[int, str]], limit: int) -> list[tuple[int, str]]:
        kept: list[tuple[int, str]] = []
        for match in reversed(matches) if args.offset is None else matches:
            if (limit := limit - len(match[1]) - 10) < 0 and kept:
                break
            kept.append(match)
        return sorted(kept)

    matches, found, total, gap = await session.read_lines(read)
    whole, brief = fitting(matches, config.max_output_chars), fitting(matches, call.text_room)
    how_many = f"More than {GREP_COUNT}" if found > GREP_COUNT else found
    text = paragraphs(
        *(f"{number}: {line}" for number, line in brief),
        f"[{how_many} of {total} lines match; {len(brief)} shown, each with its offset.]",
        gap,
    )
    details = {"output": "".join(f"{line}\n" for _, line in whole), "lines": [number for number, _ in whole]}
    return text, details | {"matches": found, "totalLines": total, "truncated": len(whole) < found or bool(gap)}


async def _kill(call: ToolCall, args: ProcessArgs, session: Session) -> Result:
    number, leftovers, ended = signal_number(args.signal or "TERM"), session.leftovers, bool(session.row.ending)
    strays = await call.services.sessions.kill(session, number)
    text = f"Session {session.id} {'had ended already: it ' * ended}{report.verdict(session)}."
    if session.unreachable:
        raise Refusal(f"the signal may not have arrived. {_away(session)}")
    if session.draining:
        text = f"Session {session.id} has ended on its node. The last of its output is still on the way."
    elif session.row.held:
        text += " Some of its processes resist even SIGKILL: they belong to another user, or are stuck in the kernel."
    elif leftovers or strays:
        text += f" Ended what it had left running ({leftovers or strays})."
    return Result(text, state_fields(call, session), receipt(call, session))


async def _clear(call: ToolCall, args: ProcessArgs, session: Session) -> Result:
    if session.row.held:
        what = "has processes left" if session.row.ending else "is still running"
        raise Refusal(f"session {session.id} {what}, and clear is for finished ones. Use remove to kill it too.")
    return await _remove(call, args, session)


async def _remove(call: ToolCall, args: ProcessArgs, session: Session) -> Result:
    sessions = call.services.sessions
    if session.status == "lost":
        await sessions.kill(session)
    with suppress(StoreError):  # removing must work on a full disk
        call.services.store.answers.put(call.key, _removed(session))
    sessions.discard(session)
    await session.until(lambda: not session.row.held, 1.0)
    killing = " It will be killed once its node is back." if session.unreachable else " It is being killed."
    text = f"Session {session.id} is removed." + killing * session.row.held
    return Result(text, _removed(session))


def _removed(session: Session) -> dict[str, Any]:
    """The command's failure must not read as the call's."""
    ended = "killed" if session.status == "running" else session.status
    status = "killed" if ended == "killed" else "completed"
    return {"status": status, "sessionStatus": ended, "sessionId": session.id, "removed": True}


def signal_number(name: str) -> int:
    word = name.strip().upper().removeprefix("SIG")
    by_name = {known.name[3:]: int(known) for known in signals.Signal}
    number = by_name.get(word) or (int(word) if word.isascii() and word.isdigit() and len(word) < 3 else 0)
    if number not in signals.valid():
        raise Refusal(f"signal {shown(name)} is not known. {suggestion(word, list(by_name))}")
    return number


_ACTIONS: dict[str, Callable[[ToolCall, ProcessArgs, Session], Awaitable[Result]]] = {
    "poll": _poll,
    "log": _log,
    "write": process_input.write,
    "send-keys": process_input.send_keys,
    "submit": process_input.submit,
    "paste": process_input.paste,
    "screen": process_input.screen,
    "resize": process_input.resize,
    "kill": _kill,
    "clear": _clear,
    "remove": _remove,
}
