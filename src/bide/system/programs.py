"""Finds another agent's program, and calls it so that its arguments stay text."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence

from bide.core.errors import BideError, shown
from bide.system import WINDOWS, shells

_ARGUMENTS = "BIDE_ARGUMENTS"
_CMD_READS = re.compile(r'[&|<>^%!()"\r\n]')
# The last line of the batch file that npm writes for a package's program, which is a script for node or else an .exe.
_NPM_CALL = re.compile(r'(?:^|(?P<node>"%_prog%") +(?P<flags>(?:-\S+ +)*))"%dp0%\\(?P<target>[^"%]+)" +%\*$', re.M)


def find(name: str, env: Mapping[str, str] = os.environ) -> str | None:
    """On PATH, unless it is a path. On Windows `shutil.which` would first look in the current directory."""
    if not WINDOWS:
        return shutil.which(name, path=env.get("PATH"))
    folders = [folder for folder in env.get("PATH", "").replace('"', "").split(os.pathsep) if os.path.isabs(folder)]
    endings = [""] if name.lower().endswith((".exe", ".cmd", ".bat")) else [".exe", ".cmd", ".bat"]
    for folder in [os.getcwd()] if os.path.dirname(name) else folders:
        for ending in endings:
            if os.path.isfile(path := os.path.join(folder, name + ending)):
                return os.path.normpath(path)
    return None


def calling(program: str, arguments: Sequence[str], env: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """A command, and the variables that it needs.

    On Windows the arguments go past PowerShell, since 5.1 drops their quotes, and past cmd.exe, which would run them.
    """
    if not WINDOWS:
        return shells.join([program, *arguments]), {}
    from subprocess import list2cmdline

    program = find(program, env) or program
    if program.lower().endswith((".cmd", ".bat")) and any(map(_CMD_READS.search, arguments)):
        program, *arguments = *_behind_batch_file(program, env), *arguments
    verbatim = "$PSNativeCommandArgumentPassing = 'Legacy'"  # or 7.3 and later would split them at each space
    return f"{verbatim}; {shells.join([program])} --% %{_ARGUMENTS}%", {_ARGUMENTS: list2cmdline(arguments)}


def _behind_batch_file(path: str, env: Mapping[str, str]) -> list[str]:
    with open(path, encoding="utf-8", errors="replace") as file:
        call = _NPM_CALL.search(text := file.read(1 << 16))
    folder = os.path.dirname(path)
    if call and not call["node"] and call["target"].lower().endswith(".exe"):
        return [os.path.join(folder, call["target"])]
    if call and '"_prog=node"' in text and (node := find(os.path.join(folder, "node.exe")) or find("node.exe", env)):
        return [node, *(call["flags"] or "").split(), os.path.join(folder, call["target"])]
    raise BideError(
        f"{shown(path, 500)} is a batch file, so cmd.exe would run parts of the text. "
        "Install the program with npm, or give its .exe to `bide setup --program`"
    )
