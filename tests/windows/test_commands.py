"""`exec` and `process`, through the daemon, a holder and PowerShell."""

import asyncio
import json
import os
from contextlib import closing

import psutil
import pytest

import bide
from bide.sessions.names import derive_name
from bide.sessions.rawlog import RawLog
from support import processes
from support.home import Home
from support.powershell import GATE, console, python
from support.sessions import finish, gone, logged, on_screen, release, written_pids
from support.waiting import until

TREE = """
import os, subprocess, sys, time
with open(f"pid-{len(sys.argv)}", "w") as file:
    print(os.getpid(), file=file)
if len(sys.argv) == 1:
    subprocess.run([sys.executable, "-S", "tree.py", "middle"])
elif len(sys.argv) == 2:  # it leaves an orphan with no console
    subprocess.Popen([sys.executable, "-S", "tree.py", "orphan", "-"], creationflags=subprocess.DETACHED_PROCESS)
    sys.exit()
time.sleep(999)
"""
PATIENT = """
import time
try:
    print("ready")
    while True:
        time.sleep(0.1)
except KeyboardInterrupt:
    print("cleaned up")
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One daemon for all of these, since Wine is slow to start one."""
    home = Home(tmp_path_factory.mktemp("commands"))
    with pytest.MonkeyPatch.context() as patch, closing(home):
        for name in ("BIDE_HOME", "BIDE_TEST_MARK"):
            patch.setenv(name, home.env[name])
        yield home


@pytest.fixture
def home(shared, tmp_path):
    shared.work = tmp_path
    shared.client = shared.new_client(tmp_path.name)
    yield shared
    shared.configure("")
    assert "Traceback" not in (log := shared.log()) and " broke" not in log, log


def start_tree(home, **fields):
    session = home.start(python(home, "tree", TREE), **fields)
    return session, written_pids(home, name="pid-1") + written_pids(home, name="pid-3")


def test_the_exit_code_is_the_last_statements(home):
    for command, code, shown in [
        ("Write-Output ready", 0, "ready"),
        ("python -S -c 'raise SystemExit(3)'", 3, ""),
        ("python -S -c 'raise SystemExit(3)'; 'went on' # a comment", 0, "went on"),
        ("exit 1000", 1000, ""),
        ("Get-Item nothing-here", 1, "nothing-here"),
        ("throw 'it broke'", 1, "it broke"),
        ("no-such-program", 127, "no-such-program"),
    ]:
        result = finish(home, command)
        assert result["exitCode"] == code and shown in result["aggregated"], (command, result)
        assert "_bide" not in result["aggregated"] and "CLIXML" not in result["aggregated"]


def test_text_is_parsed_once_and_comes_back_as_it_was(home):
    (folder := home.work / "a b & ü [1]").mkdir()
    words = ['say "hi"', "%PATH% ^& $x `n", "it's", "日本語 é 🙂", "ends\\"]
    quoted = " ".join("'" + word.replace("'", "''") + "'" for word in words)
    show = "import os, sys; print(os.getcwd(), os.getenv(sys.argv[1]), *sys.argv[2:], sep=chr(10))"
    command = f"python -S -c '{show}' ADDED {quoted}\n# {'x' * 40_000}\n'é'; (Get-Location).Path"
    lines = finish(home, command, workdir=str(folder), env={"Added": "ü=1"})["aggregated"].splitlines()
    assert lines == [str(folder), "ü=1", *words, "é", str(folder)]


def test_a_command_with_a_syntax_error_does_not_begin(home):
    result = finish(home, "New-Item begun; if (")
    assert result["exitCode"] == 2 and "if (" in result["aggregated"] and not (home.work / "begun").exists()


@pytest.mark.parametrize("pty", [False, True])
def test_a_command_takes_input_and_gives_its_exit_code_across_a_kill_of_the_daemon(home, pty):
    session = home.start(
        python(home, "ask", "print('name?'); print('got', input()); raise SystemExit(int(input()))"), pty=pty
    )
    logged(home, session, "name?")
    home.process("write", session, data="Zoë\n")
    logged(home, session, "got Zoë")
    home.kill_daemon()
    home.process("paste", session, text="4")
    home.process("send-keys", session, literal="2")
    home.process("write", session, data="\n")
    assert home.ended(session)["exitCode"] == 42
    assert "got Zoë" in home.process("poll", session)["aggregated"]
    home.process("clear", session)
    assert not home.listed(session)


def test_much_output_and_the_end_of_input_get_through(home):
    source = "import sys; print(chr(10).join(map(str, range(50_000)))); print(len(sys.stdin.read()), 'read')"
    session = home.start(python(home, "flood", source))
    home.process("write", session, data="x" * 300_000, eof=True)
    assert home.ended(session)["exitCode"] == 0
    assert home.process("log", session, offset=49_999, limit=2)["output"].split() == ["49999", "300000", "read"]


def test_a_terminal_has_its_size_and_a_screen(home):
    source = "import os; print(os.isatty(0), os.get_terminal_size().columns); input(); print('done'); input()"
    session = home.start(python(home, "size", source), pty=True, cols=90, rows=20)
    on_screen(home, session, "True 90")
    resized = "error" not in home.process("resize", session, cols=60, rows=10)  # Wine cannot, which must do no harm
    assert home.process("screen", session)["cols"] == (60 if resized else 90)
    home.process("submit", session)
    on_screen(home, session, "done")
    home.process("remove", session)
    assert not home.listed(session)


def test_a_session_that_is_removed_while_it_is_read_leaves_nothing_to_the_next(home):
    session = home.start("'earlier'; exit 3")
    home.ended(session)
    with RawLog(home.paths.session(session)):
        home.process("remove", session)
        until(lambda: not os.path.exists(f"{home.paths.session(session)}/status"), "its folder to be cleared")
    result = finish(home, "'new'")
    assert (result["exitCode"], result["aggregated"].split()) == (0, ["new"])


@pytest.mark.parametrize("pty", [False, True])
def test_a_kill_presses_ctrl_c_first(home, pty):
    session = home.start(python(home, "patient", PATIENT), pty=pty)
    logged(home, session, "ready")
    assert home.process("kill", session)["status"] == "killed"
    assert "cleaned up" in home.process("log", session)["output"]


def test_a_kill_leaves_nothing_of_the_tree(home):
    session, pids = start_tree(home)
    tree = [psutil.Process(pid) for pid in pids]  # these can tell a pid that is soon used again
    home.kill_daemon()
    assert home.process("kill", session)["status"] == "killed"
    assert not any(process.is_running() for process in tree)


def test_a_timeout_kills(home):
    result = finish(home, "Start-Sleep 999", timeout=1)
    assert result["timedOut"] and result["status"] != "running"


def test_the_tree_ends_with_a_holder_that_is_killed(home):
    session, pids = start_tree(home)
    processes.kill(processes.parent(processes.parent(pids[0])))
    gone(*pids)
    assert home.ended(session)["status"] == "lost"


def test_a_command_that_ends_with_no_daemon_wakes_its_owner(home):
    session = home.start(f"'waiting'; {GATE}; 'last words'; exit 7")
    logged(home, session, "waiting")
    shell = home.listed(session)["pid"]
    home.kill_daemon()
    release(home)
    gone(shell)
    wake = home.wake()
    assert wake["exitCode"] == 7 and "last words" in wake["text"]


def test_a_daemon_that_a_command_starts_outlives_that_commands_kill(home):
    session = home.start(f"{GATE}; python -m bide daemon start; New-Item started; Start-Sleep 999")
    home.kill_daemon()
    release(home)
    until((home.work / "started").exists, "the new daemon", 120)
    daemon = home.daemon_pid()
    home.process("kill", session, signal="KILL")
    assert home.daemon_pid() == daemon


def test_the_command_line_streams_output_and_passes_the_exit_code_on(home):
    source = "import sys; print(ascii(sys.argv[1:]), input()); sys.exit(5)"
    done = home.run("exec", "-i", "--", "python", "-S", "-c", source, "a b", "$x;'", "-1.5", input="é\n")
    assert (done.returncode, done.stdout.strip()) == (5, """['a b', "$x;'", '-1.5'] é""")


def test_a_person_attaches_answers_and_sees_the_end(home):
    session = home.start(python(home, "greet", "print('who?'); print('hello', input()); input()"), pty=True)
    with console(home, f"attach {session}") as answer:
        answer("who?", "Ada\n")
        answer("hello Ada", "\n")
    assert home.ended(session)["exitCode"] == 0


def test_a_path_with_backslashes_names_a_session_and_can_be_waited_for(home):
    assert derive_name(r"& 'C:\Program Files\x\make.exe' src\all") == "make.exe all"
    park = home.json("park", r".\out\app.log")["details"]
    assert park["mode"] == "for_file"
    home.json("park", "cancel", park["job"])


def test_what_windows_cannot_do_is_refused_with_the_reason(home):
    for fields, reason in [({"host": "sandbox"}, "Linux"), ({"workdir": "nowhere"}, "nowhere")]:
        assert reason in home.exec("New-Item ran", **fields)["text"]
    with pytest.raises(bide.Refusal, match="not available on Windows"):
        home.client.request("node.add", name="box", destination="127.0.0.1", check=False)
    home.configure("[tools.exec]\nhost = 'sandbox'")
    assert "only on Linux" in home.exec("New-Item ran")["text"]
    assert "only on Linux" in home.park("for_file", path="ran")["text"]
    home.configure("[tools.exec]\nshell = 'cmd'")
    assert "only in PowerShell" in home.exec("New-Item ran")["text"]
    assert not (home.work / "ran").exists()


def test_path_prepend_comes_first_and_login_lets_powershell_read_its_profile(home):
    (folder := home.root / "user" / "my tools").mkdir()
    (folder / "python.ps1").write_text("'mine'")
    home.configure("[tools.exec]\nlogin = true\npathPrepend = ['~\\my tools']")
    result = finish(home, "python; [Environment]::GetCommandLineArgs() -contains '-NoProfile'; exit 3")
    assert (result["exitCode"], result["aggregated"].split()) == (3, ["mine", "False"])


def test_the_tools_description_names_powershell(home):
    told = json.dumps(home.client.definitions("anthropic"))
    assert "PowerShell" in told and "bash" not in told


def test_the_asynchronous_client_works(home):
    async def both():
        async with bide.AsyncClient(home=home.path, cwd=home.work, env=home.env) as client:
            return await asyncio.gather(*(client.exec(f"exit {code}", yieldMs=120_000) for code in (3, 4)))

    assert [result["exitCode"] for result in asyncio.run(both())] == [3, 4]
