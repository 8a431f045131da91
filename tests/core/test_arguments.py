import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bide.core.arguments import parse, properties
from bide.core.errors import Refusal
from bide.tools.exec import ExecArgs
from bide.tools.process_common import ProcessArgs


@pytest.mark.parametrize(
    ("sloppy", "meant"),
    [
        ({"yield_ms": "250", "timeoutSeconds": "1.5"}, {"yield_ms": 250, "timeout": 1.5}),
        ({"cols": 80.0, "rows": "24"}, {"cols": 80, "rows": 24}),
        ({"background": "True", "pty": "false", "stdin": 1}, {"background": True, "stdin": True}),
        ({"workdir": None, "env": None, "timeout": None}, {}),
        ({"host": "", "timeout": "", "env": "", "pty": ""}, {}),
        ({"env": '{"A": 1, "B": true, "C": null}'}, {"env": {"A": "1", "B": "true"}}),
        ({"host": "Gateway", "ask": "ON_MISS"}, {"host": "gateway", "ask": "on-miss"}),
    ],
)
def test_sloppy_arguments_are_understood(sloppy, meant):
    assert parse({"command": "x", **sloppy}, ExecArgs) == ExecArgs(command="x", **meant)


def test_actions_and_lists_are_lenient():
    parsed = parse({"action": "Send_Keys", "session_id": "a", "keys": "Up", "hex": '["1b"]', "data": ""}, ProcessArgs)
    assert parsed == ProcessArgs(action="send-keys", session_id="a", keys=["Up"], hex=["1b"], data="")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"comand": "x"}, ['"comand"', '"command"']),
        ({}, ["command is required"]),
        ({"command": ["ls"]}, ["command", "['ls']", "text"]),
        ({"command": "x", "yieldMs": "soon"}, ["yieldMs", '"soon"', "a number"]),
        ({"command": "x", "timeout": "nan"}, ["timeout", "a number"]),
        ({"command": "x", "cols": 1.5}, ["cols", "1.5", "whole number"]),
        ({"command": "x", "pty": "maybe"}, ["pty", "true or false"]),
        ({"command": "x", "env": "A=1"}, ["env", "JSON object"]),
        ({"command": "x", "host": "gatway"}, ['"gatway"', '"gateway"']),
        ({"command": "x", "timeout": 1, "timeoutSeconds": 2}, ["twice"]),
    ],
)
def test_a_refusal_names_the_field_the_value_and_the_fix(fields, words):
    with pytest.raises(Refusal) as refusal:
        parse(fields, ExecArgs)
    assert all(word in str(refusal.value) for word in words), refusal.value


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.sampled_from([*properties(ExecArgs), *properties(ProcessArgs)]), values | values.map(json.dumps))
def test_any_value_is_read_or_refused(name, value):
    kind, base = (ExecArgs, {"command": "x"}) if name in properties(ExecArgs) else (ProcessArgs, {"action": "log"})
    try:
        assert isinstance(parse(base | {name: value}, kind), kind)
    except Refusal as refusal:
        assert name in str(refusal)


def test_a_call_may_be_a_json_string_and_name_its_tool(home):
    result = home.client.tool("exec", '{"tool": "exec", "command": "echo hi", "yieldMs": "99999"}')
    assert result["content"] == [{"type": "text", "text": "hi"}]


def test_bad_calls_are_refused_as_results(home):
    for tool, fields, word in [
        ("exce", {}, '"exec"'),
        ("exec", [1], "JSON object"),
        ("exec", {"tool": "park", "command": "true"}, '"tool"'),
        ("exec", {"command": " "}, "empty"),
        ("exec", {"command": "a\0b"}, "NUL"),
        ("exec", {"command": "echo \ud800"}, "Unicode"),
        ("exec", {"command": "true", "workdir": "missing"}, "missing"),
        ("exec", {"command": "true", "env": {"A=B": "c"}}, "A=B"),
        ("exec", {"command": "true", "env": {"A": "x" * 200_000}}, "128 KiB"),
        ("exec", {"command": "true", "timeout": -1}, "timeout"),
        ("exec", {"command": "true", "pty": True, "cols": 0}, "cols"),
        ("exec", {"command": "true", "env": json.loads('{"a":' * 70 + "1" + "}" * 70)}, "64"),
        ("process", {"action": "pol"}, '"poll"'),
        ("process", {"action": "poll"}, "sessionId"),
        ("process", {"action": "poll", "sessionId": "%"}, "process list"),
        ("process", {"action": "poll", "sessionId": "\ud800"}, "process list"),
    ]:
        result = home.tool(tool, fields)
        assert result["status"] == "failed" and word in result["error"] and result["text"] == result["error"], result


def test_bytes_that_are_not_utf8_pass_through_commands_and_labels(home):
    session = home.start("printf %s \udcff$A | od -An -tx1", env={"A": "\udcfe"}, title="a\udcff\x1b[2J")
    assert home.ended(session)["tail"].split() == ["ff", "fe"]
    assert "\x1b" not in home.process("list")["text"] + home.wake()["text"]
