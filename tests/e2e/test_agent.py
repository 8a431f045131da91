"""`bide agent -p`, and the headless runner that takes over from it."""

import json
import signal
from itertools import product
from pathlib import Path

import pytest

from bide.system.locks import is_locked
from support.model import PROTOCOLS, Call, Fail, call
from support.scenes import GATE, conversation, park_on_last_session, pending_approval
from support.waiting import until

AT_ONCE = {"retry-after-ms": "1"}
PARK = call("park", mode="for_event", name="now")


def log(name):
    return call("exec", command=f"echo {name} >> ran")


def ran(home):
    return (home.work / "ran").read_text().split()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_calls_after_a_park_wait_for_the_model_to_ask_again(home, model, protocol):
    home.env |= model.env(protocol)
    model.script(["Pushing.", log("push"), PARK, log("deploy")], log("asked-again"), "Done.")
    done = home.run("agent", "-p", "ship it", "--yes", "--detach")
    assert (done.returncode, done.stdout) == (0, "Pushing.\n")
    home.kill_daemon()
    home.run("signal", "now", "all clear")
    conversation(home, "idle")
    assert ran(home) == ["push", "asked-again"]
    _, wake, deploy = model.requests[1].results
    assert "all clear" in wake and deploy.startswith("Not run")
    assert [request.protocol for request in model.requests] == [protocol] * 3
    assert sorted(model.requests[0].tools) == ["exec", "park", "patch", "process", "read", "search", "tree", "write"]


def test_it_follows_a_task_through_its_parks_and_reports_json_events(home, model):
    model.script(call("exec", command="echo out; exit 7", background=True), park_on_last_session, "Code 7.")
    done = home.run("agent", "-p", "-", "--yes", "--json", input="build it")
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 0 and model.requests[0].messages[0].text == "build it"
    assert [event["type"] for event in events[-4:]] == ["wake", "text", "usage", "end"]
    assert "code 7" in events[-4]["wake"]["text"] and events[-1]["conversation"]["state"] == "idle"


def test_a_park_costs_one_turn_and_a_resume_restarts_the_budget(home, model):
    model.script(log("a"), call("park", mode="delay", duration=0), log("b"), log("c"), "Finished.")
    done = home.run("agent", "-p", "go", "--yes", "--max-turns", "2")
    assert done.returncode == 4 and "used up its 2 turns" in done.stderr
    assert ran(home) == ["a", "b", "c"]
    assert home.run("agent", "--continue", conversation(home)["id"]).stdout == "Finished.\n"


def test_an_agent_that_only_ever_parks_is_stopped(home, model):
    model.script(*[call("park", mode="delay", duration=0)] * 25)
    done = home.run("agent", "-p", "go")
    assert done.returncode == 4 and "parked 25 times in a row" in done.stderr
    assert conversation(home)["maxTurns"] == 100


@pytest.mark.parametrize(
    ("point", "protocol"), [("reply", "anthropic"), ("journal", "openai"), *product(["result", "resume"], PROTOCOLS)]
)
def test_a_runner_killed_at_any_step_is_taken_over_and_nothing_runs_twice(home, model, point, protocol):
    home.env |= model.env(protocol)
    first = [log("one"), log("two"), call("park", mode="delay", duration=0)]
    # A reply that never reached the journal is asked for again.
    model.script(*[first] * (1 + (point == "reply")), log("three"), "Done.")
    crash = home.crash_at(point)
    assert home.run("agent", "-p", "go", "--yes").returncode == -signal.SIGKILL and not crash.exists()
    conversation(home, "idle")
    assert ran(home) == ["one", "two", "three"]
    assert model.requests[-1].text.count("ended: elapsed") == 1
    assert len(home.json("parked")) == 1


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_running_command_is_picked_up_again_after_runner_and_daemon_are_killed(home, model, protocol):
    home.env |= model.env(protocol)
    model.script(call("exec", command=f"echo begun >> ran; {GATE}; echo the end", yieldMs=120_000), "Done.")
    agent = home.spawn("agent", "-p", "go", "--yes")
    until((home.work / "ran").exists, "the command")
    agent.kill()
    home.kill_daemon()
    home.json("daemon", "start")
    (home.work / "go").touch()
    conversation(home, "idle")
    assert ran(home) == ["begun"]
    assert model.requests[1].results == ["the end"] and "bide-event" not in model.requests[1].last


def test_a_headless_agent_sits_out_an_outage_and_a_usage_limit_on_its_own_model_folder_and_mode(home, model):
    home.env |= model.env("anthropic")
    (home.work / "part").mkdir()
    limit = Fail(429, "usage limit", {"retry-after": "10"})
    model.script(PARK, Fail(503, "down", AT_ONCE), limit, call("exec", command="pwd"), "Done.")
    home.run("agent", "-p", "go", "--yes", "--detach", "--mode", "agent", cwd=home.work / "part")
    home.configure('[agent]\nmodel = "openai:other"\nmode = "chat"\n')
    home.run("signal", "now")
    conversation(home, "idle")
    last = model.requests[-1]
    assert (last.protocol, last.tools, last.results) == (
        "anthropic",
        ["exec", "process", "park"],
        [f"{home.work}/part"],
    )
    assert last.text.count("ended: matched") == 1 and "usage limit to reset" in last.text


@pytest.mark.parametrize("point", ["before-write", "result"])
def test_a_patch_is_applied_once_whenever_its_runner_is_killed(home, model, point):
    (home.work / "f").write_text("a\n")
    model.script(call("patch", path="f", old="a", new="aa"), "Done.")
    home.crash_at(point)
    assert home.run("agent", "-p", "go", "--yes").returncode == -signal.SIGKILL
    conversation(home, "idle")
    assert model.requests[1].results == ["Patched f."]
    assert {path.name: path.read_text() for path in home.work.iterdir()} == {"f": "aa\n"}


def test_no_secret_in_a_call_is_printed_then_or_later(home, model):
    home.env["DEPLOY_TOKEN"] = "known-0123456789"
    command = "API_KEY=spelt-0123456789 true known-0123456789"
    model.script(call("exec", command=command, env={"MY_PASSWORD": "given-0123456789"}), "Done with spelt-0123456789.")
    live = home.run("agent", "-p", "use known-0123456789", "--yes")
    name, other = conversation(home)["id"], {"DEPLOY_TOKEN": ""}
    shown = [
        home.run("agent", *options, env=other).stdout for options in (["--show", name], ["--show", name, "--json"])
    ]
    for text in (live.stderr, *shown):
        assert "API_KEY=*** true ***" in text and "0123456789" not in text
    assert "0123456789" not in home.run("agent", "--list").stdout


def test_a_refused_key_is_one_line_and_an_exit_code_of_its_own(home, model):
    model.script(*[Fail(401, "bad key")] * 2)
    done = home.run("agent", "-p", "go")
    assert (done.returncode, done.stdout) == (3, "")
    assert done.stderr == "openai-chat:gpt-4.1 answered HTTP 401: bad key. Check OPENAI_API_KEY.\n"
    events = [json.loads(line) for line in home.run("agent", "-p", "go", "--json").stdout.splitlines()]
    assert [event["type"] for event in events] == ["start", "notice", "end"] and events[-1]["exitCode"] == 3


def test_a_headless_agent_that_must_give_up_tells_the_user(home, model):
    model.script(PARK, *[Fail(400, "model retired")] * 3, "Back again.")
    home.run("agent", "-p", "watch the thing", "--detach")
    home.run("signal", "now")
    stopped = conversation(home, "stopped")
    wake = home.wake()
    assert "model retired" in wake["text"] and f"--continue {stopped['id']}" in wake["text"]
    assert home.run("agent", "--continue", stopped["id"]).stdout == "Back again.\n"
    assert "ended: matched" in model.requests[-1].text


def test_a_headless_agent_waits_for_an_approval_with_no_process(home, model):
    model.script(PARK, log("approved"), log("denied"), "Done.")
    home.run("agent", "-p", "go", "--detach")
    home.run("signal", "now")
    approval = pending_approval(home)
    lock = home.paths.conversation_lock(conversation(home, "approval")["id"])
    until(lambda: not is_locked(lock), "the runner to exit")
    assert approval["command"] == "echo approved >> ran" and not (home.work / "ran").exists()
    assert "│ echo approved >> ran" in home.run("approvals").stdout
    home.kill_daemon()
    home.json("approve", approval["id"])
    home.json("deny", pending_approval(home)["id"])
    conversation(home, "idle")
    assert ran(home) == ["approved"] and "said no" in model.requests[-1].last


def test_cancelling_its_park_stops_the_agent_and_later_events_do_not_wake_it(home, model):
    model.script(call("exec", command=f"{GATE}; exit 1", background=True), PARK)
    agent = home.spawn("agent", "-p", "go", "--yes")
    home.json("cancel-park", conversation(home, "parked")["awaiting"])
    assert "its park was cancelled" in agent.communicate(timeout=60)[1] and agent.returncode == 1
    (home.work / "go").touch()
    stopped = conversation(home)
    assert home.new_client(stopped["owner"]).inbox(60, peek=True)
    assert conversation(home)["state"] == "stopped" and len(model.requests) == 2


def test_a_command_that_asks_for_input_interrupts_the_park_on_it(home, model):
    def reply(request):
        (session,) = home.json("process", "list")["details"]["sessions"]
        return call("process", action="write", sessionId=session["sessionId"], data="blue\n")

    start = call(
        "exec", command=f"{GATE}; read -r c; echo $c >> ran; until [ -e end ]; do sleep .05; done", background=True
    )
    model.script(start, park_on_last_session, reply, "Answered.", "Done.")
    home.run("agent", "-p", "go", "--yes", "--detach")
    (home.work / "go").touch()
    until(lambda: len(model.requests) == 4, "the reply", timeout=120)
    conversation(home, "parked")
    assert "waiting for input" in model.requests[2].last
    (home.work / "end").touch()
    until(lambda: len(model.requests) == 5, "the park's wake")
    assert ran(home) == ["blue"] and "ended: matched" in model.requests[4].last


def test_bad_calls_are_answered_and_the_loop_goes_on(home, model):
    model.script([Call("exec", '{"command": '), call("wait", seconds=3), call("exec", comand="ls")], "Sorry.")
    assert home.run("agent", "-p", "go").stdout == "Sorry.\n"
    broken, unknown, misspelt = model.requests[1].results
    assert "JSON" in broken and '"wait" is not known' in unknown and 'Did you mean "command"' in misspelt


def test_ctrl_c_leaves_a_parked_task_to_the_daemon(home, model):
    model.script(PARK, "Done.")
    agent = home.spawn("agent", "-p", "go")
    assert any("⏸" in line for line in iter(agent.stderr.readline, ""))
    agent.send_signal(signal.SIGINT)
    assert "daemon will go on" in agent.communicate(timeout=60)[1] and agent.returncode == 130
    home.run("signal", "now")
    conversation(home, "idle")


@pytest.mark.parametrize(
    ("env", "advice"),
    [
        ({"BIDE_MODEL": ""}, "BIDE_MODEL="),
        ({"OPENAI_BASE_URL": "http://127.0.0.1:1/v1"}, "export BIDE_MODEL=openai-chat:NAME"),
        ({"BIDE_MODEL": "nonsense"}, "Names look like"),
        ({"BIDE_MODEL": "anthropic:claude-sonnet-4-6"}, "ANTHROPIC_API_KEY"),
    ],
)
def test_a_model_that_cannot_be_used_is_explained_before_anything_starts(home, env, advice):
    done = home.run("agent", "-p", "go", env=env)
    assert done.returncode == 3 and advice in done.stderr
    assert home.json("agent", "--list") == []


def test_a_compatible_server_needs_no_key(home, model):
    model.key = "api-key-not-set"
    model.script("Hello.")
    del home.env["OPENAI_API_KEY"]
    assert home.run("agent", "-p", "go").stdout == "Hello.\n"


def test_the_key_is_apart_from_the_state_and_the_journal_is_sealed(home, model):
    model.script("The walrus is asleep.")
    home.run("agent", "-p", "go")
    assert not Path(home.paths.key).is_relative_to(home.paths.state)
    assert not [path for path in home.path.rglob("*") if path.is_file() and b"walrus" in path.read_bytes()]


def test_a_headless_agent_can_be_stopped_between_two_calls(home, model):
    model.script(PARK, [call("exec", command=f"echo first >> ran; {GATE}", yieldMs=120_000), log("second")], "Fine.")
    home.run("agent", "-p", "go", "--yes", "--detach")
    home.run("signal", "now")
    until((home.work / "ran").exists, "the first command")
    name = home.json("agent", "--stop", conversation(home)["id"])["id"]
    (home.work / "go").touch()
    until(lambda: not is_locked(home.paths.conversation_lock(name)), "the runner to exit")
    assert home.run("agent", "--continue", name, "-p", "where were we?").stdout == "Fine.\n"
    assert ran(home) == ["first"] and model.requests[-1].results[1].startswith("Not run")
