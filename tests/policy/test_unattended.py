import pytest

from support.model import call
from support.waiting import until

pytestmark = pytest.mark.slow


@pytest.fixture(name="shown")
def shown_fixture(home):
    """The file that gets the desktop's latest notification."""
    (folder := home.root / "bin").mkdir()
    (folder / "notify-send").write_text(f'#!/bin/sh\necho "$@" >{folder}/draft; mv {folder}/draft {folder}/shown\n')
    (folder / "notify-send").chmod(0o700)
    home.env["PATH"] = f"{folder}:{home.env['PATH']}"
    return folder / "shown"


def test_notify_shows_on_the_desktop_with_no_address(home, shown):
    home.run("run", "--notify", "echo all'' built")
    until(shown.exists, "the notification")
    assert "all built" in shown.read_text()


def test_a_headless_agents_approval_notifies_and_is_answered_from_another_terminal(home, model, shown):
    model.script(call("park", mode="for_event", name="now"), call("exec", command="touch ran"), "Done.")
    home.run("agent", "-p", "deploy", "--detach")
    home.run("signal", "now")
    until(shown.exists, "the notification")
    assert "approv" in shown.read_text() and not (home.work / "ran").exists()
    (approval,) = home.json("approvals")
    inside = home.run("exec", f"bide approve {approval['id']}")
    assert inside.returncode == 2 and "cannot approve" in inside.stdout + inside.stderr
    home.run("approve", approval["id"])
    until((home.work / "ran").exists, "the command")
