"""`--approve`: the host does not ask about park, so park must run nothing."""

import pytest

from support.mcp_client import McpClient
from support.waiting import until

pytestmark = pytest.mark.slow

RUN = {"mode": "for_cmd", "cmd": "touch ran", "probe_now": True}


def test_an_approval_for_waiting_covers_no_command_however_it_is_spelled(home):
    client = McpClient(home, "--approve", "--block", "0")
    for tool, arguments in [
        ("park", RUN),
        ("@park", RUN),
        ("park", {"cmd": "for_cmd", "args": {"cmd": "touch ran"}}),
        ("park", {"mode": "For-Cmd", "cmd": "touch ran", "changed": True}),
        ("park", {"mode": "any", "of": [{"mode": "delay", "duration": "1h"}, RUN]}),
        ("park", {"mode": "for_url", "url": "http://127.0.0.1:1/", "method": "POST"}),
    ]:
        assert "Call park_cmd" in client.call(tool, **arguments)["text"], arguments
    for field in ("then", "else", "waits_only"):
        assert client.call("park", mode="delay", duration=1, **{field: "touch ran"})["status"] == "failed"
    assert home.json("parked") == []
    assert not (home.work / "ran").exists()

    assert client.call("park", mode="for_file", path="ran")["status"] == "parked"
    client.call("park_cmd", **RUN)
    until((home.work / "ran").exists)


def test_park_cmd_is_listed_only_with_the_approval(home):
    names = [tool["name"] for tool in McpClient(home, "--approve").request("tools/list")["tools"]]
    assert names == ["exec", "process", "park", "park_cmd"]
