import re

import pytest

from bide.core.width import text_width
from support.board import SECTIONS, busy_day, item, overview, reaches
from support.model import call
from support.waiting import until


def test_one_command_shows_everything_of_every_owner_with_the_command_that_acts_on_it(home):
    ids = busy_day(home)
    shown, short = home.json("status"), {name: whole[:8] for name, whole in ids.items()}
    found = {section: {one["id"] for one in shown[section]} for section in SECTIONS}
    assert found == {
        "needsYou": {ids["login"], ids["approval"]},
        "running": {ids["build"]},
        "waiting": {ids["tea"], ids["both"], ids["bot"]},
        "finished": {ids["lint"]},
    }
    assert all(one.keys() >= {"id", "kind", "owner", "title", "detail"} for name in SECTIONS for one in shown[name])
    text = home.run("ls").stdout
    order = ["Needs you", f"bide attach {short['login']}", f"bide approve {short['approval']}", "Running"]
    order += [f"bide logs {short['build']} -f", "Waiting", f"bide kill {short['tea']}", "Finished", "exit 3"]
    assert re.search(".*".join(order), text, re.DOTALL), text
    assert max(map(len, text.splitlines())) < 80
    assert home.run("status", "--line").stdout == "2 need you, 1 running, 3 waiting\n"
    assert home.run("status", "-q", "--owner", "bot").stdout == ids["bot"] + "\n"
    assert home.json("status", "lint")["detail"].startswith("exited with code 3")


def test_the_line_for_a_status_bar_never_starts_the_daemon(home):
    assert home.run("status", "--line").stdout == "not running\n"
    assert not home.path.exists()
    assert "bide run CMD" in home.run("status").stdout
    assert home.run("status", "--line").stdout == "idle\n"
    home.run("daemon", "stop")
    assert home.json("status", "--line") == {"running": False}
    assert home.daemon_pid() is None


def test_long_wide_and_hostile_text_stays_inside_80_columns_as_text(home):
    title = "\x1b[2J\x1b]0;x\x07 長い題名 🚀\n" * 12
    home.start("sleep 1000", title=title, stdin=False)
    home.new_client("an-owner-" * 8).tool("park", {"mode": "for_event", "name": "n" * 100, "note": title})
    home.run("park", "1h", "--then", "echo " + "長" * 200)
    for command in ("status", "parked", "jobs", "kill"):
        done = home.run(command)
        text = done.stdout + done.stderr
        assert "長" in text and not re.search("[\x1b\x07]", text)
        assert max(map(text_width, text.splitlines())) < 80, text


def test_secrets_in_a_command_are_masked(home):
    home.start("API_TOKEN=hunter2hunter2 sleep 1000", stdin=False)
    home.run("park", "1h", "--then", "API_TOKEN=hunter2hunter2 ./deploy")
    text = home.run("status", "--json").stdout
    assert text.count("API_TOKEN=") >= 2 and "hunter2" not in text


def test_many_rows_are_counted_and_not_listed(home):
    tokens = [home.park("delay", duration=f"{hours}h")["token"] for hours in range(1, 61)]
    for token in tokens[40:]:
        home.park("cancel", token=token)
    text = home.run("status").stdout
    assert "… and 30 more" in text and "… and 15 more" in text and text.count("\n") < 40
    assert tokens[0][:8] in text.splitlines()[1], "what ends first comes first"
    assert home.json("status", "-n", "2")["counts"] == {"needsYou": 0, "running": 0, "waiting": 40, "finished": 20}
    assert "more" not in home.run("status", "--all").stdout


@pytest.mark.slow
def test_an_old_park_that_ends_soon_is_not_crowded_out_by_newer_ones(home):
    soon = home.park("delay", duration="1h")["token"]
    for _ in range(120):
        home.park("delay", duration="2d")
    assert overview(home)["waiting"][0]["id"] == soon


def test_a_wake_that_cannot_be_delivered_needs_the_person(home):
    home.run("route", "--owner", "ci", "--cmd", "echo no way >&2; exit 1")
    home.new_client("ci").tool("park", {"mode": "delay", "duration": 0})
    (wake,) = until(lambda: overview(home)["needsYou"], "the delivery to fail")
    assert (wake["state"], wake["action"]) == ("undelivered", "bide inbox --owner ci")
    assert "no way" in wake["detail"]


@pytest.mark.slow
def test_a_conversation_is_shown_read_and_ended_by_its_id(home, model):
    model.script(["I will wait.", call("park", mode="delay", duration="1d")])
    assert home.run("agent", "fix", "the", "build", "--detach").returncode == 0
    conversation = reaches(home, "fix the build", "parked")
    assert conversation in overview(home)["waiting"]
    assert re.search("fix the build.*I will wait.*parked", home.run("logs", conversation["id"][:5]).stdout, re.DOTALL)
    assert "bide agent --continue" in home.run("kill", "fix the build").stdout
    assert item(home, conversation["id"])["state"] == "stopped"
    assert not overview(home)["waiting"], "its park went with it"
    assert home.run("wait", conversation["id"]).returncode == 1
