"""`bide import` and `bide export`, with the real daemon and a scripted model."""

import json
import os
import stat
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.home import Home
from support.model import call
from support.snapshots import BEARER, FOLDER, POLL, TIMER, from_now, sample, save
from support.waiting import until


@pytest.fixture
def build():
    """A build server that says green, and keeps each request's path and Authorization header."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append((self.path, self.headers["Authorization"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(server.body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.body = [], b'{"state":"green"}'
        server.url = f"http://127.0.0.1:{server.server_address[1]}/builds/417"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def elsewhere(tmp_path, model):
    """A second bide, to import into."""
    other = Home(tmp_path / "elsewhere")
    other.env |= model.env()
    yield other
    other.close()


def waiting_timer(**changes):
    return sample(TIMER, created_at=from_now(minutes=-5), park={"delay": 3600 * 10**9}, **changes)


def command_poll(command):
    park = {"mode": "for_cmd", "command": command, "success_when": "", "http_headers": None, "url": None}
    return sample(POLL, park=park | {"deadline": from_now(hours=1)})


def conversations(home):
    return home.json("agent", "--list")


def reaches(home, state):
    return until(lambda: (views := home.client.request("conversation.list"))[0]["state"] == state and views[0], state)


def on_its_own_provider(home, model):
    home.env |= model.env("anthropic") | model.env("openai-chat")
    del home.env["BIDE_MODEL"]


def test_an_overdue_timer_resumes_on_anthropic_with_its_history_and_without_the_held_back_call(home, model):
    on_its_own_provider(home, model)
    model.script("The queue has drained.")
    before = (FOLDER / f"{TIMER}.json").read_bytes()
    done = home.run("import", FOLDER / f"{TIMER}.json")
    assert done.returncode == 0 and "wakes now" in done.stdout
    assert "anthropic:claude-opus-4-7 (the snapshot's own)" in done.stdout
    reaches(home, "idle")

    (request,) = model.requests
    assert (request.protocol, request.model) == ("anthropic", "claude-opus-4-7")
    assert "Restart the staging worker" in request.text
    restarted, wake, held = request.results
    assert "worker restarted (pid 48211)" in restarted
    assert f"Park {TIMER} ended: elapsed" in wake and "Note: staging queue draining" in wake
    assert held.startswith("Not run")
    (park,) = home.json("parked")
    assert (park["token"], park["mode"]) == (TIMER, "delay")
    assert (park["createdAt"], park["resumeAt"]) == ("2026-08-20T14:03:11.483Z", "2026-08-20T14:13:11.483Z")
    assert (FOLDER / f"{TIMER}.json").read_bytes() == before


@pytest.mark.parametrize(("body", "outcome"), [(b'{"state":"green"}', "matched"), (b"{}", "timeout")])
def test_an_expired_poll_gets_a_last_probe_and_resumes_on_openai_with_its_note(home, model, build, body, outcome):
    on_its_own_provider(home, model)
    model.script("Feito.")
    build.body = body
    done = home.run("import", save(home.work, sample(POLL, park={"url": build.url})), "--yes")
    assert done.returncode == 0
    assert f"GET {build.url}" in done.stderr and "Authorization" in done.stderr
    assert BEARER not in done.stdout + done.stderr
    reaches(home, "idle")

    assert build.seen == [("/builds/417", f"Bearer {BEARER}")]
    (request,) = model.requests
    assert (request.protocol, request.model) == ("openai-chat", "gpt-4o")
    assert "Faça o push da branch" in request.text and "pushed fix-retry; build 417 queued" in request.text
    (wake,) = request.results
    assert f"ended: {outcome}" in wake
    assert "Note added while parked: Se ficar verde, abra o PR como rascunho." in wake
    assert not any(BEARER.encode() in path.read_bytes() for path in home.path.rglob("*") if path.is_file())


def test_a_waiting_timer_keeps_its_due_time_across_a_daemon_crash_and_resumes_on_the_named_model(home, model):
    document = waiting_timer()
    (result,) = home.json("import", save(home.work, document), "--model", "openai:named")
    assert (result["status"], result["model"], result["createdAt"]) == (
        "imported",
        "openai:named",
        document["created_at"],
    )
    home.kill_daemon()
    (park,) = home.json("parked")
    assert park["status"] == "waiting" and from_now(minutes=45) < park["resumeAt"] < from_now(minutes=55)
    model.script("Done.")
    home.json("resume", TIMER[:8])
    reaches(home, "idle")
    assert (model.requests[0].protocol, model.requests[0].model) == ("openai", "named")


def test_yes_agrees_to_the_probe_in_the_importers_place_and_grants_the_agent_nothing(home, model):
    (project := home.root / "project").mkdir()
    model.script(call("exec", command="touch deployed"))
    path = save(home.work, command_poll('echo "$GREETING from $PWD"'))
    home.json("import", path, "--yes", "--workdir", project, env={"GREETING": "hello"})
    assert reaches(home, "approval")["cwd"] == str(project)
    assert f"hello from {project}" in model.requests[0].last
    assert [approval["command"] for approval in home.json("approvals")] == ["touch deployed"]
    assert not (project / "deployed").exists()


def test_with_no_terminal_and_no_yes_a_probe_is_refused(home, model):
    done = home.run("import", save(home.work, command_poll("touch probed")), input="y\n")
    assert done.returncode == 2 and "no terminal" in done.stderr and "--yes" in done.stderr
    assert home.json("parked") == conversations(home) == []


def test_on_a_terminal_the_whole_command_is_shown_and_only_a_yes_arms_it(home, model):
    path = save(home.work, command_poll(f"false {'x' * 300}\necho hidden\r\x1b[2Kend; false"))
    for answer, code, parks in (("", 1, 0), ("y", 0, 1)):
        with home.terminal("import", str(path)) as terminal:
            terminal.wait_for("Import it?")
            assert home.json("parked") == []
            assert r"echo hidden\r\x1b[2Kend; false" in terminal.contents()
            assert terminal.raw.count(b"x") >= 300
            terminal.enter(answer)
            assert terminal.wait() == code
        assert len(home.json("parked")) == len(conversations(home)) == parks


def test_deny_rules_win_over_yes(home, model, build):
    home.configure('[policy]\ndeny = ["touch"]\n[policy.urls]\ndeny = ["http://127.0.0.1:*/*"]\n')
    for document in (command_poll("true && touch probed"), sample(POLL, park={"url": build.url})):
        done = home.run("import", save(home.work, document), "--yes")
        assert done.returncode == 2 and "denied by the policy" in done.stderr
    assert home.json("parked") == conversations(home) == build.seen == []


def test_the_question_names_variables_that_would_be_sent_and_hides_a_urls_password(home, model, build):
    url = build.url.replace("//", "//me:made-up-password@")
    path = save(home.work, sample(POLL, park={"url": url, "http_headers": {"X-Key": "${SOME_KEY}"}}))
    done = home.run("import", path, env={"SOME_KEY": "made-up-key"})
    assert "sending the value of $SOME_KEY" in done.stderr and "made-up" not in done.stderr
    assert build.seen == []


def test_a_snapshot_is_imported_once_even_by_racing_commands_or_after_its_park_is_pruned(home, model):
    path = save(home.work, waiting_timer())
    racers = [home.spawn("--json", "import", path) for _ in range(3)]
    statuses = sorted(json.loads(racer.communicate()[0])[0]["status"] for racer in racers)
    assert statuses == ["imported", "skipped", "skipped"]
    home.json("cancel-park", TIMER)
    home.json("parked", "prune")
    done = home.run("import", path)
    assert done.returncode == 0 and "imported before" in done.stdout
    assert home.json("parked") == [] and len(conversations(home)) == 1


def test_a_daemon_that_dies_between_the_journal_and_the_job_leaves_no_half_of_an_import(home, model):
    crash = home.crash_at("import")
    (result,) = home.json("import", save(home.work, waiting_timer()))
    assert not crash.exists() and result["status"] == "imported"
    assert (
        [view["awaiting"] for view in conversations(home)] == [park["token"] for park in home.json("parked")] == [TIMER]
    )


def test_a_snapshot_that_chatcli_has_resumed_is_skipped(home, model):
    (result,) = home.json("import", save(home.work, waiting_timer(last_resume_at=from_now(minutes=-1))))
    assert result["status"] == "skipped" and "ChatCLI resumed it" in result["reason"]


def test_an_imported_conversations_end_wakes_the_owner_that_imported_it(home, model):
    model.script("The queue has drained.")
    home.run("import", FOLDER / f"{TIMER}.json", "--model", home.env["BIDE_MODEL"], "--owner", "ops")
    assert [wake["outcome"] for wake in home.new_client("ops").inbox(60)] == ["finished"]


def test_a_token_of_another_form_is_replaced(home, model):
    (result,) = home.json("import", save(home.work, waiting_timer(token="park-fallback-1")))
    assert len(bytes.fromhex(result["token"])) == 16 and "park-fallback-1" in "".join(result["remarks"])


def test_each_bad_file_in_a_folder_is_named_and_the_good_one_is_imported(home, model):
    folder = home.root / "parked"
    save(folder, waiting_timer())
    (folder / "cut.json").write_text('{"version": 1, "tok')
    (folder / "other.json").write_text('{"theme": "dark"}')
    (folder / "draft.json.tmp").write_text("{")
    save(folder, sample(TIMER, token="too-far-off", park={"mode": "until", "until": from_now(days=15)}))
    save(folder, waiting_timer(token="long-note", pending_user_directives=["x" * 5000]))
    done = home.run("import", env={"CHATCLI_PARK_DIR": str(folder)})
    assert done.returncode == 2
    for name, cause in {
        "cut": "ends too soon",
        "other": "not a snapshot",
        "too-far-off": "14 days",
        "long-note": "4096",
    }.items():
        assert any(f"{name}.json: " in line and cause in line for line in done.stderr.splitlines())
    assert "draft" not in done.stderr
    assert [park["token"] for park in home.json("parked")] == [TIMER] and len(conversations(home)) == 1


def test_the_default_folder_is_chatclis_own(home, model):
    done = home.run("import")
    assert done.returncode == 2
    folder = home.root / done.stderr.split('"')[1]
    assert folder.is_relative_to(home.env["HOME"]) and folder.parts[-2:] == ("chatcli", "parked")
    folder.mkdir(parents=True)
    assert "no snapshots" in home.run("import").stdout
    save(folder, waiting_timer())
    assert home.json("import")[0]["status"] == "imported"


def test_with_no_key_the_import_warns_and_the_key_can_be_given_later(home, model):
    env = model.env("anthropic")
    del home.env["BIDE_MODEL"], env["BIDE_MODEL"]
    (result,) = home.json("import", save(home.work, waiting_timer()))
    assert "ANTHROPIC_API_KEY is not set" in "".join(result["remarks"])
    assert home.run("agent", "--continue", result["conversation"], "--detach", env=env).returncode == 0
    model.script("Drained.")
    home.json("resume", TIMER)
    reaches(home, "idle")
    assert "ended: manual" in model.requests[0].text


def test_an_export_is_private_holds_no_secret_and_resumes_elsewhere(home, model, elsewhere, build):
    secrets = ["made-up-variable", "made-up-header", "made-up-login", "made-up-4-setting", model.key]
    url = build.url.replace("//", f"//me:{secrets[2]}@")
    park = {"url": url, "headers": {"X-Ci": secrets[1]}, "interval": "1h", "deadline": "2h", "note": "build 417"}
    model.script(
        call("exec", command='echo "saw $CI_TOKEN $SETTING $OPENAI_API_KEY"', env={"SETTING": secrets[3]}),
        [
            f"Using {secrets[1]}.",
            call("park", mode="for_url", success_when="status=2xx", fail_when="status=500", **park),
            call("exec", command="touch deployed"),
        ],
    )
    assert home.run("agent", "-p", "Ship it.", "--yes", "--detach", env={"CI_TOKEN": secrets[0]}).returncode == 0
    (token,) = [park["token"] for park in home.json("parked")]
    home.json("park-note", token, "Open a draft.")
    (path := home.work / "out.json").touch(0o644)
    done = home.run("export", token[:8], "-o", path)
    assert done.returncode == 0 and stat.S_IMODE(path.stat().st_mode) == 0o600
    assert all(what in done.stdout for what in ("headers: X-Ci", "password in the URL", "fail_when", "secret values"))
    assert not [secret for secret in secrets if secret in path.read_text() + done.stdout]
    written = json.loads(path.read_text())
    assert (written["version"], written["provider"], written["park"]["interval"]) == (1, "OPENAI", 3600 * 10**9)
    assert (written["park"]["url"], written["park"]["success_when"]) == (build.url, "status=200..299")
    assert home.json("import", path)[0]["status"] == "skipped"

    model.script("Shipped.")
    assert elsewhere.json("import", path, "--yes")[0]["resumeAt"] == home.json("parked")[0]["resumeAt"]
    reaches(elsewhere, "idle")
    request = model.requests[-1]
    assert request.messages[0].text == "Ship it." and "saw ***" in request.text
    assert "ended: matched" in request.results[0] and "Open a draft." in request.results[0]
    assert request.results[1].startswith("Not run") and not (elsewhere.work / "deployed").exists()


def test_an_imported_park_exports_without_its_header_and_resumes_again(home, model, elsewhere, build):
    build.body = b"{}"
    home.json("import", save(home.root, sample(POLL, park={"url": build.url, "deadline": from_now(hours=1)})), "--yes")
    path = home.work / f"{POLL}.json"
    assert home.json("export", POLL)["path"] == str(path)
    assert BEARER not in path.read_text()
    assert "exists" in home.run("export", POLL).stderr
    home.json("cancel-park", POLL)
    build.body = b'{"state":"green"}'
    model.script("Feito.")
    elsewhere.json("import", path, "--yes")
    assert reaches(elsewhere, "idle")["title"].startswith("Faça o push")
    assert "abra o PR como rascunho" in model.requests[0].last


def test_a_park_with_no_agent_exports_and_comes_back_as_a_plain_park(home):
    parked = home.park("delay", duration="1h", note="tea")
    done = home.run("export", parked["token"], "-o", "-")
    assert json.loads(done.stdout)["park"] == {"mode": "delay", "delay": 3600 * 10**9, "note": "tea"}
    home.json("cancel-park", parked["token"])
    assert "is over (cancelled)" in home.run("export", parked["token"]).stderr
    (result,) = home.json("import", "/dev/stdin", input=done.stdout)
    assert (result["conversation"], result["resumeAt"]) == (None, parked["resumeAt"])
    assert home.json("import", "/dev/stdin", input=done.stdout)[0]["status"] == "skipped"
    home.json("resume", result["token"])
    assert "Note: tea" in home.wake()["text"]


def test_a_commands_variables_directory_and_secrets_are_left_out_and_named(home):
    token = home.park("for_cmd", cmd="API_TOKEN=made-up-1 false", env={"STAGE": "blue"}, interval="30m")["token"]
    result = home.json("export", token)
    written = (home.work / f"{token}.json").read_text()
    assert json.loads(written)["park"]["command"] == "API_TOKEN=*** false" and "blue" not in written
    assert all(what in "".join(result["leftOut"]) for what in ("STAGE", str(home.work), "park.command"))
    assert "cannot write" in home.run("export", token, "-o", "missing/out.json").stderr


def test_a_secret_in_a_urls_query_is_masked_and_the_import_warns_of_it(home, build):
    token = home.park("for_url", url=f"{build.url}?page=2&session=made-up", note="made-up", interval="30m")["token"]
    done = home.run("export", token, "-o", "-")
    assert "made-up" not in done.stdout and "a secret in park.url" in done.stderr
    home.json("cancel-park", token)
    assert "may never match" in home.run("import", "/dev/stdin", "--yes", input=done.stdout).stdout


def test_a_park_that_the_format_cannot_express_is_refused_and_nothing_is_written(home, build):
    slow = {"interval": "30m"}
    parks = {
        'mode "for_event"': home.park("for_event", name="go"),
        'mode "any"': home.park("any", of=[{"mode": "delay", "duration": "1h"}]),
        "request's body": home.park("for_url", url=build.url, method="POST", body="x", **slow),
        "json:ok": home.park("for_cmd", cmd="false", success_when="json:ok", **slow),
        "lists of matchers": home.park("for_cmd", cmd="false", success_when=["exit=0", "body contains:a"], **slow),
        "--then": home.json("park", "delay", "1h", "--then", "true")["details"],
    }
    for cause, park in parks.items():
        done = home.run("export", park["token"])
        assert done.returncode == 2 and "cannot be exported" in done.stderr and cause in done.stderr
    assert os.listdir(home.work) == []
