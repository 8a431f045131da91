"""The whole product at once: a person at the prompt, the agent, the daemon and real commands."""

import re
import subprocess

import pytest

from support.model import call
from support.programs import need
from support.scenes import GATE, conversation, park_on_last_session, repository
from support.waiting import until
from support.web import Reply

ASKED = "[n]o:"


@pytest.mark.parametrize(("extra", "code", "last_line"), [("", 0, "OK"), ("no_such_tests", 1, "FAILED (errors=1)")])
def test_a_build_wakes_the_agent_and_leaves_a_half_typed_line_alone(home, model, extra, code, last_line):
    # jsonschema, which bide depends on through the MCP library, ships its own test suite.
    build = f"{GATE}; python -m unittest jsonschema.tests.test_utils {extra}"
    model.script(call("exec", command=build, background=True), park_on_last_session, "The suite is over.", "Noted.")
    with home.terminal() as terminal:
        terminal.wait_for("bide>")
        terminal.enter("run the suite")
        terminal.wait_for(ASKED)
        terminal.enter("y")
        terminal.wait_for("[parked] bide>")
        terminal.type("half a li")
        terminal.wait_for("[parked] bide> half a li")
        assert len(model.requests) == 2

        (home.work / "go").touch()
        terminal.wait_for("The suite is over.")
        until(lambda: terminal.line() == "bide> half a li", "the half line to be back")
        assert "🔔" in terminal.contents()
        wake = model.requests[2].last
        assert f"exited with code {code}" in wake
        assert re.search(r"Ran \d+ tests", wake) and f"\n{last_line}\n" in wake

        terminal.enter("ne")
        terminal.wait_for("Noted.")
        assert model.requests[3].last == "half a line"


def set_build(web, state):
    return web.serve("/builds/1", Reply(body=f'{{"state": "{state}"}}'))


def push_and_park(home, model, web, ending):
    url = set_build(web, "pending")
    remote = repository(home)
    home.env |= {"DEPLOY_KEY": "the-deploy-key", "CI_TOKEN": "the-ci-token"}
    park = call(
        "park",
        mode="for_url",
        url=url,
        interval="5s",
        headers={"Authorization": "Bearer ${CI_TOKEN}"},
        success_when="json:state == 'green'",
        fail_when="json:state == 'red'",
        approve_ahead=["./deploy.sh"],
    )
    model.script(call("exec", command="git push origin main"), park, *ending)
    with home.terminal() as terminal:
        terminal.wait_for("bide>")
        terminal.enter("push, and deploy if CI is green")
        for number, subject in enumerate(["git push origin main", f"GET {url}", "./deploy.sh"], 1):
            terminal.wait_for(f"│ {subject}")
            terminal.wait_for(ASKED, count=number)
            terminal.enter("y")
        terminal.wait_for("⏸")
        terminal.hang_up()
        terminal.wait()
    assert subprocess.run([need("git"), "rev-parse", "main"], cwd=remote, capture_output=True).returncode == 0
    home.kill_daemon()
    # Whoever restarts the daemon has neither the model's key nor the project's secrets.
    for name in ("DEPLOY_KEY", "CI_TOKEN", *model.env()):
        del home.env[name]
    assert home.json("parked")[0]["status"] == "waiting"
    probes = len(web.seen)
    until(lambda: len(web.seen) > probes, "a probe")
    assert len(model.requests) == 2


def test_a_deploy_approved_ahead_runs_once_with_the_terminal_closed_and_the_daemon_killed(home, model, web):
    push_and_park(home, model, web, [call("exec", command="./deploy.sh"), "Deployed."])
    stored = b"".join(path.read_bytes() for path in home.path.rglob("*") if path.is_file())
    assert not [secret for secret in (model.key, "the-deploy-key", "the-ci-token") if secret.encode() in stored]
    set_build(web, "green")
    finished = conversation(home, "idle")
    assert (home.work / "deploys").read_text() == "deployed with the-deploy-key\n"
    assert len(model.requests) == 4
    assert "matched" in model.requests[2].last
    assert web.seen[-1].headers["authorization"] == "Bearer the-ci-token"
    assert "Deployed." in home.run("agent", "--show", finished["id"]).stdout


def test_a_red_build_wakes_the_agent_through_fail_when(home, model, web):
    push_and_park(home, model, web, ["CI is red, so I did not deploy."])
    set_build(web, "red")
    conversation(home, "idle")
    assert "ended: failed" in model.requests[2].last and '"red"' in model.requests[2].last
    assert not (home.work / "deploys").exists()
