"""Modes, and several conversations in one prompt."""

from support.model import call
from support.prompts import ASKED, answer, held, prompt, status, wait_for_status
from support.scenes import GATE, conversation
from support.waiting import until

SHELL = {"exec", "process", "park"}


def test_each_mode_has_its_tools_and_plain_text_can_act(home, model):
    model.script("One.", "Two.", "Three.", "Four.", call("park", mode="delay", duration="1h"), "Five.")
    with prompt(home) as terminal:
        for typed, reply in [("hi", "One."), ("/chat\rwhy?", "Two."), ("/run ls", "Three."), ("/coder fix", "Four.")]:
            terminal.enter(typed)
            terminal.wait_for(reply)
            until(lambda: terminal.line() == "bide>", "the end of the turn")
            assert ("chat (runs nothing" in status(terminal)) == (reply == "Two.")
        terminal.enter("/agent wait")
        wait_for_status(terminal, "agent · 1 parked · next wake ")
        assert "k tokens" in status(terminal)
        terminal.enter("/coder in parallel")
        terminal.wait_for("Five.")
        terminal.enter("/agent --list")
        terminal.wait_for("STATUS")
    tools = [set(request.tools) for request in model.requests]
    assert tools[0] == tools[3] == tools[5] and tools[0] > SHELL and not tools[1] and tools[2] == tools[4] == SHELL
    assert "Two." in model.requests[3].text and "Four." not in model.requests[5].text
    assert sorted((view["mode"], view["state"]) for view in home.json("agent", "--list")) == [
        ("agent", "parked"),
        ("coder", "idle"),
    ]


def test_a_conversation_behind_runs_past_an_unanswered_question_and_asks_when_brought_forward(home, model):
    park = call("park", mode="for_event", name="night", approve_ahead=["touch deployed"])
    deploy, more = call("exec", command="touch deployed"), call("exec", command="touch announced")
    model.script(park, call("exec", command="touch other"), deploy, more, "All done.", "Ran the other.")
    with prompt(home) as terminal:
        terminal.enter("deploy tonight")
        answer(terminal, "y")
        first = conversation(home, "parked")["id"]
        terminal.enter("/new other work")
        terminal.wait_for_line(ASKED)
        home.run("signal", "night")
        wait_for_status(terminal, "needs you: 1")
        assert (home.work / "deployed").exists() and terminal.line().endswith(ASKED)
        assert f'resume ready: {first} "deploy tonight"' in terminal.contents()
        assert "touch announced" not in terminal.contents()

        terminal.enter("/conversations")
        terminal.wait_for(f"  {first}  needs you")
        terminal.type(f"/switch {first[:7]}\t")
        terminal.wait_for_line(first)
        terminal.enter()
        terminal.wait_for("│ touch announced")
        assert "ended: matched" in terminal.contents()
        answer(terminal, "y")
        terminal.wait_for("All done.")
        terminal.enter("/switch")
        terminal.wait_for("│ touch other", count=2)
        assert not (home.work / "other").exists()
        answer(terminal, "y")
        terminal.wait_for("Ran the other.")
    assert sorted(path.name for path in home.work.iterdir()) == ["announced", "deployed", "other"]


def test_a_turn_that_never_ends_does_not_hold_up_a_wake(home, model):
    model.script(call("park", mode="for_event", name="night"), step := held("Late."), "Deployed.")
    with prompt(home) as terminal:
        terminal.enter("deploy tonight")
        terminal.wait_for_line("[parked] bide>")
        terminal.enter("/new think hard")
        assert step.reached.wait(60)
        home.run("signal", "night")
        terminal.wait_for_line("[resume ready: 1] bide>")
        terminal.wait_for("Deployed.", timeout=120)
        terminal.wait_for_line("[working] bide>")
        step.go.set()
        terminal.wait_for("Late.")


def test_opening_shows_once_what_finished_meanwhile_and_it_can_be_continued(home, model):
    park = call("park", mode="for_event", name="night")
    model.script(["Seen before.", park], call("exec", command="echo ship''ped"), "It is **live**.", park, "Going on.")
    with prompt(home, "--yes") as terminal:
        terminal.enter("deploy tonight")
        terminal.wait_for_line("[parked] bide>")
        terminal.enter("/quit")
        terminal.wait_for("goes on by itself")
        assert terminal.wait() == 0
    home.run("signal", "night")
    finished = conversation(home, "idle")["id"]
    until(lambda: not home.client.request("prompt.overview")["conversations"][0]["held"], "the runner to exit")
    with prompt(home) as terminal:
        terminal.wait_for("It is live.")
        shown = terminal.contents()
        assert "While you were away" in shown and f"{finished} · finished · deploy tonight" in shown
        assert "ended: matched" in shown and "  shipped" in shown and "Seen before." not in shown
        terminal.enter(f"/show {finished}")
        terminal.wait_for("Seen before.")
    with prompt(home) as terminal, prompt(home) as other:
        terminal.enter("/continue")
        terminal.wait_for("It is live.")
        assert "While you were away" not in terminal.contents()
        other.enter(f"/switch {finished}")
        other.wait_for("is open in another terminal")
        terminal.enter("again")
        terminal.wait_for_line("[parked] bide>")
        terminal.enter("/stop")
        terminal.wait_for("is stopped. /continue")
        terminal.enter("/continue")
        terminal.wait_for("Going on.")
    assert model.requests[4].last.endswith("Go on.") and "It is **live**." in model.requests[4].text


def test_an_open_prompt_tells_of_what_finishes_elsewhere(home, model):
    model.script(call("park", mode="for_event", name="night"), "Deployed.")
    detached = home.run("agent", "-p", "deploy tonight", "--detach")
    assert detached.returncode == 0
    with prompt(home) as terminal:
        terminal.wait_for("Still waiting:")
        terminal.enter("/signal night")
        terminal.wait_for('"deploy tonight" finished.')
        terminal.wait_for("  Deployed.")


def test_a_turn_that_breaks_stops_the_conversation_and_says_why(home, model):
    model.script(call("exec", command=f"touch begun; {GATE}", yieldMs=120_000), "Back.")
    with prompt(home, "--yes") as terminal:
        terminal.enter("go")
        until((home.work / "begun").exists, "the command")
        view = conversation(home)
        entries = [{"type": "answered", "text": "behind its back"}, {"type": "woke", "text": "and more"}]
        home.client.request("conversation.write", id=view["id"], seq=view["length"], entries=entries, state="running")
        (home.work / "go").touch()
        terminal.wait_for("The agent stopped: its turn broke: conversation")
        assert "gone on elsewhere" in conversation(home, "stopped")["reason"]
        until(lambda: terminal.line() == "bide>", "the end of the turn")
        assert len(model.requests) == 1
        terminal.enter("try again")
        terminal.wait_for("Back.")
        assert terminal.contents().count("The agent stopped") == 1
