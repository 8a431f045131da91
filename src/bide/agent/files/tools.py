"""One call of a file tool: cleared by the daemon, carried out here, and answered in the shape of any other tool."""

import asyncio
import base64
import hashlib
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from bide.agent.files import disk, hunks, walk
from bide.agent.files.images import image_in
from bide.agent.files.text import Text, diff
from bide.client.aio import AsyncClient
from bide.client.wire import refused
from bide.core.crash import crash_point
from bide.core.errors import Refusal, shown
from bide.core.file_tools import FILE_TOOLS, Patch, Read, Search, Write
from bide.core.journal import Writing
from bide.protocol import file_ops
from bide.protocol.file_ops import FileTarget
from bide.protocol.views import Details, ToolResult
from bide.secrets.masking import Masker

_LINE_CHARS = 2000
_GUIDE_CHARS = 32_000


class _Edit(NamedTuple):
    name: str
    target: FileTarget
    diff: hunks.FileDiff | None = None
    left_out: int = 0  # how many more files the diff has


class _Change(NamedTuple):
    path: str
    before: bytes | None
    after: bytes
    diff: str
    text: str


class _NotCleared(Exception):
    def __init__(self, result: ToolResult) -> None:
        self.result = result


class FileCall:
    def __init__(self, client: AsyncClient, key: str, record: Callable[[Writing], Awaitable[object]]) -> None:
        """`record` puts a write in the journal before it is made."""
        self._client = client
        self._key = key
        self._record = record
        self._masker = Masker.of(os.environ)

    async def make(self, name: str, raw: Any, earlier: Writing | None = None) -> ToolResult:
        """`earlier` is what a runner that died had recorded of this call."""
        subject = name
        try:
            written = earlier is not None and await asyncio.to_thread(_was_written, earlier)
            if earlier and written and earlier.text:
                return _result(earlier.text, {"status": "completed", "path": earlier.path})
            target = await self._client.send(file_ops.prepare(name=name, args=raw))
            args = msgspec.convert(target["args"], FILE_TOOLS[name])
            subject = f"{name} {shown(args.path, 500)}" if args.path else name
            if isinstance(args, Write | Patch):
                edits = await self._edits(args, target)
                # A diff's files are written in order, so after a crash the journal tells which are left.
                paths = [edit.target["path"] for edit in edits]
                done = paths.index(earlier.path) + written if earlier and earlier.path in paths else 0
                return await self._change(args, edits, done)
            await self._clear(target["path"])
            if isinstance(args, Read):
                return await asyncio.to_thread(self._read, args, target)
            folder = walk.Walk(
                target["path"], target["project"], lambda paths: _allowed(self._client, paths, target["path"])
            )
            if isinstance(args, Search):
                lines = await walk.search(args, folder, target["cwd"], self._masker)
            else:
                lines = await walk.tree(args, folder)
            fitting = _fitting(lines, target["room"])
            cut = [f"[… {len(lines) - len(fitting):,} more lines left out …]"] * (len(fitting) < len(lines))
            return _result(self._masker.text("\n".join([*fitting, *cut, *folder.remarks()])))
        except _NotCleared as answer:
            return answer.result
        except (Refusal, OSError) as error:
            cause = f"{error.strerror or error}." if isinstance(error, OSError) else error
            return refused(Refusal(self._masker.text(f"{subject}: {cause}")))

    async def _clear(self, path: str, *, write: bool = False, diff: str = "") -> None:
        result = await self._client.send(file_ops.authorize(path=path, write=write, diff=diff), self._key)
        if result["details"]["status"] != "cleared":
            raise _NotCleared(result)
        if result["details"]["path"] != path:
            raise Refusal("a link on its path changed meanwhile, so nothing was done.")

    def _read(self, args: Read, target: FileTarget) -> ToolResult:
        data = disk.load(target["path"])
        if data and (image := image_in(data)):
            said = f"{args.path} is an image: {image.media_type}, {len(data):,} bytes."
            return _result(said, {"status": "completed", "image": msgspec.to_builtins(image)})
        return _result(self._page(args, _text(data), target))

    def _page(self, args: Read, text: Text, target: FileTarget) -> str:
        lines, start = text.lines(self._masker), max(args.start, 1)
        if not lines:
            return "The file is empty."
        end = min(args.end or len(lines), start + (args.limit or len(lines)) - 1, len(lines))
        if end < start:
            raise Refusal(f"there are no such lines: the file has {len(lines):,}, and end must not be before start.")
        wanted = enumerate(lines[start - 1 : min(end, start + target["room"])], start)
        page = _fitting([f"{number}\t{_clipped(line)}" for number, line in wanted], target["room"])
        last = start + len(page) - 1
        if last < len(lines) or start > 1:
            more = f" For more, read with start {last + 1}." * (last < len(lines))
            page.append(f"[Lines {start} to {last} of {len(lines)}.{more}]")
        if unusual := text.describe():
            page.append(f"[The file is {unusual}. write and patch keep that.]")
        return "\n".join(page)

    async def _edits(self, args: Write | Patch, target: FileTarget) -> list[_Edit]:
        """One for each file. A `path` picks that file out of a diff, as in ChatCLI."""
        if isinstance(args, Write) or not args.diff:
            return [_Edit(args.path, target)]
        files = hunks.parse(_given(args.diff, args.diff_encoding, "diff"))
        if args.path:
            named = [file for file in files if os.path.normpath(file.name) == os.path.normpath(args.path)]
            if len(files) > 1 and not named:
                raise Refusal("the diff is of several files, and that is not among them. Leave path out.")
            return [_Edit(args.path, target, (named or files)[0], left_out=len(files) - 1)]
        edits = []
        for file in files:
            if not file.name:
                raise Refusal("the diff does not name its file. Give path.")
            found = await self._client.send(file_ops.prepare(name="patch", args={"path": file.name, "diff": "@@"}))
            edits.append(_Edit(file.name, found, file))
        if len({edit.target["path"] for edit in edits}) < len(edits):
            raise Refusal("the diff has two names for one file. Put its hunks under one of them.")
        return edits

    async def _change(self, args: Write | Patch, edits: list[_Edit], done: int) -> ToolResult:
        """Nothing is written until all of it has been planned and cleared."""
        planned = [await self._planned(args, edit) for edit in edits[done:]]
        for change in planned:
            await self._clear(change.path, write=change.before != change.after, diff=change.diff)
        said = [f"Patched {edit.name}." for edit in edits[:done]]
        text = "\n".join([*said, *(change.text for change in planned)])
        if not (changes := [change for change in planned if change.before != change.after]):
            return _result(text)
        draft = f".bide-{_digest(self._key.encode())[:12]}.tmp"
        for change in changes:
            before = None if change.before is None else _digest(change.before)
            await self._record(
                Writing(change.path, before, _digest(change.after), text if change is changes[-1] else "")
            )
            crash_point("before-write")
            try:
                await asyncio.to_thread(disk.replace, change.path, change.before, change.after, draft)
            except (Refusal, OSError) as error:
                if change is changes[0]:
                    raise
                cause = f"{error.strerror}." if isinstance(error, OSError) else error
                raise Refusal(f"the files before {change.path} were changed, and the rest were not: {cause}") from None
        diffs = "".join(change.diff for change in changes)
        return _result(text, {"status": "completed", "path": changes[0].path, "diff": diffs})

    async def _planned(self, args: Write | Patch, edit: _Edit) -> _Change:
        try:
            return await asyncio.to_thread(self._plan, args, edit)
        except (Refusal, OSError) as error:
            await self._clear(edit.target["path"])  # why it cannot be done tells something of what the file holds
            if args.path or isinstance(error, OSError):
                raise
            raise Refusal(f"in {shown(edit.name, 500)}, {error}") from None

    def _plan(self, args: Write | Patch, edit: _Edit) -> _Change:
        target = edit.target
        before = disk.load(target["path"])
        if isinstance(args, Write):
            if args.path.endswith(("/", os.sep)):
                raise Refusal("that names a folder. Give a file, and its folders will be made.")
            old = _text(before or b"")
            new = old.replaced(_given(args.content, args.encoding, "content"), self._masker)
            said = f"{'Created' if before is None else 'Wrote'} {args.path}."
        elif edit.diff:
            if edit.diff.creates and before:
                raise Refusal("the diff creates this file, but it exists. Read it, and patch what is there.")
            old = _text(b"" if edit.diff.creates else before)
            new = hunks.apply(old.text, edit.diff.hunks, old.line_end)
            said = f"{'Created' if before is None else 'Patched'} {edit.name}."
            said += " The diff's other files were left alone, since path was given." if edit.left_out else ""
        else:
            old = _text(before)
            texts = _given(args.old or "", args.encoding, "old"), _given(args.new or "", args.encoding, "new")
            new, count = old.patched(*texts, self._masker, every=args.all)
            said = f"Patched {args.path}{f' in {count} places' * (count > 1)}."
        if (after := old.encode(new)) == before:
            return _Change(
                target["path"], before, after, "", f"{edit.name} has that text already, so nothing was written."
            )
        name = (
            os.path.relpath(target["path"], target["cwd"])
            if target["path"].startswith(target["cwd"] + os.sep)
            else target["path"]
        )
        changes = self._masker.text(diff(old.text, new, name, created=before is None))
        return _Change(target["path"], before, after, changes, said)


async def project_guide(client: AsyncClient) -> str:
    """Each folder's instructions, from the top of the project down to the working directory, as policy allows."""
    parts = []
    for name, path in await client.send(file_ops.guides()):
        with suppress(OSError, Refusal):
            data = await asyncio.to_thread(disk.load, path)
            if (text := Text.of(data or b"")) and text.text.strip():
                body = "\n".join(text.lines(Masker.of(os.environ)))
                cut = "\n[The rest is left out. Read the file for it.]" * (len(body) > _GUIDE_CHARS)
                parts.append(f"The project's instructions, from {name}:\n\n{body[:_GUIDE_CHARS]}{cut}")
    return "\n\n".join(parts)


async def _allowed(client: AsyncClient, paths: list[str], root: str) -> list[str]:
    return await client.send(file_ops.visible(paths=paths, under=root))


def _was_written(earlier: Writing) -> bool:
    """For a write that a crash cut short."""
    data = disk.load(earlier.path)
    now = None if data is None else _digest(data)
    if now not in (earlier.before, earlier.after):
        raise Refusal("bide was interrupted here, and the file has changed since. Read it to see if this was applied.")
    return now == earlier.after


def _text(data: bytes | None) -> Text:
    if data is None:
        raise Refusal("there is no such file. tree and search show what there is.")
    if (text := Text.of(data)) is None:
        raise Refusal(f"it is a binary file, of {len(data):,} bytes. Use a command for it.")
    return text


def _given(text: str, encoding: str, field: str) -> str:
    try:
        text.encode()
        return base64.b64decode("".join(text.split()), validate=True).decode() if encoding == "base64" else text
    except ValueError:
        raise Refusal(f"{field} is not valid {'base64 of ' * (encoding == 'base64')}UTF-8 text.") from None


def _fitting(lines: list[str], room: int) -> list[str]:
    for count, line in enumerate(lines):
        if (room := room - len(line) - 1) < 0 and count:
            return lines[:count]
    return lines


def _clipped(line: str) -> str:
    return line if len(line) <= _LINE_CHARS else f"{line[:_LINE_CHARS]}[… {len(line) - _LINE_CHARS:,} more characters]"


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _result(text: str, details: Details | None = None) -> ToolResult:
    return {"content": [{"type": "text", "text": text}], "details": details or {"status": "completed"}}
