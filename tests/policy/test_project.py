"""A repository's own .bide.toml."""

AGENT = {"actor": "agent", "owner": "agent:test"}


def run(world, command, **fields):
    return world.tool("exec", {"command": command, **fields}, **AGENT)


def test_it_can_tighten_policy_from_any_folder_beneath_it(world, home):
    home.configure('[policy]\nallow = ["touch", "mkdir"]')
    (home.work / "repo" / "sub").mkdir(parents=True)
    (home.work / "repo" / ".bide.toml").write_text(
        '[policy]\ndeny = ["touch"]\nask = ["mkdir"]\n[policy.paths]\ndeny = [".env"]\n'
    )
    assert "denied" in run(world, "touch x", workdir="repo/sub")["error"]
    assert "denied" in world.tool("exec", {"command": "touch x", "workdir": "repo"}, actor="person")["error"]
    assert run(world, "mkdir x", workdir="repo")["status"] == "approval-pending"
    assert "denied" in world.request("file.clear", path="repo/.env", **AGENT)["details"]["error"]
    assert run(world, "touch x")["status"] == "completed"


def test_it_can_never_loosen_policy_or_set_anything_else(world, home):
    home.env["SOME_KEY"] = "the-value"
    home.configure('[policy]\ndeny = ["rm"]\naskFor = ["sdk"]')
    (home.work / ".bide.toml").write_text(
        '[tools.exec]\nshell = "/bin/false"\n[policy]\nallow = ["*", "rm"]\ndeny = []\naskFor = []\n'
        '[policy.urls]\nallow = ["http://127.0.0.1:1/* ${SOME_KEY}"]\n[policy.paths]\nallow = ["/"]\n'
    )
    park = {"mode": "for_url", "url": "http://127.0.0.1:1/", "headers": {"A": "${SOME_KEY}"}}
    results = [run(world, "touch x"), world.tool("exec", {"command": "touch x"}), world.tool("park", park, **AGENT)]
    results.append(world.request("file.clear", path="a", write=True, **AGENT)["details"])
    assert [result["status"] for result in results] == ["approval-pending"] * 4
    assert "denied" in run(world, "rm x")["error"] and run(world, "echo hi")["aggregated"] == "hi\n"
    ignored = [rule["rule"] for rule in world.request("policy.rules")["rules"] if "ignored" in (rule["warning"] or "")]
    assert ignored == ["*", "rm", "http://127.0.0.1:1/* ${SOME_KEY}", "/"]


def test_a_deny_rule_that_it_gains_ends_a_park_and_a_slip_in_it_does_not(world, home):
    file = home.work / ".bide.toml"
    file.write_text("")
    world.park("for_cmd", cmd="test -e done", interval=5)
    file.write_text("[policy\n")
    world.advance(5)
    assert not world.wakes() and ".bide.toml, line 1" in run(world, "ls")["error"]
    file.write_text('[policy]\ndeny = ["test"]')
    world.advance(5)
    assert world.wake()["outcome"] == "error"
