import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.model import call

EXAMPLES = Path(__file__).parents[2] / "examples"
LANGGRAPH = EXAMPLES.parent / ".cache" / "hosts" / "langgraph"


@pytest.mark.parametrize("example", ["provider_loop.py", "pydantic_agent.py"])
@pytest.mark.slow
def test_an_example_parks_and_goes_on_in_a_new_process(home, model, example):
    def run(*task):
        env = home.env | model.env("anthropic") | {"PYDANTIC_AI_NO_VERSION_CHECK": "1"}
        command = [sys.executable, EXAMPLES / example, "chat.json", *task]
        done = subprocess.run(command, env=env, cwd=home.work, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def park_then_deploy(request):
        session = re.search(r"as session (\w+)", request.last)[1]
        return [call("park", mode="for_process", sessionId=session), call("exec", command="touch deployed")]

    os.mkfifo(home.work / "gate")
    model.script(call("exec", command="cat gate", background=True), park_then_deploy, "All green.")
    assert "Parked" in run("run the tests")
    assert len(model.requests) == 2
    home.kill_daemon()
    (home.work / "gate").write_text("42 passed\n")
    assert "All green." in run()
    assert "42 passed" in model.requests[2].last
    assert not (home.work / "deployed").exists()
    assert home.client.request("status")["waitingWakes"] == {}


@pytest.mark.slow
def test_a_langgraph_node_that_is_run_again_starts_and_parks_once(home):
    def run(*command):
        env = home.env | {"PYTHONPATH": str(LANGGRAPH)}
        argv = [sys.executable, EXAMPLES / "langgraph_graph.py", "graph.db", *command]
        done = subprocess.run(argv, env=env, cwd=home.work, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    if not LANGGRAPH.exists():
        pytest.skip("needs LangGraph: run scripts/hosts")
    os.mkfifo(home.work / "gate")
    for count in (1, 2):  # a second run of the graph is new work, though its command is the same
        assert "Parked" in run("echo once >>starts; cat gate")
        home.kill_daemon()
        (home.work / "gate").write_text(f"run {count} passed\n")
        assert f"run {count} passed" in run()
        assert (home.work / "starts").read_text() == "once\n" * count
        assert len(home.json("parked")) == count
        assert home.client.request("status")["waitingWakes"] == {}
