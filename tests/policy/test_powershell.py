"""The rules, as they hold for PowerShell's commands. Judging them needs no Windows."""

import base64

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bide.policy.powershell import judge_powershell
from bide.policy.rules import Rules

ALLOWING = Rules(allow=("git *", "npm test", "npm run *", r".\build.ps1", "Remove-Item build", "pwsh *"))
DENYING = Rules(allow=("*",), deny=("git push", "rm -rf", "Stop-Computer"))
ENCODED = base64.b64encode("git push".encode("utf-16-le")).decode()


@pytest.mark.parametrize(
    "line",
    [
        "git commit -m 'it''s done; really'",
        "GIT.EXE status 2>&1 | Select-Object -First 5",
        "npm test && npm run lint",
        "./BUILD.ps1 -Fast",
        r"& '.\build.ps1'",
        "del BUILD",
        r"cd src; ls; Get-Content C:\notes\a.txt",
    ],
)
def test_plain_commands_that_rules_cover_are_allowed(line):
    assert judge_powershell(line, {}, ALLOWING).decision == "allow"


@pytest.mark.parametrize(
    "line",
    [
        "git status; calc",
        "git status\rcalc",
        "git log $(calc)",
        "git log (calc)",
        'git log "$env:SECRET"',
        "git log @arguments",
        "git log > out.txt",
        "git log --% & calc",
        "git log \u2018a'; calc; \u2019b'",
        "git status & calc",
        "npm run 'a&calc'",
        "npm run %COMSPEC%",
        r"tools\git status",
        ". git status",
        "pwsh -c calc",
        "ls | % { calc }",
        "Get-Content env:SECRET",
        r"Get-Content \\server\share\x",
        "find x",
        "[IO.File]::Delete('x')",
        "git status <# #> ; calc",
        "git log 'open",
    ],
)
def test_whatever_is_not_fully_understood_is_asked_about(line):
    assert judge_powershell(line, {}, ALLOWING).decision == "ask"


@pytest.mark.parametrize(
    "line",
    [
        "Git.Exe push",
        r"& 'C:\Program Files\Git\cmd\git.exe' push",
        "g`it pu`sh",
        "git -C repo push",
        "if ($true) { git push }",
        "$out = git push",
        'echo "$(git push)"',
        "cmd /c git push",
        'cmd /c "g^it push"',
        "iex 'git push'",
        f"pwsh -EncodedCommand {ENCODED}",
        "Start-Process git push",
        "$g = 'git'; & $g push",
        "Remove-Item -Recurse -Force x",
        "rd x -fo -r",
        r"Microsoft.PowerShell.Management\stop-computer",
        "git push #" + "x" * 20_000,
    ],
    ids=lambda line: line[:50],
)
def test_a_deny_rule_holds_for_any_spelling(line):
    assert judge_powershell(line, {}, DENYING).decision == "deny"


@pytest.mark.parametrize("name", ["Path", "PATHEXT", "psmodulepath", "git_ssh_command"])
def test_a_variable_that_changes_what_runs_is_asked_about(name):
    assert judge_powershell("git status", {name: "x"}, ALLOWING).decision == "ask"


def test_input_is_allowed_only_if_any_shell_would_read_it_so():
    assert judge_powershell("git status", {}, ALLOWING, typed=True).decision == "allow"
    assert judge_powershell("git log 'a & calc'", {}, ALLOWING, typed=True).decision == "ask"


def test_a_question_says_which_commands_lack_a_rule():
    verdict = judge_powershell("git status; cargo build", {}, ALLOWING)
    assert [[word.text for word in words] for words in verdict.unallowed] == [["cargo", "build"]]
    assert verdict.unrestricted and not judge_powershell("& $x", {}, Rules(deny=("git push",))).unrestricted


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"'\"`$(){};|&#,.\\ \n", "git", "cmd", "env", "-c", "calc", "\0"]), max_size=12))
def test_any_text_gets_a_verdict_and_no_stranger_is_allowed(pieces):
    verdict = judge_powershell("".join(pieces) + "\ncalc", {}, Rules(allow=("git *",), deny=("git push",)))
    assert verdict.decision != "allow"
