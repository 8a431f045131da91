"""The fields that make a park wait on the right thing, and end when waiting cannot help."""

import json
import ssl
import subprocess
import sys
import time

import pytest

from bide.schedule import http
from support.cluster import either_world, embedded_only  # noqa: F401
from support.virtual import HOUR, MINUTE
from support.web import Reply, Web, closed_port, make_certificate

pytestmark = pytest.mark.slow
GATE = "until test -e {0}; do sleep 0.05; done"


def start(world, command, **fields):
    return world.tool("exec", {"command": command, "background": True, "stdin": False, **fields})["sessionId"]


def printed(world, session, text):
    world.until(lambda: text in world.tool("process", {"action": "log", "sessionId": session})["output"], text)


def next_wake(world):
    (wake,) = world.until(world.wakes, "a wake")
    return wake


def lead(wake):
    return wake["text"].splitlines()[0]


def probed(world, mode, **fields):
    world.park(mode, probe_now=True, **fields)
    return world.wake()


# Processes


def test_a_second_park_on_a_watcher_is_told_of_since_and_with_it_waits_for_the_next_line(home, world):
    def park(**fields):
        return world.park("for_process", sessionId=session, success_when=r"body matches:Found \d+ error", **fields)

    session = start(world, f"echo Found 1 error; {GATE.format('a')}; echo Found 0 errors; sleep 999")
    assert "Warning" not in park()["text"]
    assert lead(next_wake(world)).endswith("Matched: Found 1 error")
    park()
    assert 'since: "last"' in world.wake()["text"]
    park(since="last")
    park(since="now")
    assert not world.wakes()
    (home.work / "a").touch()
    world.until(lambda: not world.request("status")["pendingJobs"], "both parks to end")
    assert [lead(wake)[-14:] for wake in world.wakes()] == ["Found 0 errors"] * 2


@embedded_only
def test_a_python_servers_first_line_is_seen(world):
    session = start(world, f"{sys.executable} -m http.server 0 --bind 127.0.0.1")
    world.park("for_process", sessionId=session, success_when="Serving HTTP")
    assert "Matched: Serving HTTP on 127.0.0.1" in lead(next_wake(world))
    kept = world.tool("exec", {"command": "echo $PYTHONUNBUFFERED.", "env": {"PYTHONUNBUFFERED": ""}})
    assert kept["aggregated"] == ".\n"


@embedded_only
def test_a_silent_timeout_mentions_buffering(world):
    world.park("for_process", sessionId=start(world, "sleep 999"), success_when="ready", deadline="1m")
    world.advance(MINUTE)
    assert "buffer their output. If this one does, start it with pty: true" in world.wake()["text"]


@embedded_only
def test_text_is_awaited_while_survivors_can_print_and_whole_tree_awaits_their_end(home, world):
    left = world.tool("exec", {"command": f"({GATE.format('a')}; echo up; {GATE.format('b')}) &", "yieldMs": 60_000})
    session = left["sessionId"]
    assert "whole_tree: true" in left["text"]
    world.park("for_process", sessionId=session, success_when="body contains:up")
    world.park("for_process", sessionId=session, whole_tree=True)
    assert not world.wakes()
    (home.work / "a").touch()
    assert lead(next_wake(world)).endswith("Matched: up")
    (home.work / "b").touch()
    assert next_wake(world)["outcome"] == "matched"


def test_quiet_counts_from_the_last_output(home, world):
    session = start(world, f"{GATE.format('a')}; echo more; sleep 999")
    world.park("for_process", sessionId=session, quiet="10m")
    world.advance(9 * MINUTE)
    (home.work / "a").touch()
    printed(world, session, "more")
    world.advance(2 * MINUTE)
    assert not world.wakes()
    world.advance(10 * MINUTE)
    wake = world.wake()
    assert wake["outcome"] == "matched" and "It has printed nothing for 10m" in lead(wake)


def test_a_process_that_bide_did_not_start_is_awaited_across_a_restart(world):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        assert "sees only the end" in world.park("for_process", pid=other.pid, success_when="x")["error"]
        assert "give pid" in world.park("for_process", sessionId=str(other.pid))["error"]
        world.park("for_process", pid=other.pid)
        world.restart()
        assert not world.wakes()
    wake = next_wake(world)
    assert wake["outcome"] == "matched" and "exit code is unknown" in wake["text"]


# Commands and ports


@embedded_only
def test_stream_chooses_what_matchers_read(world):
    for stream, lines in [(None, "out"), ("stderr", "err"), ("both", "out err")]:
        for line in ("out", "err"):
            fields = {"cmd": "echo out; echo err >&2", "success_when": line, "stream": stream, "deadline": 0}
            assert (probed(world, "for_cmd", **fields)["outcome"] == "matched") == (line in lines)


@embedded_only
def test_text_matchers_see_past_the_first_mebibyte_and_json_there_is_an_error(world, web):
    text = "noise\n" * 300_000 + "all done\n"
    long_json = json.dumps({"padding": "x" * (2 << 20), "ok": True})
    for mode, fields in [
        ("for_cmd", {"cmd": "yes noise | head -n 300000; echo all done"}),
        ("for_url", {"url": web.serve("/text", Reply(body=text))}),
    ]:
        assert lead(probed(world, mode, success_when="body matches:^all d", **fields)).endswith("Matched: all done")
    (world.home.work / "long.json").write_text(long_json)
    for mode, fields in [
        ("for_cmd", {"cmd": "cat long.json"}),
        ("for_file", {"path": "long.json"}),
        ("for_url", {"url": web.serve("/json", Reply(body=long_json))}),
    ]:
        wake = probed(world, mode, success_when="json:ok", **fields)
        assert wake["outcome"] == "error" and "over the limit of 1 MiB" in wake["text"]


@embedded_only
def test_a_port_can_be_awaited_to_close(world):
    with closed_port() as server:
        server.listen()
        world.park("for_port", port=server.getsockname()[1], host="127.0.0.1", gone=True)
        world.advance(3)
        assert not world.wakes()
    world.advance(10)
    assert world.wake()["outcome"] == "matched"


@embedded_only
def test_a_command_that_is_not_valid_shell_is_refused(world):
    assert "not valid shell" in world.park("for_cmd", cmd="if then")["error"]
    assert world.park("for_cmd", cmd="case a in (a) [[ a =~ ^(a|b)$ ]];; esac")["status"] == "parked"


def test_a_probe_that_cannot_work_wakes_a_model_and_is_shown_to_a_person(world):
    fields = {"mode": "for_cmd", "cmd": "kubectll get job"}
    world.tool("park", fields, actor="mcp")
    kept = world.tool("park", fields)["job"]
    named = world.tool("park", fields | {"fail_when": ["exit=127", "gone for good"]}, actor="mcp")["job"]
    world.advance(60)
    assert not world.wakes() and not world.job(kept)["needsYou"]
    world.advance(30)
    wake = world.wake()
    assert wake["outcome"] == "error" and "kubectll: command not found" in lead(wake)
    assert "command not found" in world.job(kept)["needsYou"] and not world.job(named)["needsYou"]


# URLs


@embedded_only
def test_three_answers_of_401_in_a_row_end_it(world, web):
    url = web.serve("/", Reply(401), Reply(401), Reply(503), Reply(401))
    world.park("for_url", url=url, fail_fast=True)
    world.advance(10 * MINUTE)
    assert "HTTP 401" in lead(world.wake()) and len(web.seen) == 6


@embedded_only
def test_a_self_signed_server_needs_ca_file_or_insecure(home, world):
    with Web(make_certificate(home.work / "ca.pem")) as web:
        url = web.serve("/", Reply())
        world.park("for_url", url=url, fail_fast=True)
        world.advance(2 * MINUTE)
        assert "Give ca_file, or insecure: true" in lead(world.wake())
        assert probed(world, "for_url", url=url, ca_file="ca.pem")["outcome"] == "matched"
        world.tool("park", {"mode": "for_url", "url": url, "insecure": True, "probe_now": True}, actor="mcp")
        assert world.wake()["outcome"] == "matched"
        (home.work / "empty.pem").touch()
        for fields, words in [
            ({"ca_file": "missing.pem"}, "is not a file"),
            ({"ca_file": "empty.pem"}, "cannot be loaded"),
            ({"ca_file": "ca.pem", "insecure": True}, "Keep one"),
        ]:
            assert words in world.park("for_url", url=url, **fields)["error"]


def test_a_ca_that_curl_accepts_is_not_refused_for_strictness(tmp_path, monkeypatch):
    def strict(**options):
        context = default(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT  # as from Python 3.13
        return context

    default = ssl.create_default_context
    monkeypatch.setattr(ssl, "create_default_context", strict)
    assert not http.tls_context(str(make_certificate(tmp_path / "ca.pem")), "").verify_flags & ssl.VERIFY_X509_STRICT


@embedded_only
@pytest.mark.parametrize("actor", ["mcp", "agent"])
def test_a_model_needs_an_approval_for_insecure_beyond_loopback_whatever_the_rules_allow(home, world, actor):
    home.configure('[policy.urls]\nallow = ["https://ci.invalid/*"]')
    fields = {"mode": "for_url", "url": "https://ci.invalid/"}  # the clock stands still, so it is never probed
    assert world.tool("park", fields, actor=actor)["status"] == "parked"
    (approval,) = world.tool("park", fields | {"insecure": True}, actor=actor)["approvals"]
    assert approval["insecure"] and world.park(**fields, insecure=True)["status"] == "parked"


@embedded_only
@pytest.mark.parametrize("status", [403, 429])
def test_a_used_up_quota_is_waited_out_and_not_judged(world, web, status):
    headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time() + 20 * MINUTE))}
    url = web.serve("/", Reply(status, "rate limit error", headers), Reply())
    world.park("for_url", url=url, fail_when="error", probe_now=True)
    world.advance(15 * MINUTE)
    assert not world.wakes() and len(web.seen) == 1
    world.advance(6 * MINUTE)
    assert world.wake()["outcome"] == "matched"


@embedded_only
def test_a_wake_leads_with_the_value_that_a_query_selected(world, web):
    runs = [{"name": f"job {number}", "conclusion": "failure" if number == 90 else "success"} for number in range(200)]
    url = web.serve("/", Reply(body=json.dumps({"runs": runs})))
    wake = probed(world, "for_url", url=url, fail_when="json:runs[?conclusion=='failure'].name")
    assert 'Matched: ["job 90"]' in lead(wake) and "\nTime: 20" in wake["text"]


@embedded_only
def test_status_and_exit_can_be_compared(world, web):
    url = web.serve("/", Reply(404))
    for matcher, holds in [("<400", False), ("!=503", True), ("<=404", True), (">404", False), (" >= 4xx", True)]:
        wake = probed(world, "for_url", url=url, success_when=f"status{matcher}", deadline=0)
        assert (wake["outcome"] == "matched") == holds, matcher
    assert probed(world, "for_cmd", cmd="exit 2", success_when="exit!=0")["outcome"] == "matched"


def test_changed_compares_with_a_first_probe_made_at_once_and_a_failed_probe_is_no_change(world, web):
    def reply(state, at):
        return Reply(body=json.dumps({"state": state, "at": at}))

    url = web.serve("/", reply("open", 1), Reply(500, "oops"), reply("open", 2), reply("draft", 3), reply("merged", 4))
    world.park("for_url", url=url, changed="state", success_when="json:state != 'draft'")
    assert len(web.seen) == 1
    world.advance(90)
    assert not world.wakes()
    world.advance(30)
    assert lead(world.wake()).endswith('Changed: "draft" → "merged"')


def test_a_list_that_grows_shows_only_its_new_item(world, web):
    url = web.serve("/", Reply(body='[{"body": "one"}]'), Reply(body='[{"body": "one"}, {"body": "two"}]'))
    world.park("for_url", url=url, changed="[].body")
    world.advance(30)
    assert lead(world.wake()).endswith('Changed: now has "two"')


# Keys and --else


def test_a_key_finds_the_first_park_or_session_and_refuses_other_arguments(home, world):
    first = world.park("delay", duration="1h", key="k")
    world.restart(down_for=MINUTE)
    assert world.park("sleep", duration="1h", key="k")["token"] == first["token"]
    assert "with other arguments" in world.park("delay", duration="2h", key="k")["error"]
    assert world.park("delay", duration="1h", key="k", owner="other")["token"] != first["token"]
    world.advance(HOUR)
    assert world.wake()["token"] == first["token"]
    assert world.park("delay", duration="1h", key="k")["outcome"] == "elapsed" and not world.wakes()
    runs = [world.tool("exec", {"command": "echo ran >> log; cat log", "key": "k", "yieldMs": 60_000}) for _ in "ab"]
    assert [run["aggregated"] for run in runs] == ["ran\n"] * 2 and runs[0]["sessionId"] == runs[1]["sessionId"]
    assert "with other arguments" in world.tool("exec", {"command": "true", "key": "k"})["error"]


@pytest.mark.parametrize(("text", "ran"), [("green", "then matched"), ("red", "else failed"), ("grey", "else timeout")])
def test_else_runs_just_where_then_does_not(home, world, text, ran):
    args = {"mode": "for_event", "name": "ci", "success_when": "green", "fail_when": "red", "deadline": "1m"}
    commands = {"then": "echo then $BIDE_OUTCOME >> ran", "otherwise": "echo else $BIDE_OUTCOME >> ran"}
    job = world.request("park", args=args, **commands)["details"]["job"]
    world.request("signal", name="ci", text=text, actor="person")
    world.advance(MINUTE)
    session = world.until(lambda: world.job(job)["thenSessionId"], "its command")
    world.until(lambda: world.app.sessions.get(session).row.ending, "the exit")
    assert (home.work / "ran").read_text() == f"{ran}\n"
