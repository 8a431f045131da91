"""Makes a snapshot of a waiting park, and accounts for whatever does not go into it."""

import asyncio
import re
from typing import Any

import msgspec

from bide.chatcli import history, providers
from bide.chatcli.redaction import Redactor
from bide.chatcli.snapshot import NANOSECONDS, VERSION, Message, Snapshot, Wait
from bide.chatcli.snapshot import write as write_snapshot
from bide.conversations.manager import Conversations
from bide.core.caller import AGENT_PREFIX, Place
from bide.core.conditions import CommandCondition, ProbeSecrets, TimerCondition, UrlCondition
from bide.core.errors import Refusal, shown
from bide.core.jobs import Job, Secrets
from bide.core.journal import Entry
from bide.core.notes import signed
from bide.core.times import rfc3339
from bide.protocol.transfer_ops import Exported
from bide.secrets.masking import MASK
from bide.secrets.url_masking import url_secrets
from bide.tools.call import ToolCall

_MODES = ("delay", "until", "for_url", "for_cmd")


async def export_park(call: ToolCall, conversations: Conversations, token: str) -> Exported:
    services, sealer = call.services, call.services.scheduler.jobs.sealer
    job = services.scheduler.parks.find(token, call.caller.scope)
    short = job.park.token[:8]
    if not job.pending:
        raise Refusal(f"park {short} is over ({job.outcome or job.status}), and only a waiting park can be exported.")
    secrets = services.scheduler.jobs.secrets(job) if job.sealed else Secrets(call.caller.place)
    probe = secrets.requests.get(0, ProbeSecrets())
    places, model, sealed, coder = [call.caller.place, secrets.place], "", [], False
    if job.owner.startswith(AGENT_PREFIX):
        conversation = conversations.find(job.owner)
        if conversation.state != "parked" or conversation.awaiting != job.park.token:
            raise Refusal(f"conversation {conversation.id} is not waiting in park {short} now. Export it when it is.")
        coder = conversation.mode == "coder"
        places.append(sealer.unseal(conversation.sealed, Place))
        model, sealed = (
            conversation.model,
            services.store.conversations.entries(conversation.id, 0, conversation.length),
        )

    def write() -> Exported:
        entries = [msgspec.convert(sealer.unseal(text, dict[str, Any]), Entry) for text in sealed]
        redactor = Redactor(job.park.token)
        for place in places:
            redactor.learn_environment(place.env)
        for value in (*url_secrets(probe.url), *probe.filled):
            redactor.remember(value)
        made, left_out = _build(job, probe, entries, model, redactor)
        made.is_coder_mode = coder
        return {"token": made.token, "text": write_snapshot(made), "leftOut": left_out}

    return await asyncio.to_thread(write)


def _build(
    job: Job, request: ProbeSecrets, entries: list[Entry], model: str, redactor: Redactor
) -> tuple[Snapshot, list[str]]:
    """The snapshot, and what was left out. `redactor` already knows the secrets of the environment."""
    wait = _wait(job, request)
    provider, name = providers.split(model)
    messages, call_id = history.from_journal(entries) if entries else ([], "")
    snapshot = Snapshot(
        version=VERSION,
        token=job.park.token,
        created_at=rfc3339(job.created_at),
        history=messages,
        provider=provider,
        model=name,
        park=wait,
        scheduler_job_id=job.id,
        pending_tool_call_id=call_id,
        pending_tool_name="@park" if entries else "",
        pending_user_directives=[signed(*note) for note in job.park.authored_notes()],
    )
    left_out = _unwritten(job, request)
    if model and not provider:
        left_out.append(f"the model {model}, since ChatCLI has no such provider: import it with --model")
    redactor.learn([request.url, {"headers": request.headers, "env": request.env}])
    return snapshot, left_out + _redact(snapshot, messages, redactor)


def _wait(job: Job, request: ProbeSecrets) -> Wait:
    park, condition = job.park, job.park.watches[0].condition

    def refusal(cause: str) -> Refusal:
        return Refusal(f"park {park.token[:8]} cannot be exported: ChatCLI's format has no {cause}.")

    if park.mode not in _MODES:
        raise refusal(f'mode "{park.mode}", only {", ".join(_MODES)}')
    if park.then or park.otherwise:
        raise refusal(f"place for the command given with {'--then' if park.then else '--else'}")
    if park.repeats:
        raise refusal("parks that repeat")
    if isinstance(condition, TimerCondition):
        delay = round((condition.at - job.created_at) * 1000) * (NANOSECONDS // 1000)
        if park.mode == "delay" and delay > 0:
            return Wait(mode="delay", delay=delay, note=park.note)
        return Wait(mode="until", until=rfc3339(condition.at), note=park.note)
    assert isinstance(condition, UrlCondition | CommandCondition)
    if request.body is not None:
        raise refusal("place for a request's body")
    if condition.changed:
        raise refusal("way to wait for a change")
    if len(condition.success_when) > 1:
        raise refusal("lists of matchers, and its success_when is one")
    matcher = "".join(condition.success_when)
    if matcher.startswith("json:") or re.match(r"exit=\d+\.\.|(exit|status)[!<>]", matcher):
        raise refusal(f"matcher like {shown(matcher)}")
    wait = Wait(
        mode="for_url" if isinstance(condition, UrlCondition) else "for_cmd",
        interval=round(condition.interval * NANOSECONDS),
        deadline=rfc3339(park.resume_at),
        success_when=re.sub(r"^status=(\d)xx$", r"status=\g<1>00..\g<1>99", matcher),
        note=park.note,
    )
    if isinstance(condition, UrlCondition):
        wait.url, wait.http_method = condition.url, condition.method
    else:
        wait.command = request.command or condition.command
    return wait


def _unwritten(job: Job, request: ProbeSecrets) -> list[str]:
    condition = job.park.watches[0].condition
    found = []
    if request.headers:
        found.append(f"the request's headers: {', '.join(request.headers)}")
    if isinstance(condition, UrlCondition) and re.match(r"[^/]*//[^/?#]*@", request.url):
        found.append("the user name and password in the URL")
    if isinstance(condition, UrlCondition) and (condition.insecure or condition.ca_file):
        found.append("insecure and ca_file, which ChatCLI lacks: it will check the server's certificate as usual")
    if isinstance(condition, CommandCondition) and condition.stream == "stderr":
        found.append("stream, which ChatCLI lacks: its matchers will read stdout too")
    if request.env:
        found.append(f"the command's own variables: {', '.join(request.env)}")
    if isinstance(condition, CommandCondition):
        found.append(f"the command's directory, {condition.cwd}: import it with --workdir")
    if isinstance(condition, UrlCondition | CommandCondition) and condition.fail_when:
        matchers = ", ".join(condition.fail_when)
        found.append(f"fail_when ({matchers}), which ChatCLI lacks: a failure will wait for the deadline")
    return found


def _redact(snapshot: Snapshot, messages: list[Message], redactor: Redactor) -> list[str]:
    wait, notes = snapshot.park, snapshot.pending_user_directives
    calls = [call for message in messages for call in message.tool_calls]
    redactor.learn([wait.url, wait.command, wait.success_when, wait.note, notes])
    redactor.learn([[message.content for message in messages], [call.arguments for call in calls]])

    for message in messages:
        message.content = redactor.text(message.content or "")
    for call in calls:
        call.arguments = redactor.arguments(call.arguments)
    wait.note, snapshot.pending_user_directives = redactor.text(wait.note), [redactor.text(note) for note in notes]
    count = redactor.count
    found = [f"{count} secret value{'s' * (count > 1)} in the history and notes, now {MASK}"] if count else []
    for field in ("url", "command", "success_when"):
        setattr(wait, field, masked := redactor.text(getattr(wait, field)))
        if MASK in masked:  # a URL comes with some masked already
            found.append(f"a secret in park.{field}, now {MASK}: put it back before you import the file")
    return found
