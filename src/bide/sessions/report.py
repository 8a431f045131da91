"""How a session's state is put into words and fields, the same in results and in wakes."""

from typing import Any

from bide.core import wake_ids
from bide.core.errors import shown
from bide.core.times import rfc3339, span
from bide.core.wakes import Wake
from bide.sessions.session import Session

TAIL_LINES, TAIL_CHARS = 20, 2000


def verdict(session: Session) -> str:
    """What became of it, to follow its name: "exited with code 1"."""
    ending = session.row.ending
    if not ending and session.unreachable:
        return f"was running on {session.site.label}, which is unreachable ({session.unreachable})"
    if not ending:
        return "is still running"
    if ending.status == "lost":
        return f"was lost. {ending.detail.rstrip('.')}"
    if ending.status == "killed":
        return "was killed on request" + (f" ({ending.signal})" if ending.signal else "")
    match ending.failure:
        case "timeout":
            return f"timed out after {span(session.row.timeout)} and was killed"
        case "signal":
            return f"died of signal {ending.signal}"
        case "spawn":
            return f"could not start: {ending.detail}"
        case "not-found":
            return "exited with code 127 (command not found)"
        case "not-executable":
            return "exited with code 126 (not executable)"
    return f"exited with code {ending.code}"


def runtime(session: Session, now: float) -> float:
    row = session.row
    return max((row.ending.at if row.ending else now) - row.started_at, 0)


def running_fields(session: Session) -> dict[str, Any]:
    row = session.row
    fields = {"status": "running", "pid": session.record["pid"], "cwd": row.cwd, "startedAt": rfc3339(row.started_at)}
    return fields | session.site.fields() | ({"unreachable": True} if session.unreachable else {})


def status_fields(session: Session, now: float) -> dict[str, Any]:
    fields, ending = running_fields(session), session.row.ending
    if not ending:
        return fields
    fields |= {"status": ending.status, "exitCode": ending.code, "durationMs": round(runtime(session, now) * 1000)}
    if ending.status != "completed":
        fields |= {"exitSignal": ending.signal, "timedOut": ending.failure == "timeout"}
    if ending.failure:
        fields["failureKind"] = ending.failure
    if session.leftovers:
        fields["leftovers"] = session.leftovers
    return fields


def last_output_at(session: Session) -> float:
    """Its start, if it has printed nothing. The holder of an older release counts input as well."""
    record = session.record
    return record.get("outputAt", record["activeAt"]) if record["size"] else session.row.started_at


def input_fields(session: Session, now: float, idle_ms: int) -> dict[str, Any]:
    return {
        "stdinWritable": session.stdin_writable,
        "idleMs": max(round((now - session.record["activeAt"]) * 1000), 0),
        "lastOutputAt": round(last_output_at(session) * 1000),
        "waitingForInput": session.waiting_for_input(now, idle_ms),
        "needsHuman": session.needs_human,
    }


def input_advice(session: Session) -> str:
    if session.needs_human:
        return f"It is asking for a secret. Have the user type it, with `bide attach {session.id}`."
    how = "write, send-keys or submit" if session.row.cols else "write"
    advice = f"It is waiting for input: answer with process {how}, or kill it."
    if session.record["size"] or session.record["inputs"]:
        return advice
    return f"{advice} It asked nothing: if it should read files instead, as rg does, run it again with stdin: false."


def away_advice(session: Session) -> str:
    return "bide keeps reconnecting, and will then catch up on its output and exit." if session.unreachable else ""


def leftover_advice(session: Session) -> str:
    count, advice = session.leftovers, []
    if count:
        advice.append(f"It left {_processes(count)} running; process kill on session {session.id} ends the rest.")
        advice.append("To wait for that, park on the session with whole_tree: true.")
    if session.row.cols and session.row.ending and (hung_up := session.record.get("hungUp")):
        advice.append(f"Its terminal closed, which hung up {_processes(hung_up)} that it had left running.")
        advice.append("Start such a job by itself, with background: true.")
    return " ".join(advice)


def _processes(count: int) -> str:
    return "1 process" if count == 1 else f"{count} processes"


def failure_advice(session: Session) -> str:
    """What the way in which it ended suggests."""
    failure = session.row.ending and session.row.ending.failure
    if failure == "timeout":
        return "Its work may be half done: check before you run it again, with a larger timeout."
    if failure == "not-found" and session.row.site == "gateway":
        return "If only the user's profile puts it on PATH, give its full path, or have them set tools.exec.login."
    return ""


def tail(session: Session, lines: int = TAIL_LINES) -> str:
    return session.read_now(lambda output: output.tail(lines, TAIL_CHARS))


def last_lines(session: Session) -> str:
    text = tail(session)
    if text:
        return f"Last lines:\n{text}"
    return "No output of it was saved." if session.status == "lost" else "It printed nothing."


def exit_wake(session: Session, now: float) -> Wake:
    ending = session.row.ending
    assert ending
    least = "at least " if ending.status == "lost" else ""
    head = f"{_subject(session)} {verdict(session)}. It ran for {least}{span(runtime(session, now))}."
    text = "\n".join(filter(None, [head, failure_advice(session), leftover_advice(session), last_lines(session)]))
    return _wake(session, wake_ids.session_exit(session.id), ending.status, text, now)


def input_wake(session: Session, now: float) -> Wake:
    text = f"{_subject(session)} has stopped to ask. {input_advice(session)}\n{last_lines(session)}"
    return _wake(session, wake_ids.session_input(session.id, session.record["inputs"]), "input", text, now)


def where(session: Session) -> str:
    return f" on {session.site.label}" if session.remote else ""


def _subject(session: Session) -> str:
    return f"Session {session.id} ({shown(session.row.title or session.row.command, 120)}){where(session)}"


def _wake(session: Session, wake_id: str, outcome: str, text: str, now: float) -> Wake:
    row = session.row
    return Wake(
        id=wake_id,
        owner=row.owner,
        kind="exec",
        outcome=outcome,
        text=text,
        at=now,
        session_id=row.id,
        exit_code=row.ending.code if row.ending else None,
    )
