"""Commands for the tests that run in PowerShell."""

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
