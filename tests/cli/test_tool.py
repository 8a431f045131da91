import json
import os
import subprocess

import pytest

from support.home import BIDE


def call(home, *arguments, **options):
    done = home.run("tool", *arguments, **options)
    assert (done.stdout.count("\n"), done.stderr) == (1, "")
    return done.returncode, json.loads(done.stdout)["details"]


def test_a_command_that_fails_is_still_a_call_that_worked(home):
    for command, status in (("true", "completed"), ("exit 3", "completed"), ("no-such-program", "failed")):
        code, details = call(home, "exec", json.dumps({"command": command}))
        assert (code, details["status"]) == (0, status)


def test_a_refusal_exits_2_and_is_a_result_that_names_the_fix(home):
    for arguments, advice in [
        (("exec", '{"comand": "true"}'), '"command"'),
        (("exec",), "command"),
        (("exce", "{}"), '"exec"'),
        (("exec", '{"command": '), "JSON"),
        (("exec", "[1]"), "object"),
        (("exec", '{"command": "true", "timeout": NaN}'), "timeout"),
        (("exec", "-"), "JSON object"),
        (("process", '{"action": "poll", "sessionId": "nothing"}'), "nothing"),
    ]:
        code, details = call(home, *arguments)
        assert (code, details["status"]) == (2, "failed"), arguments
        assert advice in details["error"], arguments


def test_a_dash_reads_the_arguments_from_stdin(home):
    text = "\ufeff" + json.dumps({"command": "echo € #" + "x" * 200_000}, indent=2, ensure_ascii=False) + "\r\n"
    assert call(home, "exec", "-", input=text)[1]["aggregated"] == "€\n"
    assert "16 MiB" in call(home, "exec", "-", input=json.dumps({"command": "x" * (17 << 20)}))[1]["error"]


def test_sloppy_arguments_are_understood(home):
    sloppy = {"tool": "exec", "command": "echo $A", "yield_ms": "60000", "pty": "false", "env": '{"A": "b"}'}
    assert call(home, "EXEC", json.dumps(json.dumps(sloppy | {"workdir": None})))[1]["aggregated"] == "b\n"
    assert call(home, "@park", '{"cmd": "Sleep", "args": {"duration": 60.0}}')[1]["status"] == "parked"


def test_the_owner_comes_from_an_option_anywhere_or_from_the_variable(home):
    session = home.run("--owner", "a", "tool", "exec", '{"command": "read", "background": true}').stdout
    listing = '{"action": "list"}'
    for arguments, env in [(("--owner", "a"), {}), (("--json",), {"BIDE_OWNER": "a"})]:
        (row,) = call(home, "process", listing, *arguments, env=env)[1]["sessions"]
        assert row["sessionId"] in session
    assert call(home, "process", listing)[1]["sessions"] == []


def test_bytes_that_are_not_utf8_in_the_callers_directory_and_variables_arrive_intact(home):
    odd = os.fsdecode(b"\xff")
    (home.work / odd).mkdir()
    command = json.dumps({"command": 'printf %s "$ODD${PWD##*/}" | od -An -tx1'})
    details = call(home, "exec", command, env={"ODD": odd, odd: "name"}, cwd=home.work / odd)[1]
    assert details["aggregated"].split() == ["ff", "ff"]


def test_output_that_could_not_be_printed_is_not_counted_as_read(home):
    session = home.start("echo once")
    home.ended(session)
    read_end, write_end = os.pipe()
    os.close(read_end)
    poll = home.spawn("tool", "process", json.dumps({"action": "poll", "sessionId": session}), stdout=write_end)
    os.close(write_end)
    assert (poll.communicate()[1], poll.returncode) == ("", 141)
    assert home.process("poll", session)["output"] == "once\n"


@pytest.mark.parametrize("unset", [(), ("BIDE_HOME",)])
def test_a_call_imports_nothing_slow(home, unset):
    env = {name: value for name, value in home.env.items() if name not in unset}
    command = [BIDE[0], "-X", "importtime", *BIDE[1:], "tool", "process", '{"action": "list"}']
    for _ in ("starts the daemon", "is the usual call"):
        report = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert not imported & {"argparse", "asyncio", "msgspec", "platformdirs", "subprocess", "dataclasses"}
