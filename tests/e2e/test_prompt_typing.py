"""What the user types is never lost, and never taken for an answer that they did not give."""

import pytest

from support.model import PROTOCOLS, call
from support.prompts import ASKED, answer, held, prompt, wait_for_status
from support.scenes import GATE, conversation
from support.waiting import until

PARKED = "[t]ask?"
TAB_HINT = "Press Tab to answer"


def test_the_end_of_a_sentence_answers_nothing_and_the_draft_comes_back_untouched(home, model):
    model.script(call("park", mode="for_event", name="now"), call("exec", command="touch ran"), "Left it.", "Noted.")
    with prompt(home) as terminal:
        terminal.enter("go")
        terminal.wait_for_line("[parked] bide>")
        terminal.type("not toda")
        terminal.wait_for_line("not toda")
        home.run("signal", "now")
        wait_for_status(terminal, TAB_HINT)
        terminal.type("y\x1b\rthanks" + "\x1b[D" * 6)  # a second line, with the cursor at its start
        terminal.wait_for("not today\n      thanks")
        terminal.type("\t")
        terminal.wait_for_line(ASKED)
        terminal.enter("what?")
        answer(terminal, "n")
        terminal.wait_for("Left it.")
        terminal.enter("many ")
        terminal.wait_for("Noted.")
    assert model.requests[3].last == "not today\nmany thanks"
    assert "the user said no" in model.requests[2].last
    assert not (home.work / "ran").exists()


def test_keys_typed_ahead_of_a_question_do_not_answer_it(home, model):
    first, second = call("exec", command="touch first"), call("exec", command="touch second")
    model.script([first, second], step := held(second), "Left it.")
    with prompt(home) as terminal:
        terminal.enter("go")
        terminal.wait_for_line(ASKED)
        terminal.type("y\ry")  # one answer too many
        wait_for_status(terminal, TAB_HINT)
        terminal.type("\x15")
        answer(terminal, "n")

        # While a slash command has the terminal, the question has not been seen and keys wait in the kernel.
        assert step.reached.wait(60)
        terminal.enter(f"/exec echo be''gun; {GATE}")
        terminal.wait_for("begun")
        step.go.set()
        conversation(home, "approval")
        terminal.enter("\ty")
        (home.work / "go").touch()
        terminal.wait_for("it does not count")
        terminal.wait_for_line(ASKED)
        terminal.enter("no, leave it")
        terminal.wait_for("Left it.")
    assert model.requests[2].last.endswith("no, leave it")
    assert [path.name for path in sorted(home.work.iterdir())] == ["first", "go"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_messages_while_parked_and_wakes_while_typing_or_working(home, model, protocol):
    home.env |= model.env(protocol)
    home.configure('[policy]\nallow = ["*"]')
    park = call("park", mode="for_event", name="now")
    with prompt(home) as terminal:
        # The first message asks, later ones follow it, and the notes arrive with the wake, mid-typing.
        model.script(park, "Not deploying.")
        terminal.enter("go")
        terminal.wait_for_line("[parked] bide>")
        terminal.enter("don't deploy")
        answer(terminal, "n", PARKED)
        terminal.enter("really")
        terminal.wait_for("It will read that when it wakes", count=2)
        terminal.type("half a li")
        terminal.wait_for_line("half a li")
        assert len(model.requests) == 1
        home.run("signal", "now")
        terminal.wait_for("Not deploying.")
        until(lambda: terminal.line() == "bide> half a li", "the half line")
        assert "parked: don't deploy\nNote added while parked: really" in model.requests[1].last

        # The wake comes before the question is answered.
        model.script(park, "Held back.")
        terminal.enter("ne")
        terminal.wait_for_line("[parked] bide>")
        terminal.enter("wait for me")
        terminal.wait_for_line(PARKED)
        home.run("signal", "now")
        terminal.wait_for("Held back.")
        assert model.requests[2].last.endswith("half a line") and "wait for me" in model.requests[3].last

        # A new task, and the first conversation's wake in the middle of its turn.
        model.script(park, step := held("The second is done."), "The first is done.")
        terminal.enter("once more")
        terminal.wait_for_line("[parked] bide>")
        terminal.enter("something else")
        answer(terminal, "t", PARKED)
        assert step.reached.wait(60)
        terminal.type("dra")
        home.run("signal", "now")
        terminal.wait_for_line("[working] [resume ready: 1] bide> dra")
        assert len(model.requests) == 6
        step.go.set()
        terminal.wait_for("The first is done.")
        until(lambda: terminal.line() == "bide> dra", "the mark to go")
        assert "ended: matched" in model.requests[6].last and "something else" not in model.requests[6].text

        # Cancelling, in the conversation that is still in front.
        model.script(park, "Stopped waiting.")
        terminal.enter("ft")
        terminal.wait_for_line("[parked] bide>")
        assert [m.text for m in model.requests[7].messages][-3:] == ["something else", "The second is done.", "draft"]
        terminal.enter("never mind")
        answer(terminal, "c", PARKED)
        terminal.wait_for("Stopped waiting.")
    assert "cancelled" in model.requests[8].results[0] and model.requests[8].last.endswith("never mind")
    assert sorted(park["status"] for park in home.json("parked")) == ["cancelled", "done", "done", "done"]


def test_cancelling_a_park_drops_what_was_approved_ahead_and_sending_now_keeps_the_park(home, model):
    park = call("park", mode="for_event", name="now", approve_ahead=["touch deployed"])
    model.script(park, "Still waiting.", call("exec", command="touch deployed"), "Left it.")
    with prompt(home) as terminal:
        terminal.enter("go")
        answer(terminal, "y")
        terminal.wait_for("⏸")
        terminal.enter("how is it going?")
        answer(terminal, "s", PARKED)
        terminal.wait_for("Still waiting.")
        terminal.wait_for_line("[parked] bide>")
        assert home.json("parked")[0]["status"] == "waiting"
        terminal.enter("oops")
        terminal.wait_for_line(PARKED)
        terminal.type("\x03")
        terminal.wait_for_line("[parked] bide> oops")
        terminal.enter()
        answer(terminal, "c", PARKED)
        terminal.wait_for("The agent asks", count=2)
        answer(terminal, "n")
        terminal.wait_for("Left it.")
    assert not (home.work / "deployed").exists()


def test_one_task_on_a_terminal_takes_no_answer_that_was_typed_ahead(home, model):
    model.script(step := held(call("exec", command="touch ran")), "Left it.")
    with home.terminal("agent", "-p", "go") as terminal:
        terminal.enter("y")
        terminal.wait_for("y")
        step.go.set()
        answer(terminal, "n")
        assert terminal.wait() == 0
    assert "the user said no" in model.requests[1].last and not (home.work / "ran").exists()


def test_messages_outlive_the_prompt(home, model):
    park = call("park", mode="for_event", name="now")
    model.script(call("exec", command=f"touch begun; {GATE}", yieldMs=120_000), park, "Done.")
    with prompt(home, "--yes") as terminal:
        terminal.enter("build")
        until((home.work / "begun").exists, "the command")
        terminal.type("and then wait\r/quit\r")
        assert terminal.wait() == 0
    (home.work / "go").touch()
    parked = conversation(home, "parked")
    assert model.requests[1].last.endswith("and then wait")

    with prompt(home) as terminal:
        terminal.enter(f"/switch {parked['id'][:4]}")
        terminal.wait_for_line("[parked] bide>")
        terminal.enter(f"first note\r/new\r/switch {parked['id']}")
        terminal.wait_for(f"── {parked['id']}", count=2)
        terminal.enter("don't deploy")
        terminal.wait_for("It will read that when it wakes", count=2)
    with prompt(home) as terminal:
        terminal.enter("/continue\rat all")
        terminal.wait_for_line(PARKED)
        terminal.hang_up()
        terminal.wait()
    assert home.json("parked")[0]["notes"] == ["first note", "don't deploy", "at all"]


def test_a_wake_stays_in_the_inbox_while_a_slash_command_has_the_terminal(home):
    with prompt(home) as terminal:
        terminal.enter(f"/exec echo be''gun; {GATE}; printf 'no newline'")
        terminal.wait_for("begun")
        home.run("park", "delay", "0s", "--note", "the first")
        assert home.json("inbox", "--peek", "--wait", "60")
        assert home.json("inbox", "--peek") and "🔔" not in terminal.contents()
        (home.work / "go").touch()
        terminal.wait_for("Note: the first")
        until(lambda: not home.client.inbox(peek=True), "the acknowledgement")
        assert "no newline" in terminal.contents()

        terminal.enter("/exec echo be''gun; sleep 300")
        terminal.wait_for("begun", count=2)
        home.run("park", "delay", "0s", "--note", "the second")
        assert home.json("inbox", "--peek", "--wait", "60")
        terminal.hang_up()
        terminal.wait()
    assert "the second" in home.wake()["text"]
