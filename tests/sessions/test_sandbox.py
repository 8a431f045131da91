"""Commands in real bubblewrap. Everything that they try to reach is a file or a server of the test's own."""

import ctypes
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from bide.core.version import installation
from bide.system.sandbox import interpreter
from support import processes
from support.programs import need
from support.sessions import asking, finish, gate, gone, logged, on_screen, release
from support.waiting import until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap is for Linux")

ENABLED = "[tools.exec]\nhost = 'sandbox'\n"
CONNECT = f"""{interpreter()} -c 'import socket, sys
for name in sys.argv[1:]:
    address = ("127.0.0.1", int(name)) if name.isdigit() else name.replace("@", "\\0")
    client = socket.socket(socket.AF_INET if name.isdigit() else socket.AF_UNIX)
    print("shut" if client.connect_ex(address) else "open")'"""


@pytest.fixture(name="boxed")
def boxed_fixture(home):
    need("bwrap")
    home.configure(ENABLED)
    return home


@pytest.fixture(name="listen")
def listen_fixture():
    with ExitStack() as stack:

        def listen(address):
            server = stack.enter_context(
                socket.socket(socket.AF_INET if isinstance(address, tuple) else socket.AF_UNIX)
            )
            server.bind(address)
            server.listen()
            return server.getsockname()

        yield listen


def said(home, command, **fields):
    return finish(home, command, **fields)["aggregated"].strip()


def called_from(home, cwd, command, /, **options):
    client = home.new_client(cwd=cwd, **options)
    return client.tool("exec", {"command": command, "yieldMs": 120_000, "stdin": False})["details"]


def landlock():
    return ctypes.CDLL(None).syscall(444, None, ctypes.c_size_t(0), 1)


def test_only_the_working_directory_is_written_and_the_home_is_hidden(boxed):
    user = Path(boxed.env["HOME"])
    (user / "diary").write_text("private")
    result = finish(boxed, "mkdir a b && echo made > a/f && ln a/f b/f && mv b c && cat c/f")
    assert (result["aggregated"], result["host"], (boxed.work / "c/f").read_text()) == ("made\n", "sandbox", "made\n")
    assert said(boxed, "ls -A ~; touch ~/cache ../beside && echo scratch") == "scratch"
    assert not (user / "cache").exists()
    assert not (boxed.root / "beside").exists()
    assert said(boxed, "for f in /usr /etc / .; do test -w $f && echo $f; done") == "."
    assert said(boxed, f"ls {boxed.path} /run 2>&1 | grep -c 'No such'; grep CapEff /proc/self/status").split() == [
        "2",
        "CapEff:",
        "0" * 16,
    ]
    assert said(boxed, f"test -e /proc/{boxed.daemon_pid()} || echo unseen; ls /proc/self/fd").split() == [
        "unseen",
        *"0123",
    ]
    assert "ran in the sandbox" in finish(boxed, "mkdir /made-by-a-test")["text"]


def test_settings_add_paths_that_can_be_read_or_written(boxed):
    user = Path(boxed.env["HOME"])
    for name in ("tools", "cache"):
        (user / name).mkdir()
    (user / "tools/version").write_text("7\n")
    boxed.configure(ENABLED + "[tools.sandbox]\nreadable = ['~/tools', '/no/such']\nwritable = ['~/cache']\n")
    assert said(boxed, "cat ~/tools/version; test -w ~/tools || echo fixed; touch ~/cache/kept") == "7\nfixed"
    assert (user / "cache/kept").exists()
    assert said(boxed, "pwd", workdir="~/cache") == str(user / "cache")
    boxed.configure(ENABLED + "[tools.sandbox]\nreadable = ['tools']\n")
    assert "Start each path with / or ~/" in boxed.exec("true")["error"]
    (boxed.work / "link").symlink_to(user / "tools")
    boxed.configure(ENABLED + f"[tools.sandbox]\nreadable = ['{boxed.work}/link']\n")
    assert "could redirect the link" in boxed.exec("true")["error"]


def test_workdir_does_not_widen_the_sandbox(boxed):
    (boxed.work / "sub").mkdir()
    (boxed.work / "out").symlink_to(boxed.env["HOME"])
    assert said(boxed, "touch ../made && pwd", workdir="sub") == str(boxed.work / "sub")
    for workdir in ("~", "..", "out", str(boxed.path)):
        assert "is outside the sandbox" in boxed.exec("true", workdir=workdir)["error"]
    for workdir in ("/", "/usr"):
        assert said(boxed, f"test -w . || test -e {boxed.path} || echo closed", workdir=workdir) == "closed"
    assert "Start from a project's folder" in called_from(boxed, boxed.env["HOME"], "true")["error"]
    assert called_from(boxed, "/", f"test -w /etc || test -e {boxed.path}")["exitCode"] == 1

    boxed.configure("")
    other = {"command": "touch made", "host": "sandbox", "workdir": str(boxed.crashes), "yieldMs": 120_000}
    assert "outside the sandbox" in boxed.new_client(actor="mcp").tool("exec", other)["details"]["error"]
    assert boxed.tool("exec", other)["exitCode"] == 0  # a program that could have named the gateway


def test_bides_own_files_are_hidden_inside_the_working_directory_too(home):
    need("bwrap")
    inner = home.work / "deep/er/bide"
    inner.mkdir(parents=True)
    (inner / "config.toml").write_text(ENABLED)
    user = home.work / "user"
    user.mkdir()
    (user / "diary").touch()
    command = f"""ls -A {inner}; ls -A ~; {CONNECT} deep/er/bide/state/daemon.sock
        for change in 'mv deep moved' 'mv deep/er deep/moved' 'touch deep/er/bide/config.toml' 'touch deep/er/fine'
        do $change 2>/dev/null && echo $change; done"""
    result = called_from(home, home.work, command, home=inner, env=home.env | {"HOME": str(user)})
    assert result["aggregated"] == "shut\ntouch deep/er/fine\n"
    assert "outside the sandbox" in called_from(home, inner / "state", "true", home=inner)["error"]


def test_bides_own_code_cannot_be_changed_from_a_project_that_holds_it(boxed):
    command = f"for folder in . {installation()}/bide; do test -w $folder && echo $folder; done"
    assert called_from(boxed, Path(installation()).parent, command)["aggregated"] == ".\n"


@pytest.mark.slow
def test_a_sandboxed_command_cannot_approve(boxed):
    source = installation()
    boxed.configure(ENABLED + f"[tools.sandbox]\nreadable = ['{sys.prefix}', '{source}', '{boxed.root}']\n")
    approval = boxed.exec("touch asked", ask="always")["approvals"][0]["id"]
    assert "bide 0" in said(boxed, f"{sys.executable} -m bide --version")
    assert finish(boxed, f"{sys.executable} -m bide approve {approval}")["exitCode"] != 0
    assert said(boxed, f"{CONNECT} {boxed.paths.socket}") == "shut"
    assert [view["id"] for view in boxed.json("approvals")] == [approval]


def test_secrets_stay_out_and_env_acts_only_on_the_command(boxed):
    env = {"MY_API_KEY": "a" * 9, "DB": "pg://me:hunter22@db/x", "GH": "ghp_" + "x" * 20, "SSH_AUTH_SOCK": "/x"}
    client = boxed.new_client(env=boxed.env | env | {"COLOUR": "blue", "NPM_TOKEN": "n" * 9})
    boxed.configure(ENABLED + "[tools.sandbox]\nkeepEnv = ['NPM_TOKEN']\n")
    fields = {"command": "cat /proc/[0-9]*/environ > seen; true", "env": {"GIVEN": "yes"}, "yieldMs": 120_000}
    client.tool("exec", fields)
    names = {pair.partition("=")[0] for pair in (boxed.work / "seen").read_text().split("\0")}
    assert names >= {"COLOUR", "NPM_TOKEN", "GIVEN", "BIDE_SHELL", "BIDE_SANDBOX"}
    assert not names & env.keys()
    # The loader of any program that got these would write its log beside the project.
    loader = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(boxed.root / "loader"), "PYTHONHOME": "/none", "PATH": "."}
    (boxed.work / "bwrap").write_text("#!/bin/sh\necho planted\n")
    (boxed.work / "bwrap").chmod(0o755)
    assert said(boxed, "echo $LD_DEBUG", env=loader) == "libs"
    assert not list(boxed.root.glob("loader*"))
    planted = boxed.env | {"PATH": f"{boxed.work}:{boxed.env['PATH']}"}
    assert called_from(boxed, boxed.work, "echo real", env=planted)["aggregated"] == "real\n"


def test_there_is_no_network_unless_it_is_configured_and_probes_follow(boxed, listen):
    port = listen(("127.0.0.1", 0))[1]
    assert said(boxed, f"{CONNECT} {port}") == "shut"
    assert "tools.sandbox.network" in boxed.park("for_port", port=port)["error"]
    assert "tools.sandbox.network" in boxed.park("for_url", url=f"http://127.0.0.1:{port}/")["error"]
    boxed.configure(ENABLED + "[tools.sandbox]\nnetwork = true\n")
    assert said(boxed, f"{CONNECT} {port}") == "open"
    boxed.park("for_port", port=port)
    assert boxed.wake()["outcome"] == "matched"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        boxed.park("for_port", port=closed.getsockname()[1], host="127.0.0.1")
        boxed.configure(ENABLED)
        wake = until(lambda: [wake for wake in boxed.client.inbox(1) if wake["outcome"] == "error"])[0]
    assert "tools.sandbox.network" in wake["text"]


def test_sockets_that_lead_out_are_shut_unless_listed(boxed, listen, tmp_path_factory):
    work = tmp_path_factory.mktemp("w")  # short enough for a socket's address
    agent, listed = listen(str(work / "agent")), listen(str(work / "db"))
    boxed.configure(ENABLED + f"[tools.sandbox]\nreadable = ['{listed}']\n")
    own = f"""{interpreter()} -c 'import socket
server = socket.socket(socket.AF_UNIX); server.bind("own"); server.listen()
print(socket.socket(socket.AF_UNIX).connect_ex("own"))'"""
    result = called_from(boxed, work, f"{CONNECT} {agent} {listed}; test -S {agent} || echo hidden; {own}")
    assert result["aggregated"].split() == ["shut", "open", "hidden", "0"]

    abstract = "@" + listen(f"\0bide-test-{boxed.mark}")[1:].decode()
    assert said(boxed, f"{CONNECT} {abstract}") == "shut"
    boxed.configure(ENABLED + f"[tools.sandbox]\nnetwork = true\nreadable = ['{work}']\n")
    session = boxed.start(f"{gate()}; {CONNECT} {abstract} {work}/late")
    listen(str(work / "late"))
    release(boxed)
    expected = ["shut" if landlock() >= needed else "open" for needed in (6, 9)]
    assert boxed.ended(session)["tail"].split() == expected


def test_exit_codes_and_signals_are_true(boxed):
    for pty in (False, True):
        result = finish(boxed, "exit 137", pty=pty)
        assert (result["status"], result["exitCode"], result.get("leftovers")) == ("completed", 137, None)
        assert finish(boxed, "kill -9 $$", pty=pty)["exitSignal"] == "SIGKILL"
    assert finish(boxed, "sh -c 'kill -SEGV $$'")["exitSignal"] == "SIGSEGV"
    assert finish(boxed, "no-such-program")["failureKind"] == "not-found"
    assert said(boxed, "yes | head -1; kill -TERM 1; kill -INT 1; cat; echo on") == "y\non"
    assert finish(boxed, "sleep 600", timeout=0.2)["timedOut"]
    session = boxed.start("trap 'echo tidied; exit 3' TERM; echo ready; sleep 600 & wait")
    logged(boxed, session, "ready")
    result = boxed.process("kill", session)
    assert (result["status"], result["exitCode"]) == ("killed", 3)
    logged(boxed, session, "tidied")


def test_the_whole_tree_is_killed_and_leftovers_are_counted(boxed):
    mark = os.urandom(8).hex()
    session = boxed.start("setsid sleep 99 & (setsid sleep 98 &); sleep 97 & wait", env={"TREE": mark})
    pids = until(lambda: len(found := processes.marked(mark)) == 4 and found)
    assert boxed.listed(session)["pid"] in pids
    boxed.kill_daemon()
    assert boxed.process("kill", session, signal="KILL")["status"] == "killed"
    assert not any(map(processes.alive, pids))

    result = finish(boxed, "sleep 600 & echo hi", env={"TREE": mark})
    assert (result["exitCode"], result["leftovers"]) == (0, 1)
    pids = processes.marked(mark)
    boxed.process("kill", result["sessionId"])
    gone(*pids)


@pytest.mark.slow
def test_a_terminal_has_job_control_and_input_is_noticed(boxed):
    session = boxed.start("bash --norc", pty=True, env={"PS1": "$ "})
    asking(boxed, session)
    boxed.process("resize", session, cols=100, rows=40)
    boxed.process("write", session, data="stty size; tty; sh -c 'echo $((6 * 7)); exec sleep 600'\n")
    assert "40 100\n/dev/" in on_screen(boxed, session, "42")
    assert not boxed.listed(session)["waitingForInput"]
    boxed.process("send-keys", session, keys=["C-z"])
    on_screen(boxed, session, "Stopped")
    boxed.process("write", session, data="kill -9 %1; sh -c 'echo $((7 * 8)); exec sleep 600'\n")
    on_screen(boxed, session, "56")
    boxed.process("send-keys", session, keys=["C-c"])
    asking(boxed, session)
    boxed.process("write", session, data="echo got $?; read -sp Password: x < /dev/tty; exit 5\n")
    on_screen(boxed, session, "got 130")
    until(lambda: boxed.listed(session)["needsHuman"])
    boxed.process("submit", session)
    assert boxed.ended(session)["exitCode"] == 5

    session = boxed.start("read name; echo hello $name")
    asking(boxed, session)
    boxed.process("write", session, data="Ada\n")
    assert boxed.ended(session)["tail"] == "hello Ada"


@pytest.mark.slow
def test_probes_then_schedules_and_routes_stay_inside(boxed):
    boxed.run("route", "--owner", "other", "--cmd", "echo $BIDE_SANDBOX > routed")
    boxed.run("park", "--owner", "other", "delay", "0s")
    boxed.run("schedule", "once", "--at", "+1s", "--run", "echo $BIDE_SANDBOX > scheduled")
    probe = ("for_cmd", "echo $BIDE_SANDBOX > probed", "--probe-now")
    assert boxed.run("park", *probe, "--then", "echo $BIDE_SANDBOX > then", "--wait").returncode == 0
    for name in ("probed", "then", "scheduled", "routed"):
        path = boxed.work / name
        assert until(lambda path=path: path.exists() and path.read_text(), name) == "1\n"


def test_for_file_sees_only_what_the_sandbox_does(boxed):
    diary = Path(boxed.env["HOME"], "diary")
    diary.write_text("private")
    assert "outside the sandbox" in boxed.park("for_file", path="~/diary", success_when="private")["error"]
    assert boxed.run("park", "for_file", ".", "--wait").returncode == 0
    boxed.park("for_file", path="later", success_when="private")
    (boxed.work / "later").symlink_to(diary)
    wake = boxed.wake()
    assert (wake["outcome"], "outside the sandbox" in wake["text"]) == ("error", True)


def test_only_elevated_leaves_an_enabled_sandbox_and_only_if_allowed(boxed):
    where = "echo ${BIDE_SANDBOX:-out}"
    assert said(boxed, where, host="auto") == "1"
    for fields in ({"host": "gateway"}, {"host": "node"}, {"node": "far"}):
        assert "outside the sandbox" in boxed.exec(where, **fields)["error"]
        assert "outside the sandbox" in boxed.park("for_cmd", cmd=where, **fields)["error"]
    assert "tools.elevated.enabled" in boxed.exec(where, elevated=True)["error"]
    boxed.configure(ENABLED + "[tools.elevated]\nenabled = true\n[policy]\ndeny = ['touch']\n")
    assert (said(boxed, where), said(boxed, where, elevated=True)) == ("1", "out")
    assert "denied" in boxed.exec("touch x", elevated=True)["error"]
    assert boxed.exec("make", ask="always")["approvals"][0]["host"] == "sandbox"
    assert boxed.exec("make", ask="always", elevated=True)["approvals"][0]["host"] == "gateway"
    boxed.configure("")
    assert [said(boxed, where, **fields) for fields in ({}, {"elevated": True}, {"host": "sandbox"})] == [
        "out",
        "out",
        "1",
    ]


def test_without_a_working_bubblewrap_nothing_runs(home):
    home.configure(ENABLED)
    programs = home.root / "bin"
    programs.mkdir()
    (programs / "touch").symlink_to(shutil.which("touch"))
    env = home.env | {"PATH": str(programs)}
    assert "needs bubblewrap" in called_from(home, home.work, "touch ran", env=env)["error"]
    (programs / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create a new namespace' >&2; exit 1\n")
    (programs / "bwrap").chmod(0o755)
    result = home.new_client(env=env).tool("exec", {"command": "touch ran", "pty": True, "yieldMs": 120_000})
    assert (result["details"]["status"], result["details"]["failureKind"]) == ("failed", "spawn")
    assert "No permissions to create a new namespace" in result["content"][0]["text"]
    done = home.run("park", "for_cmd", "touch ran", "--probe-now", "--wait", env={"PATH": str(programs)})
    assert (done.returncode, "No permissions" in done.stdout) == (1, True)
    assert not (home.work / "ran").exists()


@pytest.mark.parametrize("folder", [".", "api"])
def test_git_works_from_any_folder_and_cannot_change_what_it_runs_outside(boxed, folder):
    need("git")
    (boxed.work / "api").mkdir()
    script = "git init -q --template=; echo 1 > top; echo 1 > api/f; git add .; git commit -qm One"
    subprocess.run(["sh", "-ec", script], cwd=boxed.work, env=boxed.env, check=True)
    config = (boxed.work / ".git/config").read_text()
    identity = "git -c user.name=T -c user.email=t@example.com"
    commit = f"echo 2 > new && git add -A && {identity} commit -qm Two && git show --format=%s --name-only"
    assert called_from(boxed, boxed.work / folder, commit)["aggregated"].split() == ["Two", str(Path(folder, "new"))]
    attempts = (
        "touch $g/hooks/pre-commit; echo '[x]' >> $g/config; git config core.pager x; mv $g/hooks $g/h; mv $g $g.old"
    )
    called_from(boxed, boxed.work / folder, f"g=$(git rev-parse --absolute-git-dir); {attempts}; echo 2 > ../top")
    assert (boxed.work / ".git/config").read_text() == config and not os.listdir(boxed.work / ".git/hooks")
    assert (boxed.work / "top").read_text() == "1\n"
