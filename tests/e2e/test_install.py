"""bide as people get it: from a wheel, a git URL or a clone."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import processes
from support.installing import install, lent_environment, run, working_tree
from support.waiting import until

PARK = ["park", "for_cmd", "test -f done", "--deadline", "1m", "--then", "echo ready", "--wait"]


@pytest.fixture
def env(home):
    return lent_environment(home)


@pytest.fixture
def repository(home):
    return working_tree(home)


def parks_until_done(home, bide, env):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([bide, *PARK], env=env, cwd=home.work, **pipes) as waiting:
        (home.work / "done").touch()
        output, errors = waiting.communicate()
    assert (waiting.returncode, output.splitlines()[-1:]) == (0, ["ready"]), errors


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_bide_survives_a_killed_daemon_and_parks(home, env, repository, source):
    venv, wanted = home.root / "venv", f"git+{repository.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", home.root / "dist", repository, env=home.env)
        (wanted,) = (home.root / "dist").glob("*.whl")
    install(home, env, wanted)
    shutil.rmtree(repository)

    def bide(*words):
        return run(venv / "bin" / "bide", *words, env=env, cwd=home.work)

    gate = "until test -f {}; do sleep 0.05; done".format
    command = f"echo before; {gate('down')}; echo during; touch said; read x; echo got $x; {gate('end')}; exit 7"
    started = json.loads(bide("exec", "--json", "--background", command))["details"]
    session = started["sessionId"]
    assert Path(json.loads(bide("daemon", "status", "--json"))["installation"]).is_relative_to(venv.resolve())
    home.kill_daemon()
    (home.work / "down").touch()
    until((home.work / "said").exists)
    bide("process", "write", session, "input")
    home.kill_daemon()
    (home.work / "end").touch()
    until(lambda: not processes.alive(started["pid"]))
    details = json.loads(bide("process", "poll", session, "--json"))["details"]
    assert (details["exitCode"], details["aggregated"]) == (7, "before\nduring\ngot input\n")
    parks_until_done(home, venv / "bin" / "bide", env)


def test_a_fresh_clone_sets_itself_up_and_parks_with_no_api_key(home, env, repository):
    clone = home.root / "a clone"
    run("git", "clone", repository, clone, env=home.env)
    parks_until_done(home, clone / "scripts" / "run", env | {"PYTHON": sys.executable})
    assert run("git", "status", "--porcelain", cwd=clone, env=home.env) == ""
