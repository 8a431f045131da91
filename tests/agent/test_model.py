import asyncio

import pytest

from bide.agent.failures import ModelFailure
from bide.agent.model import Model
from bide.core.journal import Answered, Call, Replied, Said
from support.model import PROTOCOLS, Cut, ScriptedModel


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
    assert failure.value.passing
