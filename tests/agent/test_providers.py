"""What real providers and their stand-ins do, which a task must survive."""

import asyncio
import json
import time
import warnings

import pytest

from bide.agent.model import Model
from bide.core.journal import Said
from support.model import Call, Ended, Fail, call
from support.socks import Socks
from support.web import Reply

TOUCH = call("exec", command="touch ran")


def use(monkeypatch, env):
    for name, value in env.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("reason", ["length", "content_filter"])
def test_a_call_in_a_reply_that_was_cut_short_is_not_run(each_agent, home, model, reason):
    model.script(Ended(reason, "I will", (TOUCH,)), "Smaller, then.")
    assert each_agent.say("go") == "idle" and not (home.work / "ran").exists()
    if reason == "length":
        assert model.requests[1].results[0].startswith("Not run: the reply was cut short")
    else:
        assert len(model.requests) == 1 and each_agent.say("try again") == "idle"
    assert "cut short" in each_agent.notices[0]


@pytest.mark.parametrize(
    ("protocol", "step"),
    [
        ("openai", Fail(429, "Request too large for gpt-4.1 on tokens per min (TPM): Limit 30000, Requested 41000.")),
        ("anthropic", Ended("model_context_window_exceeded", "I will", (TOUCH,))),
        ("anthropic", Ended("model_context_window_exceeded")),
    ],
)
def test_a_request_that_can_never_fit_is_compacted(agent, home, model, protocol, step):
    agent.use(protocol)
    model.script("First. " * 500, step, "The summary.", "Done.")
    assert agent.say("one") == agent.say("two") == "idle"
    assert "The summary." in model.requests[-1].text and not (home.work / "ran").exists()


def test_a_reset_time_in_milliseconds_parks_for_seconds(agent, model, home):
    reset = lambda: str(int((time.time() + 40) * 1000))  # noqa: E731
    model.script(
        lambda _: Fail(429, "Rate limit exceeded", {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": reset()})
    )
    began = time.time()
    assert agent.say("go") == "parked"
    (park,) = home.client.request("conversation.read", id=agent.conversation.id)["entries"][-1:]
    seconds = int(park["text"].partition("Parked for ")[2].partition("s,")[0])
    assert 40 - (time.time() - began) <= seconds <= 40


def test_call_ids_are_made_valid_for_another_provider_and_kept_for_their_own(agent, model):
    odd = Call("exec", '{"command": "true"}', "functions.exec:0")
    model.script(odd, "One.", "Two.")
    agent.use("anthropic")
    agent.use("openai-chat")
    assert agent.say("go") == "idle" and model.requests[1].messages[-1].call_id == "functions.exec:0"
    agent.run(agent.conversation.configure(model=model.env("anthropic")["BIDE_MODEL"]))
    assert agent.say("again") == "idle" and model.requests[-1].protocol == "anthropic"


def test_only_openai_itself_is_sent_a_cache_key(monkeypatch):
    use(monkeypatch, {"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": "http://127.0.0.1:1/v1"})
    assert "openai_prompt_cache_key" not in Model("openai:gpt-4.1")._settings("key", None)
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert Model("openai:gpt-4.1")._settings("key", None)["openai_prompt_cache_key"] == "key"


def test_changed_instructions_under_a_thinking_model_raise_no_warning(model, monkeypatch):
    use(monkeypatch, model.env("anthropic"))
    stale = (
        "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation"
    )
    model.script(Fail(400, stale), "Going on.")
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        reply = asyncio.run(Model("anthropic:claude-sonnet-5-5").reply("New rules.", [Said("go")], [], lambda _: None))
    assert reply.text == "Going on." and not [w for w in raised if "thinking" in str(w.message)]


@pytest.mark.parametrize(
    ("protocol", "name", "field"),
    [
        ("anthropic", "claude-sonnet-5-5", "output_config"),
        ("openai", "gpt-5", "reasoning"),
        ("openai-chat", "mine", None),
    ],
)
def test_reasoning_effort_reaches_the_provider(agent, home, model, protocol, name, field):
    agent.use(protocol)
    home.env["BIDE_MODEL"] = f"{protocol}:{name}"
    home.configure('[agent]\nreasoningEffort = "low"\n')
    model.script("Quick.")
    assert agent.say("go") == "idle", agent.notices
    body = model.requests[0].body
    assert (body[field]["effort"] if field else body["reasoning_effort"]) == "low"


@pytest.mark.parametrize(("variable", "provider"), [("OPENAI_BASE_URL", "openai-chat"), ("OLLAMA_BASE_URL", "ollama")])
def test_ollama_is_asked_for_its_window_and_a_small_one_is_reported(web, monkeypatch, variable, provider):
    loaded = {"models": [{"name": "mine:latest", "model": "mine:latest", "context_length": 4096}]}
    web.serve("/api/ps", Reply(body='{"models": []}'), Reply(body=json.dumps(loaded)))
    web.serve("/api/generate", Reply(body='{"model": "mine", "response": "", "done": true}'))
    use(monkeypatch, {variable: f"{web.origin}/v1"})
    model, told = Model(f"{provider}:mine"), []
    assert [asyncio.run(model.context_window(told.append)) for _ in range(2)] == [4096, 4096]
    assert len(told) == 1 and "OLLAMA_CONTEXT_LENGTH" in told[0] and len(web.seen) == 3


def test_an_ollama_that_does_not_say_is_reported_and_another_server_is_not(web, monkeypatch):
    use(monkeypatch, dict.fromkeys(("OPENAI_BASE_URL", "OLLAMA_BASE_URL"), f"{web.origin}/v1"))
    told = []
    assert asyncio.run(Model("openai-chat:mine").context_window(told.append)) is None and not told
    asyncio.run(Model("ollama:mine").context_window(told.append))
    assert "agent.contextTokens" in told[0]


@pytest.mark.slow
def test_the_agent_and_its_probes_go_through_a_socks_proxy(home, model, web):
    web.serve("/ready", Reply())
    routes = {"model.test": int(model.url.rpartition(":")[2]), "ci.test": web.port}
    model.script(call("park", mode="for_url", url="http://ci.test/ready", probe_now=True), "It is up.")
    with Socks(routes) as proxy:
        home.env |= {"all_proxy": proxy.url, "OPENAI_BASE_URL": "http://model.test/v1"}
        done = home.run("agent", "-p", "go", "--yes")
    assert "It is up." in done.stdout and "ended: matched" in model.requests[1].last, done.stderr
    assert set(proxy.asked) == set(routes)
