"""`bide attach`: a person at a session's terminal."""

import base64
import os
import select
import signal
import sys
import termios
import threading
import tty
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from bide.cli.show import client_for, remark
from bide.client.sync import Client
from bide.core.errors import BideError

DETACH = b"\x1d"  # Ctrl-]
# Undo what the program may have set: colours, margins, cursor and keypad keys, mouse, focus and paste modes.
_RESET = b"\x18\x1b[0m\x1b7\x1b[r\x1b8\x1b[?25h\x1b[?1l\x1b>\x1b[?1000;1002;1003;1004;1006;2004l\x1b[>4m"


def define_attach(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="ID")


def run_attach(args: Namespace) -> None:
    attach(client_for(args), args.session)


def attach(client: Client, prefix: str, *, mine: bool = False) -> bool:
    """Returns whether the command ended, as opposed to the person detaching."""
    view = client.request("session.attach", session=prefix, terminal=sys.stdout.isatty())
    session, size = view["sessionId"], view["size"]
    if not mine:
        remark(f"Attached to {session}. Ctrl-] detaches.")
    ended: list[str] = []
    nudged, nudge = os.pipe()

    def show_output() -> None:
        offset = view["offset"]
        try:
            while not ended:
                piece = client.request("session.read", session=session, offset=offset, mine=mine)
                _put(piece["gap"].encode() + base64.b64decode(piece["data"]))
                offset = piece["offset"]
                ended.extend(filter(None, [piece["ended"]]))
        except (BideError, OSError) as error:
            ended.append(f"cannot be followed: {error}")
        os.write(nudge, b"e")

    def fit() -> None:
        if size and sys.stdout.isatty() and all(now := os.get_terminal_size()):
            client.request("session.resize", session=session, cols=min(now[0], 1000), rows=min(now[1], 1000))

    signal.signal(signal.SIGWINCH, lambda *_: os.write(nudge, b"w"))
    try:
        with _keyboard(raw=bool(size)), suppress(KeyboardInterrupt):
            _put(base64.b64decode(view["paint"]) if not mine else b"")
            view["offset"] = 0 if mine else view["offset"]
            fit()
            threading.Thread(target=show_output, daemon=True).start()
            sources = [0, nudged]
            while not ended:
                ready = select.select(sources, [], [])[0]
                if nudged in ready and b"w" in os.read(nudged, 64):
                    fit()
                if 0 in ready:
                    typed, detach, _ = os.read(0, 1 << 16).partition(DETACH)
                    if not typed and not detach:
                        sources.remove(0)
                    eof = 0 not in sources and not size
                    with suppress(BideError):  # it has ended or closed its input, and the output will show that
                        if typed or eof:
                            client.request(
                                "session.input", session=session, data=base64.b64encode(typed).decode(), eof=eof
                            )
                    if detach:
                        break
    finally:
        finished = bool(ended)
        ended.append("")
        if size and sys.stdout.isatty():
            left = client.request("session.detach", session=session, size=size)
            _put(b"\x18\x1b[?1049l" * left["alternate"] + _RESET)
    if not (finished and mine):
        remark(f"\nSession {session} {ended[0]}." if finished else f"\nDetached. `bide attach {session}` goes back.")
    return finished


@contextmanager
def _keyboard(*, raw: bool) -> Iterator[None]:
    """Every key as typed for a terminal session. For one on pipes, whole lines, with the detach key ending one."""
    if not os.isatty(0):
        yield
        return
    saved, lines = termios.tcgetattr(0), termios.tcgetattr(0)
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the terminal is put back
    try:
        if raw:
            tty.setraw(0, termios.TCSANOW)
        else:
            lines[6][termios.VEOL] = DETACH
            termios.tcsetattr(0, termios.TCSANOW, lines)
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, saved)


def _put(data: bytes) -> None:
    while data:  # unbuffered: a thread that holds a buffer's lock at exit would abort the interpreter
        data = data[os.write(1, data) :]
