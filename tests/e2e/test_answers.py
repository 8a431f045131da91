"""Answering from the phone, through a real ntfy server."""

import json
import subprocess

from support.github import github_fixture  # noqa: F401
from support.model import call
from support.ntfy import Ntfy, ntfy_fixture  # noqa: F401
from support.scenes import conversation
from support.waiting import until
from support.web import closed_port


def ask(home, command, **fields):
    host = home.new_client("codex:one", actor="mcp")
    return host.tool("exec", {"command": command, "ask": "always", **fields})["details"]["approvals"][0]["id"]


def pending(home):
    return [approval["id"] for approval in home.new_client(actor="person").request("approval.list")]


def audited(home, decision):
    lines = (home.path / "state/audit.jsonl").read_text().splitlines()
    return [entry for entry in map(json.loads, lines) if entry["decision"] == decision]


def labels(message):
    return [action["label"] for action in message.get("actions", [])]


def test_a_task_that_goes_beyond_its_grant_is_approved_from_the_phone_while_the_daemon_is_down(
    home, model, github, ntfy
):
    home.env["DEPLOY_KEY"] = "dk-live-9f8e7d6c5b4a"
    (home.work / "deploy.sh").write_text('#!/bin/sh\necho "deployed with $DEPLOY_KEY" | tee -a deploys\n')
    (home.work / "migrate.sh").write_text("#!/bin/sh\necho migrated >> deploys\n")
    setup = "chmod +x *.sh; git add .; git commit -qm Scripts"
    subprocess.run(["sh", "-ec", setup], cwd=home.work, env=home.env, check=True)
    added = home.run("notify", "add", ntfy.url, "--answers")
    assert "Whoever can read the topic can answer" in added.stdout
    model.script(
        call("exec", command="git push origin HEAD", yieldMs=120_000),
        call("park", mode="for_ci", interval="5s"),
        call("exec", command="./migrate.sh", yieldMs=120_000),
        call("exec", command="./deploy.sh", yieldMs=120_000),
        f"CI was green, and it is live with {home.env['DEPLOY_KEY']}.",
    )
    task = "push, wait for CI, deploy if it is green"
    assert home.run("agent", "-p", task, "--detach", "--allow", "git push", "--allow", "./deploy.sh").returncode == 0
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=home.work, env=home.env, text=True).strip()
    github.run(head, "test", "success")

    question = ntfy.message("./migrate.sh")
    assert task in question["title"] and labels(question) == ["Approve", "Deny"]
    until(lambda: not home.client.request("prompt.overview")["conversations"][0]["held"], "the runner to exit")
    home.kill_daemon()
    ntfy.press(question, "Approve")
    assert not (home.work / "deploys").exists() and not home.daemon_pid()
    home.run("daemon", "start")

    assert "it is live with ***" in ntfy.message("has finished")["message"]
    assert (home.work / "deploys").read_text() == "migrated\ndeployed with dk-live-9f8e7d6c5b4a\n"
    assert conversation(home)["state"] == "idle" and len(ntfy.messages()) == 2
    assert [wake["outcome"] for wake in home.client.inbox(0)] == ["approval", "finished"]
    assert ["phone" in entry["reason"] for entry in audited(home, "approved")] == [True]
    assert not audited(home, "ignored")


def test_a_guessed_borrowed_or_replayed_code_does_nothing_and_is_logged(home, ntfy):
    home.json("notify", "add", ntfy.url, "--answers")
    first, second = ask(home, "touch one"), ask(home, "touch two")
    one, two = ntfy.message("touch one"), ntfy.message("touch two")
    approve, deny = (action["body"] for action in one["actions"])
    wrong = [f"approve.{first}.{'0' * 32}", approve.replace(first, second), deny.replace("deny", "approve"), "yes é"]
    for text in wrong:
        ntfy.reply(text)
    until(lambda: len(audited(home, "ignored")) == 4, "the wrong codes to be logged")
    assert pending(home) == [first, second]

    ntfy.press(one, "Deny")
    ntfy.press(one, "Approve")
    ntfy.kill(15)
    ntfy.start()
    ntfy.press(two, "Approve")
    ntfy.press(two, "Approve")
    until(lambda: len(audited(home, "ignored")) == 6, "the replays to be logged")
    assert [[entry["approval"] for entry in audited(home, how)] for how in ("denied", "approved")] == [
        [first],
        [second],
    ]

    host = home.new_client("codex:one", actor="mcp")
    assert host.tool("exec", {"command": "touch two", "ask": "always"})["details"]["status"] != "approval-pending"
    again = ask(home, "touch two")
    home.kill_daemon()
    ntfy.press(two, "Approve")
    assert pending(home) == [again]
    until(lambda: len(audited(home, "ignored")) == 7, "the old code to be logged")
    assert pending(home) == [again] and "already approved" in home.run("audit").stdout


def test_a_question_that_cannot_be_shown_whole_has_no_approve_button(home, ntfy):
    home.json("notify", "add", ntfy.url, "--answers")
    ask(home, f"echo long {'word ' * 500}; rm -r data; echo {'word ' * 500}")
    ask(home, "echo hidden; rm -r production", env={"MY_PASSWORD": "production"})
    ask(home, "./login --token ghp_" + "a1B2" * 9)
    for words in ("echo long", "echo hidden"):
        message = ntfy.message(words)
        assert labels(message) == ["Deny"] and "only be approved at the terminal" in message["message"]
    assert labels(ntfy.message("./login --token ***")) == ["Approve", "Deny"]


def test_a_closed_server_says_what_to_allow_and_its_password_is_in_no_button(home):
    with Ntfy(closed=True) as ntfy:
        refused = home.run("notify", "add", ntfy.url, "--answers")
        assert refused.returncode == 2 and "ntfy access everyone bide-answers write-only" in refused.stderr
        ntfy.manage("access", "everyone", "bide-answers", "write-only")
        wrong = home.run("notify", "add", ntfy.url.replace(ntfy.password, "wrong"), "--answers")
        assert "may not read the answers" in wrong.stderr
        assert home.json("notify", "add", ntfy.url, "--answers")["warnings"] == []
        ask(home, "touch one")
        question = ntfy.message("touch one")
        assert all(set(action) <= {"id", "action", "label", "url", "body", "clear"} for action in question["actions"])
        assert ntfy.password not in json.dumps(question)
        ntfy.press(question, "Approve")
        until(lambda: not pending(home), "the answer")
        ntfy.manage("access", "everyone", "bide", "read-only")
        assert "with no credentials" in home.json("notify", "add", ntfy.url, "--answers")["warnings"][0]


def test_answers_need_a_server_that_is_there(home):
    with closed_port() as closed:
        refused = home.run("notify", "add", f"ntfy://127.0.0.1:{closed.getsockname()[1]}/bide", "--answers")
    assert refused.returncode == 2 and "cannot be reached" in refused.stderr and home.json("notify", "list") == []
