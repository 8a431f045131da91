import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bide.agent.history import open_call
from bide.chatcli.history import NO_RESULT, OTHER_TOOLS, from_journal, to_journal
from bide.core.journal import Answered, Replied, Said, Started, Woke
from bide.core.wakes import event
from support.snapshots import POLL, TIMER, read, sample

PARK_TAG = """<tool_call name="@park" args='{"cmd":"delay","args":{"duration":"10m"}}' />"""


def snapshot(name=TIMER, **changes):
    return read(json.dumps(sample(name, **changes)).encode())[0]


def journal(*history, **changes):
    return to_journal(snapshot(history=history, **{"pending_tool_call_id": ""} | changes))


def user(text):
    return {"role": "user", "content": text}


def reply(text="", **calls):
    return {"role": "assistant", "content": text, "tool_calls": [{"id": i, "name": name} for i, name in calls.items()]}


def result(call_id, text="done", **more):
    return {"role": "tool", "tool_call_id": call_id, "content": text, **more}


def test_native_calls_end_at_the_park_with_the_skipped_call_held_back():
    notice, said, replied, *rest = entries = to_journal(snapshot())
    assert notice == Woke(event(OTHER_TOOLS))
    assert said.text.startswith("Restart the staging worker")
    assert [call.name for call in replied.calls] == ["run_command", "park", "read_file"]
    assert rest == [Answered("worker restarted (pid 48211)\n"), Started()]
    assert (open_call(entries).call.id, open_call(entries).later) == ("toolu_01Jz4nYs6BfR1uGe5KwM7dQa", 1)


def test_calls_in_text_become_real_calls_and_their_output_is_not_the_users_word():
    _, said, push, pushed, park, _ = to_journal(snapshot(POLL))
    assert said == Said("Faça o push da branch e me avise quando o build ficar verde.")
    assert push.calls[0].args == {"cmd": "exec", "args": {"cmd": "git push origin fix-retry"}}
    assert isinstance(pushed, Answered) and "build 417 queued" in pushed.text
    assert park.text == "Push feito. Vou acompanhar o build 417."
    assert park.calls[0].args["args"]["success_when"] == 'body contains:"state":"green"'


@pytest.mark.parametrize(
    ("tag", "args"),
    [
        ("""args='{"cmd":"echo 'a' > b"}'/>""", {"cmd": "echo 'a' > b"}),
        ('args="{&quot;cmd&quot;:&quot;ls&quot;}" />', {"cmd": "ls"}),
        ('args="{\\"cmd\\":\\"ls\\"}"></tool_call>', {"cmd": "ls"}),
        ('args="read --file a.go" />', {"args": "read --file a.go"}),
    ],
)
def test_the_ways_that_models_write_a_tag_are_all_read(tag, args):
    entries = journal(user("go"), reply(f'<tool_call name="@coder" {tag}\n{PARK_TAG}'))
    assert (entries[2].text, entries[2].calls[0].args) == ("", args)


def test_one_message_of_results_answers_the_calls_before_the_park_and_not_the_park():
    tags = '<tool_call name="@coder" args="a" /><tool_call name="@coder" args="b" />' + PARK_TAG
    entries = journal(user("go"), reply(tags), user("<tool_output>A B</tool_output>"))
    assert [type(entry) for entry in entries[2:]] == [Replied, Answered, Answered, Started]
    assert open_call(entries).call.name == "park"


def test_a_call_after_the_park_that_did_run_keeps_its_result():
    entries = journal(user("go"), reply(p="park", d="exec"), result("d", "deployed"))
    assert [call.id for call in entries[1].calls] == ["d", "p"]
    assert entries[2:] == [Answered("deployed"), Started()]


def test_results_out_of_order_missing_or_orphaned_are_all_accounted_for():
    history = [reply(a="exec", b="exec", c="exec"), result("c", "C"), result("a", "A"), result("z", "Z")]
    entries = journal(user("go"), *history, reply(p="park"))
    assert entries[2:6] == [Answered("A"), Answered(NO_RESULT), Answered("C"), Woke(event("A tool's output:\nZ"))]


def test_a_history_with_no_open_park_call_is_given_one_without_headers():
    entries = to_journal(snapshot(POLL, history=[user("go"), reply("Waiting.")]))
    call = open_call(entries).call
    assert (call.name, call.args["mode"], "headers" in call.args) == ("park", "for_url", False)


def test_only_the_opening_system_prompt_is_left_out():
    system = [{"role": "system", "content": text} for text in ("prompt", "summary")]
    entries = journal(system[0], user("go"), system[1], reply(p="park"), additional_context="a.txt")
    assert entries[:3] == [Woke(event("Context given with the task:\na.txt")), Said("go"), Woke(event("summary"))]


ids = st.sampled_from(["a", "b", "c", "", "bad id"])
messages = st.one_of(
    st.sampled_from(["go", " ", "<tool_output>x", event("news")]).map(user),
    st.sampled_from(["", "text", PARK_TAG, PARK_TAG * 2, '<tool_call name="@x y" args="" />' + PARK_TAG]).map(reply),
    st.lists(st.fixed_dictionaries({"id": ids, "name": st.sampled_from(["park", "@park", "exec"])}), max_size=4).map(
        lambda calls: {"role": "assistant", "tool_calls": calls}
    ),
    st.builds(result, ids, error_code=st.sampled_from(["", "not_executed"])),
)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(messages, max_size=8), ids)
@pytest.mark.slow
def test_any_history_pairs_every_call_and_survives_a_round_trip(history, pending):
    entries = journal(user("go"), *history, pending_tool_call_id=pending)
    waiting = 0
    for entry in entries[:-1]:
        assert (waiting > 0) == isinstance(entry, Answered)
        waiting += len(entry.calls) if isinstance(entry, Replied) else -isinstance(entry, Answered)
    assert waiting == 1 + open_call(entries).later

    again = snapshot()
    again.history, again.pending_tool_call_id = from_journal(entries)
    assert to_journal(again) == entries
