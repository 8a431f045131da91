"""Pieces that the tests of commands and terminals share."""

from pathlib import Path

from support import processes
from support.waiting import until


def gate(name="go"):
    """Shell that waits until the test calls `release`."""
    return f"until [ -e {name} ]; do sleep 0.02; done"


def release(home, name="go"):
    (home.work / name).touch()


def finish(home, command, **fields):
    """Run a command to its end in the foreground, however slow the machine is."""
    return home.exec(command, **{"yieldMs": 120_000, "stdin": bool(fields.get("pty")), **fields})


def logged(home, session, text):
    """Wait for text in the log, and return the log's last lines."""
    return until(lambda: text in (output := home.process("log", session)["output"]) and output, f"{text!r} in the log")


def on_screen(home, session, text):
    return until(lambda: text in (shown := home.process("screen", session)["screen"]) and shown, f"{text!r} on screen")


def asking(home, session):
    """Wait until it wants input, without marking anything as read."""
    return until(lambda: (row := home.listed(session))["waitingForInput"] and row, "it to wait for input")


def written_pids(home, count=1, name="pids"):
    path = home.work / name
    until(lambda: path.exists() and path.read_text().count("\n") >= count, "the pids")
    return [int(pid) for pid in path.read_text().split()]


def gone(*pids):
    until(lambda: not any(map(processes.alive, pids)), "the processes to go")


def folder(home, session):
    return Path(home.paths.session(session))


def raw_log(home, session):
    files = sorted(folder(home, session).glob("log.*"), key=lambda path: int(path.suffix[1:]))
    return b"".join(path.read_bytes() for path in files)


def queued(home, owner="cli"):
    """How many wakes the owner has, counting those that are being held back for a moment."""
    return home.client.request("status")["waitingWakes"].get(owner, 0)
