"""`bide top`, in a real terminal of 80 by 24."""

import re
import time
from contextlib import contextmanager

import pytest

from support.board import ask_approval, busy_day, item, overview, reaches
from support.model import call
from support.waiting import until
from support.web import Reply

pytestmark = pytest.mark.slow
UP, ESCAPE = "\x1b[A", "\x1b[27u"


@contextmanager
def top(home, **options):
    with home.terminal("top", **options) as terminal:
        shows(terminal, "q quit")
        yield terminal
        assert b"Traceback" not in terminal.raw, terminal.contents()


def shows(terminal, pattern):
    __tracebackhide__ = True
    try:
        until(lambda: re.search(pattern, terminal.screen(), re.DOTALL))
    except AssertionError:
        raise AssertionError(f"{pattern!r} never came. The screen:\n{terminal.screen()}") from None


def choose(terminal, item_id):
    terminal.type(f"{ESCAPE}/{item_id[:8]}\r")
    shows(terminal, f"\n{item_id[:8]}.*── {item_id[:8]}")
    until(lambda: any(row[3]["inverse"] for row in terminal.styles()[2:]), "the list to have the keys again")


def test_a_person_types_a_password_approves_and_kills_through_a_resize(home):
    ids = busy_day(home)
    with top(home) as terminal:
        shows(terminal, "2 need you +1 running +3 waiting +1 finished.*Needs you.*login.*Finished.*lint.*Password:")
        terminal.type("a")
        shows(terminal, "^[^─]*Password:[^─]*$")
        terminal.enter("abc")
        reaches(home, "login", "completed")
        shows(terminal, "1 needs you.*got 3")
        choose(terminal, ids["approval"])

        terminal.resize(120, 40)
        shows(terminal, r"main {60,}ci")
        terminal.type("a")
        shows(terminal, "Approval.*git push origin main.*y approve")
        terminal.type("y")
        shows(terminal, "Approved")
        assert item(home, ids["approval"])["state"] == "approved"

        terminal.resize(50, 12)
        choose(terminal, ids["build"])
        shows(terminal, "compiling")
        terminal.type("k")
        shows(terminal, "Kill.*y kill")
        terminal.type("y")
        shows(terminal, "Killed")
        assert item(home, "build")["state"] == "killed"
        terminal.type("q")
        assert terminal.wait() == 0 and "Killed" not in terminal.screen()


def test_detaching_comes_back_to_the_list(home):
    home.start("cat", pty=True, title="echo")
    with top(home) as terminal:
        terminal.type("a")
        shows(terminal, "^[^─]*$")
        terminal.enter("typed")
        shows(terminal, "typed.*typed")
        terminal.type("\x1d")
        shows(terminal, "echo.*──.*typed.*q quit")
    assert item(home, "echo")["section"] != "finished"


def test_a_long_question_is_approved_only_once_its_end_has_been_shown(home):
    approval = ask_approval(home, "".join(f"touch file{number}\n" for number in range(30)) + "rm -r precious")
    with top(home) as terminal:
        terminal.type("a")
        shows(terminal, "Approval.*y approve")
        assert "precious" not in terminal.screen()
        terminal.type("y")
        shows(terminal, "rm -r precious.*more to read")
        assert item(home, approval)["state"] == "approval"
        terminal.type("n")
        reaches(home, approval, "denied")


def test_a_park_shows_its_probes_takes_a_note_and_is_resumed_only_when_confirmed(home, web):
    url = web.serve("/", Reply(503, "warming up"))
    home.run("park", "all", f"for_url {url} --probe-now", "for_event go", "--then", "touch deployed", "--title", "ship")
    with top(home) as terminal:
        shows(terminal, 'HTTP 503.*warming up.*waiting: signal "go".*then: touch deployed')
        terminal.type("n")
        shows(terminal, "A note for park")
        terminal.enter("skip [the] queue")
        shows(terminal, r"note: .*skip \[the\] queue")
        terminal.type("r")
        shows(terminal, "End park.*touch deployed")
        terminal.type("n")
        shows(terminal, "q quit")
        assert item(home, "ship")["state"] == "waiting"
        terminal.type("r")
        shows(terminal, "End park")
        terminal.type("y")
        until((home.work / "deployed").exists, "the command")


def test_a_time_is_shown_on_the_persons_clock(home):
    home.run("park", "all", "until 02:00", "for_event go")
    with top(home) as terminal:
        shows(terminal, r"── \w+ waiting: [-\d]+ 02:00:00 ")
        terminal.type("k")
        shows(terminal, r"Kill .*waiting: [-\d]+ 02:00:00 ")


def test_output_is_live_and_is_text_and_a_full_screen_program_shows_its_screen(home):
    markup = "[bold red]loud[/] [@click=app.quit]x[/] [/]"
    lines = home.start(rf"printf '{markup}\n\033]0;title\007\033]52;c;eA==\007\033[31mred\n'; read; echo la''ter; read")
    screen = home.start(r"printf '\033[?1049h\033[3;9Hsecond\033[1;1Hfirst'; sleep 1000", pty=True, title=markup)
    with top(home) as terminal:
        choose(terminal, lines)
        shows(terminal, f"──\n{re.escape(markup)}\nred")
        home.process("write", lines, data="\n")
        shows(terminal, "red\nlater")
        terminal.type(ESCAPE)
        shows(terminal, f"{screen[:8]} +running +{re.escape(markup)}")
        choose(terminal, screen)
        shows(terminal, "first\n\n {8}second")
        assert b"]0;title" not in terminal.raw and b"]52;" not in terminal.raw


def test_it_rides_out_a_restart_and_does_not_undo_a_stop(home):
    session = home.start("read; echo af''ter; read", title="talk")
    with top(home) as terminal:
        home.run("daemon", "stop")
        shows(terminal, "not running")
        assert home.daemon_pid() is None
        home.process("write", session, data="\n")
        shows(terminal, "──\nafter")
        home.kill_daemon()
        home.park("delay", duration="1h", note="made later")
        shows(terminal, "1 waiting.*made later")


def test_at_rest_it_draws_nothing(home):
    home.park("delay", duration="10d", note="far off")
    with top(home) as terminal:
        shows(terminal, "far off.*armed")

        def is_still():
            before = len(terminal.raw)
            time.sleep(1.5)  # longer than a clock's tick or a cursor's blink
            return len(terminal.raw) == before

        until(is_still, "it to rest")


def test_a_key_does_not_fall_on_another_item_when_the_chosen_one_moves(home):
    chosen = home.start("sleep 1000", title="chosen", stdin=False)
    with top(home) as terminal:
        shows(terminal, f"── {chosen[:8]}")
        newer = home.start("sleep 1000", title="newer", stdin=False)
        shows(terminal, "newer.*chosen")
        terminal.type("k")
        shows(terminal, f"Kill {chosen[:8]}")
        terminal.type("y")
        reaches(home, chosen, "killed")
        assert [one["id"] for one in overview(home)["running"]] == [newer]
        shows(terminal, "Killed")
        terminal.type(UP)
        shows(terminal, f"── {newer[:8]}")


def test_a_filter_that_is_typed_quickly_is_never_taken_for_keys(home):
    home.start("sleep 1000", title="sky quark", stdin=False)
    home.start("sleep 1000", title="other", stdin=False)
    with top(home) as terminal:
        terminal.type("/ky quar")
        shows(terminal, "\nky quar\nRunning\n[^\n]*sky quark[^\n]*\n──")
    assert len(overview(home)["running"]) == 2


def test_with_no_color_it_draws_no_colour_and_still_marks_the_choice(home):
    busy_day(home)
    with top(home, env={"NO_COLOR": "1"}) as terminal:
        shows(terminal, "──.*Password:")
        rows = terminal.styles()
        assert not any(cell["fg"] or cell["bg"] for row in rows for cell in row)
        assert [number for number, row in enumerate(rows) if row[3]["inverse"]] == [2]


def test_a_conversation_shows_its_transcript(home, model):
    model.script(["I will wait.", call("park", mode="delay", duration="1d")])
    home.run("agent", "-p", "watch the queue", "--detach")
    with top(home) as terminal:
        terminal.type("/watch the\r")
        shows(terminal, "──.*watch the queue.*I will wait")


def test_closing_the_window_ends_it_and_leaves_the_work(home):
    session = home.start("sleep 1000", stdin=False)
    with top(home) as terminal:
        terminal.hang_up()
        terminal.wait()
    assert item(home, session)["state"] == "running"
