"""Installs bide as people get it. The dependencies are lent from this environment, so that nothing is downloaded."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from support.programs import need

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def lent_environment(home):
    """Has this environment's packages, but no way to its bide."""
    lent = home.root / "lent"
    lent.mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "bide" not in entry.name and entry.suffix != ".pth":
            (lent / entry.name).symlink_to(entry)
    # pip reads the last of these backwards: 0 switches isolation off.
    pip = {"PIP_NO_INDEX": "1", "PIP_NO_CACHE_DIR": "1", "PIP_NO_BUILD_ISOLATION": "0"}
    return home.env | pip | {"PATH": home.env["PATH"].partition(":")[2], "PYTHONPATH": str(lent)}


def working_tree(home):
    """The working tree, committed, since pip and git clone see only commits."""
    git, folder = need("git"), home.root / "repository"
    for name in ("src", "scripts"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "hatch_build.py", "constraints.txt", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    for words in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run(git, *words, cwd=folder, env=home.env)
    return folder


def released(home, commit):
    """An archive of an earlier commit, which pip can install."""
    archive = home.root / f"{commit}.tar.gz"
    command = [need("git"), "archive", "--prefix=bide/", f"--output={archive}", commit]
    if subprocess.run(command, cwd=ROOT, capture_output=True).returncode:
        pytest.skip(f"needs a clone that has commit {commit}")
    return archive


def install(home, env, wanted):
    """Into this home's own virtual environment, over whatever is there. Returns the folder of its programs."""
    venv = home.root / "venv"
    if not venv.exists():
        run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(venv / "bin" / "python", "-m", "pip", "install", "--no-deps", "--force-reinstall", wanted, env=env)
    return venv / "bin"
