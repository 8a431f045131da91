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
from support.programs import need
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


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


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
    [("README.md", "exited with code 0"), ("docs/library.md", "matched"), ("docs/commands.md", " 0\n")],
)
def test_a_pages_first_python_example_runs(home, page, printed):
    need("make")
    (home.work / "Makefile").write_text("test:\n\t@echo all passed\n")
    example = blocks((ROOT / page).read_text(), "python")[0]
    done = subprocess.run([sys.executable, "-c", example], cwd=home.work, env=home.env, capture_output=True, text=True)
    assert printed in done.stdout, done.stderr


def test_getting_started(home):
    done = run(home, (ROOT / "docs" / "start.md").read_text())
    assert done.returncode == 0, done.stderr
    assert re.search(
        "exited with code 0.*building\nbuilt\n.*input.*Hello, Ada.*nightly report.*matched", done.stdout, re.S
    )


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
    assert done.returncode == code and "applying tfplan" in done.stdout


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
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    done = run(home, section("recipes.md", "A dev server"), ("8080", str(port)))
    assert done.returncode == 0 and "\n200\n" in done.stdout, done.stderr
    assert home.process("list")["sessions"][0]["status"] == "killed"
