"""What `bide doctor` says of each host's set-up."""

import os
import shutil
from collections.abc import Iterator
from typing import Literal

from bide.core.errors import Refusal
from bide.hosts.setup import Setup
from bide.hosts.table import KNOWN
from bide.system import shells

Remark = tuple[Literal["ok", "warning", "problem"], str, str | None]


def remarks() -> Iterator[Remark]:
    setups = [Setup(host=host).knowing_what_is_installed() for host in KNOWN.values()]
    for setup in setups:
        if setup.is_installed:
            yield from list(_faults(setup.as_installed())) or [("ok", f"{setup.host.title} is set up.", None)]
    if unused := [setup.host.name for setup in setups if not setup.is_installed and setup.is_found]:
        yield "ok", f"Found, and not set up: {', '.join(unused)}. `bide setup` offers each.", None
    elif not any(setup.is_installed for setup in setups):
        yield "ok", "No other agent is set up.", None


def _faults(setup: Setup) -> Iterator[Remark]:
    host, python = setup.host, (setup.installed or [""])[0]
    options = [*setup.server[setup.server.index("--host") + 2 :], *["--no-steer"] * (not setup.steer)]
    again = f"Run `{shells.join(['bide', 'setup', host.name, *options])}`."
    try:
        if not shutil.which(python):
            yield "problem", f"{host.title} runs bide with {python}, which is gone.", again
        elif changes := setup.plan():
            names = ", ".join(str(change.path) for change in changes)
            yield "warning", f"{host.title}'s set-up is incomplete, old, or for another bide: {names}.", again
        if host.allows_only_park(setup) and not setup.approve:
            fix = f"Run `{shells.join(['bide', 'setup', host.name, '--approve', *options])}`, after which it cannot."
            yield "warning", f"{host.title} calls park without asking, and park can run a command.", fix
        for fault, fix in host.faults(setup):
            yield "warning", f"{host.title}: {fault}.", fix
    except (Refusal, ValueError, TypeError, AttributeError, OSError) as error:
        yield "problem", f"{host.title}: {error}", None
    if setup.program and not os.access(setup.program, os.X_OK):
        fix = f"Run `bide setup {host.name}` with another --program, or none."
        yield "problem", f"{host.title}'s program, {setup.program}, is gone.", fix
