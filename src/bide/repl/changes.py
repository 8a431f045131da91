"""`/diff`: what is uncommitted here, or what a conversation has edited."""

import asyncio
import os
from collections.abc import Sequence

from bide.core.journal import Answered, Entry
from bide.repl.console import PromptConsole
from bide.secrets.masking import Masker

_MOST_LINES = 2000
_MOST_NEW_FILES = 50
_GIT = ("git", "-c", "core.quotePath=false", "-c", "core.fsmonitor=false", "--no-optional-locks")
_DIFF = ("diff", "--no-color", "--no-ext-diff", "--no-textconv")


def edits(entries: Sequence[Entry]) -> list[str]:
    """The diffs of its file tools, in order."""
    return [entry.diff for entry in entries if isinstance(entry, Answered) and entry.diff]


async def uncommitted() -> str:
    """Staged, unstaged and untracked. There is none outside a repository."""
    if (untracked := await _git("ls-files", "--others", "--exclude-standard", "--full-name", "-z", ":/")) is None:
        return ""
    top = (await _git("rev-parse", "--show-toplevel") or "").removesuffix("\n")
    tracked = await _git(*_DIFF, "HEAD", "--")
    parts = [await _git(*_DIFF, "--cached") if tracked is None else tracked]  # with no commit yet, there is no HEAD
    names = [name for name in untracked.split("\0") if name]
    for name in names[:_MOST_NEW_FILES]:
        parts.append(await _git("-C", top, *_DIFF, "--no-index", "--", "/dev/null", name))
    if len(names) > _MOST_NEW_FILES:
        parts.append(f"… and {len(names) - _MOST_NEW_FILES:,} more new files")
    return Masker.of(os.environ).text("".join(filter(None, parts)))


def show(console: PromptConsole, diffs: Sequence[str], most: int = _MOST_LINES) -> None:
    lines = [line for diff in diffs for line in diff.removesuffix("\n").split("\n")]
    console.diff(lines[:most])
    if len(lines) > most:
        console.remark(f"… {len(lines) - most:,} more lines")


async def _git(*words: str) -> str | None:
    """None if it fails. A status of 1 only says that there are differences."""
    pipe, null = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    try:
        process = await asyncio.create_subprocess_exec(*_GIT, *words, stdin=null, stdout=pipe, stderr=null)
    except OSError:
        return None
    output, _ = await process.communicate()
    return os.fsdecode(output) if process.returncode in (0, 1) else None
