import asyncio
import subprocess
import sys
from typing import get_args

import pytest

import bide
from bide.client import shapes
from bide.core.errors import fold


def test_the_typed_methods_return_the_details_and_raise_refusals(home):
    client = home.client
    session = client.exec("cat", background=True)["sessionId"]
    client.process("write", session, data="hello\n", eof=True)
    token = client.park("for_process", session_id=session)["token"]
    assert next(wake for wake in client.wakes() if wake["kind"] == "park")["token"] == token
    assert "hello" in client.process("log", session)["text"]
    with pytest.raises(bide.Refusal, match="duration"):
        client.park("delay", duration="soon")


def test_a_wake_is_acknowledged_only_when_the_next_is_asked_for(home):
    first = home.client.park("delay", duration=0.01)["token"]
    with home.new_client() as crashing:
        assert next(crashing.wakes())["token"] == first
    stream = home.client.wakes()
    assert next(stream)["token"] == first
    second = home.client.park("delay", duration=0.01)["token"]
    home.kill_daemon()
    assert next(stream)["token"] == second
    assert [wake["token"] for wake in home.client.inbox(peek=True)] == [second]


def test_the_async_client_does_the_same_and_runs_calls_side_by_side(home):
    async def main():
        async with bide.AsyncClient("me", home=home.path, cwd=home.work, env=home.env) as client:
            await client.exec("mkfifo pipe")
            read, _ = await asyncio.gather(
                client.exec("cat pipe", yield_ms=100_000), client.exec("echo hi > pipe", yield_ms=100_000)
            )
            assert read["aggregated"].strip() == "hi"
            assert (await client.process("list"))["sessions"] == []
            stream, tokens = client.wakes(), []
            for _ in range(2):
                tokens.append((await client.park("delay", duration=0.01))["token"])
                assert (await anext(stream))["token"] == tokens[-1]
            await stream.aclose()
            assert await client.definitions("openai") == home.client.definitions("openai")

    asyncio.run(main())


def test_definitions_come_in_each_providers_format(home):
    anthropic, responses, chat = map(home.client.definitions, get_args(shapes.ToolFormat))
    assert [tool["name"] for tool in anthropic] == ["exec", "process", "park"]
    assert set(anthropic[0]) == {"name", "description", "input_schema"}
    plain = {"name": "exec", "description": anthropic[0]["description"], "parameters": anthropic[0]["input_schema"]}
    assert responses[0] == {"type": "function", **plain, "strict": False}
    assert chat[0] == {"type": "function", "function": plain}
    with pytest.raises(bide.Refusal, match="anthropic"):
        home.client.definitions("antropic")


def test_the_types_cover_what_the_tools_offer(home):
    typed = [
        {"command", *shapes.ExecOptions.__annotations__},
        {"action", "sessionId", *shapes.ProcessOptions.__annotations__},
        {"mode", *shapes.ParkOptions.__annotations__},
    ]
    schemas = [tool["input_schema"]["properties"] for tool in home.client.definitions("anthropic")]
    for names, schema in zip(typed, schemas, strict=True):
        assert set(map(fold, schema)) <= set(map(fold, names))
    assert set(schemas[1]["action"]["enum"]) == set(get_args(shapes.ProcessAction))
    assert set(schemas[2]["mode"]["enum"]) == set(get_args(shapes.ParkMode))


def test_the_blocking_client_imports_nothing_slow():
    code = (
        "import sys, bide; bide.Client; print(*{'asyncio', 'msgspec', 'mcp', 'bide.client.shapes'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
