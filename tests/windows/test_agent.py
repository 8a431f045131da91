"""The main job, from an installed wheel; the file tools; the prompt; and the MCP server."""

import json
import subprocess
import sys
import sysconfig

from support.installing import ROOT, run
from support.model import call
from support.powershell import GATE, console
from support.scenes import conversation, park_on_last_session
from support.sessions import release
from support.waiting import until


def install_wheel(home):
    """Into a virtual environment that borrows the dependencies. Returns its bide.exe."""
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", home.root / "dist", cwd=ROOT)
    run(sys.executable, "-m", "venv", "--without-pip", venv := home.root / "a venv")
    (wheel,) = (home.root / "dist").iterdir()
    run(sys.executable, "-m", "pip", "--python", venv, "install", "--no-index", "--no-deps", "--no-compile", wheel)
    (venv / "Lib" / "site-packages" / "lent.pth").write_text(sysconfig.get_path("purelib"))
    return venv / "Scripts" / "bide.exe"


def test_an_installed_agent_builds_parks_loses_its_daemon_and_carries_on_once(home, model):
    program = install_wheel(home)
    build = call("exec", command=f"{GATE}; 'build passed'", background=True)
    model.script(
        build, park_on_last_session, call("exec", command="Add-Content deploys once", yieldMs=120_000), "Done."
    )
    run(program, "agent", "-p", "build, then deploy", "--yes", "--detach", cwd=home.work, env=home.env)
    assert "a venv" in home.client.request("status")["installation"]
    until(home.watchers, "the watcher")
    home.kill_daemon(watched=True)
    release(home)
    until(lambda: len(model.requests) == 4, "the agent to go on, with no client", 240)
    conversation(home, "idle")
    assert "build passed" in model.requests[2].last and len(model.requests) == 4
    assert (home.work / "deploys").read_text() == "once\n"


def test_the_file_tools_and_rules_hold_for_any_spelling_of_a_path(home, model):
    home.configure("[policy.paths]\ndeny = ['secrets\\*.txt']")
    (home.work / ".bide.toml").write_text("[policy]\ndeny = ['git push']")
    (home.work / "Secrets").mkdir()
    (home.work / "Secrets" / "key.txt").write_text("hidden-value")
    (home.work / "app.py").write_bytes(b"a = 1\r\nb = 2\r\n")
    spellings = ["secrets/key.txt", r"SECRETS\KEY.TXT", str(home.work / "Secrets" / "key.txt").upper()]
    spellings += [r"secrets\key.txt.", r"secrets\key.txt::$DATA", rf"\\?\{home.work}\secrets\key.txt", "NUL"]
    model.script(
        [call("read", path=path) for path in spellings],
        call("search", pattern="hidden|b = "),
        call("exec", command="GIT.EXE push"),
        call("patch", path="APP.py", old="b = 2", new="b = 3"),
        call("write", path=r"new\ü.txt", content="é\n"),
        "Done.",
    )
    done = home.run("agent", "-p", "edit", "--yes", timeout=240)
    assert done.returncode == 0, done.stderr
    assert "hidden-value" not in model.requests[-1].text
    assert "b = 2" in model.requests[2].last and 'denied by the policy rule "git push"' in model.requests[3].last
    assert (home.work / "app.py").read_bytes() == b"a = 1\r\nb = 3\r\n"
    assert sorted(path.name for path in home.work.iterdir()) == [".bide.toml", "Secrets", "app.py", "new"]
    assert (home.work / "new" / "ü.txt").read_bytes() == "é\n".encode()


def test_a_command_that_names_a_guarded_file_is_asked_about(world, home):
    home.configure("[policy.paths]\ndeny = ['.env']")
    (folder := home.work / "api").mkdir()
    (folder / ".env").touch()
    (folder / "notes").touch()
    lines = [r"gc api\notes", r"gc .\API\.ENV", f"gc '{folder / '.env'}'", "SL -Path api; gc .env"]
    assert [world.request("policy.check", command=line)["decision"] for line in lines] == ["allow", *["ask"] * 3]


def test_the_prompt_asks_runs_and_answers_in_a_console(home, model):
    model.script(call("exec", command="Set-Content made it", yieldMs=120_000), "All finished.")
    with console(home) as answer:
        answer("bide>", "make it\n")
        answer("[n]o", "y\n")
        answer("All finished.", "/exit\n")
    assert (home.work / "made").read_text() == "it\n"


def test_the_server_that_setup_registers_runs_a_command(home):
    home.json("setup", "cursor", "--yes")
    entry = json.loads((home.root / "user" / ".cursor" / "mcp.json").read_text())["mcpServers"]["bide"]
    argv = [entry["command"], *(word.replace("${workspaceFolder}", str(home.work)) for word in entry["args"])]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=home.env, cwd=home.work) as server:

        def send(method, **message):
            server.stdin.write(json.dumps({"jsonrpc": "2.0", "method": method, **message}).encode() + b"\n")
            server.stdin.flush()
            while "id" in message and (reply := json.loads(server.stdout.readline())).get("id") != message["id"]:
                pass
            return reply["result"] if "id" in message else None

        client = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        send("initialize", id=1, params=client)
        send("notifications/initialized")
        assert "PowerShell" in json.dumps(send("tools/list", id=2))
        command = {"name": "exec", "arguments": {"command": "Write-Output 'é ok'", "yieldMs": 120_000}}
        assert "é ok" in send("tools/call", id=3, params=command)["content"][0]["text"]
    assert server.returncode == 0
