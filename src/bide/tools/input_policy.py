"""Sends input to a session, once policy has had its say on whatever a shell would run because of it."""

import asyncio
import re
from weakref import WeakValueDictionary

from msgspec.structs import replace

from bide.core import limits
from bide.core.approvals import Subject
from bide.core.errors import Refusal
from bide.policy.gate import is_asked, load_policy, refuse_if_denied
from bide.policy.keystrokes import Entered, Typed, follow
from bide.policy.readers import InputReader, reader_of
from bide.secrets.masking import Masker
from bide.sessions import secrets
from bide.sessions.contexts import require_inside
from bide.sessions.session import Session
from bide.system import processes
from bide.tools.call import ToolCall

_ANSWER = re.compile(r"[^\r\n\x03\x04\x1a\x1c]*([\r\n])?")  # the signal keys would end the program that asked
_PROMPT = re.compile(r"^.*?[$#%>] ")
_SETTLING = (0.02, 0.05, 0.1, 0.2, 0.4)
_turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


async def send(call: ToolCall, session: Session, data: bytes, *, eof: bool) -> None:
    row, sessions = session.row, call.services.sessions
    require_inside(call.caller.place.context, row.space, "session")
    subject = Subject(kind="input", text="", cwd=row.cwd, site=row.site, session=row.id)
    policy = await load_policy(subject, call.caller, call.settings)
    text = data.decode(errors="surrogateescape")
    if row.ending or not (data or eof) or not (row.typed or policy.deny or is_asked(call.caller, policy)):
        _learn(call, session, text)
        return await sessions.write(session, data, call.key, eof=eof)
    # One write at a time, or two halves could each be judged without the other.
    async with _turns.setdefault(row.id, asyncio.Lock()):
        earlier = row.typed
        typed = session.sealer.unseal(earlier, Typed) if earlier else Typed()
        if typed.key != call.key:
            await session.refresh()
            typed.unclear |= bool(typed) and typed.inputs != session.record["inputs"]  # a person has typed as well
            typed = await _cleared(call, session, subject, typed, text, eof)
            typed.key, typed.inputs = call.key, session.record["inputs"] + 1
            row.typed = session.sealer.seal(typed)
            sessions.save(session)
            _learn(call, session, text)
        try:
            await sessions.write(session, data, call.key, eof=eof)
        except Refusal:
            row.typed = earlier
            sessions.save(session)
            raise


async def _cleared(call: ToolCall, session: Session, subject: Subject, typed: Typed, text: str, eof: bool) -> Typed:
    """What will be pending after the write. Raises unless the write may go ahead."""
    reader, bracketed, on_screen = await _look(call, session)
    if reader == "program":
        return typed
    if len(typed.before) + len(typed.keys) + len(text) > limits.COMMAND_BYTES:
        if reader == "unknown":
            typed, text = Typed(), text[: limits.COMMAND_BYTES]
        else:
            raise Refusal("a shell's input is judged as a command, and this is over the limit of 1 MiB. Use a script.")

    async def step(text: str, eof: bool) -> Entered | None:
        nonlocal typed
        terminal = bool(session.row.cols)
        typed, entered = await asyncio.to_thread(follow, typed, text, terminal=terminal, bracketed=bracketed, eof=eof)
        return entered

    async def refuse_denied(*lines: str) -> None:
        for line in filter(str.strip, lines):
            await refuse_if_denied(replace(subject, text=line), call.settings, call.caller.place.env)

    try:
        if reader != "shell":
            answer = _ANSWER.match(text)
            assert answer
            cut = answer.end() if reader == "question" else len(text)
            if entered := await step(text[:cut], eof and cut == len(text)):
                await refuse_denied(entered.text)
            typed.before, typed.loose = "", len(typed.line)  # "it's" is no open quote to this reader
            if not (text := text[cut:]):
                return typed
        if (entered := await step(text, eof)) and (entered.text.strip() or entered.keys):
            seen = on_screen if entered.keys else ""
            await refuse_denied(*entered.guesses, _PROMPT.sub("", seen))
            whole = replace(subject, text=entered.text, keys=entered.keys, screen=seen)
            await call.services.gate.authorize([whole], "type into", call.caller, call.settings, call.key, "off")
    except Refusal as error:
        stuck = session.row.typed and session.sealer.unseal(session.row.typed, Typed)
        advice = " What was typed before is still on the line; C-c clears it." if stuck and session.row.cols else ""
        raise Refusal(f"nothing was sent: {error}{advice}") from None
    return typed


async def _look(call: ToolCall, session: Session) -> tuple[InputReader, bool, str]:
    """What reads the input, whether it has asked for marked pastes, and the line that the cursor is on."""
    row, bracketed, line, alternate = session.row, False, "", False
    if row.cols:
        async with call.services.sessions.mirror(session).screen() as screen:
            bracketed, alternate = screen.bracketed_paste, screen.alternate
            lines = session.masker.screen(screen.text()).split("\n")
            line = "".join(lines[screen.cursor[0] : screen.cursor[0] + 1])

    def look() -> tuple[InputReader, InputReader]:
        pid = 0 if session.remote else session.record["pid"]
        tree = processes.tree(pid) if pid else []
        busy, listening = (reader_of(row.command, tree, terminal=bool(row.cols), listening=b) for b in (False, True))
        return busy, listening

    # A REPL is busy for a moment after each line, and what is typed at a busy program may be left for its shell.
    for pause in _SETTLING:
        busy, listening = await asyncio.to_thread(look)
        await session.refresh()
        if alternate and listening in ("program", "unknown"):
            return "program", bracketed, line
        if listening == "question" and session.record["reading"] == "unknown":
            break  # it may as well be busy
        if busy == listening or session.record["reading"] != "busy":
            return listening, bracketed, line
        await asyncio.sleep(pause)
    return busy, bracketed, line


def _learn(call: ToolCall, session: Session, text: str) -> None:
    """`export API_KEY=…` makes a secret of a value that the session did not start with."""
    if (wider := session.masker | Masker.of(command=text)) is not session.masker:
        session.masker = wider
        secrets.keep(session.row, wider, session.sealer)
        call.services.sessions.save(session)
