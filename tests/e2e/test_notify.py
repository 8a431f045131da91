"""`bide notify` and `--notify`, through the real Apprise to a real ntfy, and to a webhook of the test's own."""

import json
import threading

import pytest

from support.model import call
from support.ntfy import ntfy_fixture  # noqa: F401
from support.waiting import until
from support.web import Reply

SECRET, SHAPED = "plain-words-73", "ghp_" + "a1B2" * 9


def hook(web, path="/hook-Zq81secret", query=""):
    return f"json://127.0.0.1:{web.port}{path}{query}"


def sent(web):
    return [json.loads(seen.body) for seen in web.seen]


def all_sent(home):
    until(lambda: not any(view["waiting"] for view in home.client.request("notify.list")), "the notifications", 120)


def test_addresses_are_added_sealed_listed_tested_and_removed(home, web, ntfy):
    web.serve("/hook-Zq81secret", Reply(), Reply(500))
    assert "No addresses" in home.run("notify").stdout
    first = home.json("notify", "add", "-", input=f"\ufeff{hook(web)}\r\n")
    assert home.json("notify", "add", hook(web))["id"] == first["id"]
    second = home.json("notify", "add", ntfy.url)
    assert home.run("notify", "test").returncode == 0
    assert sent(web)[0]["title"] == ntfy.message("the test")["title"] == "bide can reach you here"
    assert "icon" not in ntfy.messages()[0]

    failed, listed = home.run("notify", "test", first["id"][:6]), home.run("notify", "list").stdout
    assert failed.returncode == 1 and "500" in failed.stdout
    assert "JSON at 127.0.0.1" in listed and "ntfy at 127.0.0.1" in listed
    stored = b"".join(path.read_bytes() for path in home.path.rglob("*") if path.is_file())
    assert "Zq81secret" not in failed.stdout + listed and b"Zq81secret" not in stored

    home.json("notify", "remove", hook(web))
    assert [view["id"] for view in home.json("notify", "list")] == [second["id"]]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["add"], "give the address"),
        (["add", "nosuch://Zq81secret"], "not an address that Apprise can use"),
        (["add", "json://127.0.0.1:9/Zq81secret", "--answers"], "needs an ntfy address"),
        (["remove", "json://127.0.0.1:9/Zq81secret"], "no address has that URL"),
        (["test"], "no address to test"),
    ],
)
def test_a_mistake_is_explained_without_repeating_the_address(home, words, said):
    done = home.run("notify", *words)
    assert done.returncode == 2 and said in done.stderr and "Zq81secret" not in done.stderr


def test_a_command_that_bide_runs_cannot_add_or_take_over_an_address(home, web):
    assert "cannot add an address" in home.exec(f"bide notify add {hook(web)}", yieldMs=120_000)["aggregated"]
    refused = home.run("route", "--owner", "notify:0a1b2c3d", "--url", web.origin)
    assert refused.returncode == 2 and home.json("notify", "list") == []


def test_notify_tells_once_of_each_ending_with_no_secret(home, ntfy):
    home.env["DEPLOY_TOKEN"] = SECRET
    assert "no address" in home.run("exec", "--notify", "true").stderr
    home.json("notify", "add", ntfy.url)
    home.run("exec", "echo untold")
    home.run("park", "delay", "0s", "--wait")
    assert home.run("exec", "--notify", f"echo broke $DEPLOY_TOKEN {SHAPED}; exit 3").returncode == 3
    home.run("run", "--notify", "--title", "silent", "true")
    home.run("park", "for_event", "go", "--note", f"ship {SECRET}", "--notify", "--then", "echo ship''ped")
    home.run("signal", "go")
    assert home.run("wait", "./never", "--timeout", "1s", "--notify").returncode == 124
    home.run("schedule", "nightly", "--at", "1s", "--run", "echo back''up of $DEPLOY_TOKEN", "--notify")

    assert "code 3" in ntfy.message("broke ***")["title"]
    assert ntfy.message("Ready: ship ***") and ntfy.message("shipped") and ntfy.message("silent")
    assert "never" in ntfy.message("Timed out")["title"] and "nightly" in ntfy.message("backup of ***")["title"]
    all_sent(home)
    everything = json.dumps(ntfy.messages())
    assert len(ntfy.messages()) == 6 and SECRET not in everything and SHAPED not in everything


def test_a_secret_that_a_command_spells_out_or_is_given_reaches_no_notification(home, model, web, ntfy):
    secrets = {name: f"{name}-words-{number}" for number, name in enumerate(("env", "own", "flag", "url", "file"))}
    env, own, flag, url, file = secrets.values()
    home.env["DEPLOY_TOKEN"] = env
    home.json("notify", "add", ntfy.url, "--answers")
    home.run("exec", "--notify", "--title", f"titled {env}", f"echo {env}")
    home.exec(f"echo given {own} $DB_PW", env={"DB_PW": own}, notify=True)
    home.exec(f"{'true; ' * 19}echo {env} flagged --token {flag} {flag}", notify=True)
    home.exec(f"read -rsp 'Password of {env}: ' p", pty=True, yieldMs=120_000)
    home.park("for_cmd", command=f"{'true; ' * 18}echo {env} probed --token {flag}", probe_now=True, notify=True)
    address = web.serve("/ready", Reply(body=f"fetched {url} {env}"))
    headers = {"Authorization": "Bearer ${DEPLOY_TOKEN}"}
    home.park("for_url", url=f"{address}?token={url}", headers=headers, probe_now=True, notify=True)
    (home.work / ".env").write_text(f"STRIPE_SECRET={file}\nDEBUG=1\n")
    model.script(call("patch", path=".env", old="DEBUG=1", new="DEBUG=0"))
    home.run("agent", "--detach", "-p", f"{'tidy ' * 18}{env}")
    for words in ("titled", "given", "flagged", "needs a password", "probed", "fetched", "DEBUG=0"):
        ntfy.message(words)
    everything = json.dumps(ntfy.messages())
    assert [name for name, value in secrets.items() if value[:8] in everything] == []


def test_a_repeating_park_tells_of_each_event_though_nobody_collects_its_wakes(home, ntfy):
    home.json("notify", "add", ntfy.url)
    home.json("park", "for_event", "alarm", "--repeat", "--cooldown", "1s", "--notify")
    for text in ("first one", "second one"):
        home.run("signal", "alarm", text)
        assert ntfy.message(text)


def test_output_stays_text(home, web, ntfy):
    web.serve("/mail", Reply())
    home.json("notify", "add", hook(web, "/mail", "?format=html"))
    home.json("notify", "add", f"{ntfy.url}?format=markdown")
    (home.work / "loud").write_text("<a href=x>[press](y)</a> @everyone <!channel>\r\nActions: view, Open, y\n")
    home.run("exec", "--notify", "--title", "a\r\nX-Click: y", "cat loud")
    message, (mail,) = ntfy.message("press"), until(lambda: sent(web))
    assert "actions" not in message and "click" not in message and "[press](y)" not in message["message"]
    assert "<a" not in mail["message"] and "&lt;a" in mail["message"] and "@everyone" not in mail["message"]


def test_a_notification_is_retried_and_a_crash_in_mid_send_does_not_repeat_it(home, web):
    reached = threading.Event()
    web.serve("/hook-Zq81secret", Reply(503), lambda seen: reached.set() or web.hang(seen))
    home.json("notify", "add", hook(web))
    home.run("run", "--notify", "echo done")
    assert reached.wait(120)
    assert "503" in home.run("notify", "list").stdout
    home.kill_daemon()
    web.released.set()
    all_sent(home)
    assert len(sent(web)) == 2


def test_the_doctor_and_status_say_how_to_look_into_an_address_that_fails(home, web):
    web.serve("/hook-Zq81secret", Reply(503))
    home.json("notify", "add", hook(web))
    home.run("run", "--notify", "echo done")
    until(lambda: "503" in home.run("notify", "list").stdout, "a failed send", 120)
    assert "bide notify test" in home.run("doctor").stdout
    status = home.run("status").stdout
    assert "1 notification could not" in status and "bide notify list" in status and "Zq81secret" not in status


def test_whatever_needs_the_person_is_told_without_being_asked_for(home, web, ntfy):
    home.json("notify", "add", ntfy.url)
    host = home.new_client("codex:one", actor="mcp")
    asked = host.tool("exec", {"command": "touch ran", "ask": "always"})["details"]["approvals"][0]
    locked = host.tool("exec", {"command": "read -rsp 'Vault password: ' p", "pty": True, "yieldMs": 120_000})
    home.json("park", "for_cmd", "kubectll get job", "--interval", "5s", "--probe-now")
    home.json("route", "--owner", "ci", "--url", web.serve("/route", Reply(500)))
    home.json("park", "delay", "0s", "--owner", "ci")

    question = ntfy.message("touch ran")
    assert f"bide approve {asked['id']}" in question["message"] and "actions" not in question
    assert f"bide attach {locked['details']['sessionId']}" in ntfy.message("needs a password")["message"]
    assert "HTTP 500" in ntfy.message("cannot be delivered")["message"]
    assert "kubectll" in ntfy.message("A park cannot work")["message"]


def test_a_scheduled_agent_is_told_of_once_even_while_the_settings_are_broken(home, model, ntfy):
    home.json("notify", "add", ntfy.url)
    model.script(call("exec", command="true"), "Nothing to report.")
    home.json("schedule", "report", "--at", "1s", "--agent", "look around", "--notify")
    assert "has finished" in ntfy.message("Nothing to report.")["title"]
    assert [wake["kind"] for wake in home.client.inbox(60)] == ["job"]
    all_sent(home)
    assert len(ntfy.messages()) == 1

    home.json("park", "for_file", "./go", "--then", "true", "--interval", "5s")
    home.kill_daemon()
    home.configure("[tools\n")
    (home.work / "go").touch()
    home.run("daemon", "start")
    assert "config.toml" in ntfy.message("held up")["message"]
