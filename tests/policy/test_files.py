import os

import pytest

from bide.policy.files import judge_file
from bide.policy.rules import Rules
from bide.protocol.approval_text import approval_text

AGENT = {"actor": "agent", "owner": "agent:test"}
DIFF = "--- a\n+++ a\n-old\n+new\x1b[2K\n"


def clear(world, path, key=None, **fields):
    return world.request("file.clear", key=key, path=str(path), **AGENT, **fields)["details"]


def answer(world, result, always=False):
    return world.request("approval.answer", id=result["approvals"][0]["id"], approve=True, always=always)


@pytest.mark.posix
def test_reads_in_the_project_are_free_and_a_link_counts_as_its_target(world, home):
    (home.work / "out").symlink_to("/etc")
    assert clear(world, "a.txt") == {"status": "cleared", "path": str(home.work.resolve() / "a.txt")}
    for path in ("out/hosts", "../a.txt", f"{home.work}-other/a"):
        assert clear(world, path)["status"] == "approval-pending"


def test_a_write_is_tied_to_its_diff_which_the_approval_shows(world):
    asked = clear(world, "a", write=True, diff=DIFF)
    assert "│ +new" in (text := approval_text(answer(world, asked))) and "\x1b" not in text
    assert clear(world, "a", write=True, diff=DIFF + "+more\n")["status"] == "approval-pending"
    assert clear(world, "a", write=True, diff=DIFF)["status"] == "cleared"
    assert clear(world, "a", write=True, diff=DIFF)["status"] == "approval-pending"


def test_always_covers_the_projects_writes_but_not_git_or_its_policy(world):
    answer(world, clear(world, "a", write=True, diff=DIFF), always=True)
    assert clear(world, "sub/b", write=True, diff="+x")["status"] == "cleared"
    for path in (".git/hooks/pre-commit", "sub/.bide.toml", ".GIT/config", "../b"):
        assert clear(world, path, write=True, diff="+x")["status"] == "approval-pending"
    answer(world, clear(world, ".git/config", write=True, diff="+x"), always=True)
    assert clear(world, ".git/config", write=True, diff="+y")["status"] == "approval-pending"


@pytest.mark.posix
def test_bides_own_files_are_never_cleared(world, home):
    home.configure('[policy.paths]\nallow = ["/"]')
    (home.work / "link").symlink_to(home.path)
    for path in ("link/config.toml", home.path / "state/bide.db", home.path / "keys/seal.key"):
        assert "bide's own" in clear(world, path)["error"]
    assert clear(world, "/etc/hosts")["status"] == "cleared"


@pytest.mark.parametrize(
    ("rules", "path", "write", "decision"),
    [
        (Rules(deny=(".env*",)), "/p/a/.ENV.local", False, "deny"),
        (Rules(deny=("*.pem",)), "/elsewhere/k.pem", False, "deny"),
        (Rules(deny=("secrets/",)), "/p/x/secrets/a/b", False, "deny"),
        (Rules(deny=("secrets",)), "/p/secrets.md", False, "allow"),
        (Rules(ask=("docs/**/*.md",)), "/p/docs/a.md", False, "ask"),
        (Rules(allow=("src/*.py",)), "/p/src/a.py", True, "allow"),
        (Rules(allow=("src/*.py",)), "/p/src/a/b.py", True, "ask"),
        (Rules(allow=("*.py",)), "/elsewhere/a.py", True, "ask"),
        (Rules(allow=(".",)), "/p/a/b", True, "allow"),
        (Rules(allow=(".",)), "/p/.git/config", True, "ask"),
        (Rules(allow=("/data",)), "/data/a", False, "allow"),
        (Rules(allow=("/data",)), "/database", False, "ask"),
    ],
)
def test_path_rules(rules, path, write, decision):
    assert judge_file(os.path.abspath(path), write, os.path.abspath("/p"), rules).decision == decision


@pytest.mark.posix
def test_a_command_that_names_a_guarded_file_asks(world, home):
    home.configure('[policy.paths]\ndeny = [".env"]')
    for name in (".env", "notes"):
        (home.work / name).write_text("x")
    (home.work / "link").symlink_to(".env")
    world.app.sealer.seal("so that there is a key")
    lines = ["cat notes", "cat .env", "grep x <'./.env'", "head link", f"cat {home.paths.key}"]
    decisions = [world.request("policy.check", command=line)["decision"] for line in lines]
    assert decisions == ["allow", "ask", "ask", "ask", "ask"]


@pytest.mark.parametrize(
    ("line", "decision"),
    [
        ("cd api && cat .env", "ask"),
        ("(cd api; cd ../web; cat .env)", "ask"),
        ("git -C api diff .env", "ask"),
        ('cat "$HOME/.ssh/id"', "ask"),
        ("cat ${PWD}/api/.env", "ask"),
        ("cd ~/.ssh && cat id", "ask"),
        ("cat 'my app/.env'", "ask"),
        ("cd api && cat notes", "allow"),
        pytest.param("ls api; grep .env .gitignore", "allow", marks=pytest.mark.posix),
    ],
)
def test_a_guarded_file_is_seen_from_another_folder_or_through_home(world, home, monkeypatch, line, decision):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, home.env["HOME"])
    home.configure('[policy.paths]\ndeny = [".env", "~/.ssh"]')
    for name in ("api/.env", "api/notes", "web/.env", "my app/.env", "../user/.ssh/id"):
        (home.work / name).parent.mkdir(exist_ok=True)
        (home.work / name).write_text("x")
    assert world.request("policy.check", command=line)["decision"] == decision


@pytest.mark.posix
def test_with_the_sandbox_enabled_the_file_tools_stay_inside_it(world, home):
    home.configure('[tools.exec]\nhost = "sandbox"\n[policy.paths]\nallow = ["/"]')
    assert clear(world, "a", write=True)["status"] == clear(world, "/etc/hosts")["status"] == "cleared"
    assert "outside the sandbox" in clear(world, "~/.ssh/id_rsa")["error"]
    assert "read-only in the sandbox" in clear(world, "/etc/hosts", write=True)["error"]
