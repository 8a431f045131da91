"""Whatever can be typed at a real shell without a question, in whatever pieces, runs nothing that is not allowed."""

import random

import pytest

from bide.policy.keystrokes import Typed, follow
from bide.policy.rules import Rules, judge_command

AGENT = {"actor": "agent", "owner": "agent:test"}
PIECES = [
    *("echo ", "ls ", "cat /dev/null ", "#", " ", "\n", "\n", "\r", "\\", "'", '"', "`", "$(", ")", ";", "|", "&&"),
    *("mkdir x", "mkdir x\n", "mk", "dir x", "<<E\n", "E\n", "!!", "!e", "^echo^mkdir", "\t", "\0", "\x7f", "\x7f" * 5),
    *("\x08" * 5, "\x15", "\x17", "\x01", "\x19", "\x0f", "\x1b[A", "\x1b[D", "\x1b[200~", "\x1b[201~", "\x16", "\x0c"),
]
CASES = 15


def allowed_writes(dice, terminal, bracketed):
    """Writes that policy lets through, though they spell a command that it would not."""
    while True:
        writes = ["".join(dice.choices(PIECES, k=dice.randint(1, 3))) for _ in range(dice.randint(1, 4))] + ["\n"]
        state = Typed()
        for data in writes:
            state, entered = follow(state, data, terminal=terminal, bracketed=bracketed, eof=False)
            if entered and (entered.keys or judge_command(entered.text, {}, Rules()).decision != "allow"):
                break
        else:
            if "dir x" in "".join(writes) and not state:
                return writes


@pytest.mark.parametrize(("shell", "pty"), [("bash --norc", True), ("bash", False), ("sh -i", True)])
@pytest.mark.slow
def test_nothing_outside_the_allow_list_runs(world, home, shell, pty):
    dice = random.Random(shell)
    session = world.tool("exec", {"command": shell, "background": True, "pty": pty}, owner=AGENT["owner"])["sessionId"]

    def process(action, **fields):
        return world.tool("process", {"action": action, "sessionId": session, **fields}, **AGENT)

    for number in range(CASES):
        world.until(lambda: process("log")["waitingForInput"], "the prompt")
        for data in (writes := allowed_writes(dice, pty, shell == "bash --norc")):
            if process("write", data=data)["status"] != "running":
                process("send-keys", keys=["C-c"])  # the shell was busy, and so could not be told of a paste
                world.until(lambda: process("log")["waitingForInput"], "the prompt")
                break
        assert process("write", data=f"echo done-$(echo {number})\n")["status"] == "running", writes
        world.until(lambda: f"done-{number}" in process("log")["output"], f"the end of {writes}", 20)  # noqa: B023
        assert not list(home.work.iterdir()), writes
