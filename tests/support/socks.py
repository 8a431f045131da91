"""A SOCKS5 proxy on loopback, after RFC 1928. It knows only the names that a test gives it, each for a local port."""

import select
import socket
import socketserver
import threading
from contextlib import suppress


class Socks(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, routes):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.routes, self.asked = routes, []
        self.url = f"socks5://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.BaseRequestHandler):
    def read(self, count):
        return self.request.recv(count, socket.MSG_WAITALL)

    def handle(self):
        self.read(self.read(2)[1])  # the ways in which it could authenticate
        self.request.sendall(b"\5\0")
        assert self.read(4) == b"\5\1\0\3", "CONNECT to a name"
        self.server.asked.append(name := self.read(self.read(1)[0]).decode())
        self.read(2)
        with socket.create_connection(("127.0.0.1", self.server.routes[name])) as far, suppress(OSError):
            self.request.sendall(b"\5\0\0\1" + bytes(6))
            other = {far: self.request, self.request: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)
