"""Fills a private bide with things for `bide status` and `bide top` to show."""

import bide
from support.waiting import until

SECTIONS = ("needsYou", "running", "waiting", "finished")


def _ask(home, op, **fields):
    """As a person, who sees every owner's."""
    with bide.Client(home=home.path, cwd=home.work, env=home.env, actor="person") as client:
        return client.request(op, **fields)


def overview(home):
    return _ask(home, "status.overview", limit=50)


def item(home, name):
    (found,) = _ask(home, "status.find", name=name)
    return found


def reaches(home, name, state):
    return until(lambda: (found := item(home, name))["state"] == state and found, f"{name} to be {state}")


def ask_approval(home, command="git push origin main", owner="ci"):
    """Its id. From then on the library's callers need approvals, so start everything else first."""
    home.configure('[policy]\naskFor = ["sdk"]')
    return home.new_client(owner).tool("exec", {"command": command})["details"]["approvals"][0]["id"]


def busy_day(home):
    """A command that runs, one that wants a password, one that failed, three parks and an approval. Their ids."""
    ids = {
        "build": home.start("echo compiling; sleep 1000", title="build", stdin=False),
        "login": home.start('read -sp "Password: " word; echo "got ${#word}"', title="login", pty=True),
        "lint": home.start("echo 2 errors; exit 3", title="lint"),
        "tea": home.park("delay", duration="1h", note="tea")["token"],
        "both": home.park("all", of=[{"mode": "delay", "duration": "2h"}, {"mode": "for_event", "name": "go"}])[
            "token"
        ],
        "bot": home.new_client("bot").tool("park", {"mode": "for_event", "name": "x"})["details"]["token"],
    }
    reaches(home, "login", "password")
    reaches(home, "lint", "exit 3")
    return ids | {"approval": ask_approval(home)}
