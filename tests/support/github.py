"""GitHub's REST API for checks, on loopback, written from its reference.

    with GitHub(home) as github:       # gives `home` GITHUB_API_URL and GH_TOKEN
        github.checkout(home.work)     # a repository whose origin is github.com/acme/app, and can be pushed to
        commit = github.commit(home.work, push=True)
        github.run(commit, "test", "failure", log="FAILED test_login")

A commit that is not pushed gets 422. `github.on_push`, if set, is called with each commit when it is first asked about.
"""

import hashlib
import json
import re
import subprocess
import threading
from datetime import UTC, datetime
from itertools import count
from urllib.parse import parse_qs, unquote, urlencode, urlsplit

import pytest

from support.web import Reply, Web, redirect

TOKEN = "ghp_0123456789abcdefghijklmnopqrstuvwxyzAB"
ACTIONS = "github-actions"
_LOG = "\ufeff{0} ##[group]Run make\n{0} ##[endgroup]\n{1}{0} ##[error]Process completed with exit code 1.\n{2}"
_STAMP = "2026-01-02T03:04:05.6789012Z"


class GitHub(Web):
    def __init__(self, home, repo="acme/app", prefix=""):
        """`prefix` is /api/v3 on an Enterprise server."""
        super().__init__()
        self.home, self.repo, self.prefix = home, repo, prefix
        self.storage = Web()  # where logs are, on another origin
        self.private, self.token, self.on_push = True, TOKEN, None
        self.remaining, self.reset_in = 5000, 3600
        self.overrides = []  # replies that come before any other
        self.bare = home.root / f"github-{self.port}.git"
        self._runs, self._suites, self._statuses, self._known = [], [], [], set()
        self._ids, self._state = count(1001), threading.RLock()
        home.env |= {"GITHUB_API_URL": self.origin + prefix, "GH_TOKEN": TOKEN}
        self.git(home.root, "init", "-q", "--bare", "-b", "main", self.bare)

    def __enter__(self):
        self.storage.__enter__()
        return super().__enter__()

    def __exit__(self, *_):
        super().__exit__()
        self.storage.__exit__()

    # The project

    def git(self, folder, *arguments, check=True):
        command = ["git", "-C", folder, *arguments]
        return subprocess.run(command, env=self.home.env, check=check, capture_output=True, text=True).stdout.strip()

    def checkout(self, folder, remote=None):
        self.git(folder, "init", "-q", "-b", "main")
        self.git(folder, "remote", "add", "origin", remote or f"https://github.com/{self.repo}.git")
        self.git(folder, "remote", "set-url", "--push", "origin", self.bare)

    def commit(self, folder, *, push=False):
        self.git(folder, "add", "-A")
        self.git(folder, "commit", "-q", "--allow-empty", "-m", f"Change {next(self._ids)}")
        if push:
            self.git(folder, "push", "-q", "-u", "origin", "HEAD")
        return self.git(folder, "rev-parse", "HEAD")

    # What CI does

    def suite(self, commit, app=ACTIONS, workflow="CI", event="push", age=3600, **fixed):
        """Its status follows from its runs, apart from what `fixed` says."""
        created = datetime.fromtimestamp(datetime.now(UTC).timestamp() - age, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        suite = {"id": next(self._ids), "head_sha": commit, "app": {"slug": app, "name": app}, "created_at": created}
        self._suites.append(suite := suite | {"workflow": workflow, "event": event, "fixed": fixed})
        return suite

    def run(self, commit, name, conclusion=None, *, suite=None, log=None, summary=None):
        """It is in progress if it has no conclusion. A second of that name in the suite is a re-run."""
        with self._state:
            suite = suite or next((s for s in self._suites if s["head_sha"] == commit), None) or self.suite(commit)
            number = next(self._ids)
            if log is not None:
                lines = "".join(f"{_STAMP} {line}\n" for line in log.splitlines())
                self.storage.serve(f"/{number}", Reply(body=_LOG.format(_STAMP, lines, f"{_STAMP} Cleaning up\n" * 60)))
            link = f"https://github.com/{self.repo}/actions/runs/{suite['id']}/job/{number}"
            run = {"id": number, "name": name, "head_sha": commit, "html_url": link, "details_url": link}
            run |= {"status": "completed" if conclusion else "in_progress", "conclusion": conclusion}
            run |= {"app": suite["app"], "check_suite": {"id": suite["id"]}}
            self._runs.append(run := run | {"output": {"title": None, "summary": summary, "text": None}})
            return run

    def status(self, commit, context, state, description=None):
        link = f"https://ci.example.com/{next(self._ids)}"
        self._statuses.append(
            (commit, {"context": context, "state": state, "description": description, "target_url": link})
        )

    # The API

    def _answer(self, seen):
        with self._state:
            self.seen.append(seen)
            if self.overrides:
                return self.overrides.pop(0)
            given = seen.headers.get("authorization")
            if given and given not in (f"Bearer {self.token}", f"token {self.token}"):
                return _error(401, "Bad credentials")
            reply = self._route(seen, bool(given)) if self.remaining else _error(403, "API rate limit exceeded")
            if reply.status == 200:
                reply.headers["ETag"] = tag = f'W/"{hashlib.sha256(reply.body.encode()).hexdigest()}"'
                reply = Reply(304, headers={"ETag": tag}) if seen.headers.get("if-none-match") == tag else reply
            if self.remaining and not (reply.status == 304 and given):
                self.remaining -= 1
            reset = int(datetime.now(UTC).timestamp() + self.reset_in)
            reply.headers |= {"x-ratelimit-remaining": str(self.remaining), "x-ratelimit-reset": str(reset)}
            return reply

    def _route(self, seen, authorized):
        parts = urlsplit(seen.target)
        query = {name: values[0] for name, values in parse_qs(parts.query).items()}
        found = re.fullmatch(f"(?i){self.prefix}/repos/{self.repo}/(.*)", parts.path)
        path = found[1] if found and (authorized or not self.private) else ""
        if job := re.fullmatch(r"actions/jobs/(\d+)/logs", path):
            return redirect(f"{self.storage.origin}/{job[1]}?sig=abc") if authorized else _error(403, "Must have admin")
        if path == "actions/runs":
            suites = [s for s in self._suites if s["head_sha"] == query["head_sha"] and s["app"]["slug"] == ACTIONS]
            return self._page(parts.path, query, "workflow_runs", list(map(self._workflow_run, suites)))
        if not (found := re.fullmatch(r"commits/(.+)/(check-runs|check-suites|status)", path)):
            return _error(404, "Not Found")
        ref = unquote(found[1])
        if not (commit := self.git(self.bare, "rev-parse", "-q", "--verify", f"{ref}^{{commit}}", check=False)):
            return _error(422, f"No commit found for SHA: {ref}")
        if self.on_push and commit not in self._known:
            self._known.add(commit)
            self.on_push(commit)
        if found[2] == "check-runs":
            runs = [run for run in self._runs if run["head_sha"] == commit]
            runs = runs if query.get("filter") == "all" else self._latest(commit)
            return self._page(parts.path, query, "check_runs", runs[::-1])
        if found[2] == "check-suites":
            suites = [self._suite_view(suite) for suite in self._suites if suite["head_sha"] == commit]
            return self._page(parts.path, query, "check_suites", suites)
        statuses = list({status["context"]: status for sha, status in self._statuses if sha == commit}.values())
        states = {status["state"] for status in statuses}
        state = "failure" if states & {"failure", "error"} else "success" if states == {"success"} else "pending"
        return self._page(parts.path, query, "statuses", statuses, state=state, sha=commit)

    def _latest(self, commit):
        runs = (run for run in self._runs if run["head_sha"] == commit)
        return list({(run["check_suite"]["id"], run["name"]): run for run in runs}.values())

    def _suite_view(self, suite):
        ends = [run["conclusion"] for run in self._latest(suite["head_sha"]) if run["check_suite"]["id"] == suite["id"]]
        status = "queued" if not ends else "completed" if all(ends) else "in_progress"
        worst = "failure" if set(ends) - {"success", "skipped", "neutral"} else "success"
        view = {name: suite[name] for name in ("id", "head_sha", "app", "created_at")}
        view |= {"status": status, "conclusion": worst if status == "completed" else None}
        return view | {"latest_check_runs_count": len(ends)} | suite["fixed"]

    def _workflow_run(self, suite):
        number = next(other["id"] for other in self._suites if other["workflow"] == suite["workflow"])
        run = {"id": suite["id"], "check_suite_id": suite["id"], "workflow_id": number, "name": suite["workflow"]}
        link = f"https://github.com/{self.repo}/actions/runs/{suite['id']}"
        return run | {"event": suite["event"], "head_branch": "main", "html_url": link}

    def _page(self, path, query, name, items, **more):
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        body = {"total_count": len(items), name: items[(page - 1) * size : page * size], **more}
        links = {"prev": page - 1} if page > 1 else {}
        links |= {"next": page + 1, "last": -(-len(items) // size)} if page * size < len(items) else {}
        link = ", ".join(f'<{self.origin}{path}?{urlencode(query | {"page": n})}>; rel="{r}"' for r, n in links.items())
        return Reply(body=json.dumps(body), headers={"Link": link} if link else {})


def _error(status, message):
    return Reply(status, json.dumps({"message": message, "status": str(status)}))


@pytest.fixture(name="github")
def github_fixture(home):
    """With a checkout in `home.work`, whose one commit, `github.head`, is pushed."""
    with GitHub(home) as github:
        github.checkout(home.work)
        github.head = github.commit(home.work, push=True)
        yield github
