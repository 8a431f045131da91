"""The manual's examples work as written, and its tables and links are current."""

import json
import re
import shlex
import socket
import subprocess
import sys

import pytest

from bide.cli.commands import COMMANDS, parsed
from bide.core.settings_file import SettingsFile
from support.github import github_fixture  # noqa: F401
from support.manual import PAGES, ROOT, blocks, refreshed, section
from support.model import call
from support.ntfy import ntfy_fixture  # noqa: F401
from support.programs import need
from support.prompts import answer, prompt
from support.scenes import conversation
from support.waiting import until
from support.web import Reply

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def run(home, text, *changes):
    script = "".join(blocks(text, "sh"))
    for old, new in changes:
        assert old in script
        script = script.replace(old, new)
    return subprocess.run([need("bash"), "-ec", script], cwd=home.work, env=home.env, capture_output=True, text=True)


def program(home, name, body):
    (home.work / name).write_text(f"#!/bin/sh\n{body}\n")
    (home.work / name).chmod(0o755)
    home.env["PATH"] = f"{home.work}:{home.env['PATH']}"


def slug(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in map(slug, re.findall(r"^#+ (.*)", linked.read_text(), re.M)), anchor


def listed(group):
    """The pages in one table of the README's index."""
    table = PAGES[0].read_text().split(f"\n| {group} | |\n")[1].partition("\n\n")[0]
    return [ROOT / name for name in re.findall(r"^\| \[.*?\]\((.*?)\)", table, re.M)]


def test_the_readme_lists_every_page_in_one_group():
    groups = ("Start", "Guides", "Reference", "Contributing")
    assert sorted(page for group in groups for page in listed(group)) == sorted(PAGES[1:])


def test_start_and_guides_take_15_minutes_at_220_words_a_minute():
    assert sum(len(page.read_text().split()) for page in listed("Start") + listed("Guides")) <= 15 * 220


@each_page
def test_tables_made_from_the_code_are_current(page):
    assert refreshed(page) == page.read_text(), "run scripts/reference"


def test_every_settings_example_loads(tmp_path):
    examples = [block for page in PAGES for block in blocks(page.read_text(), "toml")]
    assert examples
    for number, example in enumerate(examples):
        (tmp_path / f"{number}.toml").write_text(example)
        assert SettingsFile(str(tmp_path / f"{number}.toml")).load({})


def test_every_command_line_is_one_that_bide_understands():
    lines = "\n".join(block for page in PAGES for block in blocks(page.read_text(), "sh")).replace("\\\n", " ")
    seen = set()
    for line in re.findall(r"^(?:\w+=\$\()?(?:bide|scripts/run) (\w.*)", lines, re.M):
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        name, *words = list(lexer)
        end = next((index for index, word in enumerate(words) if word in (")", "|", ">", "<", "&", "&&", ";")), None)
        assert name in COMMANDS and parsed(name, words[:end]), line
        seen.add(name)
    assert seen >= {"exec", "park", "schedule"}


@pytest.mark.parametrize(
    ("page", "printed"),
    [("README.md", "exited with code 0"), ("docs/library.md", "matched")],
)
def test_a_pages_first_python_example_runs(home, page, printed):
    need("make")
    (home.work / "Makefile").write_text("test:\n\t@echo all passed\n")
    example = blocks((ROOT / page).read_text(), "python")[0]
    done = subprocess.run([sys.executable, "-c", example], cwd=home.work, env=home.env, capture_output=True, text=True)
    assert printed in done.stdout, done.stderr


def test_the_readmes_first_example_prints_what_it_shows(home):
    def outline(text):
        return re.sub(r"Parked until .*\. Token \w+|Waited .*s", "…", text).split("\n")

    shown = blocks(PAGES[0].read_text(), "console")[0]
    for command, printed in re.findall(r"^\$ bide (.*)\n((?:[^$].*\n)*)", shown, re.M):
        done = home.run(*shlex.split(command))
        assert done.returncode == 0 and outline(done.stderr + done.stdout) == outline(printed)
    assert printed.endswith("deployed\n")


def test_getting_started(home):
    done = run(home, (ROOT / "docs" / "start.md").read_text())
    assert done.returncode == 0, done.stderr
    assert re.search("Running.*build.*code 0.*building\nbuilt\n.*Stopped.*1 report.txt\n.*matched", done.stdout, re.S)


def test_the_guide_to_other_agents(home):
    settings = home.root / "user" / ".codex" / "config.toml"
    assert run(home, section("other-agents.md", "Register bide")).returncode == 0
    assert "[mcp_servers.bide]" in settings.read_text() and "--reopen" not in settings.read_text()
    assert run(home, section("other-agents.md", "Close the window")).returncode == 0
    assert "--reopen" in settings.read_text() and "--approve" in settings.read_text()
    done = run(home, section("other-agents.md", "Check it, or remove it"))
    assert done.returncode == 0 and "trust bide's hook" in done.stdout, done.stdout
    assert not settings.exists() or "bide" not in settings.read_text()


def script_the_task(home, model, github):
    """The model pushes, parks with a request for a grant, and deploys. Returns the commit that it pushes."""
    program(home, "deploy.sh", "touch deployed")
    needs = {"commands": ["git add", "git commit", "git push", "./deploy.sh"], "edits": True}
    model.script([call("exec", command="git push"), call("park", mode="for_ci", interval="5s", approve_ahead=needs)])
    model.script(call("exec", command="./deploy.sh"), "Deployed.")
    return github.commit(home.work)


def test_the_guide_to_a_task_overnight_shows_the_real_question(home, model, github):
    guide = section("overnight.md", "Give it the task")
    commit = script_the_task(home, model, github)
    with prompt(home, cols=200) as terminal:
        terminal.enter(re.search("^> (.*)", guide, re.M)[1])
        answer(terminal, "y")
        for line in guide.split("```")[1].replace("/home/me/app", str(home.work)).strip().splitlines():
            terminal.wait_for(line)
        answer(terminal, "y")
        terminal.hang_up()
    github.run(commit, "test", "success")
    conversation(home, "idle")
    with prompt(home) as terminal:
        terminal.wait_for(re.compile("While you were away.*Deployed", re.S))


def test_the_guide_to_being_told(home, ntfy):
    example = "ntfys://TOKEN@ntfy.example.com/bide"
    done = run(home, section("overnight.md", "Be told on your phone"), (example, ntfy.url))
    assert done.returncode == 0 and "Approve and Deny" in done.stdout, done.stderr
    assert ntfy.message("bide can reach you")


def test_the_guide_to_the_shell(home, web):
    for name in ("make", "smoke-test.sh", "deploy.sh", "backup.sh"):
        program(home, name, f"echo {name} ran")
    (home.work / "ready").touch()
    changes = ("5m", "1s"), ("friday 17:00", "now"), (":8080", f":{web.port}")
    done = run(home, (ROOT / "docs" / "everyday.md").read_text(), *changes)
    assert done.returncode == 0, done.stderr
    assert re.search("make ran.*Hello, Ada.*smoke-test.sh ran", done.stdout, re.S)
    until(lambda: "backup.sh ran" in home.run("logs", "backup").stdout, "the backup")
    home.run("resume", "deploy")
    assert "deploy.sh ran" in home.run("wait", "deploy").stdout


@pytest.mark.parametrize(("conclusion", "outcome"), [("success", "matched"), ("failure", "failed")])
def test_the_recipe_for_ci(home, github, conclusion, outcome):
    github.on_push = lambda commit: github.run(commit, "test", conclusion, log="FAILED test_login")
    program(home, "deploy.sh", "touch deployed")
    github.commit(home.work)
    done = run(home, section("recipes.md", "Deploy when CI is green"))
    assert done.returncode == 0, done.stderr
    assert home.client.inbox(60)[0]["outcome"] == outcome
    home.run("daemon", "drain")
    assert (home.work / "deployed").exists() == (outcome == "matched")
    assert outcome == "matched" or "FAILED test_login" in (home.work / "ci-failure.txt").read_text()


def test_the_recipe_for_a_grant_asks_nothing(home, model, github):
    commit = script_the_task(home, model, github)
    done = run(home, section("recipes.md", "Let the agent fix CI"))
    assert done.returncode == 0, done.stderr
    github.run(commit, "test", "success")
    conversation(home, "idle")
    assert (home.work / "deployed").exists() and not home.json("audit", "--decision", "ask")
    assert len(home.json("audit", "--decision", "granted")) == 1


def test_the_recipe_for_errors_in_a_log(home):
    log, errors = home.work / "app.log", home.work / "errors.jsonl"
    log.write_text("ERROR old\n")
    done = run(home, section("recipes.md", "Every error in a log"))
    assert done.returncode == 0, done.stderr
    with log.open("a") as file:
        file.write("fine\nERROR one\nERROR two\n")
    until(lambda: errors.exists() and errors.read_text().endswith("\n"), "the route")
    wake = json.loads(errors.read_text())
    assert wake["count"] == 2 and "ERROR one" in wake["text"] and "ERROR old" not in wake["text"]


@pytest.mark.parametrize(
    ("statuses", "code"), [(["success", "failed"], 0), (["canceled"], 1), (["running"], 124), ([], 124)]
)
def test_the_recipe_for_gitlab(home, github, web, statuses, code):
    home.env["GITLAB_TOKEN"] = "glpat-0123456789abcdefghij"
    pipelines = [{"id": 9 - age, "sha": github.head, "status": status} for age, status in enumerate(statuses)]
    web.serve("/api/v4/projects/acme%2Fapp/pipelines", Reply(body=json.dumps(pipelines)))
    done = run(home, section("recipes.md", "CI on GitLab"), ("https://gitlab.com", web.origin), ("2h", "0s"))
    assert done.returncode == code, done.stderr
    assert web.seen[0].target.endswith(github.head) and web.seen[0].headers["private-token"] == home.env["GITLAB_TOKEN"]


def test_the_recipe_for_comments(home):
    comments = [{"body": "Looks good"}]
    (home.work / "pr.json").write_text(json.dumps({"comments": comments}))
    program(home, "gh", "cat pr.json")
    done = run(home, section("recipes.md", "New comments on a pull request"), ("--repeat", "--repeat --interval 5s"))
    assert done.returncode == 0, done.stderr
    until(lambda: home.park("list")["parks"][0]["probes"], "the baseline")
    (home.work / "pr.json").write_text(json.dumps({"comments": [*comments, {"body": "Rename this"}]}))
    assert "Rename this" in home.wake()["text"]


@pytest.mark.parametrize("code", [0, 1])
def test_the_recipe_for_terraform(home, code):
    program(home, "terraform", f'[ "$1" = plan ] || {{ echo "applying $2"; exit {code}; }}')
    done = run(home, section("recipes.md", "A long `terraform apply`"))
    assert done.returncode == code and "applying tfplan" in home.run("logs", "apply").stdout


def test_the_recipe_for_a_deploy_window(home):
    program(home, "deploy.sh", "cat >part; mv part deployed")
    done = run(home, section("recipes.md", "A deploy window"), ("until 02:00", "until 1s"))
    assert done.returncode == 0, done.stderr
    until((home.work / "deployed").exists, "the deploy")
    assert "release 1.4" in (home.work / "deployed").read_text()


def test_the_recipe_for_a_health_check(home, web):
    home.env["HEALTH_TOKEN"] = "the-health-token"
    url = web.serve("/health", Reply(body='{"status": "ok"}'))
    done = run(home, section("recipes.md", "A health check"), ("http://localhost:8080/health", url))
    assert done.returncode == 0 and "matched" in done.stdout
    assert web.seen[0].headers["authorization"] == "Bearer the-health-token"


def test_the_recipe_for_a_dev_server(home):
    need("curl")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    done = run(home, section("recipes.md", "A dev server"), ("8080", str(port)))
    assert done.returncode == 0 and "200 OK" in done.stdout, done.stderr
    assert home.process("list")["sessions"][0]["status"] == "killed"
