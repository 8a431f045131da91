import os
import signal
import subprocess
import sys

import pytest

from support import processes
from support.programs import need
from support.sessions import finish, gate, gone, logged, queued, raw_log, release, written_pids
from support.waiting import until


def test_a_finished_command_gives_its_output_in_order_and_is_forgotten(home):
    result = finish(home, "echo one; echo two >&2; echo three")
    assert (result["status"], result["exitCode"], result["aggregated"]) == ("completed", 0, "one\ntwo\nthree\n")
    assert result["text"] == "one\ntwo\nthree" and result["cwd"] == str(home.work) and result["durationMs"] >= 0
    assert "sessionId" not in result and home.process("list")["sessions"] == [] and not queued(home)
    until(lambda: not os.listdir(home.paths.sessions), "its folder to go")


@pytest.mark.parametrize("pty", [False, True])
def test_codes_and_signals_are_told_apart(home, pty):
    (home.work / "plain").touch()
    crash = f"{sys.executable} -c 'import os; os.kill(os.getpid(), 11)'"
    for command, status, code, name, kind in [
        ("echo out; exit 3", "completed", 3, None, None),
        ("exit 137", "completed", 137, None, None),
        ("kill -9 $$", "failed", None, "SIGKILL", "signal"),
        (crash, "failed", None, "SIGSEGV", "signal"),
        (f"cd . && A=1 {crash}", "failed", None, "SIGSEGV", "signal"),
        (f"ulimit -c 0; echo a b\n{crash}", "failed", None, "SIGSEGV", "signal"),
        ("trap 'exit 5' EXIT; /usr/bin/env true", "completed", 5, None, None),
        ("no-such-program", "failed", 127, None, "not-found"),
        ("./no-such-program", "failed", 127, None, "not-found"),
        ("./plain", "failed", 126, None, "not-executable"),
        ("if then", "completed", 2, None, None),
    ]:
        result = finish(home, command, pty=pty)
        assert [result.get(name) for name in ("status", "exitCode", "exitSignal", "failureKind")] == [
            *(status, code, name, kind)
        ], command
        assert str(name or code) in result["text"].splitlines()[0]


def test_a_command_that_cannot_start_fails_with_the_reason(home):
    shell = home.work / "shell"
    shell.write_bytes(b"\0not a program")
    shell.chmod(0o755)
    home.configure(f'[tools.exec]\nshell = "{shell}"')
    for fields in ({}, {"background": True}):
        result = finish(home, "true", **fields)
        assert (result["status"], result["failureKind"]) == ("failed", "spawn") and "format" in result["text"]
    home.configure('[tools.exec]\nshell = "no-such-shell"')
    assert "tools.exec.shell" in finish(home, "true")["error"]


@pytest.mark.parametrize("shell", ["sh", "zsh"])
def test_the_shell_can_be_chosen(home, shell):
    home.configure(f'[tools.exec]\nshell = "{need(shell)}"')
    result = finish(home, "echo \"$0\" 'a  *'; exit 4")
    assert (result["aggregated"], result["exitCode"]) == (f"{shell} a  *\n", 4)


def test_each_caller_gives_its_own_environment_directory_and_umask(home):
    for name, mask in (("a", 0o022), ("b", 0o027)):
        (place := home.work / name).mkdir()
        client = home.new_client(cwd=place, env=home.env | {"VIRTUAL_ENV": name, f"ONLY_{name}": "1"})
        before = os.umask(mask)
        try:
            result = client.tool("exec", {"command": "echo $VIRTUAL_ENV $PWD ${!ONLY_*} $(umask)"})
        finally:
            os.umask(before)
        assert result["details"]["aggregated"] == f"{name} {place} ONLY_{name} {mask:04o}\n"


def test_env_adds_to_the_callers_and_workdir_is_relative_to_theirs(home):
    (home.work / "sub").mkdir()
    home.env |= {"SOME_TOKEN": "kept", "odd.name": "x"}
    result = finish(home, "env; pwd", env={"ADDED": "a b"}, workdir="sub")
    wanted = {"ADDED=a b", "odd.name=x", "BIDE_SHELL=exec", "OPENCLAW_SHELL=exec", str(home.work / "sub")}
    assert wanted <= set(result["aggregated"].splitlines()) and "SOME_TOKEN=" in result["aggregated"]
    assert "_BIDE_" not in result["aggregated"]


def test_a_command_of_a_mebibyte_runs_and_a_longer_one_is_refused(home):
    command = ": " + "é" * 524_280 + "; echo ok"
    assert finish(home, command)["aggregated"] == "ok\n"
    assert "1 MiB" in finish(home, command + " " * 20)["error"]


def test_default_input_is_the_null_device(home):
    home.configure("[tools.exec]\nbackgroundMs = 120000")
    (home.work / "file").write_text("a needle\n")
    assert home.exec("cat")["exitCode"] == 0
    assert home.exec("read x")["exitCode"] == 1
    assert home.exec(f"{need('rg')} needle")["aggregated"] == "file:a needle\n"


@pytest.mark.parametrize("fields", [{"background": True}, {"yieldMs": 10}, {"pty": True}, {"stdin": True}])
def test_input_stays_open_when_the_call_implies_it(home, fields):
    home.configure("[tools.exec]\nbackgroundMs = 50")
    result = home.exec("cat", **fields)
    assert result["status"] == "running" and result["stdinWritable"]


def test_a_command_that_yields_reports_what_it_has_printed(home):
    def yielded():
        result = home.exec("echo so far; sleep 600", yieldMs=300)
        return result["tail"] and result

    result = until(yielded, "a command that printed before it yielded")
    assert result["status"] == "running" and result["tail"] == "so far" and processes.alive(result["pid"])
    assert "so far" in result["text"] and result["sessionId"] in result["text"]
    assert result["cwd"] == str(home.work) and result["startedAt"]


def test_a_timeout_kills_the_tree_and_keeps_the_output(home):
    result = finish(home, "sleep 600 & wait", timeout=0.2)
    assert (result["status"], result["timedOut"], result["failureKind"]) == ("failed", True, "timeout")
    assert "timed out" in result["text"] and "leftovers" not in result


def test_a_timeout_ends_when_the_command_does(home):
    result = until(lambda: (done := finish(home, "sleep 600 & echo $!", timeout=0.5))["exitCode"] == 0 and done)
    assert finish(home, "sleep 600", timeout=1)["timedOut"]
    assert processes.alive(int(result["aggregated"]))


def test_timeout_zero_overrides_the_setting(home):
    home.configure("[tools.exec]\ntimeoutSec = 0.1")
    endless, huge = home.start("sleep 600", timeout=0), home.start("sleep 600", timeoutSeconds=1e300)
    assert finish(home, "sleep 600")["timedOut"]
    assert home.listed(endless)["status"] == home.listed(huge)["status"] == "running"


@pytest.mark.parametrize("command", ["sleep 600 & echo $!", "(setsid sleep 600 >/dev/null 2>&1 & echo $!)"])
def test_a_survivor_is_reported_and_can_be_killed(home, command):
    result = finish(home, command)
    survivor, session = int(result["aggregated"]), result["sessionId"]
    assert (result["status"], result["leftovers"]) == ("completed", 1) and session in result["text"]
    assert processes.alive(survivor) and home.listed(session)["leftovers"] == 1 and not queued(home)
    assert "remove" in home.process("clear", session)["error"]
    assert home.process("kill", session)["status"] == "completed"
    assert not processes.alive(survivor) and "leftovers" not in home.listed(session)


def test_a_survivor_can_go_on_printing(home):
    session = finish(home, f"({gate()}; echo later) & echo first")["sessionId"]
    release(home)
    logged(home, session, "later")
    assert home.process("poll", session)["output"] == "later\n"


def test_a_survivor_that_floods_does_not_hold_up_the_result(home):
    home.configure("[tools.exec]\nmaxLogBytes = 100000")
    assert finish(home, "yes & exit 4")["exitCode"] == 4


def test_a_command_does_not_match_itself(home):
    assert finish(home, f"while {need('pgrep')} -f job{home.mark}; do sleep 1; done")["exitCode"] == 0


@pytest.mark.parametrize("pty", [False, True])
def test_commands_inherit_no_signal_state_or_files(home, pty):
    def deafen():
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

    home.run("daemon", "start", preexec_fn=deafen)
    assert finish(home, "yes | head -1", pty=pty)["aggregated"] == "y\n"
    assert finish(home, "trap -p; ls /dev/fd/ | cat", pty=pty)["aggregated"].split() == ["0", "1", "2", "3"]
    assert finish(home, "kill -USR1 $$", pty=pty)["exitSignal"] == "SIGUSR1"


@pytest.fixture
def repository(home):
    script = "git init -q; for n in $(seq 20); do git commit -q --allow-empty -m change$n; done"
    need("git")
    subprocess.run(["sh", "-ec", script], cwd=home.work, env=home.env, check=True)


@pytest.mark.parametrize("pty", [False, True])
def test_git_log_uses_no_pager(home, repository, pty):
    home.env["PAGER"] = need("less")
    result = finish(home, "git config core.pager less; git log", pty=pty)
    assert result["exitCode"] == 0 and "change1\n" in result["aggregated"]


@pytest.mark.parametrize("name", ["PAGER", "GIT_PAGER"])
def test_env_can_ask_for_a_pager(home, repository, name):
    result = finish(home, "git log -1", pty=True, env={name: "sed s/^/paged:/"})
    assert result["aggregated"].startswith("paged:")


@pytest.mark.parametrize("inherited", [{}, {"EDITOR": "vim"}, {"GIT_EDITOR": "vim"}])
def test_an_editor_or_a_credential_prompt_fails_and_says_to_use_a_terminal(home, repository, inherited):
    home.env |= inherited
    ask = "printf 'protocol=https\\nhost=git.invalid\\n' | git credential fill"
    for command in ("git commit --allow-empty", "git rebase -i HEAD~2", ask, "read x </dev/tty"):
        result = finish(home, command)
        assert result["exitCode"] and "pty" in result["text"], result["text"]


def test_an_editor_that_needs_no_terminal_is_used(home, repository):
    amend = "git commit --amend --allow-empty"
    for command in (f"GIT_EDITOR=true {amend}", f"EDITOR=true {amend}", amend.replace("git", "git -c core.editor=:")):
        assert finish(home, command)["exitCode"] == 0, command


def test_a_terminal_started_from_a_command_without_one_has_its_editor(home, repository):
    home.env["EDITOR"] = "my-editor"
    result = finish(home, """bide tool exec '{"command": "git var GIT_EDITOR", "pty": true, "yieldMs": 99999}'""")
    assert "my-editor" in result["aggregated"]


def test_binary_output_is_valid_text_and_stays_whole_on_disk(home):
    (home.work / "binary").write_bytes(data := bytes(range(256)) * 400)
    session = home.start("cat binary")
    home.ended(session)
    text = home.process("poll", session)["aggregated"]
    assert text.encode() and "\0" not in text and "\x1b" not in text and raw_log(home, session) == data


@pytest.mark.parametrize("pty", [False, True])
def test_progress_leaves_its_last_frame(home, pty):
    assert finish(home, r"printf '\033[2K\r%s%%' {1..100}", pty=pty)["aggregated"] == "100%"
    redraw = r"printf 'a 0\nb 0\n'; for n in 1 2; do printf '\033[2A\033[31ma %s\033[m\nb %s\n' $n $n; done"
    assert finish(home, redraw, pty=pty)["aggregated"] == "a 2\nb 2\n"


@pytest.mark.parametrize("width", [250_000, 999_999])
def test_long_output_keeps_its_head_and_tail_and_counts_the_rest(home, width):
    result = finish(home, f"printf 'HEAD%0{width}d' 0; echo FATAL")
    assert result["truncated"] and home.listed(result["sessionId"]) and not queued(home)
    assert len(result["aggregated"]) <= 200_000 and len(result["text"]) <= 30_000
    for text in (result["aggregated"], result["text"]):
        head, notice, tail, *_ = text.splitlines()
        assert head.startswith("HEAD0") and tail.endswith("0FATAL")
        assert head.count("0") + int(notice.split()[1].replace(",", "")) + tail.count("0") == width


def test_output_too_long_for_the_text_can_still_be_read(home):
    result = finish(home, "seq 10000")
    assert result["aggregated"].split() == [str(n) for n in range(1, 10001)]
    assert result["sessionId"] in result["text"] and "\n5000\n" not in result["text"]
    assert home.process("log", result["sessionId"], offset=4999, limit=1)["output"] == "5000\n"


@pytest.mark.parametrize("prefix", ["BIDE", "OPENCLAW"])
def test_variables_of_the_caller_set_the_limits(home, prefix):
    home.process("list")  # the daemon starts without them
    home.env |= {f"{prefix}_BASH_MAX_OUTPUT_CHARS": "2000", f"{prefix}_BASH_PENDING_MAX_OUTPUT_CHARS": "1000"}
    home.env[f"{prefix}_BASH_YIELD_MS"] = "1"
    result = finish(home, "seq 5000")
    assert 1000 < len(result["aggregated"]) <= 2000 and len(result["text"]) <= 1000
    assert home.exec("sleep 9")["status"] == "running"
    home.configure("[tools.exec]\nmaxOutputChars = 100000")
    assert "truncated" not in finish(home, "seq 5000")


def test_without_the_process_tool_exec_is_synchronous(home):
    home.configure('[tools]\ndeny = ["process"]')
    result = home.exec("sleep 0.3; cat; echo done", background=True, yieldMs=10)
    assert (result["status"], result["aggregated"]) == ("completed", "done\n")
    assert "tools.deny" in home.process("list")["error"]
    assert "process" not in home.exec("seq 100000")["text"]
    tools = {tool["name"]: tool["parameters"]["properties"] for tool in home.client.request("tools")}
    assert "process" not in tools and "background" not in tools["exec"]


@pytest.mark.slow
def test_a_command_whose_caller_died_goes_to_the_background(home):
    caller = home.spawn("tool", "exec", f'{{"command": "echo $$ > pids; {gate()}; exit 5", "yieldMs": 120000}}')
    (pid,) = written_pids(home)
    caller.kill()
    release(home)
    gone(pid)
    assert "code 5" in home.wake()["text"]
