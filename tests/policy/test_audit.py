from bide.policy import audit
from support.virtual import DAY

AGENT = {"actor": "agent", "owner": "agent:test"}


def run(world, command, **fields):
    return world.tool("exec", {"command": command, **fields}, **AGENT)


def logged(world, **options):
    return world.request("audit.read", actor="person", **options)


def test_every_decision_is_logged_with_who_and_why_and_outlives_the_daemon(world, home):
    home.configure('[policy]\ndeny = ["rm"]')
    world.tool("exec", {"command": "true"})
    run(world, "ls")
    run(world, "rm x")
    asked = run(world, "mkdir a")["approvals"][0]["id"]
    world.request("approval.answer", id=asked, approve=True, always=True)
    run(world, "mkdir a")
    world.request("grant.revoke", id=asked)
    run(world, "mkdir b")
    world.jump(DAY)
    world.request("approval.list")
    run(world, "mkdir b")
    world.park("for_cmd", cmd="false", interval=5)
    home.configure('[policy]\ndeny = ["false"]')
    world.restart(down_for=5)
    entries = logged(world)
    assert [f"{entry['decision']} {entry['text']}" for entry in entries] == [
        *("allow true", "allow ls", "deny rm x"),
        *("ask mkdir a", "always mkdir a", "allow mkdir a", "revoked mkdir a"),
        *("ask mkdir b", "expired mkdir b", "deny mkdir b"),
        *("allow false", "deny false"),
    ]
    assert entries[2].items() >= {"owner": "agent:test", "caller": "agent", "rule": "rm", "cwd": str(home.work)}.items()
    assert {entry["approval"] for entry in entries[3:7]} == {asked}
    assert [entry["text"] for entry in logged(world, decision="deny", limit=2)] == ["mkdir b", "false"]
    assert len(world.request("audit.read", owner="agent:test")) == 9


def test_it_holds_no_secret(world, home):
    home.env["SOME_TOKEN"] = "wlrs_9fQ2xVb7"
    world.tool("exec", {"command": "DB_PASSWORD=hunter2 true wlrs_9fQ2xVb7", "env": {"PLAIN": "a-value"}})
    world.park("for_url", url="http://me:pa55word@127.0.0.1:1/?token=t0ken-value")
    command, url = logged(world)
    assert (command["text"], command["variables"]) == ("DB_PASSWORD=*** true ***", ["PLAIN"])
    assert url["text"] == "http://127.0.0.1:1/?token=***"


def test_it_is_bounded_and_a_damaged_line_costs_only_itself(world, home, monkeypatch):
    monkeypatch.setattr(audit, "FILE_BYTES", 1000)
    for number in range(100):
        world.request("file.clear", path=f"file{number}")
    files = list(home.path.glob("state/audit.jsonl*"))
    assert len(files) <= 4 and all(file.stat().st_size < 2000 and file.stat().st_mode & 0o077 == 0 for file in files)
    before = logged(world, limit=1000)
    numbers = [int(entry["text"].rpartition("file")[2]) for entry in before]
    assert numbers == list(range(numbers[0], 100)) and len(numbers) > 5
    with open(home.path / "state/audit.jsonl", "ab") as file:
        file.write(b'{"at": "cut\xff\n')
    assert logged(world, limit=1000) == before


def test_a_log_that_cannot_be_written_stops_no_command(world, home, caplog):
    (home.path / "state/audit.jsonl").mkdir()
    assert run(world, "ls")["status"] == run(world, "ls")["status"] == "completed"
    assert caplog.text.count("decisions are missing") == 1
