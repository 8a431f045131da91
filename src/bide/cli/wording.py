"""Rewords for a person what bide says to a model."""

import os
import re
from contextlib import suppress
from datetime import datetime

from bide.client.sync import Client
from bide.core.cleaning import visible

# bide's own sentences are on the first lines. What follows one of these is a program's output, and stays as it is.
_OUTPUT_FOLLOWS = re.compile(r"^(?:Last lines|Output so far|Its screen):$", re.MULTILINE)
_REWORDINGS = (
    (r"answer with process [\w, -]+, or kill it", "answer with `bide attach {id}`"),
    (r"Have the user type it, with", "Type it with"),
    (r"process kill on session (\w+)", r"`bide kill \1`"),
    (r"run it again with pty: true", "run it again with --pty"),
    (r"start it with stdin: true", "start it with --stdin"),
    (r"process list shows the sessions", "`bide status` shows the sessions"),
    (r"start it with a larger timeout, or 0", "use `bide run`, which sets none"),
    (r'For a new one, park with since: "last"', "For a new one, add --since last"),
    (r': do not park again\. Mode "cancel" ends it', ""),
    (r"\b(Park|park|Token) ([0-9a-f]{8})[0-9a-f]{24}\b", r"\1 \2"),
)


def for_person(text: str) -> str:
    """It is safe to print."""
    cut = found.start() if (found := _OUTPUT_FOLLOWS.search(text)) else len(text)
    own = text[:cut]
    session = re.search(r"[Ss]ession ([0-9a-f]{12})", own)
    for pattern, plain in _REWORDINGS:
        own = re.sub(pattern, plain.format(id=session[1] if session else "ID"), own)
    return visible(with_local_times(own) + text[cut:])


def is_standing_warning(line: str) -> bool:
    return line.startswith("No service is installed")


def not_said_before(client: Client, lines: list[str]) -> list[str]:
    """Leaves out the standing warning if the person has had it. `bide doctor` goes on giving it."""
    marker = os.path.join(client.paths.state, "warned")
    if os.path.exists(marker):
        return [line for line in lines if not is_standing_warning(line)]
    if any(map(is_standing_warning, lines)):
        with suppress(OSError):
            os.close(os.open(marker, os.O_WRONLY | os.O_CREAT, 0o600))
    return lines


def with_local_times(text: str) -> str:
    """A timer is described in UTC, since the daemon does not know who will read it."""
    return re.sub(r"the time (\d{4}-\d\d-\d\dT[\d:.]{8,12}Z)", lambda found: labelled(found[1]), text)


def labelled(instant: str) -> str:
    """On this shell's clock, with the name of its zone."""
    return f"{datetime.fromisoformat(instant).astimezone():%Y-%m-%d %H:%M:%S %Z}"
