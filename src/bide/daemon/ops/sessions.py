"""Operations with which a person watches a session and types into it."""

import asyncio
import base64
from contextlib import suppress

from bide.core.errors import Refusal
from bide.daemon.operations import Request, convert, handles
from bide.protocol import session_ops
from bide.protocol.session_ops import RawPiece, TextPiece, Viewpoint
from bide.sessions import watching
from bide.sessions.link import Gone
from bide.sessions.names import derive_name
from bide.sessions.session import Session
from bide.tools.call import check_size
from bide.tools.process import signal_number

_MOST_NAMES = 200
_LOOK_CHARS = 50_000


@handles(session_ops.read)
async def read(
    request: Request, session: str, offset: int, mine: bool = False, viewer: bool = False, away: bool = False
) -> RawPiece:
    found = attend_session(request, session) if mine else find_session(request, session)
    if viewer:
        request.app.sessions.mirror(found).viewers.add(request.connection)
    with found.awaited(mine):
        await watching.wait_for_news(found, offset, away)
    return watching.raw_piece(found, offset, away)


@handles(session_ops.follow)
async def follow(request: Request, session: str, offset: int, away: bool = False) -> TextPiece:
    found = find_session(request, session)
    await watching.wait_for_news(found, offset, away)
    return await watching.text_piece(found, offset, away)


@handles(session_ops.look)
async def look(request: Request, session: str, lines: int) -> str:
    found = find_session(request, session)
    screen = await request.app.sessions.full_screen(found)
    return screen or await found.read(lambda output: output.tail(lines, _LOOK_CHARS))


@handles(session_ops.names)
async def names(request: Request) -> dict[str, str]:
    sessions, _ = await request.app.sessions.page(request.caller.scope, 0, _MOST_NAMES)
    return {session.id: session.row.title or derive_name(session.row.command) for session in sessions}


@handles(session_ops.attach)
async def attach(request: Request, session: str, lines: int = 20, window: tuple[int, int] | None = None) -> Viewpoint:
    found = find_session(request, session)
    await found.refresh()
    view = watching.viewpoint(found)
    if not window or not view["size"]:
        offset = await found.read_lines(lambda out: out.log.offset_of(out.log.total_lines() - lines))
        return view | {"offset": offset}
    mirror = request.app.sessions.mirror(found)
    await _resize(found, *window)
    async with mirror.screen() as screen:
        mirror.viewers.add(request.connection)
        return view | {"offset": mirror.offset, "paint": base64.b64encode(screen.repaint()).decode()}


@handles(session_ops.stay)
async def stay(request: Request, session: str) -> None:
    await watching.pause_timeout(find_session(request, session))


@handles(session_ops.detach)
async def detach(request: Request, session: str, size: tuple[int, int]) -> bool:
    found = find_session(request, session)
    await found.refresh()
    mirror = request.app.sessions.mirror(found)
    async with mirror.screen() as screen:
        alternate = screen.alternate
    mirror.viewers.clear()
    await _resize(found, *size)
    return alternate


@handles(session_ops.give_input)
async def give_input(request: Request, session: str, data: str, eof: bool = False, patient: bool = False) -> None:
    found, typed = find_session(request, session), convert(data, bytes)
    while True:
        try:
            await request.app.sessions.write(found, typed, request.key, eof=eof, person=True)
            break
        except Refusal:
            if not (found.unreachable and patient):
                raise
            await found.until_reachable(None)  # the key keeps it from arriving twice
    while found.stdin_writable and found.record["unsent"] > watching.PIECE_BYTES:  # a pipe's pace is the reader's
        await asyncio.sleep(0.02)
        await found.refresh()


@handles(session_ops.resize)
async def resize(request: Request, session: str, cols: int, rows: int) -> None:
    await _resize(find_session(request, session), cols, rows)


@handles(session_ops.signal)
async def forward_signal(request: Request, session: str, name: str, fatal: bool = False) -> bool:
    with suppress(Refusal):
        found = find_session(request, session)
        with suppress(Gone):
            await found.ask("kill" if fatal else "signal", signal=signal_number(name))
        if found.unreachable and not name.startswith("SIGUSR"):
            request.app.sessions.discard(found)
            return True
    return False


async def _resize(session: Session, cols: int, rows: int) -> None:
    check_size(cols, rows)
    await watching.resize(session, cols, rows)


def find_session(request: Request, prefix: str) -> Session:
    return request.app.sessions.find(prefix, request.caller.scope)


def attend_session(request: Request, prefix: str) -> Session:
    session = find_session(request, prefix)
    session.attendant = request.connection
    return session
