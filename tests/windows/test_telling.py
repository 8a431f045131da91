"""How the person and other agents hear: notifications, `bide top`, CI, and a host's hooks and reopening."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from bide.core.errors import BideError
from bide.system import powershell, programs
from support.installing import run
from support.mcp_client import McpClient
from support.powershell import console, written
from support.sessions import finish
from support.waiting import until
from support.web import Reply

# The part of it that calls the program.
NPM_SHIM = r"""
IF EXIST "%dp0%\node.exe" (
  SET "_prog=%dp0%\node.exe"
) ELSE (
  SET "_prog=node"
)
endLocal & goto #_undefined_# 2>NUL || title %COMSPEC% & "%_prog%" -S "%dp0%\host.js" %*
"""


def test_an_ending_is_sent_to_the_persons_address(home, web):
    web.serve("/hook", Reply())
    home.json("notify", "add", f"json://127.0.0.1:{web.port}/hook")
    assert home.run("exec", "--notify", "'Zoë broke it'; exit 3").returncode == 3
    sent = json.loads(until(lambda: web.seen, "the notification", 120)[0].body)
    assert "code 3" in sent["title"] and "Zoë broke it" in sent["message"]


def test_top_shows_a_command_and_kills_it(home):
    session = home.start("'compi' + 'ling'; Start-Sleep 999", title="build")
    with console(home, "top") as answer:
        answer("compiling", "k")
        answer("y kill", "y")
        answer("Killed", "q")
    assert home.listed(session)["status"] == "killed"


def test_a_failed_check_wakes_a_park_on_ci(home, web):
    commit = "a" * 40
    home.client = home.new_client(env=home.env | {"GITHUB_API_URL": web.origin, "GH_TOKEN": "a-token"})
    status = {"context": "coverage", "state": "failure", "description": "fell to 12%", "target_url": None}
    for name, body in {
        "status": {"statuses": [status], "state": "failure", "sha": commit, "total_count": 1},
        "check-runs": {"check_runs": [], "total_count": 0},
        "check-suites": {"check_suites": [], "total_count": 0},
    }.items():
        web.serve(f"/repos/acme/app/commits/{commit}/{name}", Reply(body=json.dumps(body)))
    assert "job" in home.park("for_ci", repo="acme/app", ref=commit)
    wake = home.wake()
    assert wake["outcome"] == "failed" and "fell to 12%" in wake["text"], wake


def test_a_hook_finds_its_host_behind_a_shell_and_a_virtual_environments_launcher(home):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "--system-site-packages", home.work], check=True)
    source = "from bide.system.starter import starter_pid; print(starter_pid())"
    line = powershell.join([str(home.work / "Scripts" / "python.exe"), "-c", source])
    env = dict(home.env)
    argv = powershell.invocation(powershell.find(None, env), line, env)
    assert int(run(*argv, env=env, creationflags=subprocess.CREATE_NO_WINDOW)) == os.getpid()


def test_a_wakes_text_reaches_a_host_from_npm_whole_and_none_of_it_runs(home):
    (folder := home.root / "npm (x86)").mkdir()
    shutil.copy(sys._base_executable, folder / "node.exe")  # which stands in for node
    (folder / "host.js").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    (folder / "host.cmd").write_text(NPM_SHIM)
    words = ["--message", 'Zoë said "a b" & echo > ran & "\n%PATH% $x \\"; ends\\', ""]
    command, variables = programs.calling("host", words, {"PATH": str(folder)})
    result = finish(home, command, env=variables | {"PYTHONHOME": sys.base_prefix})
    assert json.loads(result["aggregated"]) == words and not (home.work / "ran").exists()
    (folder / "host.cmd").write_text("@other %*\n")
    with pytest.raises(BideError, match="is a batch file"):
        programs.calling("host", words, {"PATH": str(folder)})


def test_a_host_is_never_found_in_the_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "host.cmd").touch()
    assert not programs.find("host", {"PATH": ";."})
    assert programs.find("host", {"PATH": f'"{tmp_path}"'}) == programs.find(r".\host") == str(tmp_path / "host.cmd")


def test_a_closed_conversation_is_reopened_with_its_wake(home):
    (folder := home.root / "Program Files").mkdir()
    (folder / "host.py").write_text("import sys; print(sys.argv[1:], ascii(sys.stdin.read()), file=open('runs', 'a'))")
    (program := folder / "host.cmd").write_text('@python -S "%~dp0host.py" %*\n')
    with subprocess.Popen([sys.executable, "-Sc", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE) as host:
        env = {"CLAUDE_PID": str(host.pid), "CLAUDE_CODE_ENTRYPOINT": "cli"}
        server = McpClient(home, "--host", "claude-code", "--block", "0", "--program", program, "--reopen", env=env)
        event = {"hook_event_name": "PreToolUse", "session_id": "a", "tool_input": {"mode": "for_event", "name": "go"}}
        hook = home.run("mcp", "--hook", "claude-code", env=env, input=json.dumps(event))
        parked = server.call("park", **json.loads(hook.stdout)["hookSpecificOutput"]["updatedInput"])
        assert "End your turn" in parked["text"]
        server.close()
    home.json("signal", "go", "for Zoë")
    ran = written(home, "runs")
    assert ran.startswith("['--print', '--resume', 'a'") and "for Zo\\xeb" in ran
