"""Runs on a node for the length of one ssh connection, between the daemon and the holders there.

It keeps nothing that matters, so it can die at any time. Requests are JSON lines on its input. Each frame on
its output is a JSON line, followed by as many raw bytes of a log as the line says.
"""

import json
import os
import resource
import select
import shutil
import signal
import socket
import sys
import time
from contextlib import suppress

from . import zygote
from .feed import PIECE, Feed
from .log import last_word
from .peer import Message, Peer
from .strays import kill_strays

GREETING = b"bide-relay "
_WINDOW = 4 * PIECE  # output that may be unacknowledged, and so ahead of an answer
_DAY = 86400.0
_SILENCE = 300.0  # the daemon pings far more often, so this is a connection that died unnoticed


def main(gateway: str) -> None:
    """`gateway` names the folder of this daemon's sessions, apart from those of any other."""
    umask, home = os.umask(0o077), os.path.expanduser("~")
    state = os.environ.get("XDG_STATE_HOME", "")
    state = state if os.path.isabs(state) else os.path.join(home, ".local", "state")
    root = os.path.join(state, "bide", "state", "remote", gateway)
    for folder in (os.path.join(state, "bide"), os.path.join(state, "bide", "state"), os.path.dirname(root)):
        os.makedirs(folder, 0o700, exist_ok=True)
    os.chdir("/")
    relay = Relay(root)
    hello = {
        "root": root,
        "home": home,
        "env": dict(os.environ),
        "umask": umask,
        "shell": shutil.which("bash") or "/bin/sh",
        "python": sys.version.split()[0],
        "system": os.uname().sysname,
        "signals": {known.name: int(known) for known in signal.Signals},
        "now": time.time(),
    }
    with suppress(BrokenPipeError, ConnectionResetError):
        # On a line of its own, after whatever the login scripts have printed.
        _write(b"\n" + GREETING + json.dumps(hello).encode() + b"\n")
        relay.run()


class Relay:
    def __init__(self, root: str) -> None:
        self._root = root
        self._feeds: dict[str, Feed] = {}
        self._in_flight = 0
        self._zygote = _fork_zygote()
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        with suppress(ValueError, OSError):  # after the fork, so that commands keep the usual limit
            resource.setrlimit(resource.RLIMIT_NOFILE, (4096 if hard < 0 else min(hard, 4096), hard))

    def run(self) -> None:
        partial, heard_at = b"", time.monotonic()
        while time.monotonic() < heard_at + _SILENCE:
            ready = self._wait()
            if 0 in ready:
                if not (data := os.read(0, 1 << 20)):
                    return
                *lines, partial = (partial + data).split(b"\n")
                heard_at = time.monotonic()
                for line in lines:
                    self._obey(json.loads(line))
            for name, feed in list(self._feeds.items()):
                if feed.peer and not feed.peer.closed and feed.peer.fileno() in ready:
                    feed.peer.flush()
                    feed.peer.receive()
                feed.tend()
                self._pass_on(name, feed)

    def _wait(self) -> set[int]:
        poll, seconds = select.poll(), _SILENCE
        poll.register(0, select.POLLIN)
        for feed in self._feeds.values():
            if feed.peer and not feed.peer.closed:
                poll.register(feed.peer, select.POLLIN | (select.POLLOUT if feed.peer.unsent else 0))
            elif not feed.done:
                seconds = min(seconds, 0.1)
            if feed.behind and self._in_flight < _WINDOW:
                seconds = 0
        return {fd for fd, _ in poll.poll(seconds * 1000)}

    def _pass_on(self, name: str, feed: Feed) -> None:
        if not (news := feed.news(self._in_flight < _WINDOW)):
            return
        frame, data = news
        self._in_flight += len(data)
        _send({**frame, "session": name}, data)
        if data or frame["done"]:
            del self._feeds[name]
        if not frame["done"]:
            self._feeds[name] = feed  # at the back, so that a flood takes turns with the others

    def _obey(self, request: Message) -> None:
        op, name = request["op"], request.get("session", "")
        folder = os.path.join(self._root, name)
        if op == "start":
            self._start(name, folder, request["spec"])
        elif op == "follow":
            self._feeds[name] = Feed(folder, request["offset"])
        elif op == "ask" and name in self._feeds:
            self._feeds[name].ask(request["request"])
        elif op == "ack":
            self._in_flight -= request["bytes"]
        elif op == "release":
            self._remove([name])
        elif op == "sweep":
            with suppress(OSError):
                names = [found for found in os.listdir(self._root) if found not in request["keep"]]
                self._remove(names, request.get("everything", False))
        elif op == "isdir":
            _send({"id": request["id"], "result": os.path.isdir(request["path"])})
        elif op == "strays":
            _send({"id": request["id"], "result": kill_strays(request["record"])})
        elif op == "ping" and "id" in request:
            _send({"id": request["id"], "result": None})

    def _start(self, name: str, folder: str, spec: Message) -> None:
        feed = self._feeds[name] = Feed(folder, 0)
        with suppress(OSError):  # the holder will fail in the same way, and say so
            os.makedirs(self._root, 0o700, exist_ok=True)
            os.mkdir(folder, 0o700)
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                socket.send_fds(self._zygote, [b"f"], [theirs.fileno()])
                taken = self._zygote.recv(1)  # until then macOS would discard it if this end were closed
            except OSError:
                taken = b""
            if not taken:
                sys.exit("the process that forks its holders has died")  # the next connection brings another
        feed.peer = Peer(ours)
        feed.peer.send({"op": "start", "spec": spec})

    def _remove(self, names: list[str], everything: bool = False) -> None:
        for name in names:
            folder = os.path.join(self._root, name)
            with suppress(OSError):
                record = last_word(folder) if os.path.isdir(folder) else None
                # The record of a command that never started is what stops a relay that gets the order late.
                ran = record and (record["pid"] or record["exit"])
                if record and (ran or everything or record["startedAt"] < time.time() - _DAY):
                    shutil.rmtree(folder)
        with suppress(OSError):
            os.rmdir(self._root)


def _fork_zygote() -> socket.socket:
    ours, theirs = socket.socketpair()
    if not os.fork():
        try:
            # Holders must keep nothing of the connection, or sshd would wait for them.
            ours.close()
            os.setsid()
            null = os.open(os.devnull, os.O_RDWR)
            for fd in range(3):
                os.dup2(null, fd)
            os.close(null)
            zygote.serve(theirs)
        finally:
            os._exit(0)
    theirs.close()
    return ours


def _send(frame: Message, data: bytes = b"") -> None:
    _write(json.dumps({**frame, "bytes": len(data)}, separators=(",", ":")).encode() + b"\n" + data)


def _write(data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(1, view) :]
