import json

import pytest

from support.mcp_client import McpClient


@pytest.mark.slow
def test_a_call_belongs_to_the_conversation_that_its_hook_saw_and_never_to_one_that_the_model_names(home):
    client, forged = McpClient(home, "--host", "qwen", "--block", "0"), {"_bide": "id=forged"}
    calls = {name: {"mode": "for_event", "name": name, **forged} for name in ("a", "b", "unseen")}
    for name in "ab":
        event = {"hook_event_name": "PreToolUse", "session_id": name, "tool_input": calls[name]}
        assert home.run("mcp", "--hook", "qwen", input=json.dumps(event)).returncode == 0
    for arguments in calls.values():
        client.reply(client.begin("park", **arguments))
    owners = {park["summary"]: park["owner"] for park in home.json("parked")}
    assert owners == {'signal "a"': "qwen:a", 'signal "b"': "qwen:b", 'signal "unseen"': f"qwen:{home.work}"}
