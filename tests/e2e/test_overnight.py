"""The README's task as a new user gives it: default policy, a closed terminal, and a daemon that dies meanwhile."""

import re
import subprocess
import sys
import tempfile

import pytest

from support.github import github_fixture  # noqa: F401
from support.model import call
from support.prompts import answer, prompt
from support.scenes import conversation
from support.waiting import until

TASK = "push, wait for CI, fix it if it is red, deploy if it is green"
CALC = "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return a * 3\n"
CHECK = 'from calc import *\nassert add(2, 2) == 4, "add is wrong"\nassert double(2) == 4, "double is wrong"\n'
FIXES = {"add": ("a - b", "a + b"), "double": ("a * 3", "a * 2")}
NEEDS = {"commands": ["git add", "git commit", "git push", "./deploy.sh"], "edits": True}


@pytest.fixture(name="project")
def project_fixture(home, github):
    """A commit to push, with two faults, of which CI shows one at a time."""
    (home.work / "calc.py").write_text(CALC)
    (home.work / "check.py").write_text(CHECK)
    (home.work / "deploy.sh").write_text("#!/bin/sh\ngit rev-parse HEAD >> ../deploys\n")
    (home.work / "deploy.sh").chmod(0o755)
    github.commit(home.work)


def run_checks(github, commit):
    clone = tempfile.mkdtemp(dir=github.home.root)
    github.git(clone, "clone", "-q", github.bare, ".")
    github.git(clone, "checkout", "-q", commit)
    test = subprocess.run([sys.executable, "check.py"], cwd=clone, capture_output=True, text=True)
    github.run(commit, "test", "failure" if test.returncode else "success", log=test.stderr)


def script(model):
    park = call("park", mode="for_ci", interval="5s", approve_ahead=NEEDS)

    def fix(request):
        assert "ended: failed" in request.last
        name = re.search(r"AssertionError: (\w+) is wrong", request.last)[1]
        patch = call("patch", path="calc.py", old=FIXES[name][0], new=FIXES[name][1])
        return [
            patch,
            call("exec", command=f"git add -A && git commit -qm 'Mend {name}' && git push origin main"),
            park,
        ]

    def deploy(request):
        assert "ended: matched" in request.last
        return call("exec", command="./deploy.sh")

    model.script([call("exec", command="git push origin main"), park], fix, fix, deploy, "Fixed twice, and deployed.")


def overnight(home, github):
    """CI answers each of three pushes while the daemon is dead. Nothing but bide itself brings it back."""
    tested = [github.head]
    for _ in range(3):
        until(lambda: github.git(github.bare, "rev-parse", "main") not in tested, "a push", timeout=180)
        tested.append(commit := github.git(github.bare, "rev-parse", "main"))
        until(lambda c=commit: any(c in seen.target for seen in github.seen), "a look at its checks", timeout=120)
        assert not (home.root / "deploys").exists()
        home.kill_daemon(watched=True)
        run_checks(github, commit)
    until((home.root / "deploys").exists, "the deploy", timeout=180)
    done = conversation(home, "idle")
    assert (home.root / "deploys").read_text() == f"{tested[-1]}\n"
    assert github.git(github.bare, "log", "-2", "--format=%s", "main") == "Mend double\nMend add"
    assert "Fixed twice, and deployed." in home.run("agent", "--show", done["id"]).stdout
    assert not home.json("approvals", "--always")
    return [entry["decision"] for entry in home.json("audit", "-n", "500")]


@pytest.mark.timeout(600)
def test_two_questions_before_the_person_leaves_see_the_task_through(home, model, github, project):
    script(model)
    with prompt(home) as terminal:
        terminal.enter(TASK)
        terminal.wait_for("git push origin main")
        answer(terminal, "y")
        terminal.wait_for("run `./deploy.sh` with any arguments")
        answer(terminal, "y")
        terminal.wait_for("Parked on")
        terminal.hang_up()
    decisions = overnight(home, github)
    assert [decisions.count(name) for name in ("ask", "granted", "ended")] == [2, 1, 1]
    assert '"commands"' in model.requests[0].system and len(model.requests) == 5


def test_a_grant_at_the_start_leaves_no_question_and_ends_with_the_task(home, model, github, project):
    github.on_push = lambda commit: run_checks(github, commit)
    script(model)
    flags = [word for rule in NEEDS["commands"] for word in ("--allow", rule)]
    done = home.run("agent", "-p", TASK, *flags, "--allow-edits", "--allow-url", "https://ci.example.com", timeout=240)
    assert done.returncode == 0 and "Fixed twice" in done.stdout and "asks to" not in done.stderr
    assert "run `git push` with any further arguments" in done.stderr and "any address at https://ci." in done.stderr
    model.script(call("exec", command="./deploy.sh"))
    home.run("agent", "--continue", (name := conversation(home, "idle")["id"]), "-p", "again", "--detach")
    (asked,) = home.json("approvals")
    model.script(call("exec", command="./deploy.sh twice"), "Again.")
    assert "Until its task ends, it may run `./deploy.sh`" in home.run("approve", asked["id"], "--task").stdout
    until(lambda: "Again." in home.run("agent", "--show", name).stdout, "the end", timeout=120)
    assert len((home.root / "deploys").read_text().split()) == 3


def test_a_bad_rule_is_refused_before_anything_starts(home, model):
    done = home.run("agent", "-p", "go", "--allow", "make && make deploy")
    assert "goes with a task" in home.run("agent", "--list", "--allow-edits").stderr
    assert done.returncode and "a rule for each command" in done.stderr and not home.json("agent", "--list")


def test_allow_at_the_prompt_shows_adds_and_drops(home, model):
    wait = call("park", mode="for_event", name="go")
    model.script([call("exec", command="touch a"), wait], call("exec", command="touch b && mkdir c"))
    model.script(call("exec", command="touch d && mkdir e"), "Done.")
    with prompt(home) as terminal:
        terminal.enter("/allow touch")
        terminal.wait_for("run `touch` with any arguments")
        terminal.enter("go")
        terminal.wait_for("Parked on")
        terminal.enter("/allow edits")
        terminal.wait_for("create and change any file")
        terminal.enter("/allow drop touch")
        terminal.wait_for("create and change any file", count=2)
        home.run("signal", "go")
        terminal.wait_for("For this [t]ask")
        answer(terminal, "t")
        terminal.wait_for("Done.")
        terminal.enter("/allow")
        terminal.wait_for("Nothing is granted")
        assert terminal.contents().count("The agent asks") == 1
    assert {path.name for path in home.work.iterdir()} == set("abcde")
