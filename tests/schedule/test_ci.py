"""`for_ci`, against a mock of GitHub and real repositories."""

import json
import subprocess
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bide.core.errors import Refusal
from bide.schedule.github import checks, locating
from support.cluster import either_world, embedded_only  # noqa: F401
from support.github import TOKEN, GitHub, github_fixture  # noqa: F401
from support.programs import need
from support.virtual import HOUR, MINUTE
from support.web import Reply

pytestmark = pytest.mark.slow


def last_probe(world, parked, after=0):
    world.advance(after)
    view = world.job(parked["job"])
    assert view["status"] == "waiting", view
    return view["lastProbe"]


def test_it_waits_through_no_checks_and_running_ones_until_all_have_passed(world, github):
    parked = world.park("ci")
    assert f"CI of acme/app at {github.head[:10]}" in parked["text"] and "Warning" not in parked["text"]
    assert last_probe(world, parked) == "no checks yet"
    github.run(github.head, "lint", "success")
    github.run(github.head, "test")
    github.status(github.head, "deploy/preview", "pending")
    assert last_probe(world, parked, 30) == "2 pending, 1 passed; waiting for test, deploy/preview"
    github.run(github.head, "test", "skipped")
    assert "waiting for deploy/preview" in last_probe(world, parked, 30)
    github.status(github.head, "deploy/preview", "success")
    github.commit(world.home.work, push=True)  # it stays with the commit that it began with
    world.advance(30)
    wake = world.wake()
    assert wake["outcome"] == "matched" and "Passed: lint, test, deploy/preview" in wake["text"].splitlines()[0]


def test_the_first_failure_wakes_with_each_failed_check_its_link_and_the_end_of_its_log(world, github):
    github.run(github.head, "slow")
    log = "noise\n" * 300_000 + f"\x1b[31mFAILED\x1b[0m test_login with {TOKEN}"
    run = github.run(github.head, "test (3.12)", "failure", log=log)
    github.run(github.head, "docs", "timed_out")  # its log is missing
    github.status(github.head, "coverage", "error", "fell to 12%")
    world.park("for_ci")
    wake = world.wake()
    text = wake["text"]
    assert wake["outcome"] == "failed" and "Failed: test (3.12), docs, coverage" in text.splitlines()[0]
    assert f"test (3.12): failure {run['html_url']}" in text and "docs: timed_out https://" in text
    assert "> FAILED test_login with ***" in text and "> fell to 12%" in text
    assert "Cleaning up" not in text and "2026-01-02T" not in text and len(text) < 2000
    assert github.storage.seen and not any("authorization" in seen.headers for seen in github.storage.seen)


@embedded_only
@pytest.mark.parametrize("kind", ["run", "status"])
def test_every_page_is_read(world, github, kind):
    add = github.run if kind == "run" else github.status
    for number in range(250):
        add(github.head, f"shard {number}", "success")
    add(github.head, "shard 120", None if kind == "run" else "pending")
    parked = world.park("for_ci")
    assert last_probe(world, parked) == "1 pending, 249 passed; waiting for shard 120"
    add(github.head, "shard 120", "failure")
    world.advance(30)
    assert "Failed: shard 120\n" in world.wake()["text"]


@embedded_only
def test_a_re_run_replaces_the_failure_even_before_its_jobs_appear(world, github):
    suite = github.suite(github.head, status="queued", conclusion=None)
    github.run(github.head, "test", "failure")
    parked = world.park("for_ci")
    assert "waiting for test" in last_probe(world, parked)
    suite["fixed"].clear()
    github.run(github.head, "test", "success")
    world.advance(30)
    assert world.wake()["outcome"] == "matched"


@embedded_only
@pytest.mark.parametrize(
    ("first", "second", "outcome"),
    [
        ("failure", {}, "matched"),  # the workflow was triggered again
        ("failure", {"workflow": "Nightly"}, "failed"),
        ("failure", {"event": "pull_request"}, "failed"),
        ("cancelled", {"event": "pull_request"}, "matched"),
    ],
)
def test_a_later_job_of_the_same_name_hides_a_failure_only_if_it_replaces_it(world, github, first, second, outcome):
    github.run(github.head, "build", first)
    github.run(github.head, "build", "success", suite=github.suite(github.head, **second))
    world.park("for_ci")
    assert world.wake()["outcome"] == outcome


@embedded_only
def test_a_queued_workflow_is_still_to_come_and_an_app_that_never_runs_is_not(world, github):
    github.run(github.head, "lint", "success")
    github.suite(github.head, app="dependabot")
    queued = github.suite(github.head, workflow="Tests")
    parked = world.park("for_ci")
    assert "waiting for more from github-actions" in last_probe(world, parked, 2 * MINUTE)
    queued["fixed"]["status"] = "in_progress"  # a job that needs this one has yet to appear
    github.run(github.head, "build", "success", suite=queued)
    assert "1 pending, 2 passed" in last_probe(world, parked, 30)
    queued["fixed"].clear()
    world.advance(30)
    assert world.wake()["outcome"] == "matched"


@embedded_only
def test_another_app_gets_a_moment_to_add_its_runs(world, github):
    github.run(github.head, "lint", "success")
    github.suite(github.head, app="circleci", age=0)
    assert "more from circleci" in last_probe(world, world.park("for_ci"))
    world.advance(10 * MINUTE)
    assert world.wake()["outcome"] == "matched"


@embedded_only
def test_a_workflow_that_cannot_start_is_a_failure(world, github):
    github.run(github.head, "lint", "success")
    suite = github.suite(github.head, workflow="Tests", status="completed", conclusion="startup_failure")
    world.park("for_ci")
    assert f"Tests: startup_failure https://github.com/acme/app/actions/runs/{suite['id']}" in world.wake()["text"]


@embedded_only
def test_checks_narrows_it_and_each_pattern_must_be_met(world, github):
    for name, conclusion in [("Test (a)", "success"), ("flaky", "failure"), ("deploy", None)]:
        github.run(github.head, name, conclusion)
    parked = world.park("for_ci", checks=["test*", "build [x]"])
    assert last_probe(world, parked).startswith('no check is named "build [x]". There are: Test (a), flaky')
    github.run(github.head, "build [x]", "success")
    world.advance(30)
    assert "Passed: Test (a), build [x]\n" in world.wake()["text"]


@embedded_only
def test_an_unpushed_commit_is_warned_of_and_waited_for(world, github):
    commit = github.commit(world.home.work)
    parked = world.park("for_ci", fail_fast=True)
    assert "seems not to be pushed" in parked["text"] and "Has it been pushed?" in last_probe(world, parked, 5 * MINUTE)
    github.git(world.home.work, "push")
    github.run(commit, "test", "success")
    world.advance(30)
    assert world.wake()["outcome"] == "matched"


@embedded_only
@pytest.mark.parametrize(
    ("env", "fields", "minutes", "words"),
    [
        ({"GH_TOKEN": "ghp_expired"}, {}, 1, "HTTP 401 (Bad credentials): the token was refused"),
        ({"GH_TOKEN": ""}, {}, 1, "it is private and needs a token"),
        ({}, {"repo": "acme/ap", "ref": "main"}, 1, "acme/ap is misspelt"),
        ({}, {"ref": "mian"}, 11, "GitHub does not have this commit"),
        ({}, {}, 11, "no check has begun"),
    ],
)
def test_a_model_is_woken_when_waiting_cannot_help(world, github, env, fields, minutes, words):
    world.home.env |= env
    world.tool("park", {"mode": "for_ci", "interval": minutes * MINUTE / 2, **fields}, actor="mcp")
    world.advance(2 * minutes * MINUTE)
    wake = world.wake()
    assert wake["outcome"] == "error" and words in wake["text"].splitlines()[0]


@embedded_only
def test_it_spares_the_quota_and_obeys_both_kinds_of_limit(world, github):
    github.run(github.head, "test")
    parked = world.park("for_ci", deadline="3h", fail_fast=True)
    world.advance(2 * MINUTE)
    assert (len(github.seen), github.remaining) == (10, 4998)
    github.remaining = 0
    assert "rate limit reached" in last_probe(world, parked, 55 * MINUTE) and len(github.seen) == 11
    github.remaining = 5000
    github.overrides = [Reply(403, '{"message": "You have exceeded a secondary rate limit"}')] * 4 + [Reply(502)]
    github.run(github.head, "test", "success")
    assert "secondary" in last_probe(world, parked, 9 * MINUTE) and len(github.seen) <= 15
    world.advance(HOUR)
    assert world.wake()["outcome"] == "matched"


@embedded_only
def test_a_page_of_over_a_mebibyte_is_read_and_a_strange_answer_is_not_green(world, github, web):
    for number in range(30):
        github.run(github.head, f"job {number}", "success", summary="x" * 60_000)
    elsewhere = Reply(body="{}", headers={"Link": f'<{web.origin}/2>; rel="next"'})
    github.overrides = [Reply(body="<html>Sign in"), elsewhere]
    parked = world.park("for_ci")
    assert "not one of GitHub's" in last_probe(world, parked)
    assert "another host" in last_probe(world, parked, 30) and not web.seen
    world.advance(30)
    assert "and 20 more" in world.wake()["text"]


@embedded_only
def test_ref_is_resolved_here_only_where_github_could_not(world, github):
    work = world.home.work
    github.git(work, "switch", "-q", "-c", "fix/login")
    second = github.commit(work, push=True)
    github.run(github.head, "old", "success")
    github.run(second, "new", "success")
    github.git(github.bare, "update-ref", "refs/pull/7/head", second)
    for fields in ({"ref": "#7"}, {"ref": "7"}, {"pr": 7}, {"ref": "https://github.com/acme/app/pull/7/files"}):
        world.park("for_ci", **fields)
        assert "Passed: new" in world.wake()["text"]
    github.git(work, "push", "-q", "origin", "main:refs/heads/7")
    world.park("for_ci", ref="7")
    assert "Passed: old" in world.wake()["text"]
    for ref, name in [("HEAD~1", "old"), ("origin/main", "old"), (second[:8], "new"), ("fix/login", "new")]:
        world.park("for_ci", ref=ref)
        assert f"Passed: {name}" in world.wake()["text"]
    assert "/commits/fix/login/" in github.seen[-1].target


@embedded_only
def test_what_could_never_work_is_refused(world, github, tmp_path):
    for fields, words in [
        ({"workdir": str(tmp_path / "user")}, "git finds no remote on GitHub"),
        ({"workdir": "nowhere"}, "is not a directory"),
        ({"repo": "app"}, "is not a repository"),
        ({"repo": "acme/.."}, "is not a repository"),
        ({"repo": "other/app"}, "Give ref"),
        ({"ref": "../../user"}, "is not a commit, branch or tag"),
        ({"ref": "HEAD~9"}, "git finds no commit"),
        ({"fail_when": "red"}, "give checks"),
        ({"repeat": True}, "The modes that take it"),
    ]:
        assert words in world.park("for_ci", **fields)["error"]
    assert not github.seen


@embedded_only
def test_only_another_projects_checks_need_an_approval_and_a_deny_rule_wins(world, github):
    world.home.configure('[policy]\naskFor = ["mcp"]')
    assert world.tool("park", {"mode": "for_ci"}, actor="mcp")["status"] == "parked"
    other = world.tool("park", {"mode": "for_ci", "repo": "other/app", "ref": "main"}, actor="mcp")
    assert other["status"] == "approval-pending" and TOKEN not in json.dumps(other)
    world.home.configure(f'[policy.urls]\ndeny = ["{github.origin}/*"]')
    assert "denied by the policy rule" in world.park("for_ci")["error"]


@embedded_only
def test_the_token_of_the_real_gh_goes_to_its_own_host_and_no_other_token_does(world):
    home = world.home
    with GitHub(home, prefix="/api/v3") as github:
        github.checkout(home.work, f"{github.origin}/acme/app.git")
        github.run(github.commit(home.work, push=True), "test", "success")
        del home.env["GITHUB_API_URL"]
        home.env |= {"GH_TOKEN": "ghp_for_github_com", "GH_ENTERPRISE_TOKEN": "ghp_for_the_company"}

        def log_in(host, token):
            clean = {name: home.env[name] for name in ("HOME", "PATH")}
            subprocess.run([need("gh"), "config", "set", "-h", host, "oauth_token", token], env=clean, check=True)

        log_in("github.com", "gho_for_github_com")
        assert "needs a token" in last_probe(world, world.park("for_ci"))
        assert not any("authorization" in seen.headers for seen in github.seen)
        log_in(f"127.0.0.1:{github.port}", TOKEN)
        parked = world.park("for_ci")
        assert world.wake()["outcome"] == "matched" and TOKEN not in json.dumps(world.job(parked["job"]))
    assert not any(TOKEN.encode() in path.read_bytes() for path in home.path.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("remote", "api"),
    [
        ("git@github.com:acme/app.git", "https://api.github.com"),
        ("https://x-access-token:secret@GitHub.com/acme/app/", "https://api.github.com"),
        ("ssh://git@ssh.github.com:443/acme/app.git", "https://api.github.com"),
        ("work:acme/app", "https://api.github.com"),
        ("hub:acme/app", "https://api.github.com"),
        ("git@git.example.com:acme/app.git", "https://git.example.com/api/v3"),
        ("https://octo.ghe.com/acme/app", "https://api.octo.ghe.com"),
        ("git@gitlab.com:acme/app.git", None),
    ],
)
def test_the_address_comes_from_the_remote(home, github, remote, api):
    github.git(home.work, "remote", "set-url", "origin", remote)
    github.git(home.work, "config", "url.https://github.com/.insteadOf", "hub:")
    (home.root / "config").write_text("Host work\n  HostName github.com\n")
    (home.root / "ssh").write_text(f'#!/bin/sh\nexec {need("ssh")} -F {home.root}/config "$@"\n')  # it ignores HOME
    (home.root / "ssh").chmod(0o755)
    programs = locating.Programs(home.env, [str(home.root), *home.env["PATH"].split(":")])
    repository = locating.Checkout(str(home.work), programs).repository(None)
    assert repository.name == "acme/app"
    if api:
        assert locating.api_address(repository, {}) == api
    else:
        with pytest.raises(Refusal, match="Use for_url"):
            locating.api_address(repository, {})


def test_the_remote_is_the_default_of_gh_else_the_one_that_the_branch_is_pushed_to(home, github):
    def chosen():
        programs = locating.Programs(home.env, home.env["PATH"].split(":"))
        return locating.Checkout(str(home.work), programs).repository(None).name

    for name in ("fork", "upstream"):
        github.git(home.work, "remote", "add", name, f"https://github.com/{name}/app")
    assert chosen() == "acme/app"
    github.git(home.work, "config", "branch.main.pushRemote", "fork")
    assert chosen() == "fork/app"
    github.git(home.work, "config", "remote.upstream.gh-resolved", "base")
    assert chosen() == "upstream/app"


PIECES = st.sampled_from(["https://", "ssh://", "git@", "github.com", ":", "/", "..", "a", ".git", "@", "22", "?", "-"])
VALUES = st.none() | st.integers(0, 2) | st.sampled_from(["completed", "queued", "failure", "cancelled", "a"])
FIELDS = st.sampled_from(["id", "conclusion", "latest_check_runs_count", "created_at", "app", "check_suite"])
ITEMS = st.lists(st.dictionaries(FIELDS, VALUES, max_size=2).map({"name": "a", "status": "completed"}.__or__))


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.lists(PIECES | st.sampled_from(" \n\\é%")).map("".join), ITEMS, st.binary())
def test_no_remote_answer_or_log_breaks_its_reader(address, items, log):
    if repository := locating.parse_remote(address):
        owner, name = repository.name.split("/")
        assert not {owner, name} & {"", ".", ".."} and repository.host[0] != "-" and "@" not in repository.host
    with suppress(msgspec.ValidationError):
        page = msgspec.convert({"check_runs": items, "check_suites": items}, checks.Page)
        assert all(one.state != "passed" for one in checks.checks_of(page, [address] * bool(address), 0))
    assert len(checks.log_end(log * 100)) <= 3000
