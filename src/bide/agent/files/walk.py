"""Lists and searches what lies beneath a folder. Links are shown, and never followed."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from itertools import islice, pairwise
from typing import Any, NamedTuple

import re2
from pathspec import GitIgnoreSpec

from bide.agent.files import disk
from bide.agent.files.text import Text
from bide.core.errors import Refusal, shown
from bide.core.file_tools import Search, Tree
from bide.secrets.masking import Masker
from bide.system import folders

_MOST_ENTRIES = 200_000
_LINE_CHARS = 300
_NEVER = frozenset({".git", ".hg", ".svn"})

Allowed = Callable[[list[str]], Awaitable[list[str]]]  # those of some paths that policy lets the agent read
_Ignores = tuple[tuple[str, GitIgnoreSpec], ...]  # each folder's .gitignore, outermost first


class Item(NamedTuple):
    path: str
    is_folder: bool
    link: str | None
    ignores: _Ignores


class Walk:
    def __init__(self, root: str, project: str, allowed: Allowed) -> None:
        self.root = root
        self._project = project
        self._allowed = allowed
        self.notes: list[str] = []  # what was left out
        self._withheld = self._unreadable = 0

    async def levels(self, depth: int) -> AsyncIterator[list[Item]]:
        """Breadth first, so that a listing which is cut short still shows the top of everything."""
        folders = [Item(self.root, True, None, await asyncio.to_thread(self._inherited))]
        count = 0
        for _ in range(depth):
            items: list[Item] = []
            for start in range(0, len(folders), 200):
                found = await asyncio.to_thread(self._list, folders[start : start + 200])
                if (count := count + len(found)) > _MOST_ENTRIES:
                    self.notes.append(f"It stopped after {_MOST_ENTRIES:,} entries. Give a narrower path.")
                    yield items
                    return
                for first in range(0, len(found), 2000):
                    batch = found[first : first + 2000]
                    allowed = set(await self._allowed([item.path for item in batch]))
                    items += [item for item in batch if item.path in allowed]
                    self._withheld += len(batch) - len(allowed)
            yield items
            if not (folders := [item for item in items if item.is_folder]):
                return

    def remarks(self) -> list[str]:
        counted = ((self._withheld, "Left out by policy"), (self._unreadable, "Too large, or could not be read"))
        return [f"[{note}]" for note in (*self.notes, *(f"{what}: {count}." for count, what in counted if count))]

    def text_of(self, path: str) -> Text | None:
        try:
            return Text.of(disk.load(path) or b"")
        except (OSError, Refusal):
            self._unreadable += 1
            return None

    def _inherited(self) -> _Ignores:
        ignores: _Ignores = ()
        if self.root.startswith(self._project + os.sep):
            above = self._project
            for name in os.path.relpath(self.root, above).split(os.sep):
                ignores += _ignore_file(above)
                above = os.path.join(above, name)
                if _ignored(above, True, ignores):
                    return ()  # whoever names an ignored folder means to see into it
        return ignores

    def _list(self, parents: list[Item]) -> list[Item]:
        items = []
        for parent in parents:
            ignores = parent.ignores + _ignore_file(parent.path)
            try:
                with folders.enter(parent.path, listing=True) as folder:
                    for name, is_folder, link in sorted(folder.entries()):
                        path = os.path.join(parent.path, name)
                        if name not in _NEVER and not _ignored(path, is_folder, ignores):
                            items.append(Item(path, is_folder, link, ignores))
            except OSError:
                if parent.path == self.root:
                    raise
                self._unreadable += 1
        return items


async def tree(args: Tree, walk: Walk) -> list[str]:
    items: list[Item] = []
    async for level in walk.levels(max(args.depth, 1)):
        items += level
        if len(items) > args.limit:
            walk.notes.append(f"Only the first {args.limit:,} entries, by level. Give a narrower path.")
            break
    lines = []
    for item in sorted(items[: args.limit], key=lambda item: item.path.split(os.sep)):
        *above, name = os.path.relpath(item.path, walk.root).split(os.sep)
        lines.append("  " * len(above) + name + ("/" if item.is_folder else f" -> {item.link}" if item.link else ""))
    return lines or ["The folder is empty."]


async def search(args: Search, walk: Walk, cwd: str, masker: Masker) -> list[str]:
    regex, found = _compile(args), list[list[str]]()  # each match, with the lines around it
    try:
        wanted = GitIgnoreSpec.from_lines([args.glob]) if args.glob else None
    except ValueError:
        raise Refusal(f"glob {shown(args.glob)} is not a pattern such as *.py or src/**/*.ts.") from None

    def scan(paths: list[str]) -> None:
        for path in paths:
            if len(found) <= args.limit and (text := walk.text_of(path)):
                # The masked text is searched, so a pattern cannot sound out a secret.
                lines = text.lines(masker)
                if regex.search("\n".join(lines).encode()):
                    name = os.path.relpath(path, cwd) if path.startswith(cwd + os.sep) else path
                    matches = (
                        (n, match.start()) for n, line in enumerate(lines) if (match := regex.search(line.encode()))
                    )
                    hits = dict(islice(matches, args.limit + 1 - len(found)))
                    found.extend(_with_context(name, lines, hits, args.context))

    if not os.path.isdir(walk.root):
        os.lstat(walk.root)
        await asyncio.to_thread(scan, [walk.root])
    else:
        async for level in walk.levels(100):
            paths = [item.path for item in level if not item.is_folder and item.link is None]
            paths = [path for path in paths if not wanted or wanted.match_file(os.path.relpath(path, walk.root))]
            for start in range(0, len(paths), 100):  # in steps, so that an interrupt is soon obeyed
                await asyncio.to_thread(scan, paths[start : start + 100])
            if len(found) > args.limit:
                break
    if len(found) > args.limit:
        walk.notes.append(f"Only the first {args.limit:,} matches. Narrow the pattern, path or glob.")
    shown_lines = [line for group in found[: args.limit] for line in group]
    return (shown_lines[1:] if args.context else shown_lines) or ["No line matches."]


def _with_context(name: str, lines: list[str], hits: dict[int, int], context: int) -> Iterator[list[str]]:
    """As grep shows it: no line twice, and -- ahead of each run of lines. `hits` says where in a line its match is."""
    end = -1
    for hit, following in pairwise([*hits, len(lines)]):
        start = max(hit - context, end, 0)
        gap = ["--"] if context and start > end else []
        end = min(hit + context + 1, following)
        marks = {n: ":" if n == hit else "-" for n in range(start, end)}
        yield gap + [f"{name}{mark}{n + 1}{mark} {_around(lines[n], hits.get(n, 0))}" for n, mark in marks.items()]


def _compile(args: Search) -> Any:
    if bool(args.pattern) == bool(args.term):
        raise Refusal("give either pattern, a regular expression, or term, plain text.")
    options = re2.Options()
    options.log_errors, options.case_sensitive = False, not args.ignore_case
    pattern = (args.pattern or args.term or "").encode(errors="replace")
    try:
        return re2.compile(b"(?m)" + (re2.escape(pattern) if args.term else pattern), options)
    except re2.error:
        raise Refusal(f"pattern {shown(args.pattern)} is not valid RE2. For plain text, give term instead.") from None


def _around(line: str, byte: int) -> str:
    start = max(len(line.encode()[:byte].decode(errors="ignore")) - _LINE_CHARS // 3, 0) * (len(line) > _LINE_CHARS)
    return "…" * bool(start) + line[start : start + _LINE_CHARS] + "…" * (len(line) > start + _LINE_CHARS)


def _ignore_file(folder: str) -> _Ignores:
    try:
        lines = (disk.load(os.path.join(folder, ".gitignore")) or b"").decode("utf-8-sig", "replace").splitlines()
    except (OSError, Refusal):
        return ()
    with suppress(ValueError):
        return ((folder, GitIgnoreSpec.from_lines(lines)),) if lines else ()
    return ((folder, GitIgnoreSpec.from_lines(filter(_valid, lines))),)  # git too passes over a bad pattern


def _valid(pattern: str) -> bool:
    with suppress(ValueError):
        GitIgnoreSpec.from_lines([pattern])
        return True
    return False


def _ignored(path: str, is_folder: bool, ignores: _Ignores) -> bool:
    for folder, spec in reversed(ignores):
        name = path[len(folder) :].replace(os.sep, "/").lstrip("/").encode(errors="replace").decode()
        if (verdict := spec.check_file(name + "/" * is_folder).include) is not None:
            return verdict
    return False
