"""What GitHub says of a commit, and what that adds up to."""

import re
from collections.abc import Collection, Sequence
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from msgspec import Struct

from bide.core.cleaning import clean

ACTIONS = "github-actions"
_PASSING = ("success", "neutral", "skipped")
_NEVER_STARTED = ("failure", "startup_failure", "action_required", "timed_out")
# GitHub queues a suite for each installed app, and many an app never adds a run to it.
_EMPTY_SUITE_SECONDS = 20.0
_LOG_LINES, _LOG_CHARS = 40, 3000


class App(Struct):
    slug: str = ""
    name: str = ""


class Suite(Struct):
    id: int = 0
    status: str | None = None
    conclusion: str | None = None
    app: App | None = None
    created_at: datetime | None = None
    latest_check_runs_count: int = 0


class RunOutput(Struct):
    title: str | None = None
    summary: str | None = None


class Run(Struct):
    name: str
    status: str
    id: int = 0
    conclusion: str | None = None
    head_sha: str = ""
    html_url: str | None = None
    details_url: str | None = None
    app: App | None = None
    check_suite: Suite | None = None
    output: RunOutput | None = None

    @property
    def suite(self) -> int:
        return self.check_suite.id if self.check_suite else 0


class Status(Struct):
    context: str
    state: str
    description: str | None = None
    target_url: str | None = None


class WorkflowRun(Struct):
    id: int
    check_suite_id: int = 0
    workflow_id: int = 0
    event: str = ""
    head_branch: str | None = None
    name: str | None = None
    html_url: str | None = None


class Page(Struct):
    """Of any of the lists."""

    check_runs: list[Run] = []
    check_suites: list[Suite] = []
    statuses: list[Status] = []
    workflow_runs: list[WorkflowRun] = []
    sha: str = ""


class CiCheck(NamedTuple):
    """A check run, a commit status, or a suite that has no runs to speak for it."""

    name: str
    state: Literal["passed", "pending", "failed"]
    conclusion: str = ""
    link: str = ""
    summary: str = ""
    job: int = 0  # of GitHub Actions, whose log can be had


def selects(pattern: str, name: str) -> bool:
    """A name may hold brackets, so it is also tried as it stands."""
    return pattern.lower() == name.lower() or fnmatchcase(name.lower(), pattern.lower())


def checks_of(page: Page, patterns: Sequence[str], now: float) -> list[CiCheck]:
    """Those that count. `page` holds all that has been read."""
    replaced = _replaced_suites(page.workflow_runs)
    suites = [suite for suite in page.check_suites if suite.id not in replaced]
    runs = _latest([run for run in page.check_runs if run.suite not in replaced])
    busy = {run.suite for run in runs if run.status != "completed"}
    # A re-run puts the suite back in the queue before it replaces any of its runs.
    requeued = {suite.id for suite in suites if suite.status == "queued"} - busy
    found = [_from_run(run, requeued) for run in runs] + [_from_status(status) for status in page.statuses]
    found = [check for check in found if not patterns or any(selects(one, check.name) for one in patterns)]
    if patterns and all(any(one.lower() == check.name.lower() for check in found) for one in patterns):
        return found  # they are all named, so no other can be to come
    workflows, filled = {run.check_suite_id: run for run in page.workflow_runs}, {run.suite for run in page.check_runs}
    for suite in (suite for suite in suites if suite.id not in busy):
        workflow, empty = workflows.get(suite.id), suite.id not in filled and not suite.latest_check_runs_count
        name = (workflow and workflow.name) or (suite.app and (suite.app.name or suite.app.slug)) or "a check suite"
        if suite.status != "completed" and (not empty or _will_run(suite, now)):
            found.append(CiCheck(f"more from {name}", "pending"))
        elif empty and suite.conclusion in _NEVER_STARTED and not patterns:
            link = (workflow and workflow.html_url) or ""
            found.append(CiCheck(name, "failed", suite.conclusion, link, "None of its jobs started."))
    return found


def _will_run(suite: Suite, now: float) -> bool:
    if not suite.app or suite.app.slug == ACTIONS or suite.status != "queued":
        return True
    return suite.created_at is not None and now - suite.created_at.timestamp() < _EMPTY_SUITE_SECONDS


def _replaced_suites(runs: list[WorkflowRun]) -> set[int]:
    """A workflow that is triggered again in the same way gets a new suite, and the old one stays on the commit."""
    newest = {(run.workflow_id, run.event, run.head_branch): run for run in sorted(runs, key=lambda run: run.id)}
    return {run.check_suite_id for run in runs} - {run.check_suite_id for run in newest.values()}


def _latest(runs: list[Run]) -> list[Run]:
    """Two workflows may each have a job of one name. But one that was cancelled gives way to any later one."""
    ordered = sorted(runs, key=lambda run: run.id)
    by_name = {run.name: run for run in ordered}
    latest = {(run.suite, run.name): run for run in ordered}.values()
    return [run for run in latest if run.conclusion != "cancelled" or by_name[run.name] is run]


def _from_run(run: Run, requeued: Collection[int]) -> CiCheck:
    if run.status == "completed" and run.conclusion in _PASSING:
        return CiCheck(run.name, "passed")
    if run.status != "completed" or not run.conclusion or run.suite in requeued:
        return CiCheck(run.name, "pending")
    summary = "\n".join(filter(None, [run.output.title, run.output.summary])) if run.output else ""
    job = run.id if not run.app or run.app.slug == ACTIONS else 0
    return CiCheck(run.name, "failed", run.conclusion, run.html_url or run.details_url or "", summary, job)


def _from_status(status: Status) -> CiCheck:
    if status.state in ("failure", "error"):
        return CiCheck(status.context, "failed", status.state, status.target_url or "", status.description or "")
    return CiCheck(status.context, "passed" if status.state == "success" else "pending")


def log_end(raw: bytes) -> str:
    """Up to its last error, since what follows that is the runner clearing up."""
    lines = [re.sub(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?", "", line) for line in clean(raw).split("\n")]
    errors = [number for number, line in enumerate(lines) if line.startswith("##[error]")]
    lines = [line for line in lines[: errors[-1] + 1 if errors else None] if line.strip() not in ("", "##[endgroup]")]
    return "\n".join(line[:300] for line in lines[-_LOG_LINES:])[-_LOG_CHARS:]
