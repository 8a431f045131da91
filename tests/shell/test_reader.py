import pytest

from bide.policy.rules import Rules, judge_command
from bide.shell.reader import read_script
from bide.shell.words import HOLE, Reading

MIB = 1 << 20


@pytest.mark.parametrize(
    ("line", "commands"),
    [
        ("a 'b c'\"d\"\\ e '' #f", [["a", "b cd e", ""]]),
        ("a#b \\\n c", [["a#b", "c"]]),
        ("X=1 >/dev/null a 2>&1 b Y=2", [["a", "b", "Y=2"]]),
        (r'a "\$b \c \" $" $', [["a", '$b \\c " $', "$"]]),
        ("a `b` `c`", [["b"], ["c"], ["a", "…", "…"]]),
        ("a x/$y.c *.py b[12] {c,d} {} [", [["a", "x/….c", "….py", "b…", "…", "{}", "["]]),
        ("a <<E | b\n E\nE x\n$(c)\nE\nd", [["a"], ["b"], ["c"], ["d"]]),
        ("a <<-A <<'B'\n\t`b`\n\tA\n`c`\nB", [["a"], ["b"]]),
        ('a "$(b <<\'E\'\n) " `c`\nE\n)"', [["b"], ["a", "…"]]),
        ("if a; then b if; fi", [["a"], ["b", "if"]]),
    ],
)
def test_words_are_read_as_bash_reads_them(line: str, commands: list[list[str]]) -> None:
    reading = Reading({})
    found = read_script(line, reading)
    assert [[word.text.replace(HOLE, "…") for word in command.words] for command in found] == commands
    assert reading.doubt is None


@pytest.mark.parametrize(
    "line",
    [
        *("", "# nothing", "ls 2>&1", "ls >/dev/null 2>&1", "ls >&2", "ls &>/dev/null", "ls 2>/dev/stdout"),
        *("cat <x", 'cat <"logs/$X"', "cat < <(ls)", "ls &&\n\nls |\nwc", "{ ls; } 2>&1 | wc", "! ls &"),
        *("cat <<E\n$HOME `pwd`\nE\n", "for x in a\ndo\nls\ndone <x", "if ls\nthen (ls)\nfi", "echo $(<x)"),
    ],
)
def test_harmless_syntax_is_allowed(line: str) -> None:
    verdict = judge_command(line, {}, Rules())
    assert verdict.decision == "allow", verdict.reason


@pytest.mark.parametrize(
    "line",
    [
        *("ls >x", "ls >>x", "ls 2>x", "ls &>x", "ls >|x", "ls >&x", "ls <>x", ">x", "{ ls; } >x", "ls >$X"),
        *("ls >/dev/null$X", "ls 1<x >/dev/stdout", "ls <x 1>&0", "ls {PATH}>/dev/null", "ls &>/dev/null x"),
        *("cat </dev/tcp/host.invalid/1", "cat </dev/udp/host.invalid/1", 'cat <"$X"', "cat </dev/t$X"),
        *("ls '", 'ls "', "ls `", "ls $(", "ls )", "(ls", "ls &&", "ls |", "| ls", "ls ;; ls", "ls >", "fi"),
        *("ls; done", "if ls; then ls", "{ ls }", "ls \\", "ls \\\n", "cat <<E\nx", "cat <<E", "ls; ; ls"),
        *("echo $((X))", "echo $[X]", "((X))", "(\\\n(ls))", "echo ${X:Y}", "echo ${X[Y]}", "echo ${!X}"),
        *("echo ${X@P}", "echo ${PATH:=x}", "[[ X -eq 1 ]]", "X[Y]=1", "X=([Y]=1)", "let X", "declare -i X"),
        *("echo {X['$(touch x)']}>/dev/null", "X[ 'a' ]=1", "ls() { ls; }", "alias ls=x", "hash -p x ls"),
        *("$X", "l?", "l[s]", '"$(echo ls)"', "ls\rx", "ls\0", 'echo $"x"', r"echo $'\''", "coproc ls"),
        *("cat <<E\nE\\\n\nls\nE", "echo $(cat <<E\nE)\nE\n)", 'echo "$\\\n(ls)"', 'bash -c "ls $X"'),
    ],
)
def test_what_writes_or_is_not_understood_asks_even_if_every_program_is_allowed(line: str) -> None:
    verdict = judge_command(line, {}, Rules(allow=("*",)))
    assert verdict.decision == "ask"
    assert "could not be read" not in verdict.reason


@pytest.mark.parametrize(
    "unit",
    [
        *("ls|", "ls;", "x ", "(", ")", "$(", '"$(', "$((", "${", "`", "a=(", "{ ", "{a,b}", "*", "\\", "\n"),
        *("<<E ", "cat <<E\n$(", "eval ", "env ", "find -exec ", "X=a$X$X;", "$'\\1'", "1", "[[ ", "-x "),
    ],
)
def test_a_huge_or_deep_command_gets_a_verdict_and_cannot_bury_a_denial(unit: str) -> None:
    verdict = judge_command("eval 't\\ouch' x\n" + unit * (MIB // len(unit)), {}, Rules(deny=("touch",)))
    assert verdict.decision == "deny"
    assert "could not be read" not in verdict.reason


def test_a_command_past_the_limits_asks() -> None:
    for line in ("ls;" * 300, "ls;" * 100_000, "echo $(" * 50 + ")" * 50):
        assert judge_command(line, {}, Rules()).decision == "ask"


@pytest.mark.parametrize("line", ["ls;" * 100_000 + "touch x", "$(" * 500 + "touch x" + ")" * 500], ids=len)
def test_padding_before_a_denied_command_does_not_hide_it(line: str) -> None:
    assert judge_command(line, {}, Rules(deny=("touch",))).decision == "deny"


def test_a_mebibyte_of_plain_text_is_still_understood() -> None:
    text = "touch x\n" * (MIB // 8)
    for line in (f"cat <<'E'\n{text}E", f"cat <<E\n{text}E", f"echo '{text}'"):
        assert judge_command(line, {}, Rules(deny=("touch",))).decision == "allow"
