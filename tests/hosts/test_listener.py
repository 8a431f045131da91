"""The stamp and the listener, used as docs/plugins.md tells the author of a plugin to."""

import json
import os
import subprocess
from urllib.parse import urlencode

import pytest

from support.mcp_client import McpClient

pytestmark = pytest.mark.slow

PRESENCE = {"pid": os.getpid(), "attended": True}


def listener(home, **request):
    child = home.spawn("mcp", "--hook", "other", stdin=subprocess.PIPE)
    print(json.dumps({"id": "chat-1", "presence": PRESENCE, **request}), file=child.stdin, flush=True)
    return child


def park(home):
    stamp = urlencode({"id": "chat-1", **PRESENCE})
    assert (
        "End your turn"
        in McpClient(home, "--host", "other").call("park", mode="for_event", name="go", _bide=stamp)["text"]
    )


def test_a_wake_counts_as_delivered_only_once_the_plugin_has_answered(home):
    park(home)
    first = listener(home, listen=True)
    home.kill_daemon()
    home.json("signal", "go", "it is green")
    assert "it is green" in json.loads(first.stdout.readline())
    first.stdin.close()
    assert first.wait(60) == 0

    second = listener(home, listen=True)
    assert "it is green" in json.loads(second.stdout.readline())
    print(file=second.stdin, flush=True)
    assert second.wait(60) == 0
    assert json.loads(listener(home, listen=True).stdout.readline()) == ""
    assert home.client.request("status")["waitingWakes"] == {}


def test_a_conversation_that_has_left_gets_its_wake_when_it_is_back(home):
    park(home)
    assert listener(home, left=True).wait(60) == 0
    home.json("signal", "go", "it is green")
    assert "it is green" in json.loads(listener(home, listen=True).stdout.readline())
