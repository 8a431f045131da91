"""Asks a shell whether it could run a command at all."""

import os
import subprocess
from contextlib import suppress

from bide.core.errors import Refusal, shown
from bide.shell.reader import check_grammar, read_line

_PATIENCE = 10.0
# Options that make each shell read its input and run nothing. A command may turn extglob on for its later lines.
_READ_ONLY = {"bash": ["-O", "extglob", "-n"], "zsh": ["-f", "-n"], "sh": ["-n"], "dash": ["-n"], "ksh": ["-n"]}


def check_syntax(command: str, shell: str) -> None:
    """bide's own reader doubts much that is valid, so the shell has the last word, and is asked only then."""
    reading = read_line(command)[1]
    check_grammar(reading)
    if not reading.doubt or not (options := _READ_ONLY.get(os.path.basename(shell))):
        return
    with suppress(OSError, subprocess.TimeoutExpired):  # its first probe will tell
        text = os.fsencode(command)
        done = subprocess.run([shell, *options], input=text, env={}, capture_output=True, timeout=_PATIENCE)
        if done.returncode:
            cause = done.stderr.decode(errors="replace").partition("\n")[0].removeprefix(f"{shell}: ")
            raise Refusal(f"cmd is not valid shell, so no probe could work: {shown(cause, 200)}. Mend it.")
