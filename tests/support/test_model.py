import asyncio
import json
import socket
import struct
import threading
from functools import partial
from urllib.parse import urlsplit

import httpx2
import pytest
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.exceptions import ModelAPIError, ModelAuthenticationError, ModelHTTPError
from pydantic_ai.messages import (
    ModelRequest,
    ModelResponse,
    PartDeltaEvent,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters, infer_model
from pydantic_ai.tools import ToolDefinition

from support.model import PROTOCOLS, Call, Cut, Fail, Message, ScriptedModel, call
from support.model_wire import WIRES

TOOLS = ModelRequestParameters(function_tools=[ToolDefinition(name="exec", description="Run a command.")])
PROMPT = ModelRequest([UserPromptPart("Build it.")], instructions="Be brief.")


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param


@pytest.fixture
def send(model, protocol, monkeypatch):
    env = model.env(protocol)
    for name, value in env.items():
        monkeypatch.setenv(name, value)

    async def request(messages, streamed, events):
        async with infer_model(env["BIDE_MODEL"]) as client:
            if not streamed:
                # With its default max_tokens, the Anthropic adapter streams even this request.
                return await model_request(
                    client, messages, model_settings={"max_tokens": 1000}, model_request_parameters=TOOLS
                )
            async with model_request_stream(client, messages, model_request_parameters=TOOLS) as stream:
                async for event in stream:
                    events.append(event)
            return stream.get()

    def send(*messages, streamed=False, events=None):
        return asyncio.run(request(list(messages), streamed, [] if events is None else events))

    return send


def calls(*ids):
    return ModelResponse([ToolCallPart("exec", {}, id) for id in ids])


def results(*ids):
    return ModelRequest([ToolReturnPart("exec", f"result {n}", id) for n, id in enumerate(ids)])


def post(model, content="Hello.", protocol="openai-chat"):
    messages = [{"role": "user", "content": content}]
    body = {"model": "any", "input" if protocol == "openai" else "messages": messages}
    headers = {"authorization": f"Bearer {model.key}", "x-api-key": model.key}
    return httpx2.post(model.url + WIRES[protocol].path, json=body, headers=headers, trust_env=False)


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
def test_tool_calls_make_a_round_trip(model, protocol, send, streamed):
    ask = partial(send, streamed=streamed)
    made = [call("exec", command="make é"), call("exec", name="check")]
    model.script(["On it.", *made], lambda request: " and ".join(request.results))

    reply = ask(PROMPT)
    assert reply.text == "On it."
    assert [part.args_as_dict() for part in reply.tool_calls] == [{"command": "make é"}, {"name": "check"}]
    assert reply.usage.input_tokens > reply.usage.output_tokens > 1
    ids = [part.tool_call_id for part in reply.tool_calls]
    assert ask(PROMPT, reply, results(*ids), PROMPT).text == "result 0 and result 1"

    request = model.requests[1]
    assert bool(request.body.get("stream")) == streamed
    assert (request.protocol, request.tools) == (protocol, ["exec"])
    assert "Be brief." in request.system
    assert request.messages == [
        Message("user", "Build it."),
        Message("assistant", "On it.", made),
        Message("tool", "result 0", call_id=ids[0]),
        Message("tool", "result 1", call_id=ids[1]),
        Message("user", "Build it."),
    ]
    assert request.last == "result 0\nresult 1\nBuild it."
    assert all(text in request.text for text in ("Be brief.", "On it.", "check", "result 1"))
    assert model.problems == []


def test_text_and_broken_arguments_stream_in_pieces(model, send):
    model.script(["Here it comes.", Call("exec", '{"command": ')])
    events = []
    reply = send(PROMPT, streamed=True, events=events)
    assert reply.tool_calls[0].args == '{"command": '
    kinds = [event.delta.part_delta_kind for event in events if isinstance(event, PartDeltaEvent)]
    assert kinds.count("text") > 1
    assert kinds.count("tool_call") > 1


@pytest.mark.parametrize(
    ("history", "problem"),
    [
        ([calls("a"), PROMPT], "no result immediately after"),
        ([calls("a", "b"), results("a")], "no result immediately after"),
        ([calls("a"), PROMPT, calls("b"), results("a", "b")], "no result immediately after"),
        ([calls("a"), results("a", "b")], "no tool call before"),
        ([calls("a"), results("a", "a")], "more than one result"),
        ([calls("a"), results("a"), calls("a"), results("a")], "must be unique"),
    ],
    ids=["unanswered", "half-answered", "late", "orphan", "answered-twice", "repeated-id"],
)
def test_unpaired_history_is_rejected_and_takes_no_step(model, send, history, problem):
    model.script("Kept.")
    with pytest.raises(ModelHTTPError, match=problem) as caught:
        send(PROMPT, *history)
    assert caught.value.status_code == 400
    assert len(model.problems) == 1
    assert send(PROMPT).text == "Kept."


@pytest.mark.parametrize("content", ["", [], [{"type": "text", "text": " "}]])
def test_empty_content_is_rejected(model, protocol, content):
    model.script("Unused.")
    assert post(model, content, protocol).status_code == 400


def test_a_wrong_key_is_refused(model, send):
    model.key = "another"
    with pytest.raises(ModelAuthenticationError):
        send(PROMPT)


def test_each_retry_by_the_sdk_takes_a_step(model, send):
    model.script(Fail(429, headers={"retry-after-ms": "1"}), "Second try.")
    assert send(PROMPT).text == "Second try."
    assert model.problems == []


def test_a_cut_stream_delivers_its_text_and_then_fails(model, send):
    model.script(Cut("Half a th"))
    events = []
    with pytest.raises(ModelAPIError):
        send(PROMPT, streamed=True, events=events)
    assert events[-1].delta.content_delta == " th"


def test_running_out_of_steps_is_a_problem(model):
    assert post(model).status_code == 400
    assert model.problems == ["script exhausted"]


def test_a_step_that_raises_is_a_problem(model):
    model.script(lambda request: request.results[0])
    assert post(model).status_code == 400
    assert "IndexError" in model.problems[0]


def start_request(model, missing=0):
    body = json.dumps({"model": "any", "stream": True, "messages": [{"role": "user", "content": "Hi."}]})
    client = socket.create_connection(("127.0.0.1", urlsplit(model.url).port))
    head = f"authorization: Bearer {model.key}\r\ncontent-length: {len(body) + missing}"
    client.sendall(f"POST /v1/chat/completions HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
    return client


def test_a_blocked_step_or_a_dead_client_disturbs_nothing(capfd):
    arrived, release = threading.Event(), threading.Event()
    handlers = []

    def block(request):
        handlers.append(threading.current_thread())
        arrived.set()
        release.wait()
        return "Too late."

    with ScriptedModel(block, "Not held up.") as model:
        start_request(model, missing=1).close()
        with start_request(model) as client:
            assert arrived.wait(30)
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        assert "Not held up." in post(model).text
    release.set()
    handlers[0].join()
    assert (len(model.requests), model.problems) == (2, [])
    assert capfd.readouterr() == ("", "")
