"""Commands for the tests that run in PowerShell."""

import re
from contextlib import closing, contextmanager

from support.home import Home
from support.sessions import raw_log
from support.waiting import until

GATE = "while (-not (Test-Path go)) { Start-Sleep -Milliseconds 100 }"


def python(home, name, source):
    """Save a program in the work folder, and return the command that runs it."""
    (home.work / f"{name}.py").write_text(source, encoding="utf-8")
    return f"python -S -u {name}.py"


def written(home, name):
    """The file's text, once it has a whole line."""
    path = home.work / name
    return until(lambda: path.exists() and (text := path.read_text("utf-8")).endswith("\n") and text, name, 120)


def _has_shown(home, session, text):
    """Wine's console counts escape sequences as text, so it breaks lines anywhere and its screen is not reliable."""
    drawn = re.sub(r"\x1b\[[0-?]*[@-~]", "", "".join(raw_log(home, session).decode(errors="replace").split()))
    return "".join(text.split()) in drawn or text in home.process("screen", session)["screen"]


@contextmanager
def console(home, arguments=""):
    """Runs bide in a console, which another bide holds. Gives a function that waits for a text and then types."""
    with closing(Home(home.root / "console")) as outer:
        command = f"$env:BIDE_SHELL = $null; python -m bide {arguments}"  # a person's terminal has no such variable
        session = outer.start(command, pty=True, env=home.env, workdir=str(home.work))

        def answer(expected, typed):
            until(lambda: _has_shown(outer, session, expected), expected, 120)
            outer.process("write", session, data=typed)

        try:
            yield answer
            assert outer.ended(session)["exitCode"] == 0
        finally:
            print(outer.process("screen", session)["text"])
