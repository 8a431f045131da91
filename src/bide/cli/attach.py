"""`bide attach`: a person at a session's terminal."""

import base64
import os
import re
import signal
import sys
import threading
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, suppress

from bide.cli import items
from bide.cli.show import client_for, put, remark, window_size
from bide.client.sync import Client
from bide.core.errors import BideError, Refusal
from bide.protocol import session_ops
from bide.protocol.session_ops import Viewpoint
from bide.protocol.status_ops import Item
from bide.system import groups, signals, terminal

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
    parser.add_argument("session", metavar="ID", nargs="?", help=f"{items.ID_HELP} (default: the only candidate)")


def run_attach(args: Namespace) -> None:
    client = client_for(args)
    for number in {*signals.ENDING, *signals.FROM_KEYS} - {signal.SIGINT}:
        signal.signal(number, lambda number, _: sys.exit(128 + number))  # so that the terminal is put back
    item = _only(client) if args.session is None else items.find(client, args.session, "session")
    view = client.send(session_ops.attach(session=item["id"], window=window_size()))
    session = view["sessionId"]
    if view["running"] and view["pid"] == groups.session_leader(0):
        raise Refusal(f"this is running inside session {session}, which would echo for ever. Use another terminal.")
    remark(f"Attached to {session}{'' if view['writable'] else ', whose input is closed'}. Ctrl-] detaches.")
    if ended := Attachment(client, view, mine=False).run():
        remark(f"\nSession {session} {ended}.")


def _only(client: Client) -> Item:
    """The only command that needs the person, or else the only one that is running."""
    running = items.under_way(client, "session")
    candidates = [item for item in running if item["section"] == "needsYou"] or running
    if len(candidates) != 1:
        raise items.which("bide attach ID", running, "no command is running.")
    return candidates[0]


def attach_own(client: Client, session: str, size: tuple[int, int]) -> str | None:
    """For a command that this process has just started. Returns what became of it, or None if the person detached."""
    view = Viewpoint(sessionId=session, running=True, pid=0, writable=True, size=size, offset=0, end=0, paint="")
    return Attachment(client, view, mine=True).run()


class Attachment:
    """One thread copies the output to the screen, while the main one passes on keys and resizes."""

    def __init__(self, client: Client, view: Viewpoint, *, mine: bool) -> None:
        self._client = client
        self._view = view
        self._mine = mine
        self._session = view["sessionId"]
        self._on_terminal = bool(view["size"]) and os.isatty(1)
        self._outcome: str | Exception | None = None
        self._drawing = threading.Lock()
        self._left = False
        self._events = terminal.Events()

    def run(self) -> str | None:
        """Returns what became of the command, or None if the person detached."""
        with ExitStack() as stack, suppress(KeyboardInterrupt):
            stack.enter_context(terminal.keyboard(raw=bool(self._view["size"]), line_end=_DETACH_KEY))
            stack.callback(self._leave)
            self._draw(base64.b64decode(self._view["paint"]))
            threading.Thread(target=self._copy_output, daemon=True).start()
            if os.isatty(0):
                threading.Thread(target=self._stay, daemon=True).start()
            self._fit()  # the window may have changed before there was a handler
            self._pass_keys()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        if not self._outcome:
            remark(f"\nDetached. `bide attach {self._session}` goes back.")
        return self._outcome

    def _stay(self) -> None:
        with suppress(BideError, OSError):  # the thread that copies the output reports these
            self._client.send(session_ops.stay(session=self._session))

    def _copy_output(self) -> None:
        offset, ended, away = self._view["offset"], None, False
        try:
            while not ended and not self._left:
                piece = self._client.send(
                    session_ops.read(
                        session=self._session,
                        offset=offset,
                        mine=self._mine,
                        viewer=self._on_terminal,
                        away=away,
                    )
                )
                gap = "".join(f"\r\n{notice}\r\n" for notice in (piece.get("notice"), piece["gap"]) if notice)
                self._draw(gap.encode() + base64.b64decode(piece["data"]))
                offset, ended, away = piece["offset"], piece["ended"], piece.get("away", False)
            self._outcome = ended
        except (BideError, OSError) as error:
            self._outcome = error
        self._events.end()

    def _pass_keys(self) -> None:
        for typed in self._events:
            if typed is None:
                self._fit()
            elif detach := _DETACH.search(typed):
                self._send(typed[: detach.start()], eof=False)
                return
            else:
                self._send(typed, eof=not typed and not self._view["size"])

    def _send(self, data: bytes, *, eof: bool) -> None:
        if data or eof:
            with suppress(Refusal):  # it has ended or closed its input, and the output will show that
                self._client.send(
                    session_ops.give_input(session=self._session, data=base64.b64encode(data).decode(), eof=eof)
                )

    def _fit(self) -> None:
        if self._on_terminal and (size := window_size()):
            self._client.send(session_ops.resize(session=self._session, cols=size[0], rows=size[1]))

    def _draw(self, data: bytes) -> None:
        with self._drawing:
            if not self._left:
                put(data)

    def _leave(self) -> None:
        """Give the session its own size back, and the person their own screen."""
        self._left = True
        if not (self._on_terminal and self._view["size"]):
            return
        alternate = False
        with suppress(BideError):  # the terminal must be mended even if the session or the daemon is gone
            alternate = self._client.send(session_ops.detach(session=self._session, size=self._view["size"]))
        with self._drawing, suppress(OSError):
            put(b"\x18\x1b[?1049l" * alternate + _RESET)
