"""The agent's runner in this process, against the real daemon. It saves loading the model library for each test."""

import asyncio
import json
import os

import pytest

from bide.agent.conversation import HeldConversation
from bide.agent.runner import Runner
from support.model import PROTOCOLS, Call


class Agent:
    """A conversation, and a display that records it. `answers` are given to approvals in turn."""

    def __init__(self, home, model, monkeypatch):
        self.home, self.model = home, model
        self.streamed, self.notices, self.results, self.progress, self.asked, self.answers = "", [], [], [], [], []
        self.conversation = self.runner = None
        self.person = home.new_client(actor="person")
        self._monkeypatch = monkeypatch
        self._loop = asyncio.Runner()

    def use(self, protocol):
        self.home.env |= self.model.env(protocol)

    def run(self, coroutine):
        return self._loop.run(coroutine)

    def begin(self, *, mode="coder", yes=True, max_turns=100, cwd=None):
        for name in set(os.environ) - set(self.home.env) - {"PYTEST_CURRENT_TEST"}:
            self._monkeypatch.delenv(name)
        for name, value in self.home.env.items():
            self._monkeypatch.setenv(name, value)
        self._monkeypatch.chdir(cwd or self.home.work)
        self.let_go()
        model = self.home.env["BIDE_MODEL"]
        self._hold(self.run(HeldConversation.begin("a test", model, yes=yes, max_turns=max_turns, mode=mode)))
        return self

    def take_over(self):
        """As a new runner would, with nothing but the journal."""
        name = self.conversation.id

        async def swap():
            self.conversation.close()
            return await HeldConversation.open(name)

        self._hold(self.run(swap()))

    def say(self, text):
        if not self.conversation:
            self.begin()
        self.run(self.runner.say(text))
        return self.advance()

    def advance(self):
        """Until it is no longer running, through any retries. Returns the state."""
        self.run(self.runner.advance())
        return self.wait() if self.conversation.state == "running" else self.conversation.state

    def wait(self):
        self.run(asyncio.wait_for(self.conversation.look(block=True), 120))
        return self.advance()

    def call(self, name, /, **args):
        """Have the model make one call, and return what it is told."""
        self.model.script(Call(name, json.dumps(args)), "Done.")
        assert self.say("go") == "idle", self.notices
        return self.model.requests[-1].results[0]

    def tell(self, text):
        """From another process, as far as the runner knows."""
        self.home.client.request("conversation.tell", id=self.conversation.id, text=text)

    @property
    def view(self):
        return self.home.client.request("conversation.read", id=self.conversation.id, start=1 << 40)["conversation"]

    def let_go(self):
        if self.conversation:
            self.conversation.close()
            self.conversation = None

    def close(self):
        self._loop.close()
        if self.conversation:
            self.home.client.request("conversation.stop", id=self.conversation.id)
        self.let_go()

    def _hold(self, conversation):
        self.conversation = conversation
        self.runner = Runner(conversation, self, progress=self.progress.append)

    # The display

    def text(self, piece):
        self.streamed += piece

    def answered(self, text, details):
        self.results.append(details)

    def notice(self, text):
        self.notices.append(text)

    async def ask(self, approval):
        self.asked.append(approval)
        answer = self.answers.pop(0) if self.answers else None
        return await answer() if callable(answer) else answer

    def _ignore(self, *_):
        pass

    replied = calling = parked = woke = _ignore


@pytest.fixture(name="agent")
def agent_fixture(home, model, monkeypatch):
    agent = Agent(home, model, monkeypatch)
    yield agent
    agent.close()


@pytest.fixture(name="each_agent", params=PROTOCOLS)
def each_agent_fixture(request, agent):
    agent.use(request.param)
    return agent
