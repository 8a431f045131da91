"""What the prompt draws, and the keys that it takes."""

import os
import re
import signal
import stat
import threading
from pathlib import Path

import pytest

from support.model import call
from support.model_wire import WIRES
from support.prompts import ASKED, answer, prompt, status, wait_for_status
from support.scenes import GATE
from support.waiting import until

# A title, a clipboard write, a switch to the other screen, and a colour.
ESCAPES = "\x1b]0;owned\x07\x1b]52;c;b3duZWQ=\x07\x1b[?1049h\x1b[41m"


def pause_replies_at(monkeypatch, word):
    """The model's stream stops before this word, until the event is set."""
    go, wire = threading.Event(), WIRES["openai-chat"]
    whole = wire.stream

    def stream(*arguments, **options):
        for chunk in whole(*arguments, **options):
            if word in chunk:
                go.wait(240)
            yield chunk

    monkeypatch.setattr(wire, "stream", stream)
    return go


def style_of(terminal, text):
    rows = terminal.screen().split("\n")
    row = max(number for number, line in enumerate(rows) if text in line)
    return terminal.styles()[row][rows[row].index(text)]


def test_a_reply_and_a_commands_output_show_as_they_come_and_through_a_resize(home, model, monkeypatch):
    go = pause_replies_at(monkeypatch, "@")
    words = " ".join(f"word{n}" for n in range(30))
    command = f"seq -f 'line %g {'.' * 60}' 30; printf '10%%\\r20%%'; {GATE}; echo"
    model.script(
        [
            f"## Plan\n\nIt is **bold**. {words} and then some @ finally.",
            call("exec", command=command, yieldMs=120_000),
        ],
        "Finished.",
    )
    with prompt(home, "--yes") as terminal:
        terminal.enter("go")
        terminal.wait_for("word10")
        assert style_of(terminal, "bold")["bold"] and "##" not in terminal.screen()
        assert "finally" not in terminal.screen() and "thinking…" in status(terminal)
        terminal.type("my draft")
        terminal.wait_for_line("[working] bide> my draft")
        go.set()
        terminal.wait_for("  20%\n\n[working] bide> my draft")
        wait_for_status(terminal, "1 running")
        assert "line 30 " in terminal.screen() and "line 1 " not in terminal.contents()
        terminal.resize(40, 22)
        terminal.type(" stays")
        terminal.wait_for_line("bide> my draft stays")
        terminal.resize(100, 30)
        (home.work / "go").touch()
        terminal.wait_for("Finished.")
        until(lambda: terminal.line() == "bide> my draft stays", "the end of the turn")
        shown = terminal.contents()
    for once in ("Plan", "word0 ", "word29", "finally", "$ seq", "line 1 ", "line 30 ", "my draft", "tokens"):
        assert shown.count(once) == 1, shown
    assert "line 24 " not in shown


def test_a_key_that_is_drawn_before_a_resize_is_noticed_leaves_no_rows_behind(home, model, request):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])  # the prompt inherits this
    request.addfinalizer(lambda: signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGWINCH]))
    model.script(call("exec", command=f"seq -f 'line %g {'.' * 60}' 30; {GATE}", yieldMs=120_000), "Finished.")
    with prompt(home, "--yes") as terminal:
        terminal.enter("go")
        terminal.wait_for("line 30 ")
        wait_for_status(terminal, "1 running")
        terminal.resize(40, 24)
        terminal.type("x")
        terminal.wait_for_line("bide> x")
        (home.work / "go").touch()
        terminal.wait_for("Finished.")
        assert "line 23 " not in terminal.contents()


def test_a_file_approval_shows_a_coloured_diff_and_so_does_a_change_that_needs_none(home, model):
    (home.work / "sum.py").write_text("def total(a, b):\n    return a - b\n")
    patches = [call("patch", path="sum.py", old=old, new=new) for old, new in [("a - b", "a + b"), ("total", "add")]]
    model.script(*patches, "Mended.")
    with prompt(home) as terminal:
        terminal.enter("/coder mend it")
        terminal.wait_for_line(ASKED)
        colours = [style_of(terminal, text)["fg"] for text in ("-    return a - b", "+    return a + b", "def total")]
        assert colours == [("palette", 1), ("palette", 2), None]
        answer(terminal, "a")
        terminal.wait_for("Mended.")
        assert terminal.contents().count("│ +    return a + b") == 1
        assert style_of(terminal, "+def add")["fg"] == ("palette", 2)
    assert "a + b" in (home.work / "sum.py").read_text()


@pytest.mark.parametrize("env", [{}, {"NO_COLOR": "1"}, {"TERM": "dumb"}], ids=["colour", "NO_COLOR", "dumb"])
def test_foreign_text_sends_no_escapes_and_plain_terminals_get_no_colour(home, model, env):
    (home.work / "loud").write_text(f"before{ESCAPES}after\n")
    command = f"cat loud; {GATE} # {ESCAPES}"
    park = call("park", mode="for_event", name="now", note=ESCAPES)
    model.script([f"**Look**: {ESCAPES}", call("exec", command=command, yieldMs=120_000)], park, "Over.")
    with prompt(home, env=env) as terminal:
        terminal.enter(f"\x1b[200~go {ESCAPES}\x1b[201~")
        answer(terminal, "y")
        terminal.wait_for(re.compile("before ?after") if env.get("TERM") != "dumb" else "[working]")
        (home.work / "go").touch()
        terminal.wait_for_line("[parked] bide>")
        terminal.type("half a lx\x7fi")
        terminal.wait_for_line("half a li")
        home.run("signal", "now", ESCAPES)
        terminal.wait_for("Over.")
        until(lambda: terminal.line() == "bide> half a li", "the half line")
        terminal.enter("\x15/conversations\r/show\r/quit")
        assert terminal.wait() == 0
        assert terminal.contents().count("Look: \\x1b]0;owned") == 2
    assert not re.search(rb"\x1b(\]|\[\?1049|\[41m)", terminal.raw)
    assert bool(re.search(rb"\x1b\[(\d+;)*[39][0-7][;m]", terminal.raw)) == (not env)
    assert (b"\x1b" in terminal.raw) == ("TERM" not in env)


def test_pasted_and_continued_lines_are_one_message_and_history_is_private(home, model):
    model.script("One.", "Two.", "Three.", "Four.")
    with prompt(home) as terminal:
        terminal.type("\x1b[200~explain this:\r\n/quit\r\n\tindented é\x1b[201~")
        terminal.wait_for_line("indented é")
        terminal.enter()
        terminal.wait_for("One.")
        terminal.enter(" a secret")
        terminal.wait_for("Two.")
        terminal.enter("first \\\rsecond")
        terminal.wait_for("Three.")
    assert model.requests[0].last == "explain this:\n/quit\n\tindented é"
    assert model.requests[2].last == "first \nsecond"
    history = Path(home.paths.history)
    assert stat.S_IMODE(history.stat().st_mode) == 0o600 and "secret" not in history.read_text()
    with prompt(home) as terminal:
        terminal.type("\x1b[A")
        terminal.wait_for("bide> first\n      second")
        terminal.type("\x03")
        terminal.wait_for_line("bide>")
        terminal.type("\x12explain")
        terminal.wait_for("explain this:")
        terminal.enter("\r")
        terminal.wait_for("Four.")
    assert model.requests[3].last == model.requests[0].last


def test_tab_completes_commands_tokens_sessions_and_files(home):
    token, session = home.park("delay", duration="1h")["token"], home.start("sleep 300")
    (home.work / "notes.txt").touch()
    with prompt(home) as terminal:
        wait_for_status(terminal, "1 running · 1 parked · next wake ")
        for typed, completed in [
            ("/conv", "/conversations"),
            ("/cancel-park ", token),
            ("/process log ", session),
            ("/park for_u", "/park for_url"),
            ("/parked --js", "/parked --json"),
            ("read no", "read notes.txt"),
        ]:
            terminal.type(f"\x15{typed}\t")
            terminal.wait_for_line(completed)
        terminal.type("\x15/co\t")
        terminal.wait_for("Work with the file tools")
        terminal.type("\t\r\r")
        terminal.wait_for("Type a task")


def test_the_prompt_opens_and_works_before_the_model_libraries_have_loaded(home, model):
    # A stand-in comes first on the path, waits to be let through, and then gives way to the real library.
    (slow := home.root / "slow").mkdir()
    (slow / "pydantic_ai.py").write_text(
        "import importlib, os, sys, time\n"
        "open('importing', 'w').close()\n"
        "while not os.path.exists('go'): time.sleep(0.05)\n"
        "sys.path.remove(os.path.dirname(__file__))\n"
        "del sys.modules[__name__]\n"
        "importlib.import_module(__name__)\n"
    )
    model.script("Hello.")
    with prompt(home, env={"PYTHONPATH": str(slow)}) as terminal:
        until((home.work / "importing").exists, "the import to begin")
        terminal.enter("hi\r/exec echo $((6 * 7))")
        terminal.wait_for("\n42")
        wait_for_status(terminal, "starting…")
        assert not model.requests
        (home.work / "go").touch()
        terminal.wait_for("Hello.")


@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="it counts context switches in /proc")
def test_a_prompt_with_a_parked_agent_sleeps_and_draws_nothing(home, model):
    def wakeups():
        return int(
            re.search(r"\nvoluntary_ctxt_switches:\s+(\d+)", Path(f"/proc/{terminal.pid}/status").read_text())[1]
        )

    def sleeps_for_seconds():
        before = wakeups(), terminal.raw
        threading.Event().wait(3)
        return (wakeups(), terminal.raw) == before

    model.script(call("park", mode="delay", duration="1h"))
    with prompt(home) as terminal:
        terminal.enter("go")
        wait_for_status(terminal, "1 parked")
        until(sleeps_for_seconds, "three seconds in which the process does not run at all", timeout=90)
