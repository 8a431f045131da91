"""What a person is told, in the places where they read it."""

import re

import pytest

from support.board import item, reaches
from support.prompts import prompt
from support.waiting import until


def test_a_command_in_a_terminal_that_its_timeout_kills_says_why(home):
    with home.terminal("exec", "--pty", "--timeout", "0.5", "cat") as terminal:
        terminal.wait_for("timed out after")
        assert terminal.wait() == 124 and "--timeout 0" in terminal.contents()


@pytest.mark.slow
def test_the_default_timeout_stands_still_while_a_person_is_attached(home):
    def outlast_the_timeout():
        assert home.ended(home.start("sleep 1000"))["timedOut"]

    home.configure("[tools.exec]\ntimeoutSec = 6")
    with home.terminal("exec", "--pty", "--title", "editor", "echo re''ady; cat") as terminal:
        terminal.wait_for("ready")
        outlast_the_timeout()
        assert item(home, "editor")["section"] != "finished"
        terminal.type("\x1d")
        terminal.wait_for("Detached")
    reaches(home, "editor", "timeout")


def test_a_command_sent_to_the_background_says_when_it_will_be_killed(home):
    assert "killed after 30m" in home.run("exec", "-b", "sleep 1000").stderr
    assert "killed" not in home.run("exec", "-b", "--timeout", "0", "sleep 1000").stderr


def test_every_view_of_a_group_shows_each_member_and_its_state(home):
    made = home.run("park", "all", "until 02:00", "for_event go", "--title", "release", env={"TZ": "Asia/Tokyo"})
    assert re.search('02:00:00 JST and signal "go"', made.stdout)
    home.run("signal", "go")
    until(lambda: "matched" in item(home, "release")["detail"])
    for view in ("status", "parked", "park list", "jobs", "jobs show release", "logs release"):
        text = home.run(*view.split(), env={"TZ": "Asia/Tokyo"}).stdout
        assert re.search('waiting: [0-9-]+ 02:00:00 JST.*matched: signal "go"', text, re.DOTALL), text


def test_listings_put_what_matters_first_and_show_what_resume_would_run(home):
    over = home.park("delay", duration=0)["token"]
    home.wake()
    waiting = home.run("park", "1h", "--then", "./deploy.sh --prod", "--note", "long " * 40, "-q").stdout.strip()
    for name, command in (("passes", "true"), ("fails", "exit 3")):
        home.client.request("schedule", name=name, every="1d", run=command)
        home.client.request("job.run", job=name)
        until(lambda: home.client.request("job.show", job=name)["lastResult"], "its run")  # noqa: B023
    parked, jobs = home.run("parked").stdout, home.run("jobs").stdout
    assert re.search(f"{waiting[:8]}.*\n +then: ./deploy.sh --prod\n{over[:8]}", parked)
    assert re.search("fails +failing.*code 3.*then: ./deploy.sh.*passes +waiting.*code 0", jobs, re.DOTALL)
    assert max(map(len, (parked + jobs).splitlines())) < 80


def test_a_park_with_a_command_is_confirmed_in_two_true_lines(home):
    first, second = home.run("park", "5m", "--then", "./deploy.sh").stdout.splitlines()
    assert re.fullmatch(r"Parked until [\d: -]+ UTC, in \w+\. Token [0-9a-f]{8}\.", first)
    assert second == 'On success it runs "./deploy.sh".'


def test_the_warning_about_a_reboot_is_given_once(home):
    assert "daemon install" not in home.run("park", "1d", "-q").stdout
    assert "bide daemon install" in home.run("park", "1d").stdout
    for again in (["park", "2d"], ["schedule", "nightly", "--every", "1d", "--run", "true"]):
        assert home.run(*again).stdout.count("\n") == 2
    assert "daemon install" in home.park("delay", duration="1d")["text"], "a program may never have been told"


def test_a_wake_has_no_advice_that_is_meant_for_a_model(home):
    session = home.start('read -p "Name? " name', pty=True)
    text = home.run("inbox", "--wait", "1m").stdout
    assert f"bide attach {session}" in text and "process " not in text


def test_a_cron_in_another_zone_gives_both_clocks_by_name(home):
    said = home.run("schedule", "early", "--cron", "0 9 * * *", "--tz", "Asia/Tokyo", "--run", "true").stdout
    assert re.search(r"09:00:00 Asia/Tokyo \([\d-]+ 00:00:00 UTC here\)", said)
    assert "00:00:00 UTC" in home.run("jobs", "show", "early").stdout


@pytest.mark.slow
def test_with_no_model_a_message_that_was_put_back_spoils_neither_a_command_nor_ctrl_d(home):
    with prompt(home) as terminal:
        terminal.enter("hello")
        terminal.wait_for("no model is configured", count=2)
        terminal.wait_for_line("bide> hello")
        terminal.enter("/help")
        terminal.wait_for("Ctrl-D leaves")
        terminal.enter("hello")
        terminal.wait_for("no model is configured", count=3)
        terminal.wait_for_line("bide> hello")
        terminal.type("\x04")
        assert terminal.wait() == 0 and "hello/help" not in terminal.contents()


@pytest.mark.slow
def test_the_everyday_commands_are_slash_commands(home):
    home.start("echo com''piling; sleep 1000", title="the build", stdin=False)
    with prompt(home) as terminal:
        steps = {"/status": "Running", "/logs 'the build'": "compiling", "/wait 0.1s": "Waited"}
        for line, answer in steps.items():
            terminal.enter(line)
            terminal.wait_for(answer)
            terminal.wait_for_line("bide>")
        terminal.enter("/top")
        terminal.wait_for("q quit")
        terminal.type("q")
        terminal.wait_for_line("bide>")
        terminal.type("/kill th\t")
        terminal.wait_for_line(r"the\ build")
        terminal.enter()
        terminal.wait_for("Killed")
