"""What goes to the agent with a message: the files that it names with `@`, and the output of `!` commands."""

import os
import re
from typing import NamedTuple

from bide.agent.files import disk
from bide.agent.files.text import Text
from bide.client.aio import AsyncClient
from bide.core.errors import Refusal
from bide.core.wakes import event
from bide.secrets.masking import Masker

_MENTION = re.compile(r'(?<![^\s(])@(?:"([^"\n]+)"|((?:\\ |\S)+))')
_PUNCTUATION = ".,;:!?)'\""
_FILE_CHARS, _ALL_CHARS = 40_000, 120_000
_FOLDER_NAMES = 200
_OUTPUT_LINES = 200


class Attachment(NamedTuple):
    remark: str  # for the user
    text: str = ""  # for the model, if it could be had


def mentioned_files(message: str) -> list[Attachment]:
    """A word that names no file stays as it is, since it may be a person or a decorator."""
    found, room, seen = [], _ALL_CHARS, set()
    for quoted, bare in _MENTION.findall(message):
        word = quoted or bare.replace("\\ ", " ")
        name = next((one for one in (word, word.rstrip(_PUNCTUATION)) if os.path.exists(os.path.expanduser(one))), "")
        if not name and re.search(r"/|\.\w+$", word.rstrip(_PUNCTUATION)):
            found.append(Attachment(f"There is no file {word.rstrip(_PUNCTUATION)}, so it goes as text."))
        elif name and name not in seen:
            seen.add(name)
            found.append(attachment := _attach(name, min(room, _FILE_CHARS)))
            room = max(room - len(attachment.text), 0)
    return found


def _attach(name: str, room: int) -> Attachment:
    path = os.path.realpath(os.path.expanduser(name))
    try:
        if os.path.isdir(path):
            names = sorted(entry.name + "/" * entry.is_dir() for entry in os.scandir(path))
            more = [f"[… and {len(names) - _FOLDER_NAMES:,} more]"] if len(names) > _FOLDER_NAMES else []
            listing = "\n".join([f"The user attached the folder {name}, which holds:", *names[:_FOLDER_NAMES], *more])
            return Attachment(f"Attached the list of {name}.", listing)
        text = Text.of(disk.load(path) or b"")
    except (OSError, Refusal) as error:
        return Attachment(f"{name} is not attached: {str(getattr(error, 'strerror', None) or error).rstrip('.')}.")
    if text is None:
        return Attachment(f"{name} is not text, so only its name goes.")
    lines = text.lines(Masker.of(os.environ))
    body = "\n".join(lines)
    if len(body) <= room:
        return Attachment(f"Attached {name}.", f"The user attached the file {name}:\n{body}")
    whole = body[:room].count("\n")
    cut = f"[Cut short after line {whole:,} of {len(lines):,}. Read the file for the rest.]"
    return Attachment(f"Attached the start of {name}.", f"The user attached the file {name}:\n{body[:room]}\n{cut}")


async def command_output(client: AsyncClient, title: str, command: str) -> str:
    """Of the session with this title, which is then cleared away unless something of it still runs."""
    sessions = (await client.tool("process", {"action": "list"}))["details"].get("sessions", [])
    if not (session := next((one for one in sessions if one["title"] == title), None)):
        return ""
    named = {"sessionId": session["sessionId"]}
    log = await client.tool("process", named | {"action": "log", "limit": _OUTPUT_LINES})
    if session["status"] != "running" and not session.get("leftovers"):
        await client.tool("process", named | {"action": "remove"})
    code = session.get("exitCode")
    ending = f"status {session['status']}" if code is None else f"exit code {code}"
    said = f"The user ran `{command}` ({ending}). It printed:\n{log['content'][0]['text']}"
    return Masker.of(os.environ, command=command).text(said)


def with_attachments(message: str, texts: list[str]) -> str:
    """Each is marked as an event, so that nothing in it passes for the user's words."""
    return "\n\n".join([message, *(event(text) for text in texts if text)])
