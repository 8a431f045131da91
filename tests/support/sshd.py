"""A real sshd on loopback, with keys, a configuration and a home of its own, behind a wire that can be cut."""

import getpass
import os
import select
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from support.programs import need
from support.waiting import until


class Sshd:
    """Each connection to `port` gets an `sshd -i`, so no port is guessed and nothing listens after the test."""

    def __init__(self, root: Path, mark: str):
        self.root, self.home = root, root / "home"
        self.home.mkdir(parents=True)
        self.connections = 0
        self.up = True
        self.deaf = False  # the node's answers are thrown away
        self._program = need("/usr/sbin/sshd")
        self._wires, self._servers, self._threads = [], [], []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        for key in ("host_key", "user_key"):
            subprocess.run([need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", root / key], check=True)
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", 0o755, exist_ok=True)  # as root it wants the folder that its service would make
        self.python = os.environ.get("BIDE_TEST_NODE_PYTHON", sys.executable)
        (root / "sshd_config").write_text(
            f"HostKey {root}/host_key\nAuthorizedKeysFile {root}/user_key.pub\nStrictModes no\nUsePAM no\n"
            f"PermitUserRC no\nSetEnv HOME={self.home} BIDE_TEST_MARK={mark} WHERE=node NODE_TOKEN=far-secret-1\n"
        )
        (root / "known_hosts").write_text(f"[127.0.0.1]:{self.port} {(root / 'host_key.pub').read_text()}")
        self.config = root / "ssh_config"
        self.config.write_text(
            f"Host far\nHostName 127.0.0.1\nPort {self.port}\nUser {getpass.getuser()}\nIdentityFile {root}/user_key\n"
            f"IdentitiesOnly yes\nIdentityAgent none\nUserKnownHostsFile {root}/known_hosts\n"
            "GlobalKnownHostsFile /dev/null\nKexAlgorithms curve25519-sha256\n"
        )
        self._spawn(self._accept)

    def folders(self):
        """The sessions that bide keeps on the node."""
        return sorted(path.name for path in self.home.glob(".local/state/bide/state/remote/*/*"))

    def cut(self):
        """Drop every connection, and turn new ones away until `mend`."""
        self.up = False
        for wire in list(self._wires):
            with suppress(OSError):
                wire.shutdown(socket.SHUT_RDWR)

    def mend(self):
        self.up, self.deaf = True, False

    def close(self):
        self.cut()
        with suppress(OSError):
            socket.create_connection(("127.0.0.1", self.port)).close()
        self._listener.shutdown(socket.SHUT_RDWR) if sys.platform == "linux" else self._listener.close()
        for thread in self._threads:
            thread.join()
        self._listener.close()
        for server in self._servers:
            server.kill()
            server.wait()

    def _spawn(self, work, *arguments):
        thread = threading.Thread(target=work, args=arguments, daemon=True)
        thread.start()
        self._threads.append(thread)

    def _accept(self):
        with suppress(OSError):
            while True:
                self._spawn(self._carry, self._listener.accept()[0])

    def _carry(self, client):
        ours, theirs = socket.socketpair()
        self._wires += [client, ours]
        with client, ours, theirs, suppress(OSError):
            if not self.up:
                return
            self.connections += 1
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            argv = [self._program, "-i", "-f", self.root / "sshd_config", "-E", self.root / "sshd.log"]
            self._servers.append(subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=subprocess.DEVNULL, env={}))
            theirs.close()
            while True:
                for source in select.select([client, ours], [], [])[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    if source is client or not self.deaf:
                        (ours if source is client else client).sendall(data)


@pytest.fixture(name="sshd")
def sshd_fixture(home):
    need("ssh")
    sshd = Sshd(home.root / "node", home.mark)
    yield sshd
    sshd.close()


@pytest.fixture(name="far")
def far_fixture(home, sshd):
    """An sshd that `home` has as its node "far"."""
    home.client.request("node.add", name="far", config=str(sshd.config), python=sshd.python, check=False)
    return sshd


def unreachable(home, session):
    return until(lambda: (row := home.listed(session)).get("unreachable") and row, "the node to be missed")
