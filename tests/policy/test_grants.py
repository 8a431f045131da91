"""Grants, against the daemon's own services."""

import shlex
import subprocess

import pytest

from bide.core.approvals import Grant, Subject
from bide.core.errors import BideError
from bide.policy import grants, offers
from bide.policy.rules import Rules, judge_command
from bide.protocol.approval_text import approval_text
from support.programs import need
from support.virtual import DAY

AGENT = {"actor": "agent", "owner": "agent:test"}
OTHER = {"actor": "agent", "owner": "agent:other"}


def run(world, command, who=AGENT, key=None, **fields):
    return world.tool("exec", {"command": command, **fields}, key=key, **who)


def asks(world, command, who=AGENT, **fields):
    return run(world, command, who, **fields)["status"] == "approval-pending"


def park(world, ahead, key=None, **fields):
    return world.tool(
        "park", (fields or {"mode": "delay", "duration": "1h"}) | {"approve_ahead": ahead}, key=key, **AGENT
    )


def answer(world, result, approve=True, **scope):
    (approval,) = result["approvals"]
    return world.request("approval.answer", id=approval["id"], approve=approve, **scope)


def may_write(world, path):
    result = world.request("file.clear", path=str(path), write=True, diff="+x", **AGENT)
    return result["details"]["status"] == "cleared"


def test_one_question_at_a_park_covers_commands_addresses_and_edits(world, home, web):
    parked = park(world, {"commands": ["touch", "mkdir -p"], "urls": [web.origin], "edits": True})
    assert parked["status"] == "parked"
    text = approval_text(parked["approvals"][0])
    assert "run `touch` with any arguments" in text and "run `mkdir -p` with any further arguments" in text
    assert f"any address at {web.origin}" in text and f"any file in {home.work}" in text
    answer(world, parked)
    assert run(world, "mkdir -p a && touch a/b")["status"] == run(world, "touch c")["status"] == "completed"
    assert (home.work / "a/b").exists() and may_write(world, home.work / "a/new")
    assert world.tool("park", {"mode": "for_url", "url": f"{web.origin}/runs/2"}, **AGENT)["status"] == "parked"
    assert "approvals" not in park(world, {"commands": ["touch d"], "urls": [f"{web.origin}/runs/3"], "edits": True})


def test_a_grant_covers_nothing_else(world, home):
    answer(world, park(world, {"commands": ["touch"], "edits": True}))
    for command in ("rm x", "touch a; rm x", "touch $(rm x)", "touch a > b", "./touch a", "PATH=. touch a"):
        assert asks(world, command), command
    assert asks(world, "touch a", OTHER) and asks(world, "touch a", env={"LD_PRELOAD": "x"})
    assert not may_write(world, home.root / "outside")


def test_ask_and_deny_rules_and_the_guard_on_git_win(world, home):
    answer(world, park(world, {"commands": ["touch", "git push"], "edits": True}))
    home.configure('[policy]\nask = ["touch b"]\ndeny = ["git push --force"]\n[policy.paths]\nask = ["infra/"]')
    assert not asks(world, "touch a") and asks(world, "touch b") and asks(world, "touch .git/hooks/pre-push")
    assert all("denied" in run(world, f"git push {rest}")["error"] for rest in ("-f", "origin +main"))
    assert not any(may_write(world, home.work / name) for name in ("infra/x", ".git/config", ".bide.toml"))
    assert "denied" in park(world, {"commands": ["git push -f"]})["error"]


def test_a_park_whose_own_check_needs_an_approval_asks_once_for_both(world, web):
    call = {"mode": "for_url", "url": f"{web.origin}/runs/1"}
    asked = park(world, {"commands": ["touch"]}, "k", **call)
    assert asked["status"] == "approval-pending" and asked["approvals"][0]["grant"]["urls"] == [web.origin]
    answer(world, asked)
    parked = park(world, {"commands": ["touch"]}, "k", **call)
    assert parked["status"] == "parked" and "approvals" not in parked and not asks(world, "touch a")


def test_a_check_that_no_rule_can_stand_for_keeps_its_own_question(world):
    asked = park(world, {"commands": ["touch"]}, mode="for_cmd", command="python3 -c 'print(1)'")
    assert [approval["kind"] for approval in asked["approvals"]] == ["command"]


def test_a_grant_that_is_refused_allows_nothing_and_is_not_asked_for_again(world):
    answer(world, park(world, {"commands": ["touch"]}), approve=False)
    assert "approvals" not in park(world, {"commands": ["touch"]}) and asks(world, "touch a")


def test_a_late_grant_answers_the_question_that_it_covers(world):
    parked, _ = park(world, '{"commands": "touch"}'), run(world, "touch a", key="call")
    answer(world, parked)
    assert not world.request("approval.list", **AGENT) and run(world, "touch a", key="call")["status"] == "completed"


def test_task_grants_the_rule_that_an_approval_shows_until_it_is_revoked(world):
    asked = run(world, "touch a")
    assert asked["approvals"][0]["rule"]["commands"] == ["touch"]
    answer(world, asked, task=True)
    assert not asks(world, "touch a") and not asks(world, "touch b") and asks(world, "touch b", OTHER)
    (listed,) = world.request("grant.list")
    assert listed["always"] == "touch, until its task ends"
    world.request("grant.revoke", id=listed["id"])
    assert asks(world, "touch c")
    logged = [(entry["decision"], entry.get("rule")) for entry in world.request("audit.read", **AGENT)]
    assert {("granted", None), ("allow", "grant: touch"), ("revoked", None)} <= set(logged)


def test_rule_grants_it_to_every_task_in_that_project_alone(world, home):
    answer(world, run(world, "touch a"), rule=True)
    assert not asks(world, "touch b", OTHER) and asks(world, "touch b", OTHER, workdir="..")
    assert world.request("policy.check", command="touch c")["rule"] == "grant: touch"


def test_a_rule_for_the_project_does_not_follow_cd_out_of_it(world, home):
    (home.work / "sub").mkdir()
    (home.work / "link").symlink_to(home.root)
    answer(world, run(world, "touch a"), rule=True)
    assert not asks(world, "cd sub && touch b") and not asks(world, f"cd {home.work}; touch b")
    for move in ("cd ..", "cd link", "cd", "cd -", "cd ~", 'cd "$X"', "cd -P /", "(cd sub); cd ..", "command cd .."):
        assert asks(world, f"{move} && touch b"), move
    assert asks(world, "bash -c 'cd .. && touch b'")


def test_a_granted_script_is_the_projects_own_and_no_namesake_elsewhere(world, home):
    other = home.root / "other"
    other.mkdir()
    for folder in (home.work, other):
        (folder / "deploy.sh").write_text("#!/bin/sh\ntouch deployed\n")
        (folder / "deploy.sh").chmod(0o755)
    answer(world, park(world, {"commands": ["./deploy.sh", "sh deploy.sh", "mkdir"]}))
    assert not asks(world, "./deploy.sh") and not asks(world, "cd ../other && mkdir made")
    assert asks(world, "cd ../other && ./deploy.sh") and asks(world, "sh deploy.sh", workdir="../other")
    assert run(world, "cd ../other; ./deploy.sh")["approvals"][0]["rule"] is None
    assert not (other / "deployed").exists()
    answer(world, run(world, "./deploy.sh", workdir="../other"), task=True)
    assert not asks(world, "./deploy.sh again", workdir="../other")


def test_a_grant_does_not_cover_a_command_that_starts_in_gits_folder(world, home):
    (home.work / ".git/hooks").mkdir(parents=True)
    answer(world, park(world, {"commands": ["touch"]}))
    assert asks(world, "touch pre-push", workdir=".git/hooks") and asks(world, "cd .git/hooks && touch pre-push")


def test_a_grant_outlasts_the_longest_park(world):
    answer(world, park(world, {"commands": ["touch"]}))
    world.advance(40 * DAY)
    world.app.approvals.expire()
    assert not asks(world, "touch a")


def test_with_no_rule_to_offer_task_approves_nothing(world):
    asked = run(world, "python3 -c 'print(1)'")
    with pytest.raises(BideError, match="no rule can safely stand"):
        answer(world, asked, task=True)
    assert [approval["state"] for approval in world.request("approval.list", **AGENT)] == ["pending"]


def test_auto_allow_covers_only_what_stays_in_the_sandbox(world, home):
    need("bwrap")
    need("git")
    subprocess.run(["git", "init", "-q"], cwd=home.work, env=home.env, check=True)
    boxed = '[tools.exec]\nhost = "sandbox"\n[tools.elevated]\nenabled = true\n[policy]\nask = ["rm"]\ndeny = ["ln"]\n'
    home.configure(boxed)
    assert asks(world, "echo x > first")
    home.configure(f"{boxed}[tools.sandbox]\nautoAllow = true")
    assert not asks(world, "echo x > made")
    assert asks(world, "rm made") and asks(world, "touch out", elevated=True) and asks(world, "echo > .bide.toml")
    assert "denied" in run(world, "ln made twin")["error"]


@pytest.mark.parametrize(
    ("command", "rules"),
    [
        ("git push origin main", ["git push"]),
        ("git add -A && git commit -m x", ["git add", "git commit"]),
        ("npm run build -- --fast", ["npm run build"]),
        ("gh pr merge 3", ["gh pr merge"]),
        ("./deploy.sh prod", ["./deploy.sh"]),
        ("python3 -m pytest -q", ["python3 -m pytest"]),
        ("bash deploy.sh prod", ["bash deploy.sh"]),
        ("timeout 5 make test", ["make test"]),
        ("uv run pytest -q", ["uv run pytest"]),
        *(
            (command, None)
            for command in ("bash", "sh -", "python3", "python3 -c 1", "node -e 1", "/usr/bin/perl -e 1")
        ),
        *((command, None) for command in ("sudo -i", "env", "awk 1 x", "uv run python", "docker run x", "$X a")),
    ],
)
def test_a_shell_an_interpreter_or_a_wrapper_is_never_offered_by_its_bare_name(command, rules):
    offer = offers.offer(Subject(kind="command", text=command), judge_command(command, {}, Rules()))
    assert (offer and list(offer.commands)) == rules


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("*", "ANY program"),
        ("git", "EVERY git"),
        ("bash", "ANY command"),
        ("python3 *", "ANY command"),
        ("sudo", "ANY"),
    ],
)
def test_a_wide_rule_says_how_wide_it_is(rule, words):
    assert words in offers.breadth(Grant(commands=(rule,)), "")[0]


@pytest.mark.parametrize(
    ("commands", "urls", "cause"),
    [
        (["git add && git push"], [], "a rule for each command"),
        (["ls\nrm"], [], "one line"),
        ([""], [], "one line"),
        (["https://ci.example.com"], [], "URL rule"),
        ([shlex.join(["deploy", "--token", "s3cr3t-value-1"])], [], "holds a secret"),
        ([], ["ci example"], "not a URL pattern"),
        ([], ["https://*.example.com ${TOKEN}"], "must name its scheme and host"),
        ([f"tool{number}" for number in range(33)], [], "over the limit"),
    ],
)
def test_a_rule_that_could_not_work_or_be_shown_is_refused(commands, urls, cause):
    with pytest.raises(BideError, match=cause):
        grants.checked(commands, urls, False, {"DEPLOY_TOKEN": "s3cr3t-value-1"})
