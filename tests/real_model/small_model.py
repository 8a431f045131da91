"""A real model parks and resumes. It can show that the plumbing works, not that the agent has judgement.

The file's name keeps it out of the usual run. With llama-server on PATH, and a file from to_gguf.py:

    BIDE_TEST_GGUF=FILE python -m pytest -s tests/real_model/small_model.py
"""

import os
import socket
import subprocess
from contextlib import suppress
from http.client import HTTPConnection

import pytest

from support.programs import need
from support.waiting import until

TASK = 'Call @park with mode "delay" and duration "2h".'
# The model may make up an address. With the sandbox enabled and no network, no probe can be sent to one.
SETTINGS = """
agent = {textCalls = ["small"], maxParks = 2, maxTurns = 3}
tools = {deny = ["exec", "process"], exec = {host = "sandbox"}}
policy = {deny = ["*"]}
"""


@pytest.fixture
def server(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [
        need("llama-server"),
        "--model",
        os.environ["BIDE_TEST_GGUF"],
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    command += ["--threads", "1", "--parallel", "1", "--ctx-size", "4096", "--n-predict", "80", "--temp", "0"]

    def ready():
        assert process.poll() is None, (tmp_path / "llama.log").read_text()
        connection = HTTPConnection("127.0.0.1", port)
        with suppress(OSError):
            connection.request("GET", "/health")
            with connection.getresponse() as answer:
                connection.close()
                return answer.status == 200

    with (
        open(tmp_path / "llama.log", "w") as log,
        subprocess.Popen(command, env={}, stdout=log, stderr=log) as process,
    ):
        try:
            until(ready, "the model to load", timeout=300)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


@pytest.mark.timeout(1500)
def test_a_real_model_parks_and_is_resumed_with_no_terminal(home, server):
    home.env |= {"BIDE_MODEL": "openai-chat:small", "OPENAI_BASE_URL": server}
    home.configure(SETTINGS)
    home.run("agent", "-p", TASK, "--mode", "agent", "--detach", timeout=600)
    (view,) = home.json("agent", "--list")
    if view["state"] == "parked":
        home.json("resume", view["awaiting"])

    def replied_since_the_wake():
        (now,) = home.client.request("conversation.list")
        return now["awaiting"] != view["awaiting"] if now["state"] == "parked" else now["state"] != "running"

    until(replied_since_the_wake, "the model's reply", timeout=600)
    print(home.run("agent", "--show", view["id"]).stdout)
    entries = home.json("agent", "--show", view["id"])["entries"]
    kinds = [entry["type"] for entry in entries]
    assert "parked" in kinds, "the model did not park"
    wake, reply = entries[kinds.index("parked") + 1], kinds[kinds.index("parked") :]
    assert "<bide-event>" in wake["text"] and "replied" in reply
