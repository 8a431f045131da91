"""A bare MCP client, which can do what an SDK would not: cancel at a chosen moment, or vanish."""

import json
import subprocess
from itertools import count

STATELESS = "2026-07-28"


class McpClient:
    def __init__(self, home, *options, name="some-host", version="2025-11-25", env=None, capabilities=None):
        self.process = home.spawn("mcp", *options, stdin=subprocess.PIPE, stderr=None, env=env)
        self.notifications = []
        self._ids = count(1)
        hello = {"protocolVersion": version, "capabilities": capabilities or {}}
        hello["clientInfo"] = {"name": name, "version": "1"}
        self._envelope = {}
        if version == STATELESS:  # it has no handshake, so each request says who is asking
            hello["clientCapabilities"] = hello.pop("capabilities")
            self._envelope = {f"io.modelcontextprotocol/{key}": value for key, value in hello.items()}
            self.hello = self.request("server/discover")
            return
        self.hello = self.request("initialize", **hello)
        self.notify("notifications/initialized")

    def notify(self, method, **params):
        self._write({"method": method, "params": params})

    def send(self, method, **params):
        if self._envelope:
            params["_meta"] = self._envelope | params.get("_meta", {})
        self._write({"id": (request := next(self._ids)), "method": method, "params": params})
        return request

    def read(self):
        return json.loads(self.process.stdout.readline())

    def reply(self, request):
        while (message := self.read()).get("id") != request:
            self.notifications.append(message)
        assert "result" in message, message
        return message["result"]

    def request(self, method, **params):
        return self.reply(self.send(method, **params))

    def error(self, method, **params):
        request = self.send(method, **params)
        while (message := self.read()).get("id") != request:
            self.notifications.append(message)
        return message["error"]

    def answer(self, request, result):
        self._write({"id": request["id"], "result": result})

    def begin(self, tool, _meta=None, **arguments):
        return self.send("tools/call", name=tool, arguments=arguments, _meta=_meta or {})

    def call(self, tool, **arguments):
        """The structured result, which holds the text as well."""
        result = self.reply(self.begin(tool, **arguments))
        assert result["content"] == [{"type": "text", "text": result["structuredContent"]["text"]}]
        return result["structuredContent"]

    def close(self):
        self.process.stdin.close()
        assert self.process.wait(60) == 0

    def _write(self, message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
        self.process.stdin.flush()
