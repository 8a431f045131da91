"""Servers that speak Chat Completions only roughly."""

import asyncio
import gzip
import json

import pytest

from bide.agent.failures import ModelFailure
from bide.agent.model import Model
from bide.core.journal import Said
from support.web import Reply, Web

CALLS = [
    {"id": "a", "type": "function", "function": {"name": "exec", "arguments": '{"command": "ls"}'}},
    {"id": "b", "type": "function", "function": {"name": "read", "arguments": {"path": "x"}}},
]
WHOLE = json.dumps({"choices": [{"message": {"role": "assistant", "content": "Hé.", "tool_calls": CALLS}}]}, indent=1)
CHUNK = f"data: {json.dumps({'choices': [{'index': 0, 'delta': {'content': 'Say data: [DONE]'}}]})}\n\n"


@pytest.fixture
def ask(monkeypatch):
    def ask(reply):
        web.serve("/v1/chat/completions", reply)
        streamed = []
        entry = asyncio.run(Model("openai-chat:plain").reply("Be brief.", [Said("go")], [], streamed.append))
        assert "".join(streamed) == entry.text and len(web.seen) == 1
        return entry

    with Web() as web:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{web.origin}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        yield ask


@pytest.mark.parametrize(
    "reply", [Reply(body=WHOLE), Reply(body=gzip.compress(WHOLE.encode()), headers={"Content-Encoding": "gzip"})]
)
def test_a_server_that_ignores_stream_is_understood_at_the_first_request(ask, reply):
    entry = ask(reply)
    assert entry.text == "Hé."
    assert [(c.name, json.loads(c.args)) for c in entry.calls] == [("exec", {"command": "ls"}), ("read", {"path": "x"})]


def test_a_stream_with_no_usage_or_finish_reason_is_whole_if_it_says_done(ask):
    assert ask(Reply(body=f"{CHUNK}data: [DONE]\n\n")).text == "Say data: [DONE]"


@pytest.mark.parametrize(
    ("body", "words"), [(CHUNK, "broke off"), (WHOLE[:40], "failed"), ('{"error": {"message": "No GPU"}}', "No GPU")]
)
def test_half_a_reply_or_an_error_with_status_200_is_a_failure(ask, body, words):
    with pytest.raises(ModelFailure, match=words):
        ask(Reply(body=body))
