import asyncio
import subprocess

import pytest

from bide.core.approvals import Subject
from bide.core.caller import Caller, Place
from bide.core.errors import BideError
from bide.core.settings import Settings
from bide.policy.gate import ApprovalNeeded
from bide.protocol.approval_text import approval_text
from support.programs import need
from support.virtual import DAY

AGENT = {"actor": "agent", "owner": "agent:test"}


def run(world, command="touch ran", key=None, **fields):
    return world.tool("exec", {"command": command, **fields}, key=key, **AGENT)


def answer(world, result, approve=True, always=False):
    for approval in result["approvals"]:
        world.request("approval.answer", id=approval["id"], approve=approve, always=always)


def test_only_the_agent_is_asked_unless_the_settings_widen_it(world, home):
    assert run(world)["status"] == "approval-pending" and not (home.work / "ran").exists()
    assert run(world, "ls")["status"] == "completed"
    assert world.tool("park", {"mode": "delay", "duration": 5}, **AGENT)["status"] == "parked"
    assert world.tool("exec", {"command": "touch ran"})["status"] == "completed"
    home.configure('[policy]\naskFor = ["sdk"]')
    assert world.tool("exec", {"command": "touch ran"})["status"] == "approval-pending"


def test_an_approval_covers_one_call_however_often_that_call_is_repeated(world, home):
    answer(world, run(world, "echo x >> ran", key="first"))
    assert [run(world, "echo x >> ran", key="first")["status"] for _ in range(2)] == ["completed"] * 2
    assert run(world, "echo x >> ran", key="second")["status"] == "approval-pending"
    assert (home.work / "ran").read_text() == "x\n"


@pytest.mark.parametrize("change", [{"command": "touch ran "}, {"workdir": ".."}, {"env": {"A": "b"}}])
def test_an_approval_is_for_that_command_directory_and_environment(world, change):
    answer(world, run(world))
    assert run(world, **change)["status"] == "approval-pending"


def test_always_reaches_across_a_repository_and_no_further_until_revoked(world, home):
    subprocess.run([need("git"), "init", "-q"], cwd=home.work, env=home.env, check=True)
    (home.work / "sub").mkdir()
    asked = run(world)
    answer(world, asked, always=True)
    assert [run(world, workdir=place)["status"] for place in (".", "sub", ".")] == ["completed"] * 3
    assert run(world, workdir="..")["status"] == run(world, ask="always", workdir="sub")["status"] == "approval-pending"
    world.request("grant.revoke", id=asked["approvals"][0]["id"])
    assert run(world)["status"] == "approval-pending"


def test_deny_wins_over_an_approval(world, home):
    answer(world, run(world), always=True)
    home.configure('[policy]\ndeny = ["touch"]')
    assert 'denied by the policy rule "touch"' in run(world)["error"]
    assert (
        "denied" in world.tool("park", {"mode": "delay", "duration": 5, "approve_ahead": "touch x"}, **AGENT)["error"]
    )


def test_an_approval_that_nobody_answers_expires_as_a_denial(world):
    run(world)
    world.jump(DAY)
    assert world.request("approval.list", actor="person") == []
    assert "nobody approved" in run(world)["error"]


def test_a_variable_in_a_header_is_asked_about_even_for_an_allowed_url(world, home):
    home.configure('[policy.urls]\nallow = ["http://127.0.0.1:*"]')
    home.env["SOME_KEY"] = "the-value"
    park = {"mode": "for_url", "url": "http://127.0.0.1:1/"}
    assert world.tool("park", park, **AGENT)["status"] == "parked"
    (approval,) = world.tool("park", park | {"headers": {"X-Key": "${SOME_KEY}"}}, **AGENT)["approvals"]
    assert approval["variables"] == ["SOME_KEY"] and "the-value" not in str(approval)


def test_what_an_approval_holds_is_sealed(world, home):
    assert run(world, env={"PET": "a-walrus"})["approvals"][0]["env"] == {"PET": "a-walrus"}
    assert not [path for path in home.path.rglob("*") if path.is_file() and b"walrus" in path.read_bytes()]


def test_an_approval_for_one_run_never_covers_a_probe_and_always_on_a_probe_covers_that_command_only(world):
    def park(command):
        return world.tool("park", {"mode": "for_cmd", "cmd": command}, **AGENT)

    answer(world, run(world, "make check"))
    asked = park("make check")
    assert asked["approvals"][0]["repeats"] and "again and again" in approval_text(asked["approvals"][0])
    answer(world, asked, always=True)
    assert park("make check")["status"] == park("make check")["status"] == "parked"
    assert {park(other)["status"] for other in ("make", "make check all", "touch x")} == {"approval-pending"}


@pytest.mark.parametrize("name", ["LD_PRELOAD", "BASH_ENV", "PATH", "GIT_SSH_COMMAND"])
def test_a_variable_that_changes_what_runs_asks_even_for_an_allowed_command(world, home, name):
    home.configure('[policy]\nallow = ["git *"]')
    assert name in run(world, "git fetch", env={name: "x"})["approvals"][0]["reason"]


def test_an_approval_is_for_one_host_and_says_which(world):
    gate, caller, settings = world.app.gate, Caller("agent:test", Place("/", {}, 0), "agent"), Settings()

    def asked(command, **where):
        subject = Subject(kind="command", text=command, cwd="/", **where)
        with pytest.raises(ApprovalNeeded) as need:
            world.run(gate.authorize([subject], "run", caller, settings, "key", "off"))
        answer(world, {"approvals": need.value.approvals}, always=True)
        return approval_text(need.value.approvals[0])

    assert "in the sandbox" in asked("make", site="sandbox")
    assert "on the node a" in asked("make", site="node:a") and "on the node b" in asked("make", site="node:b")
    assert "OUTSIDE the sandbox" in asked("ls", elevated=True)


def test_a_wait_for_an_approval_ends_when_it_is_withdrawn(world):
    approval = run(world)["approvals"][0]["id"]

    async def withdraw():
        waiting = asyncio.create_task(world.call("approval.wait", {"id": approval}))
        await asyncio.sleep(0)
        assert not waiting.done()
        world.app.approvals.forget(AGENT["owner"])
        for _ in range(5):
            await asyncio.sleep(0)
        assert waiting.done()

    world.run(withdraw())


def test_a_route_that_is_denied_or_must_be_approved_says_so_plainly(world, home):
    home.configure('[policy]\ndeny = ["touch"]\naskFor = ["sdk"]')
    with pytest.raises(BideError, match=r'^the command "touch …" is denied'):
        world.request("route.set", cmd="touch x")
    with pytest.raises(BideError, match=r"nothing was done.*`bide approve \w+`, try again"):
        world.request("route.set", cmd="mkdir x")
