"""`for_cmd`: a command, run again and again."""

import asyncio
import hashlib
import os
from collections.abc import Collection
from typing import Annotated, Literal, NamedTuple, final
from weakref import WeakValueDictionary

from msgspec import field
from msgspec.structs import replace

from bide.core import limits
from bide.core.approvals import Subject
from bide.core.arguments import about, check_command, check_env
from bide.core.cleaning import clean
from bide.core.conditions import (
    CommandCondition,
    ProbeSecrets,
)
from bide.core.errors import Refusal, shown
from bide.core.jobs import Hit, Job, Watch
from bide.core.matchers import Observation
from bide.core.sites import SiteKind, is_remote
from bide.core.times import span
from bide.policy.gate import refuse_if_denied
from bide.schedule.conditions.base import Check, Draft
from bide.schedule.conditions.matching import plan_matchers, stored_matchers
from bide.schedule.conditions.polled import ContentArgs, Pace, PolledKind, ProbeResult
from bide.schedule.conditions.scanning import TextSearch
from bide.schedule.jobs import Jobs
from bide.secrets.masking import Masker
from bide.sessions import report
from bide.sessions.launch import Launch
from bide.sessions.output import Output
from bide.sessions.session import Session
from bide.sessions.shell import find_shell
from bide.sessions.ssh import NodeUnreachable
from bide.sessions.syntax import check_syntax
from bide.system import caller_paths

COMMANDS_AT_ONCE, NEW_COMMANDS_AT_ONCE = 512, 32
_NEW_SECONDS = 2.0


class ForCmdArgs(ContentArgs, kw_only=True):
    command: Annotated[str, about("for_cmd: a check, run again and again.", "cmd")]
    workdir: Annotated[str | None, about("for_cmd, for_ci: where.")] = None
    env: Annotated[dict[str, str], about()] = field(default_factory=dict)
    host: Annotated[Literal["auto", SiteKind] | None, about()] = None
    node: Annotated[str | None, about()] = None
    stream: Annotated[Literal["stdout", "stderr", "both"], about("for_cmd: what to match. Default stdout.")] = "stdout"


@final
class CommandKind(PolledKind[ForCmdArgs, CommandCondition]):
    default_timeout = 600.0

    def __init__(self, jobs: Jobs) -> None:
        super().__init__(jobs)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()  # a park runs one at a time
        self._commands = asyncio.Semaphore(COMMANDS_AT_ONCE)
        # A probe holds one of these only while it is new, so a few dozen that hang cannot starve the rest.
        self._new_commands = asyncio.Semaphore(NEW_COMMANDS_AT_ONCE)

    @classmethod
    def plan_probe(cls, args: ForCmdArgs, draft: Draft, pace: Pace) -> CommandCondition:
        check_command(args.command, "cmd")
        check_env(args.env)
        where = draft.site(args.host, args.node, args.workdir)
        check_syntax(args.command, find_shell(draft.settings.tools.exec.shell, draft.caller.place.env))
        draft.seal(ProbeSecrets(env=args.env, command=args.command))
        draft.subjects.append(where.subject(args.command, args.env, repeats=True))
        return CommandCondition(
            command=Masker.of(draft.caller.place.env, args.env, command=args.command).text(args.command),
            cwd=where.cwd,
            site="" if where.site.name == "gateway" else where.site.name,
            project=where.project,
            stream=args.stream,
            **pace,
            **plan_matchers(args, draft, "cmd"),
        )

    @classmethod
    def describe(cls, condition: CommandCondition) -> str:
        return (
            "a change in " * bool(condition.changed)
            + f"{shown(condition.command, 120)} every {span(condition.interval)}"
        )

    @classmethod
    def is_local(cls, condition: CommandCondition, secrets: ProbeSecrets | None, shared: Collection[str]) -> bool:
        return True

    async def bind(self, condition: CommandCondition, watch: Watch, draft: Draft) -> None:
        draft.runs_commands = True
        if condition.site:
            self.jobs.sessions.sites.named(condition.site).hurry(draft.caller.place.env)

    def stop(self, job: Job, position: int) -> None:
        if session := self.jobs.sessions.for_key(_key(job, position)):
            self.jobs.sessions.discard(session)

    async def probe(self, condition: CommandCondition, check: Check) -> ProbeResult:
        async with self._turns.setdefault(check.job.id, asyncio.Lock()):
            # A probe of another of the park's conditions may be left from before a restart.
            for other in set(range(len(check.job.park.watches))) - {check.position}:
                if session := self.jobs.sessions.for_key(_key(check.job, other)):
                    await _ended(session, None)
            async with self._commands:
                return await self._run(condition, check)

    async def _run(self, condition: CommandCondition, check: Check) -> ProbeResult:
        place, secrets = self.unseal(check)
        env, settings = secrets.env, self.jobs.settings.last_good(place.env)
        site = self.jobs.sessions.sites.named(condition.site or settings.tools.local_site)
        command = secrets.command or condition.command
        subject = Subject(kind="command", text=command, cwd=condition.cwd, env=env, site=site.name, repeats=True)
        await refuse_if_denied(subject, settings, place.env)
        if settings.tools.sandboxed and site.name != "sandbox":
            raise Refusal(f"it runs on {site.name}, outside the sandbox, which has since been enabled")
        if is_remote(site.name):
            try:
                async with asyncio.timeout(self.time_allowed(check.watch)):
                    await site.reach()
            except (NodeUnreachable, TimeoutError) as error:
                return ProbeResult(str(error) or f"{site.label} does not answer", self.jobs.clock.now())
        elif not await caller_paths.run(condition.cwd, os.path.isdir, condition.cwd):
            raise Refusal(f"its directory {condition.cwd} is gone")
        launch = Launch(
            key=_key(check.job, check.position),
            owner=check.job.owner,
            role="internal",
            stored=is_remote(site.name),
            command=command,
            place=replace(place, cwd=condition.cwd),
            site=site.name,
            project=condition.project or place.cwd or "/",
            env=env,
            settings=settings,
            timeout=self.time_allowed(check.watch),
            split_stderr=condition.stream != "both",
            swap_streams=condition.stream == "stderr",
            cap=None if _reads_all(condition) else 4 * limits.PROBE_BODY_BYTES,  # of which a quarter is the head
        )
        launch = await self.jobs.sessions.prepare(launch)
        async with self._new_commands:
            # After a restart the key finds the probe that was in flight, so two never overlap.
            inherited = self.jobs.sessions.for_key(launch.key)
            session = self.jobs.sessions.start(launch)
            await _ended(session, _NEW_SECONDS)
        await _ended(session, None)
        if not (ending := session.row.ending):
            # The next probe finds it by its key, and takes its result instead of running beside it.
            return ProbeResult(f"the command {report.verdict(session)}", self.jobs.clock.now())
        printed = await session.read(lambda output: _read(output, condition))
        if session.row.held:
            await self.jobs.sessions.kill(session)
        self.jobs.sessions.discard(session)
        if inherited and not session.record["pid"] and not session.remote and not session.row.held:
            return await self._run(condition, check)  # the last daemon died before it had started
        started, hidden = session.row.started_at, session.masker.values
        if ending.failure == "spawn" and site.fails_for_good(ending.detail):
            raise Refusal(ending.detail)  # no later probe would fare better
        if ending.code is None or ending.failure == "timeout" or ending.status == "killed":
            return ProbeResult(f"the command {report.verdict(session)}", started, hung=ending.failure == "timeout")
        line = f"exit {ending.code}{printed.remark}"
        errors = session.masker.text(clean(ending.detail.encode()).strip())
        errors = session.masker.screen(errors)  # it is only the end, and may start inside a value
        other = "stdout" if condition.stream == "stderr" else "stderr"
        cause = errors or session.masker.text(printed.head[-300:].strip())
        return ProbeResult(
            line,
            started,
            Observation(printed.head, exit=ending.code, cut=bool(printed.remark)),
            remark=errors and f"{other}: {errors}",
            secrets=hidden,
            found=printed.found,
            rest_digest=printed.rest_digest,
            hopeless=f"the command {report.verdict(session)}. {cause}".strip() if ending.code in (126, 127) else "",
        )


async def _ended(session: Session, seconds: float | None) -> None:
    """Or is out of reach, since a park must keep its deadline while a node is away."""
    if session.unreachable:
        await session.until_reachable(_NEW_SECONDS)  # its node may have come back just now
    await session.until(lambda: session.row.ending or session.unreachable, seconds)


def _key(job: Job, position: int) -> str:
    return f"probe:{job.id}:{position}"


class _Printed(NamedTuple):
    head: str
    remark: str = ""  # if there is more than that
    found: dict[str, Hit] | None = None
    rest_digest: str = ""


def _reads_all(condition: CommandCondition) -> bool:
    return bool(condition.changed) or any(
        text.startswith("body") for text in condition.success_when + condition.fail_when
    )


def _read(output: Output, condition: CommandCondition) -> _Printed:
    log = output.log
    head = clean(log.read(0, limits.PROBE_BODY_BYTES))
    if log.size <= limits.PROBE_BODY_BYTES:
        return _Printed(head)
    if not _reads_all(condition):
        return _Printed(head, " (output cut at the first 1 MiB)")
    success, failure = stored_matchers(condition, "cmd")
    search, digest = TextSearch((*success.terms, *failure.terms), output.masker), hashlib.sha256()
    for offset, raw in log.blocks(0, log.size):
        search.add(raw, offset)
        digest.update(raw)
    seen = "a part past tools.exec.maxLogBytes was dropped unseen" if log.gap else "matchers saw them all"
    return _Printed(head, f" ({log.size:,} bytes: {seen})", search.finish(), digest.hexdigest())
