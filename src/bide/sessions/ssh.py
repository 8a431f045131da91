"""One ssh connection to a node, with the relay of holder/relay.py at its far end."""

import asyncio
import json
import os
import shlex
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, Protocol

import msgspec
from msgspec import Struct

from bide.core.cleaning import clean
from bide.core.errors import Refusal
from bide.core.version import installation
from bide.system import detaching, groups, streams

IDLE = "it was idle"
_GREETING = b"bide-relay "
_GREETING_SECONDS, _ANSWER_SECONDS, _PING_SECONDS, _SILENT_SECONDS = 40.0, 20.0, 5.0, 15.0
_LINE_BYTES = 1 << 22
_BOOT = "import sys; exec(sys.stdin.buffer.readline())"
# ssh takes the first value that it finds, so these win over the user's configuration.
_OPTIONS = (
    "BatchMode=yes",
    "ConnectTimeout=15",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    "ControlMaster=no",  # it joins the user's master, but others must not come to depend on this connection
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "PermitLocalCommand=no",
)


class Node(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    id: str  # names its folder on the node
    destination: str
    options: tuple[str, ...] = ()  # for ssh
    python: str = "python3"
    workdir: str = "~"
    env: dict[str, str] = {}  # what ssh needs when no caller is there to give its own environment


class Hello(Struct, frozen=True):
    """What the relay says of its machine."""

    root: str
    home: str
    env: dict[str, str]
    umask: int
    shell: str
    python: str
    system: str
    signals: dict[str, int]
    now: float

    def path(self, text: str) -> str:
        return os.path.normpath(self.home + text[1:] if text.startswith("~") else text)


class NodeUnreachable(Refusal):
    def __init__(self, node: str, reason: str) -> None:
        super().__init__(f"node {node} is unreachable ({reason})")
        self.reason = reason


class Receiver(Protocol):
    def take(self, frame: dict[str, Any], data: bytes) -> None: ...

    def drop(self, reason: str) -> None: ...


class SshConnection:
    hello: Hello
    skew = 0.0  # what to add to the node's times

    def __init__(self, node: Node) -> None:
        self.node = node
        self.open = False
        self.reason = ""  # why it is not
        self.receivers: dict[str, Receiver] = {}
        self.used_at = time.monotonic()
        self._reader = asyncio.StreamReader(_LINE_BYTES)
        self._transport: asyncio.Transport | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._errors: socket.socket | None = None
        self._said = b""
        self._answers: dict[int, asyncio.Future[dict[str, Any] | None]] = {}
        self._last_id = 0
        self._unanswered = 0  # pings since the last frame

    async def connect(self, env: Mapping[str, str]) -> None:
        try:
            async with asyncio.timeout(_GREETING_SECONDS):
                await self._start(env)
                while not (line := await self._reader.readuntil()).startswith(_GREETING):
                    self._said = (self._said + line)[-2000:]
            self.hello = msgspec.convert(json.loads(line[len(_GREETING) :]), Hello)
            self.skew, self.open = time.time() - self.hello.now, True
        except TimeoutError:
            self.reason = f"no answer in {_GREETING_SECONDS:.0f} s"
        except (EOFError, ConnectionError):
            await self._wait_for_ssh()
        except (OSError, ValueError, asyncio.LimitOverrunError) as error:
            self.reason = str(error)
        finally:
            if not self.open:
                self.close()
        if not self.open:
            raise NodeUnreachable(self.node.name, self.reason)

    async def serve(self, idle: Callable[[], bool]) -> None:
        """Pass frames on until the connection ends, or is `idle`."""
        pings = asyncio.create_task(self._ping(idle))
        try:
            while self.open:
                frame = json.loads(await self._reader.readuntil())
                self._unanswered = 0
                data = await self._reader.readexactly(frame["bytes"])
                if receiver := self.receivers.get(frame.get("session")):
                    receiver.take(frame, data)
                elif (answer := self._answers.get(frame.get("id"))) and not answer.done():
                    answer.set_result(frame)
                if data:
                    self.tell("ack", bytes=len(data))
                    await asyncio.sleep(0)
        except (EOFError, ConnectionError):
            await self._wait_for_ssh()
        except OSError as error:
            self.reason = f"its output cannot be stored here: {error.strerror}"
        except (ValueError, asyncio.LimitOverrunError):
            self.reason = "something on it wrote into bide's connection"
        finally:
            pings.cancel()
            self.close()

    def tell(self, op: str, **fields: Any) -> None:
        if self.open and self._transport and not self._transport.is_closing():
            self._transport.write(json.dumps({"op": op, **fields}).encode() + b"\n")

    async def ask(self, op: str, **fields: Any) -> Any:
        self._last_id = number = self._last_id + 1
        answer = self._answers[number] = asyncio.get_running_loop().create_future()
        self.tell(op, id=number, **fields)
        try:
            if self.open and (frame := await asyncio.wait_for(answer, _ANSWER_SECONDS)):
                return frame["result"]
        except TimeoutError:
            self.close("it does not answer")
        finally:
            del self._answers[number]
        raise NodeUnreachable(self.node.name, self.reason)

    def close(self, reason: str = "") -> None:
        self.open = False
        self._hear_errors()
        said = [line.strip() for line in clean(self._said).splitlines() if line.strip()]
        self.reason = self.reason or reason or (said[-1][:200].rstrip(".") if said else "the connection was lost")
        if self._transport:
            self._transport.abort()
        if self._errors:
            asyncio.get_running_loop().remove_reader(self._errors)
            self._errors.close()
        if self._process and self._process.returncode is None:
            groups.kill(self._process.pid)  # with any ProxyCommand
            self._process.wait()
        self._transport = self._errors = self._process = None
        for answer in self._answers.values():
            if not answer.done():
                answer.set_result(None)
        while self.receivers:
            self.receivers.popitem()[1].drop(self.reason)

    async def _start(self, env: Mapping[str, str]) -> None:
        node, loop = self.node, asyncio.get_running_loop()
        # By the PATH of whoever added the node: a caller's may lead into a project that a sandboxed command wrote.
        if not (program := shutil.which("ssh", path=node.env.get("PATH", os.defpath))):
            raise OSError("there is no ssh on PATH; install the OpenSSH client")
        python = f"~/{shlex.quote(node.python[2:])}" if node.python.startswith("~/") else shlex.quote(node.python)
        argv = [program, "-T", "-x", *(f"-o{option}" for option in _OPTIONS), *node.options, "--", node.destination]
        argv.append(f"exec {python} -I -S -X utf8 -c '{_BOOT}'")
        (ours, theirs), (self._errors, errors) = streams.pair(), socket.socketpair()
        self._errors.setblocking(False)
        loop.add_reader(self._errors, self._hear_errors)
        with theirs, errors:
            self._transport = await streams.attach(ours, asyncio.StreamReaderProtocol(self._reader))
            # A jump host's ssh does not get BatchMode, but with no terminal and no askpass it cannot ask either.
            env = {**env, "PATH": node.env.get("PATH", os.defpath), "SSH_ASKPASS_REQUIRE": "never", "DISPLAY": ""}
            self._process = detaching.start(argv, env, stdin=theirs, stdout=theirs, stderr=errors)
        self._transport.write(f"{_package()}; main(sources, {node.id!a})\n".encode())

    async def _ping(self, idle: Callable[[], bool]) -> None:
        while not idle():
            # ssh's own keep-alives do not run through a ControlMaster. Any frame counts, since output may be ahead.
            self.tell("ping", id=0)
            await asyncio.sleep(_PING_SECONDS)
            self._unanswered += 1
            if self._unanswered * _PING_SECONDS > _SILENT_SECONDS:
                self.close("it does not answer")
                return
        self.close(IDLE)

    async def _wait_for_ssh(self) -> None:
        """It closes its output before it says why."""
        self.open = False
        for _ in range(100):
            if not self._errors:
                return
            await asyncio.sleep(0.01)

    def _hear_errors(self) -> None:
        with suppress(BlockingIOError):
            while self._errors:
                if data := self._errors.recv(65536):
                    self._said = (self._said + data)[-2000:]
                else:
                    asyncio.get_running_loop().remove_reader(self._errors)
                    self._errors.close()
                    self._errors = None


@cache
def _package() -> str:
    """A line of Python that defines `sources`, and the `main` that loads them."""
    folder, sources = os.path.join(installation(), "holder"), {}
    for name in os.listdir(folder):
        if name.endswith(".py"):
            with open(os.path.join(folder, name), encoding="utf-8") as file:
                sources[f"holder.{name[:-3]}".removesuffix(".__init__")] = file.read()
    return f"sources = {sources!a}; exec(sources['holder.node_boot'])"
