import subprocess
from pathlib import Path

import pytest

from support.github import GitHub
from support.home import BIDE
from support.hosts import MODULES, installed
from support.programs import need


@pytest.mark.slow
def test_the_typescript_client_drives_every_action(home):
    installed("@modelcontextprotocol/sdk")
    command = [need("node"), Path(__file__).with_name("every_action.mjs"), MODULES, *BIDE, "mcp", "--block", "1"]
    with GitHub(home) as github:
        github.checkout(home.work)
        github.run(github.commit(home.work, push=True), "test", "failure")
        done = subprocess.run(command, env=home.env, cwd=home.work, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
