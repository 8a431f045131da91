"""The `exec` tool."""

import dataclasses
import re
from typing import Annotated, Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from bide.core import idempotency
from bide.core.approvals import Subject
from bide.core.arguments import about, check_command, check_env, parse
from bide.core.errors import Refusal
from bide.core.idempotency import Key
from bide.core.settings.policy import PolicySettings
from bide.core.sites import SiteKind
from bide.core.times import span
from bide.policy.gate import policy_for
from bide.sessions import report
from bide.sessions.launch import Launch
from bide.sessions.output import Excerpt, Output
from bide.sessions.screen import check_emulator
from bide.sessions.session import Session
from bide.sessions.sites.base import Site
from bide.system import shells
from bide.tools import sites
from bide.tools.call import Receipt, Result, ToolCall, check_size, paragraphs

DESCRIPTION = """\
Run a command in a new shell: cd and export do not last. One that outlasts yieldMs goes on in the background and \
returns a sessionId. Start long work once, then park with for_process: never sleep or poll in a loop. \
Input is closed unless you set pty, stdin, yieldMs or background; then one that asks for input returns at once. \
Use pty for editors, REPLs and prompts."""
SYNCHRONOUS_DESCRIPTION = "Run a shell command and wait for it to end. It gets no input."
BACKGROUND_FIELDS = ("yieldMs", "background", "stdin")

_START_PATIENCE = 30.0
_WANTS_TERMINAL = re.compile(
    r"not (a|to a|from a) (tty|terminal)|/dev/tty|terminal (is required|prompts disabled)|no tty present|"
    r"inappropriate ioctl for device|incorrect passphrase|ssh.askpass",
    re.IGNORECASE,
)


class ExecArgs(Struct, kw_only=True, rename="camel"):
    command: Annotated[str, about(f"Runs in {shells.NAME}.")]
    workdir: Annotated[str | None, about("Default: the current directory.")] = None
    env: Annotated[dict[str, str], about("Variables to add.")] = {}
    yield_ms: Annotated[float | None, about("Wait this long before going to the background. Default 10000.")] = None
    background: Annotated[bool, about("Go to the background at once.")] = False
    timeout: Annotated[
        float | None, about("Seconds until it is killed. Default 1800; 0 for never.", "timeoutSeconds", "timeoutSec")
    ] = None
    pty: Annotated[bool, about("Run in a terminal.")] = False
    cols: Annotated[int, about()] = 120
    rows: Annotated[int, about()] = 30
    stdin: Annotated[bool | None, about("Keep input open.")] = None
    title: Annotated[str | None, about("A label.")] = None
    host: Annotated[Literal["auto", SiteKind] | None, about("Where. gateway is this machine.")] = None
    node: Annotated[str | None, about("A remote machine, by name.")] = None
    elevated: Annotated[bool, about("Leave the sandbox, if allowed. Not sudo.")] = False
    ask: Annotated[Literal["off", "on-miss", "always"], about()] = "off"
    key: Key = None
    notify: Annotated[bool, about()] = False
    await_results: Annotated[bool, about()] = False
    durable: Annotated[bool, about()] = True  # OpenClaw's field for outliving a restart, which every command here does


async def run(call: ToolCall, raw: dict[str, Any]) -> Result:
    args = parse(raw, ExecArgs)
    config = call.settings.tools.exec
    synchronous = "process" in call.settings.tools.deny
    if synchronous:
        args = replace(args, stdin=False)  # nothing could ever write to it
    elif args.await_results and args.background:
        raise Refusal("awaitResults waits for the end, and background returns at once. Keep one.")
    session = await start(call, args)
    with session.awaited():
        if synchronous:
            await session.until(lambda: session.row.ending, None)
        elif args.await_results:
            await session.until(lambda: session.row.ending or session.blocked, None)
        elif not args.background:
            wait = min(max(config.background_ms if args.yield_ms is None else args.yield_ms, 10), 120_000) / 1000
            left = min(session.row.started_at + wait - call.now(), wait)
            await session.until(lambda: session.row.ending or session.blocked, left)
            await session.refresh()  # a holder does not volunteer how much has been printed
        asked_again = args.key and session.row.role == "background"
        if session.row.ending and (synchronous or asked_again or not args.background or not session.record["pid"]):
            return await finished(call, session)
    result = _backgrounded(call, session)
    if session.blocked and (screen := await call.services.sessions.full_screen(session)):
        return Result(paragraphs(_running(session), "Its screen:", screen), result.details | {"screen": screen})
    return result


async def start(call: ToolCall, args: ExecArgs) -> Session:
    """Start the command in the foreground, or find the one that this call started before."""
    sessions = call.services.sessions
    digest = idempotency.digest(args) if args.key else ""
    if args.key:
        call = dataclasses.replace(call, key=idempotency.request_key("exec", call.caller.owner, args.key))
    if not (session := sessions.for_key(call.key)):
        launch = await _launch(call, args, digest)
        # The agent repeats an unanswered call even after a power cut, so its row must survive one.
        with call.services.store.transaction(durable=call.caller.actor == "agent" or bool(args.key)):
            session = sessions.start(launch)
    idempotency.require_same(args.key, session.row.args_digest, digest, f"session {session.id}")
    session.attendant = call.connection
    await session.until(lambda: session.record["pid"] or session.row.ending or session.unreachable, _START_PATIENCE)
    return session


async def _launch(call: ToolCall, args: ExecArgs, digest: str) -> Launch:
    check_command(args.command)
    check_env(args.env)
    check_size(args.cols, args.rows)
    if args.pty:
        check_emulator()
    timeout = call.settings.tools.exec.timeout_sec if args.timeout is None else args.timeout
    if timeout < 0:
        raise Refusal(f"timeout is {timeout:g}. Give a number of seconds, or 0 for no limit.")
    implied = args.background or args.yield_ms is not None or args.pty

    # One visit to the pool does it all, since each adds to the time of a quick command.
    def look() -> tuple[Site, Launch, Subject, PolicySettings]:
        where = sites.choose(call, args.host, args.node, args.workdir, elevated=args.elevated)
        subject = where.subject(args.command, args.env)
        launch = Launch(
            key=call.key,
            owner=call.caller.owner,
            role="foreground",
            command=args.command,
            place=replace(call.caller.place, cwd=where.cwd),
            site=where.site.name,
            project=where.project,
            env=args.env,
            settings=call.settings,
            timeout=timeout,
            default_timeout=args.timeout is None,
            stdin=implied if args.stdin is None else args.stdin,
            pty=(args.cols, args.rows) if args.pty else None,
            awaited=not args.background,
            tell_person=args.notify,
            title=args.title and args.title[:200],
            args_digest=digest,
        )
        return where.site, where.site.prepare(launch), subject, policy_for(subject, call.caller, call.settings)

    site, launch, subject, policy = await call.touch(args.workdir, look)
    await call.services.gate.authorize([subject], "run", call.caller, call.settings, call.key, args.ask, policy)
    await site.check_directory(subject.cwd, call.caller.place.env)
    return launch


async def finished(call: ToolCall, session: Session, *, streamed: bool = False) -> Result:
    """The result of a command that has ended. `streamed` says that the caller has had all its output."""
    config, row = call.settings.tools.exec, session.row

    def read(output: Output) -> tuple[Excerpt, Excerpt, str]:
        whole = output.everything(config.max_output_chars)
        limit = call.text_room
        brief = whole if len(whole.text) <= limit else output.everything(limit)
        return whole, brief, output.encoding_notice(brief.text)

    size = session.record["size"]
    whole, brief, encoding = await session.read(read) if size else (Excerpt(""), Excerpt(""), "")
    details = report.status_fields(session, call.now()) | {"aggregated": whole.text}
    if whole.truncated:
        details["truncated"] = True
    keep = (brief.truncated and not streamed) or session.leftovers or session.status == "lost" or row.args_digest
    if keep or row.role == "background":
        details["sessionId"] = session.id
    if keep and row.role == "foreground":
        row.exit_seen = True
        call.services.sessions.promote(session, told=True)
    success = session.status == "completed" and details["exitCode"] == 0
    managed = "process" not in call.settings.tools.deny
    verdict = f"The command {report.verdict(session)}."
    if session.status == "completed":
        verdict = f"Exit code {details['exitCode']}."
    text = paragraphs(
        not success and verdict,
        brief.text if brief.text.strip() else "(no output)",
        encoding,
        managed and brief.truncated and f"Read the rest with process log, sessionId {session.id} (offset or grep).",
        managed and report.leftover_advice(session),
        report.failure_advice(session),
        not success and terminal_hint(session, brief.text),
        not success and session.site.failure_hint(session, brief.text),
    )
    receipt = Receipt(session.id, cursor=size, exit_seen=True, discard=row.role == "foreground")
    return Result(text, details, receipt if row.owner == call.caller.owner else None)


def terminal_hint(session: Session, output: str) -> str:
    wants = not session.row.cols and _WANTS_TERMINAL.search(output[-2000:])
    return "It seems to need a terminal: run it again with pty: true." if wants else ""


def _backgrounded(call: ToolCall, session: Session) -> Result:
    row, now = session.row, call.now()
    if row.role == "foreground":
        # A caller who asked for the background is told "running", so a quick exit still owes them a wake.
        call.services.sessions.promote(session, told=not row.ending)
    size = session.record["size"]
    tail = report.tail(session) if size else ""
    if tail and session.read_now(lambda output: output.everything(report.TAIL_CHARS)).text.rstrip("\n") == tail:
        row.previewed = size
    details = {
        **report.running_fields(session),
        "sessionId": session.id,
        "tail": tail,
        **report.input_fields(session, now, call.settings.tools.exec.input_wait_idle_ms),
    }
    return Result(paragraphs(_running(session), tail and f"Output so far:\n{tail}"), details)


def _running(session: Session) -> str:
    if session.unreachable:
        what = report.verdict(session) if session.record["pid"] else "may have started, but its node is unreachable"
        return f"Session {session.id} {what}. {report.away_advice(session)} Do not run it again."
    limit = f", killed after {span(session.row.timeout)}" if session.row.timeout else ""
    where = report.where(session)
    advice = f'To wait for it, park with mode "for_process" and sessionId "{session.id}". Do not poll in a loop.'
    return paragraphs(
        f"Running in the background as session {session.id} (pid {session.record['pid']}{where}{limit}).",
        report.input_advice(session) if session.blocked else advice,
    )
