"""Operations on tools and sessions."""

import asyncio
import base64
from contextlib import suppress
from dataclasses import replace
from typing import Any

from bide.core import codec
from bide.core.arguments import parse
from bide.core.errors import Refusal
from bide.daemon.operations import Request, operation
from bide.sessions import report
from bide.sessions.link import Gone
from bide.sessions.names import derive_name
from bide.sessions.output import Output
from bide.sessions.session import Session
from bide.tools import exec as exec_tool
from bide.tools import registry
from bide.tools.call import Receipt, Result, ToolCall, check_size
from bide.tools.process import signal_number

_STREAM_BYTES = 1 << 19
_MOST_NAMES = 200


@operation("tool")
async def tool(request: Request, name: str, args: Any = None) -> Result:
    codec.check_depth(args)
    return await registry.call_tool(request.tool_call, name, args)


@operation("tools")
async def tools(request: Request) -> list[dict[str, Any]]:
    return registry.definitions(request.settings(), for_agent=request.caller.actor == "agent")


@operation("confirm")
async def confirm(request: Request, receipt: Receipt) -> None:
    sessions = request.app.sessions
    if not (session := sessions.get(receipt.session)):
        return
    if receipt.discard and session.row.role == "foreground":
        sessions.discard(session)
    else:
        sessions.confirm(session, cursor=receipt.cursor, exit_seen=receipt.exit_seen, asked=receipt.asked)


@operation("abort")
async def abort(request: Request, key: str) -> None:
    """Undo what an interrupted call had set going."""
    app = request.app
    if (session := app.sessions.for_key(key)) and session.row.owner == request.caller.owner:
        app.sessions.discard(session)
    if (job := app.store.jobs.for_key(key)) and job.owner == request.caller.owner:
        app.scheduler.cancel(job)


@operation("exec.start")
async def exec_start(request: Request, args: dict[str, Any], viewer: bool = False) -> Result:
    """Start a foreground command. Its caller goes on with `exec.wait`, or streams it and asks for `exec.result`."""

    async def start(call: ToolCall, raw: dict[str, Any]) -> Result:
        session = await exec_tool.start(call, parse(raw, exec_tool.ExecArgs))
        if viewer:
            request.app.sessions.mirror(session).viewers.add(request.connection)
        return Result("", {"status": "running", "sessionId": session.id})

    return await registry.call_tool(request.tool_call, "exec", args, start)


@operation("exec.wait")
async def exec_wait(request: Request, session: str, args: dict[str, Any]) -> Result:
    """The rest of the tool call that `exec.start` began."""
    return await tool(replace(request, key=_find(request, session).row.key), "exec", args)


@operation("exec.result")
async def exec_result(request: Request, session: str, streamed: bool = False) -> Result:
    found = _attend(request, session)
    with found.awaited():
        await found.until(lambda: found.row.ending, None)
        return await exec_tool.finished(request.tool_call(), found, streamed=streamed)


@operation("session.read")
async def read(
    request: Request, session: str, offset: int, mine: bool = False, viewer: bool = False, away: bool = False
) -> dict[str, Any]:
    """Wait for raw output from `offset` on.

    `mine` says that the caller will report the exit itself, and `viewer` that its terminal will answer queries.
    `away` is whether the caller last heard that its node was unreachable.
    """
    found = _attend(request, session) if mine else _find(request, session)
    if viewer:
        request.app.sessions.mirror(found).viewers.add(request.connection)
    with found.awaited(mine):
        await found.output_after(offset, None, lambda: found.row.ending or bool(found.unreachable) != away)
    ending = found.row.ending
    # Processes left behind may write for ever, but the command's own output is complete.
    end = found.row.ending_size if ending and found.row.held else None

    def next_piece(output: Output) -> tuple[bytes, int, str]:
        log = output.log
        spans = log.spans(offset, log.size if end is None else end)
        start, stop = spans[0] if spans else (max(offset, log.size if end is None else end),) * 2
        data = log.read(start, min(stop, start + _STREAM_BYTES))
        return data, start + len(data), output.gap_notice().strip() if start > offset else ""

    data, following, gap = found.read_now(next_piece)
    verdict = report.verdict(found) if ending and not data else None
    return {"data": base64.b64encode(data).decode(), "offset": following, "gap": gap, "ended": verdict} | _reach(
        found, away
    )


@operation("session.follow")
async def follow(request: Request, session: str, offset: int, away: bool = False) -> dict[str, Any]:
    """Wait for clean text from `offset` on. It moves no cursor."""
    found = _find(request, session)
    await found.output_after(offset, None, lambda: found.row.ending or bool(found.unreachable) != away)
    verdict = report.verdict(found) if found.row.ending else None
    held = found.row.held

    def next_piece(output: Output) -> dict[str, Any]:
        # The log is made to end early, so that a backlog comes whole, in pieces, and not as its head and tail.
        log = output.log
        if more := (end := log.advance(offset, _STREAM_BYTES)) < log.size:
            log.size, output.final = end, False
        new = output.since(offset, 4 * _STREAM_BYTES)
        # Processes left behind may write for ever, but the command's own output is complete.
        ended = verdict if not more or (held and log.size >= found.row.ending_size) else None
        return {"text": new.text, "replacesLine": new.replaces_line, "offset": log.size, "ended": ended}

    return await found.read(next_piece) | _reach(found, away)


@operation("session.names")
async def names(request: Request) -> dict[str, str]:
    """The newest sessions' ids and labels, for completion."""
    sessions = await request.app.sessions.visible(request.caller.scope)
    return {session.id: session.row.title or derive_name(session.row.command) for session in sessions[:_MOST_NAMES]}


@operation("session.attach")
async def attach(
    request: Request, session: str, lines: int = 20, window: tuple[int, int] | None = None
) -> dict[str, Any]:
    """Where a person starts watching: a terminal's picture, fitted to their `window`; else the last `lines` lines."""
    found = _find(request, session)
    await found.refresh()
    view = {"sessionId": found.id, "running": not found.row.ending, "pid": found.record["pid"]}
    view |= {"writable": found.stdin_writable, "size": None, "paint": ""}
    if found.row.cols and found.record["sizes"]:
        view["size"] = found.record["sizes"][-1][1:]
    if not window or not view["size"]:
        offset = await found.read_lines(lambda out: out.log.offset_of(out.log.total_lines() - lines))
        return view | {"offset": offset}
    mirror = request.app.sessions.mirror(found)
    await resize(request, session, *window)
    async with mirror.screen() as screen:
        mirror.viewers.add(request.connection)
        return view | {"offset": mirror.offset, "paint": base64.b64encode(screen.repaint()).decode()}


@operation("session.detach")
async def detach(request: Request, session: str, size: tuple[int, int]) -> bool:
    """Give the terminal its old size back. Returns whether the person was left on the alternate screen."""
    found = _find(request, session)
    await found.refresh()
    mirror = request.app.sessions.mirror(found)
    async with mirror.screen() as screen:
        alternate = screen.alternate
    mirror.viewers.clear()
    await resize(request, session, *size)
    return alternate


@operation("session.input")
async def give_input(request: Request, session: str, data: bytes, eof: bool = False, patient: bool = False) -> None:
    """What a person types or pipes in. It is passed on, and kept nowhere. `patient` waits for a node that is away."""
    found = _find(request, session)
    while True:
        try:
            await request.app.sessions.write(found, data, request.key, eof=eof, person=True)
            break
        except Refusal:
            if not (found.unreachable and patient):
                raise
            await found.until_reachable(None)  # the key keeps it from arriving twice
    while found.stdin_writable and found.record["unsent"] > _STREAM_BYTES:  # a pipe's pace is the reader's
        await asyncio.sleep(0.02)
        await found.refresh()


@operation("session.resize")
async def resize(request: Request, session: str, cols: int, rows: int) -> None:
    check_size(cols, rows)
    found = _find(request, session)
    if found.record["sizes"] and found.record["sizes"][-1][1:] != [cols, rows] and not found.row.ending:
        with suppress(Gone):
            await found.ask("resize", cols=cols, rows=rows)


@operation("session.signal")
async def forward_signal(request: Request, session: str, name: str, fatal: bool = False) -> bool:
    """Signal the command's process group, as a terminal would. A fatal signal goes to the tree, and KILL follows.

    Returns whether its node is away, and it has been removed instead, to be killed when the node is back.
    """
    with suppress(Refusal):
        found = _find(request, session)
        with suppress(Gone):
            await found.ask("kill" if fatal else "signal", signal=signal_number(name))
        if found.unreachable and not name.startswith("SIGUSR"):
            request.app.sessions.discard(found)
            return True
    return False


def _reach(session: Session, was_away: bool) -> dict[str, Any]:
    """Whether its node is away, and a notice if that is news."""
    away, node = bool(session.unreachable), session.row.node
    notice = f"[node {node} is unreachable ({session.unreachable}); reconnecting]" if away else f"[node {node} is back]"
    return {"away": away, "notice": notice if away != was_away else ""}


def _find(request: Request, prefix: str) -> Session:
    return request.app.sessions.find(prefix, request.caller.scope)


def _attend(request: Request, prefix: str) -> Session:
    session = _find(request, prefix)
    session.attendant = request.connection
    return session
