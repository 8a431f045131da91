"""`for_ci`: a commit's checks on GitHub."""

import asyncio
import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, final
from urllib.parse import quote

from msgspec import field

from bide.core.addresses import is_local_url
from bide.core.approvals import Subject
from bide.core.arguments import about, check_text
from bide.core.conditions import CiCondition, ProbeSecrets
from bide.core.errors import Refusal, shown
from bide.core.jobs import Job, Watch
from bide.schedule.conditions.base import Check, Draft
from bide.schedule.conditions.matching import Verdict, excerpt
from bide.schedule.conditions.polled import Pace, PolledArgs, PolledKind, ProbeResult
from bide.schedule.conditions.url import failed_request, rate_limited, refuse_denied_url, retry_after
from bide.schedule.github import checks, locating
from bide.schedule.github.api import Api, ApiError, PageCache
from bide.schedule.github.checks import CiCheck, Page
from bide.schedule.github.locating import Checkout, Programs
from bide.schedule.http import HttpFailure, network_env
from bide.schedule.jobs import Jobs
from bide.secrets.masking import Masker
from bide.system.sandbox import SandboxView, require_network, within

_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_PULL_LINK = re.compile(r"(https?://[^/]+/[^/]+/[^/]+)/(pull/[0-9]+)(?:[/?#].*)?")
_ANONYMOUS_INTERVAL = 150.0  # with no token GitHub allows 60 requests an hour, and a probe takes two
_SECONDARY_LIMIT_SECONDS = 60.0
_STALLED_SECONDS = 600.0  # with nothing there to wait for
_MOST_PATTERNS, _MOST_NAMED, _MOST_LOGS = 100, 30, 3


class ForCiArgs(PolledArgs, kw_only=True):
    ref: Annotated[str | None, about("for_ci: a commit, branch or #PR. Default HEAD.", "sha", "branch", "pr")] = None
    repo: Annotated[str | None, about("for_ci: OWNER/NAME. Default: the git remote.", "repository")] = None
    workdir: Annotated[str | None, about()] = None
    checks: Annotated[list[str], about("for_ci: only these names or patterns.", "check")] = field(default_factory=list)


@final
class CiKind(PolledKind[ForCiArgs, CiCondition]):
    probes_at_once = True

    def __init__(self, jobs: Jobs) -> None:
        super().__init__(jobs)
        self._caches: dict[tuple[str, int], PageCache] = {}

    @classmethod
    def plan_probe(cls, args: ForCiArgs, draft: Draft, pace: Pace) -> CiCondition:
        require_network(draft.settings, "for_ci")
        draft.caller.place.require_network("for_ci")
        if args.success_when or args.fail_when:
            raise Refusal("for_ci knows success from failure, so it takes no matcher. To wait for some, give checks.")
        patterns = tuple(filter(None, (pattern.strip() for pattern in args.checks)))
        if len(patterns) > _MOST_PATTERNS or any(len(one) > 200 or not one.isprintable() for one in patterns):
            raise Refusal(f"checks takes at most {_MOST_PATTERNS} names, each one line of up to 200 characters.")
        place, programs = draft.caller.place, _programs(draft)
        checkout = Checkout(_folder(args.workdir, draft), programs)
        repo, given = args.repo, (args.ref or "").strip()
        if link := _PULL_LINK.fullmatch(given):
            repo, given = link.groups()
        repository = checkout.repository(repo)
        api = locating.api_address(repository, place.env)
        ref = _plan_ref(given, checkout, repository, draft)
        headers = {"accept": "application/vnd.github+json"}
        if token := locating.token_for(api, programs):
            headers["authorization"] = f"Bearer {token}"
        elif repository.host == locating.GITHUB and not place.env.get("GITHUB_API_URL"):
            pace["interval"] = pace["interval"] if args.interval else _ANONYMOUS_INTERVAL
            draft.remarks.append(
                "Warning: there is no token, so GitHub shows only public repositories, and allows few probes. "
                "Run `gh auth login`, or set GH_TOKEN."
            )
        url = f"{api}/repos/{repository.name}"
        draft.seal(ProbeSecrets(url, headers, env=network_env(place.env, place.cwd), filled=(token,)))
        project = checkout if checkout.folder == place.cwd else Checkout(place.cwd or checkout.folder, programs)
        if not project.has(repository):
            draft.subjects.append(Subject(kind="url", text=f"{url}/commits/{quote(ref)}", cwd=place.cwd, repeats=True))
        pace["brisk"] = False  # each probe counts against a quota
        return CiCondition(repo=repository.name, ref=ref, checks=patterns, **pace)

    @classmethod
    def describe(cls, condition: CiCondition) -> str:
        ref = condition.ref[:10] if _COMMIT.fullmatch(condition.ref) else condition.ref
        only = f" ({', '.join(condition.checks)[:200]})" if condition.checks else ""
        return f"CI of {condition.repo} at {ref}{only}"

    @classmethod
    def is_local(cls, condition: CiCondition, secrets: ProbeSecrets | None, shared: Collection[str]) -> bool:
        return not secrets or is_local_url(secrets.url, secrets.env, shared)

    async def bind(self, condition: CiCondition, watch: Watch, draft: Draft) -> None:
        request = draft.requests[draft.watches.index(watch)]
        await refuse_denied_url(f"{request.url}/commits/{quote(condition.ref)}", draft.caller.place.cwd, draft.settings)

    def stop(self, job: Job, position: int) -> None:
        self._caches.pop((job.id, position), None)

    async def probe(self, condition: CiCondition, check: Check) -> ProbeResult:
        place, request = self.unseal(check)
        watch, settings, started = check.watch, self.jobs.settings.last_good({}), self.jobs.clock.now()
        require_network(settings, "for_ci")
        cache = self._caches.setdefault((check.job.id, check.position), {})
        authorize = partial(refuse_denied_url, cwd=place.cwd, settings=settings)
        api = Api(self.jobs.http, request, self.time_allowed(watch), cache, authorize)
        try:
            async with self.jobs.http.turn(request.url, check.job.owner, self.patience(watch)):
                page = await _read(api, condition, started)
        except HttpFailure as failure:
            return failed_request(failure, started, request.filled, "Set SSL_CERT_FILE to its CA.")
        except ApiError as error:
            return replace(self._refused(error, condition, request, watch, started), secrets=request.filled)
        found, masker = checks.checks_of(page, condition.checks, started), Masker(request.filled)
        counts = [(sum(one.state == state for one in found), state) for state in ("failed", "pending", "passed")]
        line = ", ".join(f"{count} {state}" for count, state in counts if count) or "no checks yet"
        result = ProbeResult(line, started, secrets=request.filled)
        if failed := [one for one in found if one.state == "failed"]:
            lead = masker.text(f"Failed: {_names(failed)}")
            return replace(result, verdict=Verdict("failed", lead), remark=await _report(api, failed, masker))
        if pending := [one for one in found if one.state == "pending"]:
            watch.still = None
            return replace(result, line=f"{line}; waiting for {_names(pending)}")
        missing = [one for one in condition.checks if not any(checks.selects(one, other.name) for other in found)]
        if found and not missing:
            return replace(result, verdict=Verdict("matched", masker.text(f"Passed: {_names(found)}")))
        everything = checks.checks_of(page, (), started)
        problem = "no check has begun. Is CI set up for this branch, or does it need a pull request?"
        if missing and everything:
            problem = f"no check is named {', '.join(map(shown, missing))}. There are: {_names(everything)}"
            result = replace(result, line=problem)
        if any(one.state == "pending" for one in everything):
            watch.still = None
        return replace(result, hopeless=problem if _has_stalled(watch, "missing", started) else "")

    def _refused(
        self, error: ApiError, condition: CiCondition, request: ProbeSecrets, watch: Watch, started: float
    ) -> ProbeResult:
        response, now = error.response, self.jobs.clock.now()
        if limited := rate_limited(response, started, now, watch):
            return limited
        wait, hopeless = retry_after(response, now), ""
        if wait or response.status == 429 or "rate limit" in str(error).lower():
            watch.not_before = now + (wait or _SECONDARY_LIMIT_SECONDS)
        elif response.status in (401, 403, 404):
            token = "the token cannot read its checks" if any(request.filled) else "it is private and needs a token"
            cause = "the token was refused" if response.status == 401 else f"{condition.repo} is misspelt, or {token}"
            hopeless = f"{error}: {cause}. Run `gh auth login` or set GH_TOKEN, and park again."
        elif response.status == 422:
            line = f"{error}: GitHub does not have this commit. Has it been pushed?"
            return ProbeResult(line, started, hopeless=line if _has_stalled(watch, "unpushed", now) else "")
        return ProbeResult(hopeless or str(error), started, hopeless=hopeless)


def _programs(draft: Draft) -> Programs:
    """They run outside any confinement, so whoever is confined must have no say in what runs."""
    place = draft.caller.place
    if place.context and place.context.confined:
        return Programs(place.env, os.get_exec_path(), run_with=os.environ)
    folders = [folder for folder in os.get_exec_path(place.env) if os.path.isabs(folder)]
    if draft.settings.tools.sandboxed:
        mounts = SandboxView(draft.paths, draft.settings, place.cwd, place.env).mounts
        writable = [path for path, access in mounts.items() if access == "write"]
        folders = [one for one in folders if not any(within(os.path.realpath(one), path) for path in writable)]
    return Programs(place.env, folders)


def _folder(workdir: str | None, draft: Draft) -> str:
    check_text(workdir or "", "workdir")
    folder, place = draft.path(workdir or "."), draft.caller.place
    if draft.settings.tools.sandboxed:
        SandboxView(draft.paths, draft.settings, place.cwd, place.env).require(folder, "workdir")
    if not os.path.isdir(folder):
        raise Refusal(f"workdir {shown(folder, 500)} is not a directory. Give the project's.")
    return folder


def _plan_ref(given: str, checkout: Checkout, repository: locating.Repository, draft: Draft) -> str:
    if number := re.fullmatch(r"(?i)(?:#|pr ?#?|pull/)([0-9]+)", given):
        return f"pull/{number[1]}/head"
    if re.fullmatch("[0-9]{1,6}", given) and not checkout.has_branch_or_tag(given):  # too short for a commit
        return f"pull/{given}/head"
    if not given and checkout.remotes and not checkout.has(repository):
        raise Refusal(f"{repository.name} is not a remote of this project, so HEAD says nothing of it. Give ref.")
    ref = given or "HEAD"
    if len(ref) > 250 or not ref.isprintable() or re.search(r"^[-/]|[ :?*\[\\]|\.\.|(^|/)\.", ref):
        raise Refusal(f"ref {shown(ref)} is not a commit, branch or tag. Leave it out to wait for HEAD.")
    if commit := checkout.commit(ref):
        if checkout.has(repository) and not checkout.is_pushed(commit):
            draft.remarks.append(f"Warning: {commit[:10]} seems not to be pushed, and no check begins until it is.")
        return commit
    if re.search(r"^HEAD$|[~^]|^@$|@\{", ref):
        raise Refusal(f"git finds no commit {shown(ref)} in {shown(checkout.folder, 500)}. Give ref, or workdir.")
    return ref


async def _read(api: Api, condition: CiCondition, now: float) -> Page:
    """While a check is running and none has failed, the first two lists say all that matters."""
    page, commit = Page(), f"commits/{quote(condition.ref)}"
    await api.read(f"{commit}/check-runs", page)
    await api.read(f"{commit}/status", page)
    if not _COMMIT.fullmatch(condition.ref) and page.sha and {run.head_sha for run in page.check_runs} - {page.sha, ""}:
        raise HttpFailure(f"{condition.ref} moved while its checks were being read")

    def states() -> set[str]:
        return {one.state for one in checks.checks_of(page, condition.checks, now)}

    if "pending" in states() and "failed" not in states():
        return page
    try:
        await api.read(f"{commit}/check-suites", page)
    except ApiError as error:
        if error.response.status != 404:  # a server that knows the commit's runs, and keeps no suites
            raise
    if "failed" in states() and page.sha:
        with suppress(ApiError):  # Actions may be off, or beyond the token
            await api.read("actions/runs", page, f"head_sha={quote(page.sha)}&")
    return page


async def _report(api: Api, failed: list[CiCheck], masker: Masker) -> str:
    """Causes come before the jobs that were cancelled because of them. Whoever wrote the code wrote the logs."""
    failed = sorted(failed, key=lambda one: one.conclusion == "cancelled")
    jobs = [one.job for one in failed if one.job][:_MOST_LOGS]
    logs = dict(zip(jobs, await asyncio.gather(*map(api.job_log, jobs)), strict=True))
    lines = []
    for number, one in enumerate(failed[:_MOST_NAMED]):
        lines.append(_one_line(f"{one.name[:200]}: {one.conclusion} {one.link[:500]}"))
        log = await asyncio.to_thread(checks.log_end, logs[one.job]) if logs.get(one.job) else ""
        summary = excerpt(masker.text(one.summary)) if number < _MOST_LOGS else ""
        lines += [f"> {line}" for line in masker.screen(log or summary).splitlines()]
    return "\n".join(lines + [f"And {len(failed) - _MOST_NAMED} more."] * (len(failed) > _MOST_NAMED))


def _names(found: list[CiCheck]) -> str:
    names = list(dict.fromkeys(_one_line(one.name[:100]) for one in found))
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if names[10:] else "")


def _one_line(text: str) -> str:
    return " ".join(excerpt(text).split())


def _has_stalled(watch: Watch, state: str, now: float) -> bool:
    return now - watch.still_since(state, now) >= _STALLED_SECONDS
