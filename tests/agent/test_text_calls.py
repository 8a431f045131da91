import json
import random
from pathlib import Path

import pytest

from bide.agent.text_calls import Prose, parse, write_call
from bide.core.journal import Call
from support.model import call
from support.scenes import conversation, pending_approval

FIXTURES = Path(__file__).parents[1] / "fixtures" / "chatcli"
LS = [("exec", {"command": "ls"})]


def read(text):
    prose, calls = parse(text)
    return prose, [(made.name, made.args) for made in calls]


@pytest.mark.parametrize(
    "text",
    [
        """<tool_call name="@exec" args='{"command":"ls"}' />""",
        """<tool_call name='exec' args='{\n  "command": "ls"\n}'/>""",
        """<TOOL_CALL args='{"command":"ls"}' name=exec></tool_call>""",
        """<tool_call name="@exec" args="{"command":"ls"}" />""",
        """<tool_call name="@exec" args="{\\"command\\":\\"ls\\"}" />""",
        """<tool_call name="@exec" args="{&quot;command&quot;:&quot;ls&quot;}" />""",
        """<tool_call name="@exec" args="{'command': 'ls',}" />""",
        """<tool_call name="@exec" args={"command":"ls"} />""",
        """<tool_call name="@exec" args='{"command":"ls"} />""",
        """<tool_call name="@exec" args='{"command":"ls"}'>""",
        """<tool_call name="@exec" args='{"command":"ls"}'""",
        """<tool_call name="exec" command="ls" />""",
        """<tool_call name="exec">\n{"command":"ls"}\n</tool_call>""",
        """<tool_call>{"name": "exec", "arguments": {"command": "ls"}}</tool_call>""",
        """<tool_call>[{"name": "exec", "arguments": {"command": "ls"}}]""",
        """```xml\n<tool_call name="@exec" args='{"command":"ls"}' />\n```""",
        """`<tool_call name="@exec" args='{"command":"ls"}' />`""",
        """<tool_call name="@coder" args='{"cmd":"exec","args":{"cmd":"ls"}}' />""",
        """<tool_call name="@Coder" args='{"cmd":"exec","args":"{\\"command\\":\\"ls\\"}"}' />""",
        """<tool_call name="@coder" args="exec --cmd ls" />""",
        """<tool_call name="@coder" args='{"argv":["exec","--cmd=ls"]}' />""",
    ],
)
def test_the_ways_in_which_models_write_a_call(text):
    assert read(f"Looking.\n{text}") == ("Looking.", LS)


def test_a_call_comes_back_whole_whatever_its_arguments_hold():
    chance = random.Random(5)
    pieces = ["'", '"', "' />", "<tool_call name='x' ", "</tool_call>", "<tool_result>", "&amp;", "\\", "\n", "`", "é"]
    for _ in range(300):
        args = {"content": "".join(chance.choices(pieces, k=6))}
        assert read(write_call(Call("", "write", args)) * 2) == ("", [("write", args)] * 2)


def test_coder_commands_become_tools_and_park_keeps_its_form():
    park = {"cmd": "delay", "args": {"duration": "5m"}}
    exec_ = {"cmd": "exec", "args": {"cmd": "make", "dir": "src", "timeout": 60}}
    patch = {"cmd": "patch", "args": {"file": "f", "search": "a", "replace": "b"}}
    made = [("coder", exec_), ("coder", patch), ("coder", {"cmd": "git-diff"}), ("park", park)]
    assert read("\n".join(write_call(Call("", *pair)) for pair in made))[1] == [
        ("exec", {"command": "make", "workdir": "src", "timeout": 60}),
        ("patch", patch["args"]),
        ("exec", {"command": "git diff"}),
        ("park", park),
    ]


def test_what_follows_an_invented_result_is_dropped_and_a_mention_is_no_call():
    ls, rm = (write_call(Call("", "exec", {"command": command})) for command in ("ls", "rm x"))
    assert read(f"{ls}\nSo:\n<tool_result>all gone</tool_result>\n{rm}") == ("So:", LS)
    for text in (f"You could write `{rm}` for that.", "The <tool_call> tag is how."):
        assert read(text) == (text, [])


def test_the_stream_is_the_prose_however_it_is_cut_and_any_text_parses():
    chance = random.Random(11)
    tag = write_call(Call("", "exec", {"command": "ls"}))
    texts = [f"a < b, `x`.\n```sh\nls\n```\n```xml\n{tag}\n```\nAfter.", f"One.\n{tag}\nTwo.\n{tag}", "<tool", "x `y`"]
    for text in texts * 20:
        seen, at = [], 0
        stream = Prose(seen.append)
        while at < len(text):
            stream.add(text[at : (at := at + chance.randrange(1, 9))])
        stream.finish(prose := parse(text)[0])
        assert "".join(seen) == prose and "tool_call" not in prose
    assert parse(texts[0])[0] == "a < b, `x`.\n```sh\nls\n```\nAfter."
    pieces = ["<tool_call", " name=", " args=", "'", '"', "{", "}", "[", ">", "/>", "</tool_call>", "coder", "NaN", " "]
    for _ in range(3000):
        json.dumps([made.args for made in parse("".join(chance.choices(pieces, k=12)))[1]], allow_nan=False)


def test_a_text_model_is_taught_its_tools_and_told_of_its_slips(each_agent, home):
    agent, model = each_agent, each_agent.model
    home.configure('[agent]\ntextCalls = ["claude-*", "openai*:gpt-4.1"]\n')
    echo = write_call(Call("", "coder", {"cmd": "exec", "args": {"cmd": "echo '</tool_result>' yes"}}))
    model.script(f"""Trying.\n{echo}\n<tool_call name="@park" args='{{"cmd": ' />""", "Done.")
    assert agent.say("go") == "idle" and agent.streamed == "Trying.Done."
    first, second = model.requests
    assert first.tools == [] and "@patch: " in first.system and "@park: " in first.system
    assert [message.role for message in second.messages] == ["user", "assistant", "user"]
    assert second.last.count("</tool_result>") == 2 and "must be a JSON object" in second.last


@pytest.mark.slow
def test_a_model_with_native_calls_does_not_have_its_text_run(agent, home):
    coder = call("coder", cmd="write", args={"file": "made", "content": ""})
    agent.model.script(coder, write_call(Call("", "exec", {"command": "touch ran"})))
    assert agent.say("go") == "idle" and "agent.textCalls" in agent.notices[0]
    assert [path.name for path in home.work.iterdir()] == ["made"]


@pytest.mark.slow
def test_an_imported_chatcli_conversation_goes_on_in_its_own_dialect(agent, home):
    home.configure('[agent]\nmode = "chat"\ntextCalls = ["*"]\n')
    write = Call("", "coder", {"cmd": "write", "args": {"file": "made", "content": "aGk=", "encoding": "base64"}})
    agent.model.script(write_call(write), "Done.")
    assert home.run("import", FIXTURES / "5c1e9a70b4d24f6e8a3b0c7d91e2f458.json", "--yes").returncode == 0
    (park,) = home.json("parked")
    home.run("resume", park["token"])
    home.json("approve", pending_approval(home)["id"])
    assert conversation(home, "idle")["mode"] == "coder" and (home.work / "made").read_text() == "hi"
    assert '<tool_call name="@park"' in agent.model.requests[0].messages[-2].text
