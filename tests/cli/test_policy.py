import shutil
from pathlib import Path

import pytest

from bide.protocol.approval_text import approval_text

POLICY = Path(__file__).parents[1] / "fixtures" / "policy" / "coder_policy.json"


@pytest.mark.slow
def test_chatclis_policy_is_imported_once_and_then_explained(home):
    home.configure('# mine\n[policy]\nallow = ["make *"]  # builds\n')
    (folder := home.root / "user" / ".chatcli").mkdir()
    shutil.copy(POLICY, folder)
    stray = home.run("import", folder)
    assert stray.returncode == 2 and "--yes" in stray.stderr and "npm" not in (home.path / "config.toml").read_text()
    done = home.run("import")
    assert done.returncode == 0 and "Added 5 rules" in done.stdout and 'Left out allow "@coder read"' in done.stdout
    assert home.json("import", POLICY)[0]["status"] == "skipped"
    assert "# mine" in (text := (home.path / "config.toml").read_text()) and "# builds" in text
    checked = home.json("policy", "check", "make && terraform destroy")
    assert (checked["decision"], checked["rule"], checked["source"]) == ("deny", "terraform destroy", home.paths.config)
    assert home.json("policy", "check", "--path", ".env.local")["decision"] == "deny"
    listing = home.run("config", "security", "rules").stdout
    assert "allow  command  npm test" in listing and "git log" in listing


def test_rules_are_added_and_forgotten_and_decisions_are_listed(home):
    url = "https://ci.example.com/status"
    home.run("policy", "allow", "https://ci.example.com/*", "--variable", "CI_TOKEN")
    assert home.run("policy", "check", url, "--variable", "CI_TOKEN").stdout.startswith("allow")
    assert "No rule releases" in home.run("policy", "check", url, "--variable", "AWS_KEY").stdout
    home.run("config", "security", "deny", "touch")
    assert home.exec("touch 'a\x1b[2K'")["status"] == "failed"
    home.run("policy", "forget", "touch")
    assert home.exec("touch b")["status"] == "completed"
    again = home.run("policy", "forget", "touch")
    assert again.returncode == 2 and "has no rule" in again.stderr
    _, denied, allowed = (log := home.run("audit").stdout).splitlines()
    assert 'rule "touch"' in denied and "touch b" in allowed and "\x1b" not in log


def test_the_approval_of_a_then_command_does_not_say_that_it_repeats(home):
    home.configure('[policy]\naskFor = ["cli"]')
    home.run("park", "for_cmd", "touch probe", "--then", "touch once")
    listed = {view["command"]: approval_text(view) for view in home.json("approvals")}
    assert "again and again" in listed["touch probe"] and "again and again" not in listed["touch once"]
