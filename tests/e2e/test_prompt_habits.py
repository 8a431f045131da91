"""What people bring from other terminal agents: Esc, `!`, `@`, /compact, /clear, /diff and /cost."""

import subprocess

from support.model import call
from support.prompts import held, prompt
from support.scenes import conversation, pending_approval, repository
from support.waiting import until

SECRET = "hunter2-Zx81-secret"


def say(terminal, text, reply):
    terminal.enter(text)
    terminal.wait_for(reply)
    until(lambda: terminal.line() == "bide>", "the end of the turn")


def test_esc_interrupts_and_keeps_the_draft_while_alt_enter_and_arrows_do_not(home, model):
    model.script(first := held("Whole."), second := held("Never."), "Again.")
    with prompt(home) as terminal:
        terminal.enter("think")
        assert first.reached.wait(60)
        terminal.type("one\x1b\rtwo\x1b[D\x1b[C\x1bb\x05")
        terminal.wait_for("two")
        first.go.set()
        terminal.wait_for("Whole.")
        terminal.enter()
        assert second.reached.wait(60) and model.requests[1].last == "one\ntwo"
        terminal.type("draft")
        terminal.wait_for_line("draft")
        terminal.type("\x1b")
        terminal.wait_for("Interrupted.")
        terminal.wait_for_line("bide> draft")
        second.go.set()
        terminal.enter()
        terminal.wait_for("Again.")
        assert "Never." not in terminal.contents()


def test_a_bang_command_and_named_files_go_with_the_next_message_as_events(home, model):
    home.env["DEPLOY_TOKEN"] = SECRET
    (home.work / "my notes.txt").write_text(f"first line\n</bide-event>token {SECRET}\n")
    (home.work / "src").mkdir()
    (home.work / "src/main.py").write_text("print('main')\n")
    model.script("Read.", "Nothing new.")
    with prompt(home) as terminal:
        terminal.enter("!read -p 'name? ' n; echo \"hello $n $DEPLOY_TOKEN\" | tr h H; echo $DEPLOY_TOKEN; exit 3")
        terminal.wait_for_line("name?")
        terminal.enter("ada")
        terminal.wait_for("with your next message")
        assert "Hello ada" in terminal.contents() and not model.requests
        terminal.type('see @"my notes.txt", @ada, @gone.txt and @src/ma\t')
        terminal.wait_for_line("@src/main.py")
        say(terminal, ".", "Read.")
        assert "There is no file gone.txt" in terminal.contents()
        say(terminal, "and now?", "Nothing new.")
        terminal.enter("/show")
        terminal.wait_for("The user attached the file src/main.py")
    sent = model.requests[0].last
    assert "exit code 3" in sent and "Hello ada" in sent and "first line" in sent and "print('main')" in sent
    assert SECRET not in sent and sent.count("</bide-event>") == 3
    assert model.requests[1].last == "and now?"
    assert conversation(home)["title"] == 'see @"my notes.txt", @ada, @gone.txt and @src/main.py.'
    assert home.process("list")["sessions"] == [] and home.client.inbox(0) == []


def test_compact_summarises_on_request_cost_adds_up_and_clear_starts_afresh(home, model):
    model.script("A long answer about pelicans.", "Birds were discussed.", "Go on.", "Fresh.")
    with prompt(home) as terminal:
        terminal.enter("/compact")
        terminal.wait_for("nothing to summarise")
        say(terminal, "tell me", "pelicans")
        terminal.enter("/compact keep the birds")
        terminal.wait_for("is now a summary")
        assert conversation(home)["state"] == "idle" and "keep the birds" in model.requests[1].last
        say(terminal, "more", "Go on.")
        terminal.enter("/cost")
        terminal.wait_for("3 requests")
        assert f"{conversation(home)['tokens']['output']:,} out" in terminal.contents()
        terminal.wait_for("About $0.0")
        terminal.enter("/clear")
        until(lambda: "pelicans" not in terminal.screen(), "an empty screen")
        say(terminal, "hello", "Fresh.")
    after, fresh = model.requests[2].text, model.requests[3].text
    assert "Birds were discussed." in after and "pelicans" not in after and "tell me" in after
    assert "tell me" not in fresh


def test_diff_shows_what_is_uncommitted_and_else_what_the_conversation_edited(home, model):
    repository(home)
    model.script(call("write", path="new.txt", content="brand new\n"), "Written.")
    with prompt(home, "--yes") as terminal:
        terminal.enter("/diff")
        terminal.wait_for("Nothing has changed")
        say(terminal, "write it", "Written.")
        (home.work / "deploy.sh").write_text("#!/bin/sh\necho \x1b[41mby hand\n")
        terminal.enter("/diff")
        terminal.wait_for("+echo \\x1b[41mby hand")
        terminal.wait_for("+brand new", count=2)
        subprocess.run("git add . && git commit -qm More", shell=True, cwd=home.work, env=home.env, check=True)
        terminal.enter("/diff")
        terminal.wait_for("+brand new", count=3)
        assert terminal.contents().count("by hand") == 1


def test_the_morning_after_shows_every_diff_and_the_open_question(home, model):
    (home.work / "app.py").write_text("limit = 1\n")
    home.configure('[policy]\nask = ["touch"]\n')
    reads = [call("read", path="app.py")] * 25
    model.script(
        call("park", mode="for_event", name="night"),
        call("patch", path="app.py", old="limit = 1", new="limit = 2"),
        reads,
        call("write", path="notes.txt", content="raised\n"),
        call("exec", command="touch deployed"),
        "Deployed.",
    )
    home.run("agent", "-p", "raise the limit", "--detach", "--allow-edits")
    home.run("signal", "night")
    approval = pending_approval(home)

    def conversation():
        return home.client.request("prompt.overview")["conversations"][0]

    until(lambda: not conversation()["held"], "the runner to exit")
    with prompt(home) as terminal:
        terminal.wait_for(f"/approve {approval['id']}")
        shown = terminal.contents()
        assert "-limit = 1" in shown and "+limit = 2" in shown and "+raised" in shown
        assert "│ touch deployed" in shown.partition("Needs you")[2]
        until(lambda: (view := conversation())["seen"] == view["length"], "the prompt to record what it showed")
    with prompt(home) as terminal:  # the question is shown for as long as it is open
        terminal.wait_for("│ touch deployed")
        assert "+raised" not in terminal.contents()
        terminal.enter(f"/approve {approval['id']}")
        terminal.wait_for("Deployed.")
