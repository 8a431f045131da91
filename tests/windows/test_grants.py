"""Grants are offered and matched by PowerShell's rules."""

AGENT = {"actor": "agent", "owner": "agent:test"}


def run(world, command):
    return world.tool("exec", {"command": command, "yieldMs": 120_000}, **AGENT)


def approve(world, result, **scope):
    (approval,) = result["approvals"]
    world.request("approval.answer", id=approval["id"], approve=True, **scope)


def test_a_grant_at_a_park_covers_its_cmdlet_in_any_spelling_and_nothing_else(world, home):
    fields = {"mode": "delay", "duration": "1h", "approve_ahead": {"commands": ["New-Item"]}}
    approve(world, world.tool("park", fields, **AGENT))
    assert run(world, r"ni .\made")["status"] == "completed" and (home.work / "made").exists()
    for command in ("rm made", "New-Item a; rm made", "New-Item $(rm made)", "New-Item a > b"):
        assert run(world, command)["status"] == "approval-pending", command


def test_an_approval_offers_a_rule_but_none_for_what_runs_any_command(world):
    def offered(command):
        (approval,) = run(world, command)["approvals"]
        return approval.get("rule") and approval["rule"]["commands"]

    assert offered("git push origin main") == ["git push"]
    assert offered("Add-Content log line") == ["Add-Content"]
    assert offered("npm.cmd run build") == ["npm.cmd run build"]
    for command in ("iex ls", "Start-Process notepad", "cmd /c dir", "PYTHON -c 1", "Invoke-Command x", "py.exe -c 1"):
        assert not offered(command), command
