"""Compaction, caching, retries, limits and caps."""

import json
import random
import re

import pytest

from bide.agent import compaction, history, wording
from bide.agent.display import Retrying
from bide.core.journal import Answered, Call, Compacted, Parked, Replied, Said, Started, Woke
from bide.core.times import parse_when
from support.model import Cut, Fail, call

AT_ONCE = {"retry-after-ms": "1"}
PARK = call("park", mode="for_event", name="now")
TOO_LONG = Fail(400, "prompt is too long: the maximum context length is exceeded", type="context_length_exceeded")


def summarise(model, summary="We looked at things."):
    model.aside = lambda request: summary if request.system == wording.SUMMARISER else None


def test_no_cut_parts_a_call_from_its_result():
    chance = random.Random(2)
    cuts = 0
    for _ in range(300):
        entries = [Said("go")]
        for _ in range(chance.randrange(1, 25)):
            count = chance.randrange(4)
            entries.append(Replied(text="so", calls=tuple(Call("", "exec", {}) for _ in range(count))))
            for _ in range(count):
                entries += [Started(), *[Parked("t", "")] * chance.randrange(2), Answered("x" * chance.randrange(3000))]
            entries += [chance.choice([Said, Woke])("y" * chance.randrange(500))] * (not count or chance.randrange(2))
            for cut in (compaction.cut_after_overflow(entries), compaction.cut_if_full(entries, 3000)):
                if cut and chance.random() < 0.3 and not isinstance(entries[-1], Compacted):
                    assert history.open_call(entries[:cut]) is None
                    entries.append(Compacted("summary", cut))
                    cuts += 1
            sent = compaction.sent(entries)
            assert len(list(history.exchanges(sent))) == sum(len(e.calls) for e in sent if isinstance(e, Replied))
    assert cuts > 300


@pytest.mark.slow
def test_compaction_keeps_the_users_words_and_notes_and_live_ids_whatever_the_summary_says(each_agent, home):
    agent, model = each_agent, each_agent.model
    home.configure("[agent]\ncontextTokens = 12000\n")
    summarise(model)
    model.script(call("exec", command="sleep 600", background=True), PARK)
    assert agent.say("Watch the build.") == "parked"
    session, first = agent.results[0]["sessionId"], agent.view["awaiting"]
    agent.person.request("park.note", token=first, text="never on Fridays")
    model.script(call("park", mode="for_event", name="later"))
    agent.person.request("park.resume", token=first)
    assert agent.wait() == "parked"
    token = agent.view["awaiting"]
    model.script(*[[call("exec", command=f"seq {n} 900"), call("exec", command="seq 900")] for n in range(8)], "Done.")
    assert agent.say("Meanwhile, count.") == "parked"
    last = model.requests[-1]
    assert len(model.asides) >= 2 and "We looked at things." in model.asides[1].last
    assert [message.text for message in last.messages[:2]] == ["Watch the build.", "Meanwhile, count."]
    summary = last.messages[2].text
    assert summary.startswith("<bide-event>") and session in summary and token in summary and first not in summary
    assert "Note added while parked: never on Fridays" in summary
    assert max(len(json.dumps(request.body)) // 4 for request in model.requests) < 12_000
    # Another runner sends the same, and the transcript has lost nothing.
    agent.take_over()
    model.script("Still here.")
    agent.say("And now?")
    assert model.requests[-1].messages[: len(last.messages)] == last.messages
    assert sum(isinstance(entry, Answered) for entry in agent.conversation.entries) == 19


def test_an_overflow_is_answered_by_compacting_even_if_no_summary_can_be_had(each_agent):
    agent, model = each_agent, each_agent.model
    summarise(model, TOO_LONG)
    model.script(call("exec", command="echo begun; seq 5000"), TOO_LONG, "Done.")
    assert agent.say("Count.") == "idle"
    before, after = model.requests[1:]
    assert len(after.text) < len(before.text) / 2 and "begun" in after.text and after.messages[0].text == "Count."


def test_an_overflow_that_compaction_cannot_mend_stops_with_a_reason(agent):
    summarise(agent.model)
    agent.model.script(TOO_LONG)
    assert agent.say("x" * 50_000) == "stopped" and "nothing left to summarise" in agent.notices[-1]
    agent.model.script(TOO_LONG, "Better.")
    assert agent.say("Forget that.") == "idle"
    assert len(agent.model.requests[-1].text) < 5000 and agent.model.requests[-1].messages[-1].text == "Forget that."


def test_each_request_extends_the_last_and_asks_for_it_to_be_cached(each_agent, home):
    agent, model = each_agent, each_agent.model
    model.script(call("exec", command="true"), "One.", "Two.", "Three.")
    agent.say("go")
    agent.take_over()
    agent.say("again")
    for earlier, later in zip(model.requests, model.requests[1:], strict=False):
        assert (earlier.system, earlier.body["tools"][0]) == (later.system, later.body["tools"][0])
        assert later.messages[: len(earlier.messages)] == earlier.messages
    body = model.requests[-1].body
    if model.requests[-1].protocol == "anthropic":
        marked = (body["tools"][-1], body["system"][-1], body["messages"][-1]["content"][-1])
        assert all("cache_control" in block for block in marked) and json.dumps(body).count("cache_control") <= 4
    else:
        assert not any("prompt_cache_key" in request.body for request in model.requests)  # this is not OpenAI's server
    tokens = agent.view["tokens"]
    assert tokens["input"] == sum(len(json.dumps(request.body)) // 4 + 1 for request in model.requests)
    assert tokens["total"] == tokens["input"] + tokens["output"] and 0 < tokens["context"] < tokens["input"] / 2
    home.configure("[agent]\npromptCache = false\n")
    agent.say("once more")
    assert not re.search("cache_control|prompt_cache_key", json.dumps(model.requests[-1].body))


def test_a_wake_is_kept_while_the_model_fails_and_arrives_once(each_agent, home):
    agent, model = each_agent, each_agent.model
    model.script(PARK, Cut("Hal"), *[Fail(status, "down", AT_ONCE) for status in (500, 503, 529, 429)], "Done.")
    assert agent.say("go") == "parked"
    agent.person.request("park.resume", token=agent.view["awaiting"])
    assert agent.wait() == "idle" and model.requests[-1].text.count("ended: manual") == 1
    assert [news.attempt for news in agent.progress if isinstance(news, Retrying)] == [1, 2, 3, 4, 5]


def test_somebody_who_has_just_spoken_is_soon_told_of_an_outage(agent):
    agent.model.script(*[Fail(503, "down", AT_ONCE)] * 4)
    assert agent.say("go") == "stopped" and agent.view["cause"] == "model"
    assert agent.notices[-1] == "openai-chat:gpt-4.1 answered HTTP 503: down."


def test_a_usage_limit_parks_the_agent_until_it_resets(each_agent, home):
    agent, model = each_agent, each_agent.model
    model.script(call("exec", command="echo once >> ran"), Fail(429, "usage limit reached", {"retry-after": "7200"}))
    assert agent.say("go") == "parked" and len(model.requests) == 2
    (park,) = agent.run(agent.conversation.client.tool("park", {"mode": "list"}))["details"]["parks"]
    created, due = (parse_when(park[name], 0, "UTC", name) for name in ("createdAt", "resumeAt"))
    assert round(due - created) == 7200 and park["token"] == agent.view["awaiting"]
    agent.person.request("park.note", token=park["token"], text="then stop")
    agent.person.request("park.resume", token=park["token"])
    model.script("Done.")
    assert agent.wait() == "idle" and "then stop" in model.requests[-1].last
    assert (home.work / "ran").read_text() == "once\n"


def test_a_message_during_a_usage_limit_is_tried_at_once_and_ends_that_park(agent):
    agent.model.script(Fail(429, "", {"retry-after": "7200"}), "Topped up.")
    assert agent.say("go") == "parked"
    assert agent.say("I have paid") == "idle" and agent.view["parks"] == []


def test_a_cap_stops_an_agent_that_only_parks_however_it_dresses_that_up(each_agent, home):
    home.configure("[agent]\nmaxParks = 3\n")
    nap = {"mode": "delay", "duration": 0}
    each_agent.model.script(*[[call("exec"), call("@park", **nap), call("exec", command="true")]] * 3)
    state = each_agent.say("go")
    while state == "parked":
        state = each_agent.wait()
    assert each_agent.notices == ["The agent stopped: it parked 3 times in a row and did nothing else."]
    assert each_agent.view["cause"] == "limit"


def test_a_cap_on_tokens_stops_a_task_and_the_next_message_restarts_it(agent, home):
    home.configure("[agent]\nmaxTokens = 100\n")
    agent.model.script(call("exec", command="true"), "Done.")
    assert agent.say("go") == "stopped" and "used up its 100 tokens" in agent.notices[-1]
    assert agent.say("go on") == "idle"
