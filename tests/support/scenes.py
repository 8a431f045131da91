"""Pieces that the agent's end-to-end tests share."""

import re
import subprocess

from support.model import call
from support.programs import need
from support.waiting import until

GATE = "until [ -e go ]; do sleep 0.05; done"


def park_on_last_session(request, **fields):
    session = re.search(r"session (\w{12})", request.last)[1]
    return call("park", mode="for_process", sessionId=session, **fields)


def conversation(home, state=None):
    """The newest conversation, once it is in this state."""

    def newest():
        views = home.client.request("conversation.list")
        return views and state in (None, views[0]["state"]) and views[0]

    return until(newest, f"a conversation that is {state}", timeout=120)


def pending_approval(home):
    person = home.new_client(actor="person")
    return until(lambda: person.request("approval.list"), "an approval", timeout=120)[0]


def repository(home):
    """Make the work folder a clone with one commit to push, and a deploy script. Returns the remote."""
    need("git")
    remote = home.root / "remote.git"
    (home.work / "deploy.sh").write_text('#!/bin/sh\necho "deployed with $DEPLOY_KEY" >> deploys\n')
    (home.work / "deploy.sh").chmod(0o755)
    script = 'git init -q --bare "$1"; git init -qb main; git add .; git commit -qm Start; git remote add origin "$1"'
    subprocess.run(["sh", "-ec", script, "sh", remote], cwd=home.work, env=home.env, check=True, capture_output=True)
    return remote
