"""One look at a URL, a command, a port or a file."""

import asyncio
import os
import re
import stat
from collections.abc import Collection, Iterable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from urllib.parse import quote

from msgspec.structs import replace

from bide.core import limits, matchers
from bide.core.approvals import Subject
from bide.core.caller import Place
from bide.core.cleaning import clean
from bide.core.clock import Clock
from bide.core.errors import Refusal, shown
from bide.core.jobs import Command, File, HttpRequest, Job, Polled, Port, Secrets, Url, Watch
from bide.core.matchers import Observation
from bide.core.sandbox import SandboxView, require_network
from bide.core.settings import Settings
from bide.core.settings_file import SettingsFile
from bide.core.times import span
from bide.policy.gate import refuse_if_denied
from bide.schedule.http import Http, HttpFailure, HttpTimeout, Response
from bide.secrets.probes import named_secrets, public_url, url_secrets
from bide.secrets.sealing import Sealer
from bide.sessions import report
from bide.sessions.launch import Launch
from bide.sessions.manager import Sessions
from bide.sessions.output import Output
from bide.sessions.session import Session
from bide.sessions.ssh import NodeUnreachable

COMMANDS_AT_ONCE, NEW_COMMANDS_AT_ONCE = 512, 32
_NEW_SECONDS = 2.0
_OVERRUN_SECONDS = 10.0


@dataclass(frozen=True)
class ProbeResult:
    """What a probe saw. With no observation there is nothing for the matchers to judge."""

    line: str
    started_at: float
    observation: Observation | None = None
    hung: bool = False
    unchanged: bool = False
    remark: str = ""
    secrets: Collection[str] = ()  # to be masked in whatever is kept of it


class Prober:
    def __init__(self, sessions: Sessions, http: Http, sealer: Sealer, settings: SettingsFile, clock: Clock) -> None:
        self._sessions = sessions
        self._http = http
        self._sealer = sealer
        self._settings = settings
        self._clock = clock
        self._commands = asyncio.Semaphore(COMMANDS_AT_ONCE)
        # A probe holds one of these only while it is new, so a few dozen that hang cannot starve the rest.
        self._new_commands = asyncio.Semaphore(NEW_COMMANDS_AT_ONCE)

    async def probe(self, job: Job, index: int, watch: Watch, alone: AbstractAsyncContextManager[None]) -> ProbeResult:
        """`alone` keeps a park's commands from running at the same time."""
        match condition := watch.condition:
            case Url():
                return await self._url(job, index, watch, condition)
            case Command():
                async with alone:
                    await self._others_ended(job, index)
                    async with self._commands:
                        return await self._command(job, index, watch, condition)
            case Port():
                return await self._port(watch, condition)
            case File():
                return await self._file(job, index, watch, condition)
        raise TypeError(condition)

    def stop(self, job: Job, indexes: Iterable[int]) -> None:
        for session in self._in_flight(job, indexes):
            self._sessions.discard(session)

    def _in_flight(self, job: Job, indexes: Iterable[int]) -> list[Session]:
        commands = [index for index in indexes if isinstance(job.park.watches[index].condition, Command)]
        return [session for index in commands if (session := self._sessions.for_key(_key(job, index)))]

    async def _others_ended(self, job: Job, index: int) -> None:
        """A probe of another of the park's conditions may be left from before a restart."""
        for session in self._in_flight(job, set(range(len(job.park.watches))) - {index}):
            await _ended(session, None)

    def _time_allowed(self, watch: Watch) -> float:
        """A probe may run past the deadline, but one that hangs must not make the wake much later."""
        condition = watch.condition
        assert isinstance(condition, Polled)
        left = watch.deadline - self._clock.now()
        if left < -condition.interval or (left <= 0 and not watch.probes):
            return condition.probe_timeout  # this one probe decides: it is the only one, or the machine was off
        return min(condition.probe_timeout, max(left, 0) + max(_OVERRUN_SECONDS, 2 * watch.longest))

    def _secrets(self, job: Job) -> Secrets:
        assert job.sealed
        return self._sealer.unseal(job.sealed, Secrets)

    async def _url(self, job: Job, index: int, watch: Watch, condition: Url) -> ProbeResult:
        sealed = self._secrets(job)
        request, cwd = sealed.requests[index], sealed.place.cwd
        settings = self._settings.last_good({})
        require_network(settings, "for_url")
        await _refuse_denied_url(request.url, cwd, settings)
        secrets = {*url_secrets(request.url), *named_secrets(request.headers), *request.filled}
        terms = matchers.status_terms([*condition.success_when, *condition.fail_when])

        async def may_follow(status: int, target: str) -> bool:
            await _refuse_denied_url(target, cwd, settings)
            return not any(term.holds(Observation("", status=status)) for term in terms)

        async with self._http.turn(request.url):
            started = self._clock.now()
            own = any(name.lower().startswith("if-") for name in request.headers)
            validators = {} if own or started >= watch.deadline else watch.validators
            body = None if request.body is None else request.body.encode(errors="replace")
            headers, seconds = validators | request.headers, self._time_allowed(watch)
            try:
                response = await self._http.fetch(
                    condition.method, request.url, headers, body, request.env, seconds, may_follow
                )
            except HttpFailure as failure:
                hung = isinstance(failure, HttpTimeout)
                return ProbeResult(f"request failed: {failure}", started, hung=hung, secrets=secrets)
        if wait := _retry_after(response, self._clock.now()):
            watch.not_before = self._clock.now() + wait
        if response.status == 304 and validators:
            return ProbeResult("HTTP 304 (unchanged)", started, unchanged=True)
        watch.validators = _validators(response) if condition.method == "GET" else {}
        line = f"HTTP {response.status}" + (f" ({response.cut})" if response.cut else "")
        line += f" (asked to wait {span(wait)})" if wait else ""
        observation = Observation(response.text(), status=response.status)
        return ProbeResult(line, started, observation, hung=response.cut.startswith("cut off"), secrets=secrets)

    async def _command(self, job: Job, index: int, watch: Watch, condition: Command) -> ProbeResult:
        secrets = self._secrets(job)
        env, settings = secrets.requests[index].env, self._settings.last_good(secrets.place.env)
        host = condition.host or settings.tools.local_host
        command = secrets.requests[index].command or condition.command
        subject = Subject(kind="command", text=command, cwd=condition.cwd, env=env, host=host, repeats=True)
        await refuse_if_denied(subject, settings, secrets.place.env)
        if settings.tools.sandboxed and host != "sandbox":
            raise Refusal(f"it runs on {host}, outside the sandbox, which has since been enabled")
        if node := host.partition(":")[2]:
            try:
                async with asyncio.timeout(self._time_allowed(watch)):
                    await self._sessions.nodes.reach(node)
            except (NodeUnreachable, TimeoutError) as error:
                return ProbeResult(str(error) or f"node {node} does not answer", self._clock.now())
        elif not os.path.isdir(condition.cwd):
            raise Refusal(f"its directory {condition.cwd} is gone")
        async with self._new_commands:
            # After a restart the key finds the probe that was in flight, so two never overlap.
            session = self._sessions.start(
                Launch(
                    key=_key(job, index),
                    owner=job.owner,
                    role="internal",
                    command=command,
                    place=replace(secrets.place, cwd=condition.cwd),
                    host=host,
                    project=condition.project or secrets.place.cwd or "/",
                    env=env,
                    settings=settings,
                    timeout=self._time_allowed(watch),
                    split_stderr=True,
                    cap=4 * limits.PROBE_BODY_BYTES,  # of which a quarter is the head
                )
            )
            await _ended(session, _NEW_SECONDS)
        await _ended(session, None)
        if not (ending := session.row.ending):
            # The next probe finds it by its key, and takes its result instead of running beside it.
            return ProbeResult(f"the command {report.verdict(session)}", self._clock.now())
        body, cut = await session.read(_first_mebibyte)
        if session.row.held:
            await self._sessions.kill(session)
        self._sessions.discard(session)
        started, hidden = session.row.started_at, session.masker.values
        if ending.failure == "spawn" and (host == "sandbox" or (node and "[Errno 2]" in ending.detail)):
            raise Refusal(ending.detail)  # no later probe would fare better
        if ending.code is None or ending.failure == "timeout" or ending.status == "killed":
            return ProbeResult(f"the command {report.verdict(session)}", started, hung=ending.failure == "timeout")
        line = f"exit {ending.code}" + (" (output cut at the first 1 MiB)" if cut else "")
        errors = session.masker.text(clean(ending.detail.encode()).strip())
        errors = session.masker.screen(errors)  # it is only the end, and may start inside a value
        observation = Observation(body, exit=ending.code)
        return ProbeResult(line, started, observation, remark=errors and f"stderr: {errors}", secrets=hidden)

    async def _port(self, watch: Watch, condition: Port) -> ProbeResult:
        require_network(self._settings.last_good({}), "for_port")
        started, address = self._clock.now(), f"{condition.host}:{condition.port}"
        server = f"tcp://{quote(condition.host, safe='')}:{condition.port}"
        try:
            async with self._http.turn(server), asyncio.timeout(self._time_allowed(watch)):
                loop = asyncio.get_running_loop()
                transport, _ = await loop.create_connection(asyncio.Protocol, condition.host, condition.port)
        except TimeoutError:
            return ProbeResult(f"{address} does not answer", started, hung=True)
        except OSError as error:
            cause = f" ({error.strerror})" if error.errno and error.errno < 0 else ""
            return ProbeResult(f"{address} is not open{cause}", started)
        transport.close()
        return ProbeResult(f"{address} is open", started, Observation("", exit=0))

    async def _file(self, job: Job, index: int, watch: Watch, condition: File) -> ProbeResult:
        started, settings, view = self._clock.now(), self._settings.last_good({}), None
        if settings.tools.sandboxed:
            secrets = self._secrets(job) if job.sealed else Secrets(Place("", {}, 0))
            env = secrets.requests.get(index, HttpRequest()).env
            view = SandboxView(self._sessions.paths, settings, secrets.place.cwd, env)
        try:
            async with asyncio.timeout(self._time_allowed(watch)):
                return await asyncio.to_thread(_read_file, condition, started, view)
        except TimeoutError:
            return ProbeResult(f"{condition.path}: its file system does not answer", started, hung=True)


async def _ended(session: Session, seconds: float | None) -> None:
    """Or is out of reach, since a park must keep its deadline while a node is away."""
    if session.unreachable:
        await session.until_reachable(_NEW_SECONDS)  # its node may have come back just now
    await session.until(lambda: session.row.ending or session.unreachable, seconds)


async def _refuse_denied_url(url: str, cwd: str, settings: Settings) -> None:
    try:
        await refuse_if_denied(Subject(kind="url", text=url, cwd=cwd), settings)
    except Refusal as error:
        raise Refusal(str(error).replace(shown(url), shown(public_url(url)))) from None


def _key(job: Job, index: int) -> str:
    return f"probe:{job.id}:{index}"


def _first_mebibyte(output: Output) -> tuple[str, bool]:
    return clean(output.log.read(0, limits.PROBE_BODY_BYTES)), output.log.size > limits.PROBE_BODY_BYTES


def _read_file(condition: File, now: float, view: SandboxView | None) -> ProbeResult:
    if view:
        view.require(condition.path, "path")
    try:
        status = os.stat(condition.path)
        body = b""
        if stat.S_ISREG(status.st_mode) and (condition.success_when or condition.fail_when):
            with open(condition.path, "rb") as file:
                if view:  # a sandboxed command may have put a link in its place just now
                    view.require(f"/proc/self/fd/{file.fileno()}", "path")
                body = file.read(limits.PROBE_BODY_BYTES)
    except OSError as error:
        return ProbeResult(f"{condition.path}: {error.strerror}", now)
    cut = " (cut at the first 1 MiB)" if body and status.st_size > len(body) else ""
    return ProbeResult(f"{condition.path} exists{cut}", now, Observation(body.decode("utf-8-sig", "replace"), exit=0))


def _http_time(text: str) -> float | None:
    with suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None


def _validators(response: Response) -> dict[str, str]:
    if response.status != 200 or response.cut or response.redirected:
        return {}
    if tag := response.headers.get("etag"):
        return {"if-none-match": tag}
    modified = _http_time(response.headers.get("last-modified", ""))
    served = _http_time(response.headers.get("date", ""))
    # The header counts whole seconds, so it would hide a second change within the same one.
    if modified and served and served - modified >= 2:
        return {"if-modified-since": response.headers["last-modified"]}
    return {}


def _retry_after(response: Response, now: float) -> float:
    value = response.headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return min(float(value), limits.PARK_SECONDS)
    asked, served = _http_time(value), _http_time(response.headers.get("date", ""))
    return min(max(asked - (served or now), 0), limits.PARK_SECONDS) if asked else 0
