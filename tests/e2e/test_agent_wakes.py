"""What a conversation with no terminal tells the owner that started it, and what calls it away from a park."""

import json

from support.home import BIDE
from support.model import Fail, call
from support.prompts import ASKED
from support.scenes import GATE, conversation
from support.waiting import until

NIGHT = call("park", mode="for_event", name="night")


def routed(home, count):
    path = home.work / "wakes"
    until(lambda: path.exists() and path.read_text().count("\n") >= count, f"{count} wakes", 120)
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_an_approval_a_password_and_the_end_each_reach_the_starters_route_once(home, model):
    home.env["API_TOKEN"] = "tok-93hf82kd"
    home.json("route", "--owner", "ops", "--cmd", "cat >> wakes")

    def wait_for_it(request):
        (session,) = home.new_client(actor="person").tool("process", {"action": "list"})["details"]["sessions"]
        return call("park", mode="for_process", sessionId=session["sessionId"])

    asks = call("exec", command="read -rsp 'Password: ' p", pty=True, yieldMs=120_000)
    model.script(NIGHT, asks, wait_for_it, "Unlocked with tok-93hf82kd.")
    home.run("agent", "-p", "unlock it", "--detach", "--owner", "ops")
    home.run("signal", "night")
    (approval,) = routed(home, 1)
    home.kill_daemon(watched=True)
    home.json("approve", approval["approval"])
    password = routed(home, 2)[1]
    assert f"bide attach {password['sessionId']}" in password["text"]
    home.json("process", "paste", password["sessionId"], "sesame")
    home.json("process", "submit", password["sessionId"])
    wakes = routed(home, 3)
    assert [(wake["kind"], wake["outcome"]) for wake in wakes] == [
        ("agent", one) for one in ("approval", "input", "finished")
    ]
    assert {wake["conversation"] for wake in wakes} == {conversation(home, "idle")["id"]}
    assert "Unlocked with ***." in wakes[2]["text"] and home.client.inbox(0) == []


def test_a_question_is_passed_on_when_its_terminal_closes_and_not_before(home, model):
    model.script(call("exec", command="touch ran"), "Done.")
    with home.terminal("agent", "-p", "touch it") as terminal:
        terminal.wait_for(ASKED)
        assert home.client.inbox(2) == []
        terminal.hang_up()
        terminal.wait()
    wake = home.wake()
    assert (wake["kind"], wake["outcome"]) == ("agent", "approval") and "touch ran" in wake["text"]
    home.client.ack(wake["id"])
    home.json("approve", wake["approval"])
    assert home.wake()["outcome"] == "finished" and (home.work / "ran").exists()


def test_a_terminal_that_closes_is_no_answer_even_if_no_signal_comes(home, model):
    from support.terminal import Terminal  # which only POSIX can load

    model.script(call("exec", command="touch ran"), "Done.")
    shielded = ["sh", "-c", 'trap "" HUP; exec "$@"', "sh", *BIDE, "agent", "-p", "touch it"]
    with Terminal(shielded, home.env, home.work) as terminal:
        terminal.wait_for(ASKED)
        terminal.hang_up()
        wake = home.wake()
        assert wake["outcome"] == "approval"
        home.json("approve", wake["approval"])
        until((home.work / "ran").exists, "the command", 120)


def test_a_script_that_follows_its_task_has_questions_passed_on_but_hears_the_end_itself(home, model):
    model.script(call("park", mode="for_event", name="night", approve_ahead=["touch ran"]), "Done.")
    script, inbox = home.spawn("agent", "-p", "later", env={"BIDE_OWNER": "cron"}), home.new_client("cron")
    (wake,) = inbox.inbox(120)
    inbox.ack(wake["id"])
    home.json("approve", wake["approval"])
    home.run("signal", "night")
    assert script.communicate(timeout=120)[0] == "Done.\n" and inbox.inbox(0) == []


def test_a_stop_wakes_cli_as_released_and_the_starter_too(home, model):
    model.script(NIGHT, *[Fail(401, "bad key")] * 3)
    home.run("agent", "-p", "later", "--detach", "--owner", "ops")
    home.run("signal", "night")
    released, (own,) = home.wake(), home.new_client("ops").inbox(60)
    assert [(wake["kind"], wake["outcome"]) for wake in (released, own)] == [("job", "error"), ("agent", "stopped")]
    assert "has stopped" in own["text"] and own["text"] == released["text"]


def test_a_command_that_fails_calls_it_away_from_a_park_and_one_that_succeeds_waits(home, model):
    server = call("exec", command=f"{GATE}; echo out of memory; exit 1", background=True)
    build = call("exec", command=f"{GATE.replace('go', 'built')}; echo built fine", background=True)
    model.script(server, build, NIGHT, "I will restart it later.", "Morning.")
    home.run("agent", "-p", "serve", "--detach", "--yes")
    parked = conversation(home, "parked")
    (home.work / "built").touch()
    until(lambda: home.new_client(parked["owner"]).inbox(peek=True), "the build's wake")
    assert not conversation(home)["ready"] and len(model.requests) == 3
    (home.work / "go").touch()
    until(lambda: len(model.requests) == 4, "the model to be called away", 120)
    assert "out of memory" in model.requests[3].text and "is still waiting" in model.requests[3].text
    until(lambda: (now := conversation(home))["state"] == "parked" and now["length"] > parked["length"] + 2)
    assert conversation(home)["awaiting"] == parked["awaiting"] and home.client.inbox(0) == []
    home.run("signal", "night")
    assert "Morning." in home.wake()["text"]
