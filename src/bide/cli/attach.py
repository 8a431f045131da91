"""`bide attach`: a person at a session's terminal."""

import base64
import os
import re
import select
import signal
import sys
import termios
import threading
import tty
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from bide.cli.show import View, client_for, put, remark
from bide.client.sync import Client
from bide.core.errors import BideError, Refusal

_DETACH_KEY = b"\x1d"  # Ctrl-]
# vim and fish switch the terminal to longer key codes: xterm's modifyOtherKeys, or kitty's protocol.
_DETACH = re.compile(rb"\x1d|\x1b\[27;5;93~|\x1b\[93(:\d*)*;(5|69|133|197)(:1)?u")
# Undo what the program may have set.
_RESET = (
    b"\x18\x1b7\x1b[r\x1b8\x1b[0m\x1b(B\x0f"  # an unfinished sequence, margins, colours and line drawing
    b"\x1b[?7;25h\x1b[4l"  # wrapping, the cursor and insert mode
    b"\x1b[?1l\x1b>\x1b[>4m\x1b[<u"  # key codes
    b"\x1b[?1000;1002;1003;1004;1006;2004;2026l"  # mouse, focus, paste and held-back drawing
)


def define_attach(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="ID", help="a session id, or the start of one")


def run_attach(args: Namespace) -> None:
    client = client_for(args)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, lambda number, _: sys.exit(128 + number))  # so that the terminal is put back
    view = client.request("session.attach", session=args.session, window=window_size())
    session = view["sessionId"]
    if view["running"] and view["pid"] == os.getsid(0):
        raise Refusal(f"this is running inside session {session}, which would echo for ever. Use another terminal.")
    remark(f"Attached to {session}{'' if view['writable'] else ', whose input is closed'}. Ctrl-] detaches.")
    if ended := Attachment(client, view, mine=False).run():
        remark(f"\nSession {session} {ended}.")


def attach_own(client: Client, session: str, size: tuple[int, int]) -> bool:
    """For a command that this process has just started. Returns whether it ended, or the person detached."""
    view = {"sessionId": session, "size": size, "offset": 0, "paint": ""}
    return bool(Attachment(client, view, mine=True).run())


def window_size() -> tuple[int, int] | None:
    """Of the terminal that shows this process's output, if one does."""
    try:
        cols, rows = os.get_terminal_size(1)
    except OSError:
        return None
    return min(max(cols or 80, 2), 1000), min(max(rows or 24, 2), 1000)


class Attachment:
    """One thread copies the output to the screen, while the main one passes on keys and resizes."""

    def __init__(self, client: Client, view: View, *, mine: bool) -> None:
        self._client = client
        self._view = view
        self._mine = mine
        self._session: str = view["sessionId"]
        self._on_terminal = bool(view["size"]) and os.isatty(1)
        self._outcome: str | Exception | None = None
        self._drawing = threading.Lock()
        self._left = False
        self._nudged, self._nudge = os.pipe()

    def run(self) -> str | None:
        """Returns what became of the command, or None if the person detached."""
        signal.signal(signal.SIGWINCH, lambda *_: os.write(self._nudge, b"w"))
        with ExitStack() as stack, suppress(KeyboardInterrupt):
            stack.enter_context(_keyboard(raw=bool(self._view["size"])))
            stack.callback(self._leave)
            self._draw(base64.b64decode(self._view["paint"]))
            threading.Thread(target=self._copy_output, daemon=True).start()
            self._fit()  # the window may have changed before there was a handler
            self._pass_keys()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        if not self._outcome:
            remark(f"\nDetached. `bide attach {self._session}` goes back.")
        return self._outcome

    def _copy_output(self) -> None:
        offset, ended, away = self._view["offset"], None, False
        try:
            while not ended and not self._left:
                piece = self._client.request(
                    "session.read",
                    session=self._session,
                    offset=offset,
                    mine=self._mine,
                    viewer=self._on_terminal,
                    away=away,
                )
                gap = "".join(f"\r\n{notice}\r\n" for notice in (piece.get("notice"), piece["gap"]) if notice)
                self._draw(gap.encode() + base64.b64decode(piece["data"]))
                offset, ended, away = piece["offset"], piece["ended"], piece.get("away", False)
            self._outcome = ended
        except (BideError, OSError) as error:
            self._outcome = error
        os.write(self._nudge, b"e")

    def _pass_keys(self) -> None:
        sources = [0, self._nudged]
        while not self._outcome:
            ready = select.select(sources, [], [])[0]
            if self._nudged in ready and b"w" in os.read(self._nudged, 64):
                self._fit()
            if 0 not in ready:
                continue
            typed = os.read(0, 1 << 16)
            if not typed and not os.isatty(0):  # after Ctrl-D a terminal can still give the detach key
                sources.remove(0)
            if detach := _DETACH.search(typed):
                self._send(typed[: detach.start()], eof=False)
                return
            self._send(typed, eof=not typed and not self._view["size"])

    def _send(self, data: bytes, *, eof: bool) -> None:
        if data or eof:
            with suppress(Refusal):  # it has ended or closed its input, and the output will show that
                self._client.request(
                    "session.input", session=self._session, data=base64.b64encode(data).decode(), eof=eof
                )

    def _fit(self) -> None:
        if self._on_terminal and (size := window_size()):
            self._client.request("session.resize", session=self._session, cols=size[0], rows=size[1])

    def _draw(self, data: bytes) -> None:
        with self._drawing:
            if not self._left:
                put(data)

    def _leave(self) -> None:
        """Give the session its own size back, and the person their own screen."""
        self._left = True
        if not self._on_terminal:
            return
        alternate = False
        with suppress(BideError):  # the terminal must be mended even if the session or the daemon is gone
            alternate = self._client.request("session.detach", session=self._session, size=self._view["size"])
        with self._drawing, suppress(OSError):
            put(b"\x18\x1b[?1049l" * alternate + _RESET)


@contextmanager
def _keyboard(*, raw: bool) -> Iterator[None]:
    """Every key as typed for a terminal session. For one on pipes, whole lines, with the detach key ending one."""
    if not os.isatty(0):
        yield
        return
    saved, lines = termios.tcgetattr(0), termios.tcgetattr(0)
    try:
        if raw:
            tty.setraw(0, termios.TCSANOW)
        else:
            lines[6][termios.VEOL] = _DETACH_KEY
            termios.tcsetattr(0, termios.TCSANOW, lines)
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, saved)
