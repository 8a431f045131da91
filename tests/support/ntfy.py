"""A real ntfy server on loopback, and what its phone app does with a message."""

import base64
import json
import shutil
import subprocess
import urllib.request
from contextlib import suppress

import pytest

from support.servers import _ROOT, _Server
from support.waiting import until

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Ntfy(_Server):
    """A `closed` one lets nobody in but the user ada, who has the topic `bide` and its answers."""

    password = "ada-Pw-73019"

    def __init__(self, *, closed=False):
        own = _ROOT / ".cache/ntfy/bin/ntfy"
        self._program = own if own.exists() else shutil.which("ntfy") or pytest.skip("needs ntfy: run scripts/ntfy")
        super().__init__()
        self.closed = closed
        self.origin = f"http://127.0.0.1:{self.port}"
        self.url = f"ntfy://{f'ada:{self.password}@' * closed}127.0.0.1:{self.port}/bide"
        settings = {"listen-http": f"127.0.0.1:{self.port}", "cache-file": str(self.folder / "cache.db")}
        settings["visitor-request-limit-exempt-hosts"] = "127.0.0.1"  # tests ask far more often than a phone
        if closed:
            settings |= {"auth-file": str(self.folder / "auth.db"), "auth-default-access": "deny-all"}
        (self.folder / "server.yml").write_text(json.dumps(settings))

    def start(self):
        def healthy():
            with suppress(OSError):
                return self._request("/v1/health")
            return False

        self._launch([self._program, "serve", "--config", "server.yml"], healthy, env={})
        if self.closed:
            self.manage("user", "add", "--ignore-exists", "ada")
            self.manage("access", "ada", "bide*", "read-write")

    def manage(self, command, *words):
        argv, env = [self._program, command, "--config", "server.yml", *words], {"NTFY_PASSWORD": self.password}
        subprocess.run(argv, cwd=self.folder, env=env, check=True, capture_output=True)

    def messages(self):
        login = {"authorization": "Basic " + base64.b64encode(f"ada:{self.password}".encode()).decode()}
        lines = self._request("/bide/json?poll=1", headers=login if self.closed else {}).splitlines()
        return [json.loads(line) for line in lines]

    def message(self, words):
        """The one message that has these words, once it has come."""

        def found():
            return [one for one in self.messages() if words in f"{one.get('title')}\n{one['message']}"]

        (message,) = until(found, f"a notification with {words!r}", 120)
        return message

    def press(self, message, label):
        """Make the button's request as the app does, with no credentials of its own."""
        (button,) = [action for action in message["actions"] if action["label"] == label]
        assert button["action"] == "http" and button["url"].startswith(self.origin + "/")
        path = button["url"].removeprefix(self.origin)
        self._request(path, button["body"].encode(), button.get("headers", {}), button.get("method", "POST"))

    def reply(self, text):
        self._request("/bide-answers", text.encode())

    def _request(self, path, body=None, headers=None, method=None):
        request = urllib.request.Request(self.origin + path, body, headers or {}, method=method)
        with _DIRECT.open(request, timeout=60) as response:
            return response.read().decode()


@pytest.fixture(name="ntfy")
def ntfy_fixture():
    with Ntfy() as server:
        yield server
