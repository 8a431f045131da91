"""The prompt, in a real terminal."""

import pytest

from support import processes
from support.model import Fail, call
from support.prompts import ASKED, answer, held, prompt
from support.scenes import GATE, conversation, pending_approval
from support.waiting import until


def test_with_no_model_slash_commands_work_and_it_says_how_to_add_one(home):
    with prompt(home) as terminal:
        terminal.wait_for("BIDE_MODEL=")
        terminal.enter("/exec echo $((6 * 7)) | sed 's/^/got /'")
        terminal.wait_for("got 42")
        terminal.wait_for_line("bide>")
        terminal.enter("/park for_event ready --note 'the note'")
        terminal.wait_for("Parked on")
        terminal.wait_for_line("bide>")
        terminal.type("half")
        home.run("signal", "ready")
        terminal.wait_for("ended: matched")
        terminal.wait_for("Note: the note")
        terminal.wait_for_line("bide> half")
        terminal.enter(" a message")
        terminal.wait_for("no model is configured", count=2)
        terminal.wait_for_line("bide> half a message")
        terminal.enter("\x15/parkd")
        terminal.wait_for('Did you mean "park')
        terminal.enter("/quit")
        assert terminal.wait() == 0


def test_ctrl_c_ends_a_slash_command_and_not_the_prompt(home):
    with prompt(home) as terminal:
        terminal.enter("/exec echo $$ > pid; echo be''gun; sleep 300")
        terminal.wait_for("begun")
        terminal.type("\x03")
        until(lambda: not processes.alive(int((home.work / "pid").read_text())), "the command to die")
        terminal.wait_for_line("bide>")
        terminal.type("\x04")
        assert terminal.wait() == 0


def test_no_refuses_yes_covers_one_call_and_always_covers_that_command(home, model):
    once, other = call("exec", command="echo x >> ran"), call("exec", command="echo y >> ran")
    model.script(once, once, once, once, other, "Finished.")
    with prompt(home) as terminal:
        terminal.enter("go")
        for number, word in enumerate(["n", "y", "a", "no"], 1):
            terminal.wait_for("The agent asks", count=number)
            answer(terminal, word)
        terminal.wait_for("Finished.")
    assert (home.work / "ran").read_text() == "x\nx\nx\n"
    assert "the user said no" in model.requests[1].last
    assert [grant["command"] for grant in home.json("approvals", "--always")] == ["echo x >> ran"]


def test_an_approval_shows_the_whole_command_as_it_will_really_run(home, model):
    command = "touch hidden #\r\x1b[2Kls\n" + "\n".join(f"echo line {n}" for n in range(40))
    model.script(call("exec", command=command, env={"A": "b"}), "Fine.")
    with prompt(home) as terminal:
        terminal.enter("go")
        terminal.wait_for("│ echo line 39")
        shown = terminal.contents()
        assert "│ touch hidden #\\r\\x1b[2Kls" in shown and "│ echo line 20" in shown and "export A='b'" in shown
        answer(terminal, "n")
        terminal.wait_for("Fine.")
    assert not (home.work / "hidden").exists()


def test_one_approval_covers_every_probe(home, model):
    check = "echo . >> probes; test $(wc -l < probes) -ge 2"
    model.script(call("park", mode="for_cmd", command=check, interval="5s", probe_now=True), "It holds.")
    with prompt(home) as terminal:
        terminal.enter("go")
        answer(terminal, "yes")
        terminal.wait_for("It holds.")
        assert terminal.contents().count("The agent asks") == 1
    assert "2 probes" in model.requests[1].last


@pytest.mark.parametrize("bell", [True, False])
def test_a_question_rings_the_bell_and_can_be_answered_from_another_terminal(home, model, bell):
    home.configure(f"[notify]\nbell = {str(bell).lower()}")
    model.script(call("exec", command="touch ran"), "Ran it.")
    with prompt(home) as terminal:
        terminal.enter("go")
        terminal.wait_for_line(ASKED)
        assert (b"\a" in terminal.raw) == bell
        home.json("approve", pending_approval(home)["id"])
        terminal.wait_for("Ran it.")
        terminal.wait_for_line("bide>")
    assert (home.work / "ran").exists()


def test_ctrl_c_kills_the_command_and_the_conversation_goes_on(home, model):
    calls = [call("exec", command="echo $$ > pid; sleep 300"), call("exec", command="touch later")]
    model.script(calls, "Still here.")
    with prompt(home, "--yes") as terminal:
        terminal.enter("go")
        pid = until(lambda: (home.work / "pid").exists() and (home.work / "pid").read_text(), "the command")
        terminal.type("\x03")
        terminal.wait_for("Interrupted.")
        until(lambda: not processes.alive(int(pid)), "the command to die")
        terminal.enter("are you there?")
        terminal.wait_for("Still here.")
    assert [result.split()[0] for result in model.requests[1].results] == ["Interrupted", "Not"]
    assert not (home.work / "later").exists()


def test_ctrl_c_interrupts_a_reply_or_a_question_and_keeps_the_draft(home, model):
    ahead = call("park", mode="delay", duration="1h", approve_ahead=["touch later"])
    model.script(step := held("Too late."), call("exec", command="touch ran"), ahead, "Still here.")
    with prompt(home) as terminal:
        terminal.enter("go")
        assert step.reached.wait(60)
        terminal.type("my draft \x03")
        for count in (1, 2):
            terminal.wait_for("Interrupted.", count=count)
            terminal.enter("again")
            terminal.wait_for_line(ASKED)
            terminal.type("\x03")
        terminal.wait_for("Interrupted.", count=3)
        assert not home.json("approvals") and home.json("parked")[0]["status"] == "cancelled"
        terminal.enter("and now?")
        terminal.wait_for("Still here.")
        step.go.set()
    assert model.requests[1].last.endswith("my draft again") and not (home.work / "ran").exists()


def test_an_open_prompt_restarts_a_killed_daemon_and_only_its_owner_wakes(home, model):
    model.script(call("exec", command=f"{GATE}; echo built; exit 4", background=True), "Started.", "It failed.")
    with prompt(home, "--yes") as first, prompt(home) as second:
        first.enter("build")
        first.wait_for("Started.")
        home.kill_daemon()
        (home.work / "go").touch()
        first.wait_for("It failed.")
        conversation(home, "idle")
        assert "🔔" not in second.contents()
    assert model.requests[2].last.startswith("<bide-event>") and "code 4" in model.requests[2].last
    assert len(model.requests) == 3


def test_a_persons_wake_shows_in_one_of_two_prompts(home):
    with prompt(home) as first, prompt(home) as second:
        home.run("park", "delay", "0s")
        until(lambda: home.json("parked")[0]["delivery"] and not home.json("inbox", "--peek"), "the delivery")
        for terminal in (first, second):
            terminal.enter("/help")
            terminal.wait_for("Anything else is a message")
        assert (first.contents() + second.contents()).count("🔔") == 1


def test_a_refused_request_is_one_line_and_the_next_message_goes_through(home, model):
    model.script(Fail(400, "no such thing"), "Hello.")
    with prompt(home) as terminal:
        terminal.enter("one")
        terminal.wait_for("HTTP 400: no such thing")
        terminal.enter("two")
        terminal.wait_for("Hello.")
    assert "one" in model.requests[1].text
