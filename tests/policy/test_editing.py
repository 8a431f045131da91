import pytest

from bide.chatcli.policy import translate
from bide.core.approvals import Rule
from bide.core.errors import Refusal
from bide.core.settings_file import SettingsFile
from bide.policy.editing import edit, rules_of

NEW = [Rule("commands", "allow", 'say "a\\b"'), Rule("commands", "deny", "rm"), Rule("paths", "deny", ".env")]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# mine\n[tools.exec]\ntimeoutSec = 5 # short",
        '# mine\n[policy] # rules\nallow = [\n  "make", # builds\n]\n\n[notify]\nbell = false\n',
        '[policy.urls]\nallow = ["https://a"] # ci\n',
        '[policy]\nallow = ["make"]\n[notify]\nbell = false # hush\n[policy.paths]\nask = ["a"]\n',
        'policy = { allow = ["make"] } # short\n',
        'policy.allow = ["make"] # dotted\nnotify.bell = false\n',
        '\ufeff# mine\r\n[policy]\r\nallow = ["make"]\r\n',
    ],
)
@pytest.mark.posix
def test_rules_are_added_and_removed_and_all_else_is_kept(tmp_path, text):
    (real := tmp_path / "dotfile").write_bytes(text.encode())
    (tmp_path / "config.toml").symlink_to(real)
    file = SettingsFile(str(tmp_path / "config.toml"))
    before = file.load({})
    assert edit(file, NEW, []) == (NEW, []) and edit(file, NEW, []) == ([], [])
    after = file.load({})
    assert set(rules_of(after.policy)) == {*rules_of(before.policy), *NEW}
    assert (after.tools, after.notify) == (before.tools, before.notify)
    assert edit(file, [], NEW) == ([], NEW) and file.load({}) == before
    assert all(line[line.index("#") :] in real.read_text() for line in text.splitlines() if "#" in line)
    assert (tmp_path / "config.toml").is_symlink()


def test_a_file_with_a_mistake_is_left_alone(tmp_path):
    (path := tmp_path / "config.toml").write_text("[policy\n")
    with pytest.raises(Refusal, match="line 1"):
        edit(SettingsFile(str(path)), NEW, [])
    assert path.read_text() == "[policy\n"


def imported(*rules):
    made = translate({"rules": [{"action": action, "pattern": pattern} for action, pattern in rules]})
    return [f"{rule.decision} {rule.table} {rule.text}" for rule in made.rules], made.left_out


@pytest.mark.parametrize(
    ("action", "pattern", "rules"),
    [
        ("allow", "@coder exec --cmd git status", ["allow commands git status"]),
        ("Allow", '@coder exec --cmd "go test ./..."', ["allow commands go test ./..."]),
        ("ask", "@coder exec git push", ["ask commands git push"]),
        ("deny", "@coder exec --cmd rm -rf /", ["deny commands rm -rf /*"]),
        ("deny", "@coder exec --cmd cat /etc", ["deny commands cat /etc", "deny commands cat /etc/*"]),
        ("deny", "@coder exec --cmd make --dir /prod", ["deny commands make"]),
        ("deny", "@coder git-log", ["deny commands git log"]),
        ("allow", "@coder write", ["allow paths ."]),
        ("allow", "@coder patch --file src", ["allow paths ./src"]),
        ("deny", "@coder read --file .env", ["deny paths .env", "deny paths .env.*"]),
        *[
            ("allow", pattern, [])
            for pattern in (
                *("@coder", "@coder exec", "@coder exec --cmd", "@coder read --file /etc", "@webfetch"),
                *("@coder exec --cmd rm *", "@coder exec --cmd make --dir /tmp", "@coder exec --cmd cd x && make"),
            )
        ],
    ],
)
def test_a_chatcli_rule_is_translated_or_named_and_never_widened(action, pattern, rules):
    made, left_out = imported((action, pattern))
    assert made == rules and [one["pattern"] for one in left_out] == ([] if rules else [pattern])


def test_chatclis_more_specific_rule_still_wins():
    rules = [("ask", "@coder exec"), ("ask", "@coder exec --cmd npm"), ("allow", "@coder exec --cmd npm test")]
    rules += [("allow", "@coder exec --cmd git"), ("ask", "@coder exec --cmd git push")]
    assert imported(*rules)[0] == ["allow commands npm test", "allow commands git", "ask commands git push"]


@pytest.mark.parametrize("rules", ["all", [3], [{"action": "deny"}], [{"pattern": "@coder exec rm", "action": "dney"}]])
def test_a_faulty_chatcli_policy_is_refused_whole(rules):
    with pytest.raises(Refusal, match="rule"):
        translate({"rules": rules})


def test_a_rule_that_looks_as_if_it_matched_anywhere_says_how_to_write_that(world):
    def deny(text):
        return world.request("policy.edit", add=[{"table": "commands", "decision": "deny", "text": text}])["warnings"]

    assert '"* *--force*"' in deny("*--force*")[0]
    assert not deny("* *--force*")
    assert world.request("policy.check", command="git push --force-with-lease")["decision"] == "deny"
