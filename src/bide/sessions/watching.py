"""A session's output for a person who is watching it: as raw bytes, as clean text, or as a terminal's picture."""

import base64
from contextlib import suppress

from bide.protocol.session_ops import RawPiece, Reach, TextPiece, Viewpoint
from bide.sessions import report
from bide.sessions.link import Gone
from bide.sessions.output import Output
from bide.sessions.session import Session

PIECE_BYTES = 1 << 19


async def wait_for_news(session: Session, offset: int, was_away: bool) -> None:
    """Until it has printed past `offset`, has ended, or its node has gone or come back."""
    await session.output_after(offset, None, lambda: session.row.ending or bool(session.unreachable) != was_away)


def raw_piece(session: Session, offset: int, was_away: bool) -> RawPiece:
    ending = session.row.ending
    # Processes left behind may write for ever, but the command's own output is complete.
    end = session.row.ending_size if ending and session.row.held else None

    def next_piece(output: Output) -> tuple[bytes, int, str]:
        log = output.log
        spans = log.spans(offset, log.size if end is None else end)
        start, stop = spans[0] if spans else (max(offset, log.size if end is None else end),) * 2
        data = log.read(start, min(stop, start + PIECE_BYTES))
        return data, start + len(data), output.gap_notice().strip() if start > offset else ""

    data, following, gap = session.read_now(next_piece)
    ended = report.verdict(session) if ending and not data else None
    text = base64.b64encode(data).decode()
    return {"data": text, "offset": following, "gap": gap, "ended": ended, **_reach(session, was_away)}


async def text_piece(session: Session, offset: int, was_away: bool) -> TextPiece:
    verdict = report.verdict(session) if session.row.ending else None
    held, reach = session.row.held, _reach(session, was_away)

    def next_piece(output: Output) -> TextPiece:
        # The log is made to end early, so that a backlog comes whole, in pieces, and not as its head and tail.
        log = output.log
        if more := (end := log.advance(offset, PIECE_BYTES)) < log.size:
            log.size, output.final = end, False
        new = output.since(offset, 4 * PIECE_BYTES)
        # Processes left behind may write for ever, but the command's own output is complete.
        ended = verdict if not more or (held and log.size >= session.row.ending_size) else None
        return {"text": new.text, "replacesLine": new.replaces_line, "offset": log.size, "ended": ended, **reach}

    return await session.read(next_piece)


def viewpoint(session: Session) -> Viewpoint:
    """At the start of its output."""
    size = None
    if session.row.cols and session.record["sizes"]:
        _, cols, rows = session.record["sizes"][-1]
        size = cols, rows
    return {
        "sessionId": session.id,
        "running": not session.row.ending,
        "pid": session.record["pid"],
        "writable": session.stdin_writable,
        "size": size,
        "paint": "",
        "offset": 0,
        "end": session.record["size"],
    }


async def resize(session: Session, cols: int, rows: int) -> None:
    if session.record["sizes"] and session.record["sizes"][-1][1:] != [cols, rows] and not session.row.ending:
        with suppress(Gone):
            await session.ask("resize", cols=cols, rows=rows)


async def pause_timeout(session: Session) -> None:
    """Keep its default timeout from running, until it ends or this is cancelled."""
    session.people += 1
    try:
        while not session.row.ending:
            if told := session.link:
                told.tell("pause", id=0, paused=True)
            await session.until(lambda: session.row.ending or session.link is not told, None)
    finally:
        session.people -= 1
        if session.link and not session.people and not session.row.ending:
            session.link.tell("pause", id=0, paused=False)


def _reach(session: Session, was_away: bool) -> Reach:
    away, site = bool(session.unreachable), session.site.label
    notice = f"[{site} is unreachable ({session.unreachable}); reconnecting]" if away else f"[{site} is back]"
    return {"away": away, "notice": notice if away != was_away else ""}
