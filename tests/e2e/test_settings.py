"""Settings take effect through the real daemon, from the file and from each caller's own variables."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from support.model import ScriptedModel
from support.waiting import until


@pytest.fixture(params=["file", "BIDE_", "OPENCLAW_"])
def setting(home, request):
    """Sets a key, after the daemon has started, in one of the three ways."""
    home.process("list")

    def put(key, variable, value):
        if request.param == "file":
            home.configure(f"\ufeff[tools.exec]\r\n{key} = {value}\r\n")
            home.env[f"BIDE_{variable}"] = "not read"
        else:
            home.env[request.param + variable] = str(value)

    return put


def test_the_keys_that_have_variables(home, setting):
    setting("maxOutputChars", "BASH_MAX_OUTPUT_CHARS", 2000)
    result = home.exec("seq 5000", yieldMs=120000)
    assert result["truncated"] and len(result["aggregated"]) < 2500

    setting("pendingMaxOutputChars", "BASH_PENDING_MAX_OUTPUT_CHARS", 500)
    home.env.pop("BIDE_BASH_MAX_OUTPUT_CHARS", None)
    result = home.exec("seq 400", yieldMs=120000)
    assert len(result["text"]) < 1000 < len(result["aggregated"])

    home.env.pop("BIDE_BASH_PENDING_MAX_OUTPUT_CHARS", None)
    setting("cleanupMs", "BASH_JOB_TTL_MS", 7_200_000)
    session = home.start("true")
    home.ended(session)
    before = time.time()
    home.process("poll", session)
    with closing(sqlite3.connect(home.paths.database)) as store:
        ((expires,),) = store.execute("SELECT expires_at FROM sessions WHERE id = ?", [session])
    assert before + 7200 <= expires <= time.time() + 7200

    home.env.pop("BIDE_BASH_JOB_TTL_MS", None)
    setting("backgroundMs", "BASH_YIELD_MS", 10)
    assert home.exec("sleep 8")["status"] == "running"


def test_the_keys_that_only_the_file_sets(home):
    home.configure("tools.exec = {timeoutSeconds = 0.1}")
    assert home.exec("sleep 1000", yieldMs=120000)["timedOut"]
    home.configure('tools.exec.shell = "sh"')
    assert Path(home.exec("echo $0")["aggregated"].strip()).name == "sh"
    home.configure("tools.exec.maxLogBytes = 100_000")
    assert "maxLogBytes" in home.exec("seq 500000", yieldMs=120000)["aggregated"]
    home.configure("tools.exec.notifyOnExit = false")
    home.ended(home.start("exit 1"))
    home.configure("tools.exec.notifyOnExitEmptySuccess = true")
    session = home.start("true")
    assert home.wake()["sessionId"] == session
    home.configure("tools.exec.maxTotalLogBytes = 1")
    session = home.start("seq 1000000")
    until(lambda: "maxTotalLogBytes" in home.process("log", session, grep="^0")["text"])
    home.configure('tools.deny = ["process"]\npolicy.deny = ["touch"]')
    assert "tools.deny" in home.process("list")["error"]
    assert "touch" in home.exec("touch x")["error"]


def test_the_policy_and_host_keys(home):
    home.configure('[policy]\naskFor = ["sdk"]\nallow = ["touch"]\nask = ["touch asked"]')
    assert home.exec("touch allowed", yieldMs=120000)["status"] == "completed"
    assert home.exec("touch asked")["status"] == "approval-pending"
    home.configure('policy.askFor = ["skd"]')
    assert '"sdk"' in home.exec("touch asked")["error"]
    home.configure('policy.urls.deny = ["http://127.0.0.1:*"]')
    with ScriptedModel() as server:
        assert home.park("for_url", url=server.url)["status"] == "failed"
    home.configure('tools.exec.host = "node"')
    assert "node" in home.exec("true")["error"]


def test_the_agents_keys(home, model):
    home.configure(f'[agent]\nmodel = "{home.env.pop("BIDE_MODEL")}"\nmaxTurns = 7')
    model.script("Hello from the file's model.")
    assert "file's model" in home.run("agent", "-p", "Hello?").stdout
    assert [view["maxTurns"] for view in home.json("agent", "--list")] == [7]


def test_a_misspelt_key_is_named_with_its_line_until_it_is_mended(home):
    home.configure("\ufeff# mine\r\n[tools.exec]\r\nbackgrondMs = 5\r\n")
    done = home.run("exec", "true")
    assert done.returncode == 2
    assert all(part in done.stderr for part in ("config.toml, line 3", '"backgrondMs"', '"backgroundMs"'))
    home.configure("")
    assert home.run("exec", "true").returncode == 0
