"""One call of a file tool: cleared by the daemon, carried out here, and answered in the shape of any other tool."""

import asyncio
import base64
import hashlib
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from bide.agent.files import disk, walk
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


class _Change(NamedTuple):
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
            if earlier and (result := await asyncio.to_thread(_settled, earlier)):
                return result
            target = await self._client.send(file_ops.prepare(name=name, args=raw))
            args = msgspec.convert(target["args"], FILE_TOOLS[name])
            subject = f"{name} {shown(args.path, 500)}"
            if isinstance(args, Write | Patch):
                return await self._change(args, target)
            await self._clear(target["path"])
            if isinstance(args, Read):
                return _result(await asyncio.to_thread(self._read, args, target))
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

    def _read(self, args: Read, target: FileTarget) -> str:
        text = _text(disk.load(target["path"]))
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

    async def _change(self, args: Write | Patch, target: FileTarget) -> ToolResult:
        try:
            change = await asyncio.to_thread(self._plan, args, target)
        except (Refusal, OSError):
            await self._clear(target["path"])  # why it cannot be done tells something of what the file holds
            raise
        if change.before == change.after:
            await self._clear(target["path"])
            return _result(f"{args.path} has that text already, so nothing was written.")
        await self._clear(target["path"], write=True, diff=change.diff)
        before = None if change.before is None else _digest(change.before)
        await self._record(Writing(target["path"], before, _digest(change.after), change.text))
        crash_point("before-write")
        draft = f".bide-{_digest(self._key.encode())[:12]}.tmp"
        await asyncio.to_thread(disk.replace, target["path"], change.before, change.after, draft)
        return _result(change.text, {"status": "completed", "path": target["path"], "diff": change.diff})

    def _plan(self, args: Write | Patch, target: FileTarget) -> _Change:
        before = disk.load(target["path"])
        if isinstance(args, Write):
            if args.path.endswith(("/", os.sep)):
                raise Refusal("that names a folder. Give a file, and its folders will be made.")
            old = _text(before or b"")
            new = old.replaced(_given(args.content, args.encoding, "content"), self._masker)
            said = f"{'Created' if before is None else 'Wrote'} {args.path}."
        else:
            old = _text(before)
            texts = _given(args.old, args.encoding, "old"), _given(args.new, args.encoding, "new")
            new, count = old.patched(*texts, self._masker, every=args.all)
            said = f"Patched {args.path}{f' in {count} places' * (count > 1)}."
        name = (
            os.path.relpath(target["path"], target["cwd"])
            if target["path"].startswith(target["cwd"] + os.sep)
            else target["path"]
        )
        changes = self._masker.text(diff(old.text, new, name, created=before is None))
        return _Change(before, old.encode(new), changes, said)


async def project_guide(client: AsyncClient) -> str:
    """Each AGENTS.md from the top of the project down to the working directory, as far as policy lets it be read."""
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


def _settled(earlier: Writing) -> ToolResult | None:
    """The answer to a write that a crash cut short, unless it plainly was not made."""
    data = disk.load(earlier.path)
    now = None if data is None else _digest(data)
    if now == earlier.after:
        return _result(earlier.text, {"status": "completed", "path": earlier.path})
    if now != earlier.before:
        raise Refusal("bide was interrupted here, and the file has changed since. Read it to see if this was applied.")
    return None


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
