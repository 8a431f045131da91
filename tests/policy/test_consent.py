"""Only the user answers, and only the user's own processes are served."""

import asyncio
import json
import os
import struct
from types import SimpleNamespace

import pytest

from bide.core.tasks import Tasks
from bide.daemon.server import Connection
from bide.system import identity, sockets, streams
from support.waiting import until

INSIDE = """\
import os, sys, time, bide
from bide.core.errors import Refusal

if sys.argv[2] == "orphan" and os.fork():
    sys.exit()
if sys.argv[2] == "orphan":
    os.setsid()
user, agent = bide.Client(actor="person"), bide.Client("agent:x", actor="agent", yes=True)
talk = {"title": "t", "model": "test", "max_turns": 1}
said = [agent.tool("exec", {"command": "touch ran"})["details"]["status"]]
for op, args in [
    ("approval.answer", {"id": sys.argv[1], "approve": True}),
    ("conversation.create", {"id": "0badc0de", "yes": True, **talk}),
    ("conversation.adopt", {"id": "c0ffee00", "model": None, "yes": False}),
    ("conversation.write", {"id": "c0ffee00", "seq": 0, "entries": [], "state": "idle"}),
    ("schedule", {"name": "n", "every": "1h", "agent": "go", "model": "test", "yes": True}),
    ("policy.edit", {"add": [{"table": "commands", "decision": "allow", "text": "*"}]}),
]:
    try:
        said.append(str(user.request(op, **args)))
    except Refusal as error:
        said.append(str(error))
with open("draft", "w") as file:
    file.write("\\n".join(said))
os.rename("draft", sys.argv[2])
"""


@pytest.mark.parametrize("portable", [False, True])
def test_a_command_run_by_bide_cannot_consent_even_without_its_marks(home, monkeypatch, portable):
    if portable:
        monkeypatch.setenv("BIDE_TEST_PORTABLE", "1")
    agent = home.new_client("agent:x", actor="agent")
    asked = agent.tool("exec", {"command": "touch ran"})["details"]["approvals"][0]["id"]
    home.client.request("conversation.create", id="c0ffee00", title="t", model="test", yes=False, max_turns=1)
    (home.work / "inside.py").write_text(INSIDE)
    way = "child" if portable else "orphan"
    home.start(f"env -u BIDE_SHELL python inside.py {asked} {way}; sleep 600")
    until((home.work / way).exists, "the command to try")
    status, *refusals = (home.work / way).read_text().split("\n")
    assert status == "approval-pending" and not (home.work / "ran").exists()
    assert len(refusals) == 6 and all(line.startswith("a command that bide runs cannot") for line in refusals)
    home.client.request("approval.answer", id=asked, approve=True)
    assert agent.tool("exec", {"command": "touch ran"})["details"]["status"] == "completed"


def test_a_command_may_still_run_an_agent_of_its_own(world, home):
    home.env["BIDE_SHELL"] = "exec"
    world.request("conversation.create", id="c0ffee00", title="t", model="test", yes=False, max_turns=1)
    assert world.request("conversation.write", id="c0ffee00", seq=0, entries=[], state="idle")["state"] == "idle"


@pytest.mark.parametrize("stranger", [False, True])
def test_the_socket_serves_only_its_own_user(tmp_path, monkeypatch, stranger):
    monkeypatch.setattr(os, "geteuid", lambda own=os.geteuid(): own + stranger)  # noqa: B008

    async def handler(message, connection):
        return {"result": connection.peer.pid}

    async def talk(path):
        tasks = Tasks()
        async with await streams.serve(path, lambda: Connection(handler, tasks)):
            reader, writer = await asyncio.open_unix_connection(sock=sockets.connect(path))
            writer.write(b"{}\n")
            reply = json.loads(await reader.readline())
            writer.close()
            await tasks.stop()
        return reply

    reply = asyncio.run(talk(str(tmp_path / "s")))
    assert "only its own user" in reply["error"] if stranger else reply == {"result": os.getpid()}


def test_a_peer_on_macos_is_read_from_its_xucred():
    answers = {(0, 1, 76): struct.pack("IIh", 0, 501, 1).ljust(76, b"\0"), (0, 2): 4242}
    transport = SimpleNamespace(get_extra_info=lambda _: SimpleNamespace(getsockopt=lambda *key: answers[key]))
    assert identity.peer(transport, "darwin") == identity.PeerIdentity(501, 4242)
