import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bide.policy.rules import Rules, Verdict, judge_command, judge_url

GIT = Rules(allow=("git *",))


def decide(line: str, rules: Rules, **env: str) -> str:
    return judge_command(line, env, rules).decision


@pytest.mark.parametrize(
    ("rule", "line", "decision"),
    [
        ("make", "make test", "allow"),
        ("make *", "make", "allow"),
        ("make *", "make $TARGET", "allow"),
        ("make", "makeover", "ask"),
        ("make", "./make", "ask"),
        ("make test", "make 'test' -j2", "allow"),
        ("make test", "make", "ask"),
        ("make test", "make -f other test", "ask"),
        ("make test", "make $TARGET", "ask"),
        ("npm run test:*", "npm run test:unit", "allow"),
        ("npm run test:*", "npm run deploy", "ask"),
        ("docker * ls", "docker image ls", "allow"),
        ("./scripts/*", "./scripts/lint", "allow"),
        ("./scripts/*", "./scripts/../../other", "ask"),
        ("say 'a b'", 'say "a b"', "allow"),
        ("say it's", 'say "it\'s"', "allow"),
        ("", "make", "ask"),
        ("*", "anything at all", "allow"),
        ("*", "$X", "ask"),
        ("test", 'test -f "$X"', "allow"),
        ("test", "test -v 'a[$(touch x)]'", "ask"),
        ("make", "timeout 60 nice -n5 make", "allow"),
        ("make", "bash -euo pipefail -c 'make && ls'", "allow"),
        ("make", "bash -lc make", "ask"),
        ("make", "./timeout 60 make", "ask"),
        ("make", "sudo make", "ask"),
        ("sudo *", "sudo make", "ask"),
        ("sudo make *", "sudo make install", "allow"),
        ("sudo env *", "sudo env make", "ask"),
        ("env *", "env A=1 ls", "allow"),
        ("env *", "env PATH=. ls", "ask"),
        ("env *", "env touch x", "ask"),
        ("xargs *", "xargs touch", "ask"),
        ("find *", r"find . -exec wc {} \;", "allow"),
        ("find *", r"find . -exec touch {} \;", "ask"),
        ("bash *", "bash build.sh", "allow"),
        ("bash *", "bash -c 'touch x'", "ask"),
        ("bash *", "cat x | bash", "ask"),
        ("bash -c 'make test'", "bash -c 'make test'", "allow"),
        ("uv run *", "uv run --frozen pytest", "allow"),
        ("git *", "git submodule foreach git pull", "allow"),
        ("git *", "git rebase -i -X theirs main", "allow"),
    ],
)
def test_an_allow_rule_covers_leading_words_and_no_hidden_command(rule: str, line: str, decision: str) -> None:
    assert decide(line, Rules(allow=(rule,))) == decision


def test_deny_beats_ask_beats_allow_and_the_verdict_names_the_rule() -> None:
    rules = Rules(allow=("git *",), ask=("git push",), deny=("git push --force",))
    verdicts = [judge_command(line, {}, rules) for line in ("git pull", "git push", "git push; git push --force")]
    assert [(verdict.decision, verdict.rule) for verdict in verdicts] == [
        ("allow", "git *"),
        ("ask", "git push"),
        ("deny", "git push --force"),
    ]


def test_what_no_rule_allows_asks_and_says_which_command() -> None:
    assert judge_command("ls && make all", {}, Rules()) == Verdict("ask", None, 'No rule allows "make all".')


@pytest.mark.parametrize(
    "line",
    [
        "git log && touch x",
        "git log $(touch x)",
        "git log > x",
        "git log | touch x",
        "git log & touch x",
        "git log\ntouch x",
        'git log "`touch x`"',
        "git log <(touch x)",
        "X=$(touch x) git log",
        "git log < $(touch x)",
        "git log --output=x",
        "git -c alias.x='!make' x",
        "git $X",
        "git rebase --exec 'make test' main",
    ],
)
def test_every_command_substitution_and_redirection_counts(line: str) -> None:
    assert decide(line, GIT) == "ask"


HIDDEN = [
    "cat <<E\n`touch x`\nE",
    "cat <<E\n  $(touch x)\nE",
    "X=touch; $X x",
    'export X=tou; X+=ch; "${X}" x',
    "X='touch x'; eval \"$X\"",
    "${X:-touch} x",
    "for c in touch; do $c x; done",
    r"t\ouch x",
    "'to'\"uch\" x",
    r"$'\x74ou\143h' x",
    "tou\\\nch x",
    "ls\n\\touch x",
    "{touch,x}",
    "/usr/bin/touch x",
    "$(which touch) x",
    ">/dev/null A=1 touch x",
    "bash -c 'touch x'",
    "/bin/sh -ec \"bash -c 'touch $F'\"",
    "bash <<'E'\ntouch x\nE",
    "sh <<< 'touch x'",
    "echo touch x | sh",
    "eval touch x",
    "trap 'touch x' EXIT",
    "env touch x",
    "env -i -u A B=1 touch x",
    "env -S 'touch x'",
    "xargs touch",
    "ls | xargs -n 1 -I{} sh -c 'touch {}'",
    "sudo -Eu root touch x",
    "su root -c 'touch x'",
    "timeout -s KILL 5 nohup nice -n 5 touch x",
    "command -p touch x",
    "exec touch x",
    "time touch x",
    "time { touch x; }",
    "ls | time -p touch x",
    "flock lock -c 'touch x'",
    "uv run touch x",
    r"find . -exec ls {} \; -execdir touch {} +",
    "git -c alias.t='!touch x' t",
    "git rebase -x 'touch x' main",
    "git rebase --exec='ls; touch x' main",
    "git submodule foreach --recursive touch x",
    "git bisect run touch x",
    "f() { touch x; }; f",
    "function f { touch x; }",
    "echo $(case a in a) ls;; b|c) touch x;; esac)",
    "[[ -n $(touch x) ]]",
    "echo ${X:-`touch x`}",
    "echo $((1 << 2))\ntouch x",
    "echo $(( $(touch x) ))",
    "((touch x); ls)",
    "for ((;;)); do touch x; done",
    "echo `echo \\`touch x\\``",
    "a=(1 $(touch x))",
    "touch x; if",
    "touch 'x",
]


@pytest.mark.parametrize("line", HIDDEN)
def test_a_hidden_command_is_not_allowed_and_a_deny_rule_sees_it(line: str) -> None:
    assert decide(line, GIT) == "ask"
    verdict = judge_command(line, {}, Rules(allow=("*",), deny=("touch",)))
    assert (verdict.decision, verdict.rule) == ("deny", "touch")
    assert "matches" in verdict.reason


def test_a_deny_rule_sees_through_a_variable_from_env() -> None:
    assert decide("$X x", Rules(deny=("touch",)), X="touch") == "deny"


DENY = Rules(allow=("*",), deny=("terraform destroy", "git push", "rm -rf /", "docker rm --force"))


@pytest.mark.parametrize(
    "line",
    [
        "git -C x push",
        "git --no-pager -c a=b --git-dir=x push",
        "git >/dev/null push",
        "A=push; git $A",
        "terraform -chdir=prod destroy -auto-approve",
        "rm -fr /",
        "rm -r -f -- /",
        "docker --context prod rm web --force",
    ],
)
def test_options_do_not_hide_a_denied_command(line: str) -> None:
    assert decide(line, DENY) == "deny"


@pytest.mark.parametrize(
    "line",
    [
        "echo terraform destroy",
        "grep -r 'terraform destroy' .",
        "git commit -m 'git push'",
        "git commit -m push",
        "git --no-pager grep push",
        "git -C push status",
        "git stash push",
        "ls # terraform destroy",
        "cat <<E\nterraform destroy\nE",
        "cat <<'E'\n$(terraform destroy)\nE",
        "echo '$(terraform destroy)'",
        "X='terraform destroy'; echo $X",
        "sudo echo terraform destroy",
        "bash -c 'echo terraform destroy'",
        "command -v terraform destroy",
        "terraform plan -destroy",
        "rm -rf /tmp/x",
        "docker rm web",
    ],
)
def test_a_mere_mention_is_not_denied(line: str) -> None:
    assert decide(line, DENY) == "allow"


@pytest.mark.parametrize(
    "line",
    ["terraform $X", 'terraform "de$X"', "terraform destro?", "xargs terraform", "docker rm $X", "rm $X"],
)
def test_what_could_turn_out_to_be_denied_asks(line: str) -> None:
    assert decide(line, DENY) == "ask"


@pytest.mark.parametrize(
    "name",
    [
        *("LD_PRELOAD", "BASH_ENV", "PATH", "GIT_SSH_COMMAND", "DYLD_INSERT_LIBRARIES", "GIT_CONFIG_COUNT"),
        *("HOME", "PAGER", "IFS", "PS4", "PYTHONPATH", "NODE_OPTIONS", "RIPGREP_CONFIG_PATH", "https_proxy"),
        *("RANDOM", "LC_ALL"),
    ],
)
def test_a_dangerous_variable_asks_however_it_is_set(name: str) -> None:
    verdict = judge_command("git log", {name: "x"}, GIT)
    assert verdict.decision == "ask"
    assert name in verdict.reason
    for line in ("{}=x git log", "{}=x; git log", "export {}=x; git log", "for {} in x; do git log; done"):
        assert decide(line.format(name), GIT) == "ask"


def test_a_function_passed_in_env_asks() -> None:
    assert judge_command("git log", {"BASH_FUNC_git%%": "() { :; }"}, GIT).decision == "ask"


def test_ordinary_variables_do_not_ask() -> None:
    assert decide("DEBUG=1 GIT_PAGER=cat git log", GIT, CI="1", NODE_ENV="test", LANG="en_US.UTF-8") == "allow"


def test_a_reason_is_one_printable_line() -> None:
    assert judge_command("make '\r\x1b[2K\n'", {}, Rules(deny=("make",))).reason.isprintable()


def test_threads_can_judge_at_once() -> None:
    lines = ["ls | " * count + last for count in range(1, 40) for last in ("wc", "")]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda line: decide(line, Rules()), lines)) == ["allow", "ask"] * 39


def test_importing_the_rules_does_not_load_tree_sitter() -> None:
    code = "import sys, bide.policy.rules; sys.exit('tree_sitter' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("rule", "url", "allowed"),
    [
        ("https://ci.example.com/*", "https://ci.example.com/a/b?c=d#e", True),
        ("https://ci.example.com/*", "HTTPS://CI.Example.COM.:443", True),
        ("HTTPS://CI.example.com:443", "https://ci.example.com/a", True),
        ("https://ci.example.com/*", "http://ci.example.com/", False),
        ("https://ci.example.com/*", "https://ci.example.com:8443/", False),
        ("https://ci.example.com/*", "https://ci.example.com:0/", False),
        ("https://ci.example.com/*", "https://ci.example.com.other.test/", False),
        ("https://ci.example.com/*", "https://ci.example.com@other.test/", False),
        ("https://ci.example.com/*", "https://other.test\\@ci.example.com/", False),
        ("https://ci.example.com/*", "https://other.test#@ci.example.com/", False),
        ("https://ci.example.com/*", "https://ci.exam\nple.com/", False),
        ("https://*.example.com/*", "https://a.b.example.com/", True),
        ("https://*.example.com/*", "https://other.test/.example.com/", False),
        ("https://*.example.com/*", "https://other.test?.example.com/", False),
        ("https://*.example.com/*", "https://notexample.com/", False),
        ("http://192.0.2.*/*", "http://192.0.2.7/", True),
        ("http://192.0.2.*/*", "http://192.0.2.7.other.test/", False),
        ("http://localhost:*/*", "http://localhost:8080/health", True),
        ("http://[2001:db8::1]/*", "http://[2001:DB8:0::1]:80/", True),
        ("example.com/api/*", "https://example.com/x/../api/./%61", True),
        ("example.com/api/*", "https://example.com/api/a%2Fb", True),
        ("example.com/api/*", "https://example.com/api/../admin", False),
        ("example.com/api/*", "https://example.com/api/%2e%2E/admin", False),
        ("example.com/api/*", "https://example.com/api/..%2fadmin", False),
        ("example.com/api/*", "https://example.com/api/..;/admin", False),
        ("example.com/api/*", "https://example.com/api//../admin", False),
        ("example.com/api/*", "https://example.com/admin/%2e%2e/api/x", False),
        ("example.com/*/status", "https://example.com/admin?/status", False),
        ("example.com/s?id=*", "https://example.com/s?id=1", True),
        ("example.com/s?id=*", "https://example.com/s", False),
        ("*", "https://example.com:8443/a", True),
        ("*", "file:///a", False),
        ("*", "https://[", False),
        ("", "https://example.com/", False),
    ],
)
def test_a_url_is_allowed_only_where_it_really_leads(rule: str, url: str, allowed: bool) -> None:
    verdict = judge_url(url, Rules(allow=(rule,)))
    assert (verdict.decision, verdict.rule) == (("allow", rule) if allowed else ("ask", None))


@pytest.mark.parametrize(
    "url",
    [
        "https://example.com/admin",
        "https://EXAMPLE.com.:443/Admin/x",
        "https://user:word@example.com/admin/x",
        "https://example.com/a/..//%61dmin/x",
        "https://example.com\\admin\\x",
        "https://\uff45xample.com/admin/x",
        "http://0xc0.0.2.1/",
        "http://3221225985/",
        "http://192.0.2.1:8080/",
        "http://[::ffff:192.0.2.1]/",
    ],
)
def test_another_spelling_does_not_escape_a_url_deny_rule(url: str) -> None:
    rules = Rules(allow=("*",), ask=("*",), deny=("https://example.com/admin/*", "192.0.2.1"))
    assert judge_url(url, rules).decision == "deny"


def test_a_url_ask_rule_beats_an_allow_rule() -> None:
    verdict = judge_url("https://example.com/a", Rules(allow=("*",), ask=("example.com",)))
    assert (verdict.decision, verdict.rule) == ("ask", "example.com")


URLS = st.lists(st.sampled_from(["https://", *"a.:/@[]%*?#\\0\0\ud800é", "%00", "::", ".."])).map("".join)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(URLS, URLS)
def test_any_url_and_pattern_get_a_verdict(url: str, rule: str) -> None:
    assert judge_url(url, Rules(allow=(rule,), deny=(rule + "x",))).reason.isprintable()


@pytest.mark.parametrize(
    ("rule", "caught", "passed"),
    [
        (
            "git push --force",
            [
                "-f",
                "-uf origin x",
                "origin +main",
                "origin +HEAD:main",
                "--force-with-lease=main",
                "--mirror",
                "--forc",
            ],
            ["", "-u origin fix", "--follow-tags", 'origin "fix-$N"'],
        ),
        ("git push -f", ["--force", "origin main --force-with-lease", 'origin "+$B"'], ["--tags"]),
        ("git push --force-with-lease", ["--force-with"], ["--force"]),
        ("git push --delete", ["-d origin x", "origin :x"], ["origin x:y"]),
        ("git branch -D", ["--delete --force x", "-df x", "-D x"], ["-d x"]),
        ("git commit --no-verify", ["-nm x", "--no-veri"], ["-am x"]),
        ("git reset --hard", ["--har"], ["--soft"]),
        ("rm -rf", ["-Rf x", "--recursive --force x", "x -f --rec", "-vvvvfR x"], ["-r x", "--force x"]),
        ("chmod --recursive", ["-R 777 x"], ["-r x"]),
        ("sed -i", ["--in-place=.bak s/a/b/ x", "-Ei.bak s/a/b/ x"], ["-n p x"]),
    ],
)
def test_a_deny_rule_catches_the_other_spellings_of_its_option(rule, caught, passed):
    command = rule.rpartition(" ")[0]
    rules = Rules(allow=(command,), deny=(rule,))
    assert [args for args in caught if judge_command(f"{command} {args}", {}, rules).decision == "allow"] == []
    assert [args for args in passed if judge_command(f"{command} {args}", {}, rules).decision != "allow"] == []
