import json
import subprocess

import pytest

import bide
from bide.cli.commands import COMMANDS, parser_for
from bide.cli.main import main


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_and_the_common_options(name):
    text = parser_for(name).format_help()
    assert "--json" in text and "--owner" in text


def test_help_and_version_start_nothing(home):
    overview = home.run("--help").stdout
    assert all(f"  {name} " in overview for name in COMMANDS)
    assert overview.index("bide run --title") < overview.index("  status ") < overview.index("  exec ")
    assert max(map(len, overview.splitlines())) < 80
    assert home.run("help").stdout == overview
    assert home.run("help", "exec").stdout == home.run("exec", "-h").stdout == home.run("-h", "exec").stdout
    assert home.run("--version").stdout == f"bide {bide.__version__}\n"
    assert not home.path.exists()


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["proces"], 'Did you mean "process"?'),
        (["--nope"], "--nope"),
        (["exec"], "give the command"),
        (["exec", "--timeout"], "expected one argument"),
        (["exec", "-e", "A", "true"], "NAME=VALUE"),
        (["exec", "echo hi", "--nope"], "--nope"),
        (["attach"], "ID"),
        (["attach", "a", "--", "b\nc"], r"arguments: b\nc"),
        (["process", "list", "--follow"], "--follow goes with"),
        (["process", "log", "a", "-f", "-n", "x"], "--limit"),
        (["completion", "csh"], "bash"),
    ],
)
def test_a_mistake_exits_2_with_one_line(home, capsys, arguments, advice):
    assert main(arguments) == 2
    out, error = capsys.readouterr()
    assert (out, error.count("\n")) == ("", 1)
    assert advice in error


def test_with_json_a_mistake_is_json_too(home, capsys):
    assert main(["attach", "--json"]) == 2
    assert "ID" in json.loads(capsys.readouterr().out)["error"]


def shell(home, line):
    return subprocess.run(["sh", "-c", line], env=home.env, cwd=home.work, capture_output=True, text=True)


def test_closed_standard_streams_are_like_the_null_device(home):
    assert shell(home, "bide exec -i 'cat; echo a; exit 3' <&- >&- 2>&-").returncode == 3
    assert shell(home, "bide tool exec - <&-").returncode == 2
    assert shell(home, "bide process >&-").returncode == 0


def test_output_that_cannot_be_written_gives_one_line(home):
    for command in ("--help", "process", "exec yes"):
        done = shell(home, f"bide {command} 1</dev/null")
        assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert home.json("daemon", "drain")["busy"] == 0
