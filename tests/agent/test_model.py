import asyncio
import socket
from datetime import UTC, datetime, timedelta

import pytest
from pydantic_ai.models import known_model_names

from bide.agent.failures import ModelFailure, UsageLimit
from bide.agent.model import Model
from bide.core.journal import Answered, Call, Replied, Said
from bide.core.models import choose_model
from support.model import PROTOCOLS, Cut, Ended, Fail, ScriptedModel


@pytest.fixture(params=PROTOCOLS)
def server(request, monkeypatch):
    with ScriptedModel() as server:
        for name, value in server.env(request.param).items():
            monkeypatch.setenv(name, value)
        server.name = server.env(request.param)["BIDE_MODEL"]
        yield server


def ask(server, entries):
    return asyncio.run(Model(server.name).reply("Be brief.", entries, [], lambda _: None))


def test_a_reply_that_a_later_library_cannot_load_is_rebuilt_from_its_plain_form(server):
    stored = Replied(
        text="Looking.",
        calls=(Call("call_1", "exec", {"command": "ls"}),),
        message={"kind": "response", "parts": [{"part_kind": "not-yet-invented"}]},
    )
    server.script("Done.")
    assert ask(server, [Said("go"), stored, Answered("a \udcff b")]).text == "Done."
    assert "Looking." in server.requests[0].text and server.requests[0].results == ["a ? b"]
    assert not server.problems


@pytest.mark.parametrize("clean", [True, False])
def test_a_reply_that_breaks_off_is_a_failure_worth_retrying(server, clean):
    server.script(Cut("Half a", clean=clean))
    with pytest.raises(ModelFailure) as failure:
        ask(server, [Said("go")])
    assert failure.value.transient


def failure_of(server, step):
    server.script(step)
    with pytest.raises(ModelFailure) as failure:
        ask(server, [Said("go")])
    assert "\n" not in str(failure.value)
    return failure.value


@pytest.mark.parametrize(("reason", "words"), [("content_filter", "content filter"), ("length", "limit on output")])
def test_an_empty_reply_that_the_provider_ended_is_a_clear_failure(server, reason, words):
    failure = failure_of(server, Ended(reason))
    assert words in str(failure) and not failure.transient
    server.script(Ended("length", "Half"))
    reply = ask(server, [Said("go")])
    assert (reply.text, reply.cut_short) == ("Half", True)


def test_any_exception_becomes_a_failure(server):
    def broken(piece):
        raise KeyError("choices")

    server.script("Hello.")
    with pytest.raises(ModelFailure, match="choices"):
        asyncio.run(Model(server.name).reply("", [Said("go")], [], broken))


def test_a_bad_key_name_or_address_gets_one_line_that_says_what_to_check(server, monkeypatch):
    failure = failure_of(server, Fail(401, f"Incorrect API key:\n{server.key}"))
    assert str(failure).endswith("_API_KEY.") and server.key not in str(failure) and not failure.transient
    assert "Check the model's name" in str(failure_of(server, Fail(404, "no such model")))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}"
        for variable in ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"):
            monkeypatch.setenv(variable, f"http://{place}")
        assert f"cannot be reached at {place}" in str(failure_of(server, "unused"))


def test_the_time_at_which_a_limit_resets_is_read_from_wherever_it_is_given(server):
    soon = datetime.now(UTC) + timedelta(hours=2)
    anthropic = {"anthropic-ratelimit-tokens-remaining": "0", "anthropic-ratelimit-tokens-reset": soon.isoformat()}
    openai = {"x-ratelimit-remaining-requests": "0", "x-ratelimit-reset-requests": "1h59m60s"}
    for step in [
        Fail(429, "", {"retry-after": "7200"}),
        Fail(429, "", anthropic),
        Fail(429, "", {"anthropic-ratelimit-unified-reset": str(int(soon.timestamp()))}),
        Fail(429, "", openai | {"x-ratelimit-remaining-tokens": "5", "x-ratelimit-reset-tokens": "9h"}),
        Fail(429, "Rate limit reached. Please try again in 2h0m0.5s."),
        Fail(400, f"You have reached your usage limits. You will regain access on {soon:%Y-%m-%d at %H:%M} UTC."),
    ]:
        failure = failure_of(server, step)
        assert isinstance(failure, UsageLimit) and failure.wait == pytest.approx(7200, abs=400), step
    spent = failure_of(server, Fail(402 if "anthropic" in server.name else 429, "No credit", type="insufficient_quota"))
    assert not spent.transient and spent.wait is None


@pytest.mark.parametrize(
    ("env", "provider"),
    [
        ({"ANTHROPIC_API_KEY": "k", "OPENAI_API_KEY": "k"}, "anthropic"),
        ({"OPENAI_API_KEY": "k"}, "openai"),
        ({"ANTHROPIC_API_KEY": "k", "BIDE_MODEL": "openai-chat:mine"}, "openai-chat"),
    ],
)
def test_a_key_alone_chooses_a_model_that_the_library_knows(env, provider):
    name = choose_model(None, env, None)
    assert name.startswith(f"{provider}:") and (name in known_model_names() or "BIDE_MODEL" in env)
