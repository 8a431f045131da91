"""bide as people get it. The dependencies are lent from this environment, so that nothing is downloaded."""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from support import processes
from support.programs import need
from support.waiting import until

ROOT = Path(__file__).parents[2]
PARK = ["park", "for_cmd", "test -f done", "--deadline", "1m", "--then", "echo ready", "--wait"]


def run(*command, **options):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def env(home):
    """Has this environment's packages, but no way to its bide."""
    lent = home.root / "lent"
    lent.mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "bide" not in entry.name and entry.suffix != ".pth":
            (lent / entry.name).symlink_to(entry)
    # pip reads the last of these backwards: 0 switches isolation off.
    pip = {"PIP_NO_INDEX": "1", "PIP_NO_CACHE_DIR": "1", "PIP_NO_BUILD_ISOLATION": "0"}
    return home.env | pip | {"PATH": home.env["PATH"].partition(":")[2], "PYTHONPATH": str(lent)}


@pytest.fixture
def repository(home):
    """The working tree, committed, since pip and git clone see only commits."""
    git, folder = need("git"), home.root / "repository"
    for name in ("src", "scripts"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "constraints.txt", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    for words in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run(git, *words, cwd=folder, env=home.env)
    return folder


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
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(venv / "bin" / "python", "-m", "pip", "install", "--no-deps", wanted, env=env)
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
