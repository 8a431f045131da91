import os
import signal

import pytest

from support import processes
from support.programs import need
from support.terminal import Terminal
from support.waiting import until

DETACH = "\x1d"
SHELL = "PS1='inner> ' exec bash --norc"
ASK_CURSOR = r"printf '\033[6n'; read -rsdR; printf '\033[5n'; read -rsdn; echo reply ${REPLY#?}"


def in_a_shell(home, command):
    """Runs the command, and then says whether the terminal's settings are as they were."""
    script = f'echo earlier; was=$(stty -g); {command}; echo "exit $?"; [ "$was" = "$(stty -g)" ] && echo restored'
    return Terminal(["sh", "-c", script], home.env, home.work)


def size(home, session):
    shown = home.process("screen", session)
    return shown["cols"], shown["rows"]


def test_a_person_gets_the_live_terminal_at_their_own_size_and_can_leave_it_running(home):
    session = home.start(f"echo before; {SHELL}", pty=True)
    until(lambda: "inner>" in home.process("screen", session)["screen"])
    with in_a_shell(home, f"bide attach {session[:5]}") as terminal:
        terminal.wait_for("before\ninner>")
        terminal.enter("stty size")
        terminal.wait_for("24 80")
        terminal.resize(100, 40)
        until(lambda: size(home, session) == (100, 40))
        terminal.enter("sh -c 'echo nap$$; exec sleep 1000'; stty size")
        until(lambda: terminal.contents().count("nap") == 2)
        terminal.type("\x03")
        terminal.wait_for("inner>", count=3)
        terminal.type(DETACH)
        terminal.wait_for(f"`bide attach {session}` goes back.\nexit 0\nrestored")
    assert (home.listed(session)["status"], size(home, session)) == ("running", (120, 30))


@pytest.mark.parametrize("key", [DETACH, "\x1b[27;5;93~", "\x1b[93;5u"], ids=["plain", "xterm", "kitty"])
def test_a_full_screen_program_is_painted_and_detaching_leaves_its_screen(home, key):
    (home.work / "notes").write_text("first line\n")
    session = home.start(f"{need('vim')} -u NONE -N -n notes", pty=True)
    until(lambda: "first line" in home.process("screen", session)["screen"])
    with in_a_shell(home, f"bide attach {session}") as terminal:
        terminal.wait_for("first line\n~")
        terminal.type("Atyped\x1b:w\r")
        terminal.wait_for("written")
        terminal.type(key)
        terminal.wait_for("restored")
        assert "~" not in terminal.screen()
    assert (home.work / "notes").read_text() == "first linetyped\n"


def test_a_password_reaches_the_command_and_is_recorded_nowhere(home):
    session = home.start("read -sp Password: word; echo; echo ${#word} letters", pty=True)
    until(lambda: home.listed(session)["needsHuman"])
    with in_a_shell(home, f"bide attach {session}") as terminal:
        terminal.wait_for("Password:")
        terminal.enter("swordfish-xyzzy")
        terminal.wait_for("15 letters")
        terminal.wait_for("exited with code 0.\nexit 0\nrestored")
        assert b"swordfish" not in terminal.raw
    home.kill_daemon()
    assert [path for path in home.path.rglob("*") if path.is_file() and b"swordfish" in path.read_bytes()] == []
    assert "15 letters" in home.wake()["text"]


def test_an_attachment_outlives_the_daemon_and_queries_are_still_answered_once(home):
    session = home.start(f"echo ready; read; echo again; read; {ASK_CURSOR}; read", pty=True)
    with home.terminal("attach", session) as terminal:
        terminal.wait_for("ready")
        home.kill_daemon()
        terminal.enter()
        terminal.wait_for("again")
        terminal.enter()
        terminal.wait_for("reply [0")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_puts_the_terminal_back_and_spares_the_session(home, number):
    session = home.start(r"printf '\033[?1049h\033[?25lhidden'; sleep 1000", pty=True)
    with in_a_shell(home, f"sh -c 'echo $$ > pid; exec bide attach {session}'") as terminal:
        terminal.wait_for("hidden")
        os.kill(int((home.work / "pid").read_text()), number)
        terminal.wait_for("restored")
        assert "hidden" not in terminal.screen()
    assert home.listed(session)["status"] == "running"


def test_a_session_that_is_removed_meanwhile_ends_the_attachment_cleanly(home):
    session = home.start("echo ready; sleep 1000", pty=True)
    with in_a_shell(home, f"bide attach {session}") as terminal:
        terminal.wait_for("ready")
        home.process("remove", session)
        terminal.wait_for("restored")
        assert "Traceback" not in terminal.contents()


def test_a_session_on_pipes_takes_whole_lines_and_the_end_of_input(home):
    session = home.start("echo ready; tr a-z A-Z; sleep 1000")
    with in_a_shell(home, f"bide attach {session}") as terminal:
        terminal.wait_for("ready")
        terminal.type("shout\r\x04")
        terminal.wait_for("SHOUT")
        terminal.type(DETACH)
        terminal.wait_for("restored")


def test_without_a_terminal_input_is_piped_in(home):
    session = home.start("tr a-z A-Z")
    assert home.run("attach", session, input="shout\n").stdout == "SHOUT\n"


def test_a_session_cannot_attach_to_itself(home):
    session = home.start("read id; bide attach $id", pty=True)
    home.process("write", session, data=f"{session}\n")
    assert "Use another terminal" in home.ended(session)["tail"]


def test_exec_with_a_pty_is_attached_from_the_start(home):
    (home.work / "ask.sh").write_text(f"stty size; {ASK_CURSOR}; read -p 'code? ' code; exit $code")
    with in_a_shell(home, "bide exec --pty bash ask.sh") as terminal:
        terminal.wait_for("earlier\n24 80\nreply [0\ncode?")
        terminal.enter("6")
        terminal.wait_for("exit 6\nrestored")
    assert home.process("list")["sessions"] == []


@pytest.mark.slow
def test_detaching_from_exec_leaves_the_command_in_the_background(home):
    with home.terminal("exec", "--pty", "echo ready; until test -f go; do sleep 0.05; done; exit 4") as terminal:
        terminal.wait_for("ready")
        terminal.type(DETACH)
        assert terminal.wait() == 0
    (home.work / "go").touch()
    assert "exited with code 4" in home.wake()["text"]


@pytest.mark.parametrize("options", [[], ["--pty"]])
@pytest.mark.parametrize("end", [Terminal.hang_up, lambda terminal: os.kill(terminal.pid, signal.SIGTERM)])
def test_closing_the_window_or_ending_exec_ends_its_command(home, options, end):
    with home.terminal("exec", *options, "echo $$ > pid; echo ready; exec sleep 1000") as terminal:
        terminal.wait_for("ready")
        end(terminal)
        until(lambda: not processes.alive(int((home.work / "pid").read_text())))
