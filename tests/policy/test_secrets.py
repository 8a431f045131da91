"""Secrets in parks, routes and approvals: who gets them, where they are masked, and when they are wiped."""

import base64
import json
import os

import pytest

from bide.core.caller import Place
from bide.protocol.approval_text import approval_text
from support.virtual import DAY
from support.web import Reply

SECRET = "wlrs_9fQ2xVb7LmZ4pTe8KaHs"
AGENT = {"actor": "agent", "owner": "agent:test"}


def on_disk(home, text):
    return [path.name for path in home.path.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def keyed(web, name="SOME_KEY"):
    headers = {"Authorization": f"Bearer ${{{name}}}"}
    return {"mode": "for_url", "url": web.origin + "/a", "headers": headers, "probe_now": True}


@pytest.mark.parametrize("actor", ["agent", "mcp"])
def test_nothing_is_sent_without_an_approval_which_shows_the_name_and_the_host(world, home, web, actor):
    home.env["SOME_KEY"] = SECRET
    home.configure(f'[policy.urls]\nallow = ["{web.origin}/*"]')
    (approval,) = world.tool("park", keyed(web), actor=actor)["approvals"]
    world.advance(60)
    text = approval_text(approval)
    assert not web.seen and f"$SOME_KEY to 127.0.0.1:{web.port}" in text and SECRET not in text
    world.request("approval.answer", id=approval["id"], approve=True)
    other = keyed(web) | {"headers": {"X-Echo": "${SOME_KEY}"}}
    assert world.tool("park", other, actor=actor)["status"] == "approval-pending"
    assert world.tool("park", keyed(web), actor=actor)["status"] == "parked"
    world.settle()
    assert web.seen[0].headers["authorization"] == f"Bearer {SECRET}"


def test_a_rule_releases_the_variables_that_it_names_to_its_origin_alone(world, home, web):
    home.env |= {"SOME_KEY": SECRET, "OTHER_KEY": "another-1"}
    rules = [web.origin + "/* ${SOME_KEY}", "http://localhost:*", "* ${OTHER_KEY}"]
    home.configure(f"[policy.urls]\nallow = {json.dumps(rules)}")
    assert world.tool("park", keyed(web), **AGENT)["status"] == "parked"
    elsewhere = keyed(web) | {"url": f"http://localhost:{web.port}/a"}
    for park in (keyed(web, "OTHER_KEY"), elsewhere):
        assert "No rule releases" in world.tool("park", park, **AGENT)["approvals"][0]["reason"]


def test_a_parks_secrets_reach_its_probes_and_nothing_that_is_shown_routed_or_stored(world, home, web):
    home.env["SOME_TOKEN"] = SECRET
    literal, added = "l1teral-bearer-value", "4dded-in-env"
    world.request("route.set", url=web.origin + "/hook")
    web.serve("/hook", Reply())
    web.serve("/echo", Reply(body=f"you sent {literal}"))
    command = f"echo {'x' * 90} {SECRET} $DB_PASSWORD | tee seen; echo {SECRET} >&2"
    conditions = [
        {"mode": "for_cmd", "cmd": command, "env": {"DB_PASSWORD": added}},
        {"mode": "for_url", "url": web.origin + "/echo", "headers": {"Authorization": f"Bearer {literal}"}},
    ]
    shown = [world.park("all", of=conditions, note=f"with {SECRET}", probe_now=True)]
    del home.env["SOME_TOKEN"]
    world.restart()
    hook = world.until(lambda: [request for request in web.seen if request.target == "/hook"])[0]
    shown += [hook.body.decode(), world.job(shown[0]["token"]), world.request("job.page"), world.park("list")]
    assert (home.work / "seen").read_text().endswith(f"{SECRET} {added}\n") and "you sent ***" in shown[1]
    world.run(world.app.keep_house())
    for secret in (SECRET[:8], literal, added):
        assert secret not in json.dumps(shown) and not on_disk(home, secret)


def test_a_schedules_command_is_masked_in_listings(world, home):
    home.env["SOME_TOKEN"] = SECRET
    made = world.request("schedule", name="n", every="1h", run=f"API_KEY=spelt-0ut deploy {SECRET}")
    assert made["run"] == world.job("n")["run"] == "API_KEY=*** deploy ***"


def test_an_approval_masks_secrets_but_a_call_cannot_use_that_to_hide_what_runs(world, home):
    home.env["SOME_TOKEN"] = SECRET
    env = {"A_KEY": "; rm -r work", "B_KEY": "destroy", "C_KEY": "evil.example.com", "API_KEY": "sk-4bcd3fgh1jk"}
    call = {"command": f"deploy {SECRET} destroy evil.example.com; rm -r work\r\x1b[2Kls", "env": env}
    result = world.tool("exec", call, **AGENT)
    text = approval_text(world.request("approval.list", actor="person")[0])
    assert "deploy *** destroy evil.example.com; rm -r work" in text and "export API_KEY='***'" in text
    assert "\r" not in text and "\x1b" not in text and "[2Kls" in text
    assert SECRET[:8] not in json.dumps(result) and "sk-4" not in json.dumps(result)


def test_sealed_data_leaves_every_file_once_its_park_and_log_have_expired(world, home, web):
    home.env["SOME_KEY"] = SECRET
    store = world.app.store
    parks = [world.park("for_cmd", cmd="false", deadline=10), world.tool("park", keyed(web) | {"deadline": 10})]
    session = world.tool("exec", {"command": "echo hi", "background": True})["sessionId"]
    asked = world.tool("exec", {"command": "make", "env": {"A": "b"}}, **AGENT)["approvals"][0]["id"]
    world.request("conversation.create", id="c0ffee00", title="t", model="test", yes=False, max_turns=1)
    sealed = [store.jobs.get(park["job"]).sealed for park in parks]
    sealed += [store.sessions.get(session).secrets, store.approvals.matching(asked)[0].sealed]
    sealed += [store.conversations.get("c0ffee00").sealed]
    assert all(on_disk(home, text[2:34]) for text in sealed)
    backup = home.path / "state" / "bide.db.format-1"
    backup.write_text(" ".join(sealed))
    os.utime(backup, (world.now, world.now))
    world.until(lambda: not world.app.sessions.get(session).row.held)
    for days in (1, 13.1, 1):
        world.jump(days * DAY)
        world.run(world.app.keep_house())
    pieces = [text[at : at + 32] for text in sealed for at in range(2, len(text) - 32, 32)]
    assert not [name for piece in pieces for name in on_disk(home, piece)]
    assert world.app.sealer.unseal(store.conversations.get("c0ffee00").sealed, Place).cwd == str(home.work)


def test_a_urls_login_is_masked_where_the_server_echoes_its_header(world, web):
    header = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
    web.serve("/a", Reply(body=header))
    world.park("for_url", url=web.origin.replace("//", f"//me:{SECRET}@") + "/a", probe_now=True)
    world.settle()
    assert web.seen[0].headers["authorization"] == header and "Basic ***" in world.wake()["text"]


def test_a_parks_own_secrets_are_masked_in_its_note(world, web):
    probe = {"mode": "for_url", "url": web.origin, "headers": {"Authorization": f"Bearer {SECRET}"}}
    command = {"mode": "for_cmd", "cmd": "false", "env": {"A_TOKEN": "another-1"}}
    world.park("any", of=[probe, command, {"mode": "delay", "duration": 1}], note=f"{SECRET} or another-1")
    world.advance(1)
    assert "Note: *** or ***" in world.wake()["text"]
