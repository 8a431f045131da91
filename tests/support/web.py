"""A real HTTP server on loopback, whose answers a test scripts. It is also a proxy that answers by itself."""

import datetime
import ipaddress
import socket
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import repeat
from urllib.parse import urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bide.system import WINDOWS


@dataclass
class Seen:
    method: str
    target: str  # as on the request line: a whole URL if it came as to a proxy
    headers: dict[str, str]  # by lower-case name
    body: bytes
    connection: int  # the client's port


@dataclass
class Reply:
    status: int = 200
    body: object = ""  # text, bytes, or an iterable of bytes to stream
    headers: dict[str, str] = field(default_factory=dict)


class Web:
    """`serve` sets a path's answers: replies, or functions of the request. The last repeats; the default is 404."""

    def __init__(self, certificate=None, port=0):
        self.seen = []
        self.released = threading.Event()
        self._answers = {}
        self._lock = threading.Lock()
        self._connections = []
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.web = self
        self.port = self._server.server_address[1]
        self.origin = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self._server.shutdown()
        for connection in self._connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._server.server_close()

    def serve(self, path, *answers):
        self._answers[path] = list(answers)
        return self.origin + path

    def hang(self, _seen):
        """An answer that comes only once `released` is set."""
        self.released.wait()
        return Reply()

    def _answer(self, seen):
        with self._lock:
            self.seen.append(seen)
            answers = self._answers.get(urlsplit(seen.target).path, [Reply(404)])
            answer = answers.pop(0) if answers[1:] else answers[0]
        return answer(seen) if callable(answer) else answer


def endless(piece=b"x" * 65536):
    return Reply(body=repeat(piece))


def redirect(location, status=302):
    return Reply(status, headers={"Location": location})


class _Server(ThreadingHTTPServer):
    request_queue_size = 512
    daemon_threads = WINDOWS  # closing waits for them, except where a shutdown does not end a read

    def process_request(self, request, address):
        self.web._connections.append(request)
        super().process_request(request, address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.web._answer(Seen(self.command, self.path, headers, body, self.client_address[1]))
        content = reply.body.encode() if isinstance(reply.body, str) else reply.body
        whole = isinstance(content, bytes)
        self.send_response(reply.status)
        length = {"Content-Length": str(len(content))} if whole else {"Connection": "close"}
        for name, value in (length | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        for piece in () if self.command == "HEAD" else [content] if whole else content:
            self.wfile.write(piece)

    do_GET = do_HEAD = do_POST = do_PUT = do_CONNECT = answer

    def log_message(self, *_):
        pass


def closed_port():
    """A loopback socket that refuses connections until it is told to listen, so that nobody else takes its port."""
    reserved = socket.socket()
    reserved.bind(("127.0.0.1", 0))
    return reserved


def make_certificate(path):
    """Write a self-signed certificate for 127.0.0.1 and its key. The file serves as its own CA."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "bide test")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)
    return path


@pytest.fixture(name="web")
def web_fixture():
    with Web() as web:
        yield web
