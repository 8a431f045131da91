"""Real terminal programs, driven through the tools alone."""

import subprocess
import sys

import pytest

from support.programs import need
from support.sessions import finish, gate, logged, on_screen, release
from support.waiting import until


def keys(home, session, *names, **fields):
    result = home.process("send-keys", session, keys=list(names), **fields)
    assert "error" not in result, result
    return result


def byte_reader(home, count, before=""):
    """A session that prints, in hex, the next bytes that it is sent."""
    command = f"stty raw -echo; {before or ':'}; touch ready; head -c {count} | od -An -tx1 | tr -d ' \\n'"
    return home.start(command, pty=True)


def received(home, session):
    return bytes.fromhex(home.ended(session)["tail"].splitlines()[-1])


def test_vim_edits_and_saves_a_file(home):
    (home.work / "notes").write_text("alpha\nbeta\n")
    session = home.start(f"{need('vim')} -u DEFAULTS -i NONE notes", pty=True)
    assert on_screen(home, session, "beta").startswith("alpha\nbeta\n~")
    keys(home, session, "Down", "A")
    on_screen(home, session, "INSERT")
    home.kill_daemon()
    home.process("paste", session, text=" 日本\ngamma")
    on_screen(home, session, "gamma")
    view = home.process("screen", session)
    assert view["screen"].startswith("alpha\nbeta 日本\ngamma\n~") and view["cursor"] == {"row": 2, "col": 5}
    keys(home, session, "Escape", ":wq", "Enter")
    assert home.ended(session)["exitCode"] == 0
    assert (home.work / "notes").read_text() == "alpha\nbeta 日本\ngamma\n"


def test_git_rebase_reorders_commits(home):
    script = "git init -q; for n in base one two; do touch $n; git add $n; git commit -qm $n; done"
    need("git")
    subprocess.run(["sh", "-ec", script], cwd=home.work, env=home.env, check=True)
    home.env["EDITOR"] = f"{need('vim')} -u NONE -i NONE"
    session = home.start("git rebase -i HEAD~2", pty=True, cols=300)  # vim stops for Enter if the path does not fit
    assert on_screen(home, session, "# Rebase").startswith("pick ")
    keys(home, session, "Enter", literal="ddp:wq")
    assert home.ended(session)["exitCode"] == 0
    assert finish(home, "git log --format=%s")["aggregated"].split() == ["one", "two", "base"]


def test_less_pages_searches_and_follows_a_resize(home):
    session = home.start(f"seq -f 'line %g.' 500 | {need('less')}", pty=True)
    assert on_screen(home, session, "line 29.\n:").startswith("line 1.\n")
    keys(home, session, "PageDown")
    assert on_screen(home, session, "line 58.\n:").startswith("line 30.\n")
    keys(home, session, "Enter", literal="/line 400")
    assert on_screen(home, session, "line 428.\n:").startswith("line 400.\n")
    home.process("resize", session, rows=10)
    until(lambda: home.process("screen", session)["screen"].endswith("line 408.\n:"))
    assert "line 409." in keys(home, session, "Down", timeout=30000)["screen"]
    keys(home, session, "q")
    assert home.ended(session)["exitCode"] == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows what a process waits for")
def test_a_full_screen_program_yields_with_its_screen(home):
    result = finish(home, r"printf '\033[?1049h\033[2;3Hmenu\033[Htitle'; read", pty=True)
    assert result["text"].endswith("title\n  menu")
    assert home.process("poll", result["sessionId"])["text"].startswith("title\n  menu")


def test_the_python_repl_has_history_and_can_be_interrupted(home):
    session = home.start(f"{sys.executable} -q", pty=True)
    on_screen(home, session, ">>>")
    home.process("write", session, data="print(n := globals().get('n', 40) + 1)")
    home.process("submit", session)
    on_screen(home, session, "41\n>>>")
    keys(home, session, "Up", "Enter")
    on_screen(home, session, "42\n>>>")
    keys(home, session, "Enter", literal="import time; print(6 * 111); any(time.sleep(0.05) for _ in range(9999))")
    on_screen(home, session, "666")
    keys(home, session, "ctrl+c")
    on_screen(home, session, "KeyboardInterrupt\n>>>")
    keys(home, session, "exit(3)", "Enter")
    assert home.ended(session)["exitCode"] == 3


def test_the_size_is_as_asked_and_follows_a_resize(home):
    home.env |= {"COLUMNS": "7", "LINES": "7", "TERM": "dumb"}
    assert finish(home, "stty size; echo $TERM; tput cols", pty=True)["text"] == "30 120\nxterm-256color\n120"
    session = home.start("stty size; read; stty size", pty=True, cols=80, rows=24)
    logged(home, session, "24 80")
    home.process("resize", session, cols=100, rows=40)
    home.process("submit", session)
    assert home.ended(session)["tail"].endswith("40 100")
    assert home.process("screen", session)["screen"] == "24 80\n\n40 100"


@pytest.mark.parametrize("restart", ["never", "before the query", "after the answer"])
def test_a_cursor_query_is_answered_once(home, restart):
    ask = r"printf '\033[5;9H\033[6n'; touch asked; read -rsdR at; echo answer ${at#*[}"
    session = home.start(f"stty -echo; {gate()}; {ask}; read -r rest; echo rest ${{#rest}}", pty=True)
    if restart == "before the query":
        home.kill_daemon()
    release(home)
    until((home.work / "asked").exists)
    logged(home, session, "answer 5;9")
    if restart == "after the answer":
        home.kill_daemon()
    on_screen(home, session, "answer")
    home.process("submit", session)
    assert home.ended(session)["tail"].endswith("rest 0")


@pytest.mark.parametrize(
    ("mode", "action", "fields", "sent"),
    [
        ("", "send-keys", {"keys": ["Up"]}, b"\x1b[A"),
        (r"\033[?1h", "send-keys", {"keys": ["up"]}, b"\x1bOA"),
        ("", "send-keys", {"keys": ["C-M-a"], "hex": ["0x00", "ff"], "literal": "Up"}, b"Up\x00\xff\x1b\x01"),
        ("", "submit", {}, b"\r"),
        ("", "paste", {"text": "a"}, b"a"),
        (r"\033[?2004h", "paste", {"text": "a"}, b"\x1b[200~a\x1b[201~"),
        (r"\033[?2004h", "paste", {"text": "a", "bracketed": False}, b"a"),
    ],
)
def test_input_is_encoded_as_the_program_asked(home, mode, action, fields, sent):
    session = byte_reader(home, len(sent), f"printf '{mode}set\\n'")
    logged(home, session, "set")
    home.process(action, session, **fields)
    assert received(home, session) == sent


def test_an_unknown_key_is_typed_and_the_result_says_so(home):
    assert 'typed as text: "Entre"' in keys(home, home.start("cat", pty=True), "Entre")["text"]


@pytest.mark.parametrize("down", ["never", "while it rolls", "afterwards"])
def test_the_screen_and_key_modes_survive_a_rolled_log(home, down):
    home.configure("[tools.exec]\nmaxLogBytes = 16384")
    flood = "for n in $(seq 5000); do printf '\\033[Hframe %s\\r\\n' $n; done"
    modes = r"printf '\033[?1049h\033[?1h\033=\033[?2004h'"
    sent = b"\x1bOA\x1bOq\x1b[200~a\x1b[201~"
    session = byte_reader(home, len(sent), f"{gate()}; {flood}; {modes}; {flood}")
    if down == "while it rolls":
        home.kill_daemon()
    release(home)
    until((home.work / "ready").exists)
    if down == "afterwards":
        on_screen(home, session, "frame 5000")
        home.kill_daemon()
    until(lambda: home.process("log", session)["totalLines"] == 10000)
    assert home.process("screen", session)["screen"] == "frame 5000"
    keys(home, session, "Up", "KP1")
    home.process("paste", session, text="a")
    assert received(home, session) == sent


def test_a_line_too_long_for_the_terminal_is_refused_whole(home):
    session = home.start("wc -c", pty=True)
    assert "4095" in home.process("write", session, data="x" * 5000 + "\n")["error"].replace("1023", "4095")
    refused = [home.process("write", session, data="x" * 1000).get("error") for _ in range(5)]
    assert refused[-1]
    home.process("write", session, data="\n" + ("y" * 99 + "\n") * 200 + "z", eof=True)
    assert home.ended(session)["tail"].split("z")[-1].split()[-1].endswith(str(1000 * refused.count(None) + 20002))


def test_a_long_line_reaches_a_raw_terminal_whole(home):
    session = home.start("stty raw -echo; echo ready; head -c 50000 | wc -c", pty=True)
    logged(home, session, "ready")
    home.process("write", session, data="x" * 50000)
    assert home.ended(session)["tail"].endswith("50000")
