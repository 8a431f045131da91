"""A scripted model: a loopback server that speaks three providers' protocols and checks what it is sent.

with ScriptedModel(call("exec", command="make"), lambda request: f"Got {request.last}") as model:
    run_agent(env=model.env("anthropic"))
assert not model.problems
"""

import json
import socket
import socketserver
import threading
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler
from typing import Any, Self

from support import gemini_wire
from support.model_wire import (
    WIRES,
    Call,
    Message,
    Rejected,
    Reply,
    Request,
    Wire,
    check_pairing,
    new_id,
    tokens,
)

__all__ = ["PROTOCOLS", "Call", "Cut", "Ended", "Fail", "Message", "Request", "ScriptedModel", "Step", "call"]

PROTOCOLS = tuple(WIRES)


def call(name: str, /, **args: Any) -> Call:
    return Call(name, json.dumps(args))


@dataclass(frozen=True)
class Fail:
    """An HTTP error. A client may retry some statuses by itself, and each retry takes another step."""

    status: int
    message: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    type: str | None = None


@dataclass(frozen=True)
class Cut:
    """A reply that breaks off after `text`.

    The connection drops, unless `clean`: then the HTTP body ends properly with the reply unfinished,
    as it can behind a proxy.
    """

    text: str = ""
    clean: bool = False


@dataclass(frozen=True)
class Ended:
    """A reply that the provider ends early, for its `length` or by a `content_filter`."""

    reason: str
    text: str = ""
    calls: tuple[Call, ...] = ()


Answer = str | Call | list[str | Call] | Fail | Cut | Ended
Step = Answer | Callable[[Request], "Step"]


class ScriptedModel:
    """Answers each accepted request with the next step.

    `problems` lists whatever went off script: a rejected request, a wrong key, a request with no step
    left, or a callable step that raised.

    A request for which `aside` has an answer, such as an agent host's for a title, takes no step,
    and is listed in `asides` instead of `requests`.
    """

    key = "sk-scripted-model-key"

    def __init__(self, *steps: Step) -> None:
        self.requests: list[Request] = []
        self.problems: list[str] = []
        self.aside: Callable[[Request], Answer | None] = lambda request: None
        self.asides: list[Request] = []
        self._steps = deque(steps)
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._server.stop()

    def script(self, *steps: Step) -> None:
        with self._lock:
            self._steps.extend(steps)

    def env(self, protocol: str = "openai-chat") -> dict[str, str]:
        wire = WIRES[protocol]
        return {"BIDE_MODEL": f"{protocol}:{wire.model}", **wire.env(self.url, self.key)}

    def _answer(self, wire: Wire, request: Request) -> Answer:
        refusal = self._refusal(wire, request)
        if refusal is None and (answer := self.aside(request)):
            self.asides.append(request)
            return answer
        with self._lock:
            if refusal is None and not self._steps:
                refusal = Fail(400, "script exhausted")
            step = refusal or self._steps.popleft()
            if refusal:
                self.problems.append(refusal.message)
            self.requests.append(request)
        try:
            while callable(step):
                step = step(request)
            if not isinstance(step, str | Call | list | Fail | Cut | Ended):
                raise TypeError(f"{step!r} is not a step")
        except BaseException:  # pytest.fail() raises one that is not an Exception.
            self.problems.append(problem := f"a step raised: {traceback.format_exc()}")
            return Fail(400, problem)
        return step

    def _refusal(self, wire: Wire, request: Request) -> Fail | None:
        try:
            request.model = request.body["model"]
            wire.read(request)
            if wire.key(request.headers) != self.key:
                return Fail(401, "invalid API key")
            wire.check(request.body)
            if not request.messages:
                raise Rejected("at least one message is required")
            check_pairing(request.messages)
        except Rejected as error:
            return Fail(400, str(error))
        except (LookupError, TypeError, AttributeError) as error:
            return Fail(400, f"malformed request: {error!r}")
        return None


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True  # A step may block for ever.
    request_queue_size = 128

    def __init__(self, model: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model
        self._connections: set[socket.socket] = set()

    def process_request(self, request: Any, client_address: Any) -> None:
        self._connections.add(request)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        self._connections.discard(request)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        self.model.problems.append(f"the scripted model failed: {traceback.format_exc()}")

    def stop(self) -> None:
        self.shutdown()
        self.server_close()
        for connection in self._connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def handle(self) -> None:
        with suppress(OSError):  # Tests kill clients at any moment.
            super().handle()

    def do_POST(self) -> None:
        length = int(self.headers.get("content-length", 0))
        data = self.rfile.read(length)
        if not data or len(data) < length:
            self.close_connection = True
            return
        wire = next((wire for wire in WIRES.values() if wire.path == self.path.partition("?")[0]), None)
        if google := gemini_wire.PATH.match(self.path):
            wire = gemini_wire.Google()
        if wire is None:
            self.server.model.problems.append(f"unknown path {self.path}")
            self.send_error(404)
            return
        try:
            body = json.loads(data)
        except ValueError:
            body = {}
        if google:
            body |= {"model": google[1], "stream": google[2].startswith("stream")}
        request = Request(wire.protocol, body, {name.lower(): value for name, value in self.headers.items()})
        match self.server.model._answer(wire, request):
            case Fail(status, message, headers, type):
                error = wire.error(status, message or f"scripted error {status}", type)
                self._send(status, "application/json", [json.dumps(error)], headers)
            case Cut(text) as cut:
                self._reply(wire, request, [text], cut)
            case Ended(reason, text, calls):
                self._reply(wire, request, [text, *calls], ended=reason)
            case list(parts):
                self._reply(wire, request, parts)
            case part:
                self._reply(wire, request, [part])

    def _reply(
        self, wire: Wire, request: Request, parts: list[str | Call], cut: Cut | None = None, ended: str = ""
    ) -> None:
        parts = [
            replace(part, id=part.id or new_id(wire.call_prefix)) if isinstance(part, Call) else part
            for part in parts
            if part != ""
        ]
        reply = Reply(request.model, parts, tokens(json.dumps(request.body)), ended)
        if request.body.get("stream"):
            kind, chunks = "text/event-stream", wire.stream(reply, complete=cut is None)
        else:
            whole = json.dumps(wire.whole(reply))
            kind, chunks = "application/json", [whole[: len(whole) // 2] if cut else whole]
        self._send(200, kind, chunks, {}, finish=cut is None or cut.clean)

    def _send(self, status: int, kind: str, chunks: list[str], headers: dict[str, str], *, finish: bool = True) -> None:
        self.send_response(status)
        # Chunks let the client tell a dropped connection from the end of the body.
        framing = {"content-type": kind, "transfer-encoding": "chunked", "connection": "close"}
        for name, value in (framing | headers).items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in map(str.encode, chunks):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        if finish:
            self.wfile.write(b"0\r\n\r\n")
