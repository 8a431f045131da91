import json
import subprocess
import sys

import pytest

from support.mcp_client import STATELESS, McpClient

# The server with nothing answered ahead of the SDK.
SDK_ALONE = """
import asyncio
from bide.mcp.callers import ServerOptions
from bide.mcp.server import Front
asyncio.run(Front(ServerOptions(project=".")).serve([]))
"""


@pytest.mark.slow
@pytest.mark.parametrize("version", ["2024-11-05", "2025-11-25", STATELESS])
def test_the_early_answers_are_those_that_the_sdk_would_give(home, version):
    class SdkHome:
        def spawn(self, command, env, **options):
            argv = [sys.executable, "-c", SDK_ALONE]
            return subprocess.Popen(argv, env=home.env, stdout=subprocess.PIPE, text=True, **options)

    early, sdk = McpClient(home, version=version), McpClient(SdkHome(), version=version)
    with sdk.process:
        assert early.hello == sdk.hello
        listed, refused = sdk.request("tools/list"), sdk.error("prompts/list")
    assert early.error("prompts/list") == refused
    assert early.request("tools/list") == listed
    assert early.request("tools/list") == listed, "and the SDK has taken over"
    assert early.call("exec", command="true")["exitCode"] == 0
    assert not early.notifications


@pytest.mark.slow
def test_the_tools_are_listed_before_anything_slow_is_loaded(home):
    home.json("setup", "codex")  # which makes the file of definitions
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
    requests = [{"id": 1, "method": "initialize", "params": hello}, {"id": 2, "method": "tools/list"}]
    lines = "".join(json.dumps({"jsonrpc": "2.0", **request}) + "\n" for request in requests)
    options = {"stdin": subprocess.PIPE, "stderr": subprocess.STDOUT, "env": {"PYTHONPROFILEIMPORTTIME": "1"}}
    before = home.spawn("mcp", "--host", "codex", **options).communicate(lines, 60)[0].partition('"id": 2')[0]
    assert "bide.mcp.opening" in before
    assert not any(name in before for name in ("pydantic", "msgspec", "asyncio", "argparse", "bide.client"))


@pytest.mark.slow
def test_the_list_follows_the_settings_and_survives_a_damaged_file(home):
    def names():
        return [tool["name"] for tool in McpClient(home).request("tools/list")["tools"]]

    assert names() == ["exec", "process", "park"]
    home.configure('[tools]\ndeny = ["park"]')
    assert names() == ["exec", "process"]
    (home.path / "state" / "mcp-tools.json").write_text("[")
    assert names() == ["exec", "process"]


@pytest.mark.slow
def test_a_version_that_is_unknown_here_is_left_to_the_sdk(home):
    client = McpClient(home, version="2031-01-01")
    assert client.hello["protocolVersion"] == "2025-11-25"
    assert client.call("exec", command="true")["exitCode"] == 0
