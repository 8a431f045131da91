import re

import pytest

from bide.cli.commands import COMMANDS
from bide.cli.completion import offers
from support.programs import need
from support.terminal import Terminal
from support.waiting import until

SHELLS = {
    "bash": (["--norc"], 'eval "$(bide completion bash)"'),
    "zsh": (["-f"], 'eval "$(bide completion zsh)"'),
    "fish": (["--no-config"], "bide completion fish | source"),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_its_options_are_offered(name):
    assert name in offers([], "")
    assert {"--json", "--owner", "--help"} <= set(offers([name], "--"))


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("--owner exec", "process"),
        ("--owner = ci process", "send-keys"),
        ("park --note x", "for_url"),
        ("daemon --json", "drain"),
        ("tool", "exec"),
        ("help", "attach"),
        ("exec --workdir", None),
        ("exec make", None),
        ("run make", None),
        ("config", "edit"),
        ("config set", "tools.exec.timeoutSec"),
        ("jobs", "edit"),
        ("process list", None),
        ("nonsense", None),
    ],
)
def test_what_is_offered_follows_the_words_so_far(home, before, expected):
    found = offers(before.split(), "")
    assert expected in found if expected else not found


def test_completing_starts_no_daemon(home):
    session = home.start("sleep 1000")
    token = home.park("delay", duration="1h", note="the queue")["token"]
    assert offers(["cancel-park"], "") == {token: "the queue"}
    assert offers(["--owner", "other", "attach"], "") == {}
    home.kill_daemon()
    assert list(offers(["attach"], "")) == [session]
    assert offers(["resume"], "") == {}
    assert home.daemon_pid() is None


def test_the_everyday_commands_are_offered_titles_and_ids(home):
    build, other = home.start("sleep 1000", title="the build"), home.start("sleep 1000")
    home.ended(home.start("true", title="lint"))
    home.park("delay", duration="1h", note="tea")
    assert set(offers(["logs"], "")) == {"the build", other[:8], "tea", "lint"}
    assert set(offers(["kill", "tea"], "")) == {"the build", other[:8], "tea"}
    assert build[:8] in offers(["wait"], build[0])
    assert "the build" in offers(["attach"], "t") and "tea" not in offers(["attach"], "t")
    assert "tea" in offers(["resume"], "t")


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_in_a_real_shell(home, shell):
    options, switch_on = SHELLS[shell]
    session = home.start("sleep 1000", title="a: b")
    token = home.park("delay", duration="1h")["token"]
    (home.work / "snapshot.json").touch()
    with Terminal([need(shell), *options], home.env, home.work, cols=200) as terminal:
        terminal.enter(f"{switch_on}; touch on")
        until((home.work / "on").exists)
        terminal.type(f"bide proc\tlog \t--fol\t; bide resume {token[:3]}\t; bide import snaps\t")
        terminal.wait_for(re.compile(f"process log {session} --follow ?; bide resume {token} ?; .* snapshot.json"))
