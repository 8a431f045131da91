"""What is written to a shell is judged as the command that it makes."""

import pytest

from bide.policy.keystrokes import Typed, follow
from bide.policy.readers import reader_of
from support.programs import need

AGENT = {"actor": "agent", "owner": "agent:test"}


class Session:
    """One that the user has approved starting."""

    def __init__(self, world, command="bash --norc", caller=AGENT, **fields):
        self.world, self.caller = world, caller
        fields = {"command": command, "background": True, **fields}
        if (result := world.tool("exec", fields, **caller))["status"] == "approval-pending":
            self.approve(result)
            result = world.tool("exec", fields, **caller)
        self.id = result["sessionId"]

    def approve(self, result):
        self.world.request("approval.answer", id=result["approvals"][0]["id"], approve=True)

    def do(self, action, key=None, **fields):
        return self.world.tool("process", {"action": action, "sessionId": self.id, **fields}, key=key, **self.caller)

    def write(self, data, key=None):
        return self.do("write", key, data=data)

    def shows(self, text, action="log"):
        field = "screen" if action == "screen" else "output"
        self.world.until(lambda: text in self.do(action)[field], repr(text))

    def reads(self):
        self.world.until(lambda: self.do("log")["waitingForInput"], "it to read")


@pytest.mark.parametrize("pty", [False, True])
def test_a_command_written_in_halves_is_judged_whole_across_a_restart(world, home, pty):
    shell = Session(world, pty=pty)
    assert shell.write("tou")["status"] == "running"
    world.restart()
    asked = shell.write("ch x\n", key="second")
    assert asked["status"] == "approval-pending" and asked["approvals"][0]["input"] == "touch x\n"
    assert not (home.work / "x").exists()
    shell.approve(asked)
    assert [shell.write("ch x\n", key="second")["status"] for _ in range(2)] == ["running"] * 2
    assert shell.write("echo done-$(ls)\n")["status"] == "running"
    shell.shows("done-x")


def test_deny_binds_everybody_by_every_way_of_typing(world, home):
    home.configure('[policy]\ndeny = ["touch"]')
    shell = Session(world, caller={"actor": "person"}, pty=True)
    shell.reads()
    for first, action, fields in [
        ("tou", "submit", {"data": "ch x"}),
        ("touch x", "send-keys", {"keys": ["Enter"]}),
        ("touch x", "send-keys", {"hex": ["0d"]}),
        ("touch x", "send-keys", {"keys": ["C-o"]}),
        ("tou", "paste", {"text": "ch x\n", "bracketed": False}),
        ("tou\\\n", "write", {"data": "ch x\n"}),
        ("echo 'a\n", "write", {"data": "'; touch x\n"}),
        ("echo 'a\n", "write", {"data": "b\n\x03touch x\n"}),
        ("ls\x7f\x7f", "write", {"data": "touch x\n"}),
        ("echo \x15", "write", {"data": "touch x\n"}),
    ]:
        assert shell.write(first)["status"] == "running"
        assert 'denied by the policy rule "touch"' in shell.do(action, **fields)["error"], (first, fields)
        shell.do("send-keys", keys=["C-c"])
    shell.reads()
    shell.write("mkdir y; echo done-$(ls)\n")
    shell.shows("done-y")


def test_the_end_of_input_runs_a_line_too(world):
    shell = Session(world, "sh")
    shell.write("touch x")
    assert shell.do("write", eof=True)["status"] == "approval-pending"


def test_a_line_from_the_history_asks_and_shows_the_screen(world, home):
    shell = Session(world, pty=True)
    shell.reads()
    shell.write("echo one\n")
    shell.shows("\none")
    shell.do("send-keys", keys=["Up"])
    world.until(lambda: shell.do("screen")["screen"].count("echo one") == 2)
    (approval,) = shell.do("submit")["approvals"]
    assert approval["screen"].endswith("echo one") and approval["always"] is None
    home.configure('[policy]\ndeny = ["echo one"]')
    assert "denied" in shell.do("submit")["error"]


@pytest.mark.parametrize("portable", [False, True])
def test_a_repl_is_typed_into_freely_even_beneath_a_shell(world, home, monkeypatch, portable):
    if portable:
        monkeypatch.setenv("BIDE_TEST_PORTABLE", "1")
    home.configure('[policy]\nallow = ["python"]\ndeny = ["touch"]')
    for command, start in (("python -q", ""), ("bash --norc", "python -q\n")):
        repl = Session(world, command, pty=True)
        repl.write(start)
        repl.shows(">>>")
        assert [repl.write(line)["status"] for line in ("touch = 6\n", "print(touch * 7)\n")] == ["running"] * 2
        repl.shows("42")
    repl.write("exit()\n")
    world.until(lambda: repl.do("screen")["screen"].count("bash-") == 2)
    assert repl.write("mkdir x\n")["status"] == "approval-pending"


def test_vim_is_typed_into_freely(world, home):
    home.configure('[policy]\nallow = ["vim"]\ndeny = ["touch"]')
    shell = Session(world, pty=True)
    need("vim")
    shell.write("vim -u NONE -n notes\n")
    shell.shows("~", "screen")
    assert shell.write("itouch x\n")["status"] == shell.do("send-keys", keys=["Escape", ":wq", "Enter"])["status"]
    world.until(lambda: (home.work / "notes").exists() and (home.work / "notes").read_text() == "touch x\n\n")


def test_a_question_can_be_answered_but_what_is_typed_ahead_is_judged(world, home):
    home.configure('[policy]\nallow = ["sleep"]')
    shell = Session(world, pty=True)
    shell.write("head -1\n")
    world.until(lambda: shell.write("yes please\nmkdir x\n")["approvals"][0]["input"] == "mkdir x\n")
    assert shell.write("yes please\n")["status"] == "running"
    shell.write("printf '\\033[?1049h'; sleep 600\n")
    assert shell.write("mkdir x\n")["status"] == "approval-pending"


def test_where_reading_cannot_be_seen_no_program_passes_for_one_that_asks(world, home, monkeypatch):
    monkeypatch.setenv("BIDE_TEST_PORTABLE", "1")
    world.restart()
    home.configure('[policy]\nallow = ["sleep"]')
    shell = Session(world, pty=True)
    shell.write("echo is-$(echo up); sleep 600\n")
    shell.shows("is-up")
    assert shell.write("mkdir x\n")["status"] == "approval-pending"


def test_a_shell_in_the_sandbox_is_judged_too(world, home):
    need("bwrap")
    shell = Session(world, pty=True, host="sandbox")
    shell.reads()
    assert shell.write("mkdir x\n")["approvals"][0]["host"] == "sandbox"


def test_a_background_job_or_a_faked_screen_does_not_hide_the_shell(world, home):
    home.configure('[policy]\nallow = ["python"]')
    for pty in (False, True):
        shell = Session(world, pty=pty)
        shell.write("python -c 'import time; print(6 * 7, flush=True); time.sleep(600)' &\n")
        shell.shows("42")
        assert shell.write("printf '\\033[?1049h'\n")["status"] == "running"
        shell.reads()
        assert shell.write("mkdir x\n")["status"] == "approval-pending"


def test_a_shell_that_a_script_started_is_found_and_plain_data_is_left_alone(world, home):
    (home.work / "enter").write_text("echo ready; exec sh\n")
    shell = Session(world, "sh enter")
    shell.reads()
    assert shell.write("mkdir x\n")["status"] == "approval-pending"
    home.configure('[policy]\ndeny = ["touch"]')
    cat = Session(world, "cat")
    cat.reads()
    assert cat.write("touch x\n")["status"] == "running"
    loop = Session(world, 'while read -r line; do eval "$line"; done')
    assert loop.write("it's fine\n")["status"] == "running" and "denied" in loop.write("touch x\n")["error"]


def test_a_secret_that_is_typed_in_is_masked_from_then_on(world):
    shell = Session(world, caller={})
    shell.write("export API_KEY=k3y-typed-in\n")
    shell.write("echo is $API_KEY.\n")
    shell.shows("is ***.")


@pytest.mark.parametrize(
    ("data", "bracketed", "clear"),
    [
        ("ls -l\x7fa\r", False, True),
        ("\x1b[200~ls\nls\t-l\x1b[201~\r", True, True),
        ("\x1b[200~#; touch x\x1b[201~\r", False, False),
        ("echo 'a!b' ! $!\r", False, True),
        ("echo !t\r", False, False),
        ("echo \"'!t'\"\r", False, False),
        ("^a^b\r", False, False),
        ("ls\x01touch \r", False, False),
        ("\x0c#; touch x\r", False, False),
        ("ca\t\r", False, False),
        ("ls;x\x08\x08\r", False, False),
    ],
)
def test_a_line_is_known_only_if_every_shell_would_read_it_alike(data, bracketed, clear):
    _, entered = follow(Typed(), data, terminal=True, bracketed=bracketed, eof=False)
    assert (not entered.keys) == clear


@pytest.mark.parametrize(
    ("command", "reader"),
    [
        *[(shell, "shell") for shell in ("bash -il", "cd x && exec zsh", "$SHELL", "ssh -p 22 box", "sudo -i", "tmux")],
        *[
            (shell, "shell")
            for shell in ("docker exec -it box sh", "cat | sh -s a", "ssh box 'bash -l'", "poetry shell")
        ],
        *[(other, "program") for other in ("vim a", "cd x && python3 -q", "wc -c")],
        *[(other, "unknown") for other in ("bash setup.sh", "sh -ec read", "ssh box make", "git add -p")],
    ],
)
def test_where_processes_cannot_be_seen_the_command_tells_what_reads(command, reader):
    assert reader_of(command, [], terminal=True, listening=True) == reader
