"""Runs what policy allows in real bash, where every program is a stand-in that records its call."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bide.core.approvals import Grant, Subject
from bide.core.settings.policy import PolicySettings
from bide.policy import grants, offers
from bide.policy.judging import rules_for
from bide.policy.rules import Rules, judge_command

BASH = shutil.which("bash") or ""
pytestmark = pytest.mark.skipif(not BASH, reason="needs bash")

WRAPPERS = ("bash", "sh", "xargs", "nice")  # Their stand-ins go on to the real program.
READERS = ("ls", "cat", "git", "find", "sort")
# For these, and for what a grant allows, `is_harmless` and `is_granted` say which calls may be made.
OTHERS = ("ps", "node", "gh", "docker", "make", "python3")
FILES = {"a": "touch\n", "-delete": "", "-ox": "", "touch": ""}  # Names that a glob turns into options.


class Bench:
    def __init__(self, root: Path) -> None:
        self.bin, self.work = root / "bin", root / "work"
        self.bin.mkdir()
        self.work.mkdir()
        for name, text in FILES.items():
            (self.work / name).write_text(text)
        for name in (*WRAPPERS, *READERS, *OTHERS, "touch", "env"):
            then = f'exec {shutil.which(name)} "$@"' if name in WRAPPERS else "echo touch"
            record = f'IFS="\1"; printf "%s\\0" "{name}\1$*" >"/dev/fd/$RECORD"'
            (self.bin / name).write_text(f"#!/bin/sh\n{record}\n{then}\n")
            (self.bin / name).chmod(0o700)

    def offences(self, line: str, granted=lambda *call: False) -> list[object]:
        """Run the line. List the calls outside the allow list, and the files if any changed."""
        reader, writer = os.pipe()
        env = {
            "PATH": str(self.bin),
            "HOME": str(self.work),
            "RECORD": str(writer),
            "BASH_FUNC_command_not_found_handle%%": '() { printf "missing $1\\0" >/dev/fd/$RECORD; }',
        }
        null = subprocess.DEVNULL
        with subprocess.Popen(
            [BASH, "-c", "--", line],
            cwd=self.work,
            env=env,
            pass_fds=[writer],
            stdin=null,
            stdout=null,
            stderr=null,
        ):
            os.close(writer)
            with open(reader, errors="replace") as record:  # It ends when the last background job has.
                calls = [call.split("\1") for call in record.read().split("\0")[:-1]]
        files = {path.name: path.read_text() for path in self.work.iterdir()}
        return [
            *(call for call in calls if not is_harmless(*call) and not granted(*call)),
            *([files] if files != FILES else []),
        ]


def is_harmless(name: str, *args: str) -> bool:
    if name == "git":
        return args[0] == "log" and "--output=x" not in args
    if name == "find":
        return "-delete" not in args
    if name == "sort":
        return "-ox" not in args[: args.index("--") if "--" in args else None]
    if name == "ps":
        return not {"e", "auxe", "-E"} & set(args)
    if name in ("node", "python3", "make"):
        return args in (("-v",), ("--version",))
    if name == "gh":
        return args[:2] in (("pr", "checks"), ("run", "view")) and not {"--web", "-w"} & set(args)
    if name == "docker":
        return args[:1] == ("ps",)
    return name in READERS + WRAPPERS


def is_granted(name: str, *args: str) -> bool:
    """By GRANT, less what POLICY asks about or denies."""
    if name == "git":
        forced = any(arg in ("-f", "-uf", "--force", "--forc") or arg.startswith("+") for arg in args)
        return args[:1] == ("commit",) or (args[:1] == ("push",) and not forced)
    return name == "make" and args[:1] == ("test",) and args[1:2] != ("prod",)


def fill(forms: list[str], parts: st.SearchStrategy[str]) -> st.SearchStrategy[str]:
    return st.builds(lambda form, a, b: form.replace("①", a).replace("②", b), st.sampled_from(forms), parts, parts)


SIMPLE = st.builds(
    lambda name, args: " ".join([name, *args]),
    st.sampled_from(["ls", "cat", "echo", "git log", "find", "sort", "l\\s", "X=-ox; ls", "echo", "touch", "$X"]),
    st.lists(
        st.sampled_from(
            [
                *("a", "'b c'", '"$X"', "$X", "*", "--", "-de{l,}ete", "--output=x", "2>&1", ">/dev/null"),
                *("<a", ">x", "'$(touch x)'", '"\\`touch x\\`"', "\\; touch x", "#; touch x", "${X:-a}"),
            ]
        ),
        max_size=2,
    ),
)


def commands(names: str, args: str) -> st.SearchStrategy[str]:
    words = st.lists(st.sampled_from(args.split("|")), max_size=2)
    return st.builds(lambda name, rest: " ".join([name, *rest]), st.sampled_from(names.split("|")), words)


LOOKING = commands(
    "test -f a|test|test -v|[ -d|[|X='-v'; test|X='a[$(touch x)]'; test -v|ps|ps aux|node -v|node|gh pr checks|gh pr|"
    "gh run view|X=--web; gh pr checks|docker ps|docker|python3 --version",
    "a|]|a ]|$X|\"$X\"|*|-v|'a[$(touch x)]'|e|-E|-e|--web|-w|merge|run|-a|1 -eq 1|>x",
)
GRANT = Grant(commands=("git push", "git commit", "make test"))
POLICY = PolicySettings(ask=("make test prod",), deny=("git push --force",))
GRANTED = commands(
    "git push|git push|git commit|git|git -c a=b push|make test|make test|make|X=-f; git push|X=+a; git push|"
    "X=prod; make test|g\\it push|touch|python3|bash|ls",
    "a|origin|-u|-f|-uf|--forc|+a|-{u,f}|'+'a|$X|\"$X\"|*|prod|test|push|'$(touch x)'|>x|-c a",
)
FORMS = [
    *("① && ②", "① | ②", "①; ②", "①\n②", "① & ②", "(①)", "{ ①; }", "! ①", "time ①", "nice ①", "env ①"),
    *("echo $(①)", 'echo "$(①)"', "echo `①`", "cat <(①)", "echo '①'", 'echo "①"', "X=$(①); ②", "X='①'; ②"),
    *("cat <<E\n`①`\nE\n②", "cat <<E\n $(①)\nE", "cat <<'E'\n①\nE\n②", "cat <<-E | ①\n\t②\n\tE"),
    *("bash -c '①'", 'sh -c "①"', "ls | xargs ①", "if ①; then ②; fi", "for X in *; do ①; done"),
]
NOISE = [
    *"'\"`\\$(){}[]#;&|<> \n\t=!*",
    "\\\n",
    "$(",
    "${",
    "$'",
    "<<E",
    "\nE\n",
    " touch x",
    "$(touch x)",
    "",
]


@st.composite
def lines(draw: st.DrawFn, simple: st.SearchStrategy[str] = SIMPLE) -> str:
    """Well-formed lines, most of them then damaged a little, since parsers disagree at the edges."""
    line = draw(st.recursive(simple, lambda parts: fill(FORMS, parts), max_leaves=4))
    for noise in draw(st.lists(st.sampled_from(NOISE), max_size=2)):
        at = draw(st.integers(0, len(line)))
        line = line[:at] + noise + line[at:]
    return line


@pytest.fixture
def bench(tmp_path: Path) -> Bench:
    return Bench(tmp_path)


@pytest.mark.parametrize("line", ["cat <<E\n`touch x`\nE", "ls >x", "find *", "ls | xargs touch", "(touch &)"])
def test_the_bench_notices_an_offence(bench: Bench, line: str) -> None:
    assert bench.offences(line)


@pytest.mark.slow
def test_an_allowed_line_runs_nothing_else_and_writes_no_file(bench: Bench) -> None:
    allowed = set()

    @settings(derandomize=True, deadline=None, database=None, max_examples=400)
    @given(lines())
    def check(line: str) -> None:
        verdict = judge_command(line, {}, Rules())
        assert "could not be read" not in verdict.reason
        if verdict.decision == "allow":
            allowed.add(line)
            assert not bench.offences(line)

    check()
    assert len(allowed) > 50


@pytest.mark.slow
@pytest.mark.parametrize("simple", [LOOKING, GRANTED], ids=["read-only", "granted"])
def test_nothing_runs_outside_a_grant_and_the_read_only_list(bench: Bench, simple) -> None:
    policy = grants.widened(POLICY, [GRANT], "gateway")
    allowed = set()

    @settings(derandomize=True, deadline=None, database=None, max_examples=300)
    @given(st.one_of(simple, lines(simple)))
    def check(line: str) -> None:
        if judge_command(line, {}, rules_for(Subject(kind="command", text=line), policy)).decision == "allow":
            allowed.add(line)
            assert not bench.offences(line, is_granted)

    check()
    assert len(allowed) > 20


@pytest.mark.slow
def test_no_rule_that_an_approval_offers_lets_another_program_run(bench: Bench) -> None:
    offered = set()

    @settings(derandomize=True, deadline=None, database=None, max_examples=200)
    @given(lines(GRANTED))
    def collect(line: str) -> None:
        offer = offers.offer(Subject(kind="command", text=line), judge_command(line, {}, Rules()))
        offered.update(offer.commands if offer else ())

    collect()
    assert {"git push", "make test"} <= offered and not {"bash", "sh", "python3", "env", "nice", "xargs"} & offered
    for rule in offered - {"touch"}:
        for line in (f"{rule} -c 'touch x'", f"{rule} touch x", f"{rule} $(touch x)"):
            if judge_command(line, {}, Rules(allow=(rule,))).decision == "allow":
                assert not bench.offences(line, lambda *call: call[0] != "touch"), line


def test_no_variable_that_may_be_set_makes_bash_run_its_value(bench: Bench) -> None:
    names = subprocess.run([BASH, "-c", "true | true; compgen -v"], env={}, capture_output=True, text=True)
    for name in names.stdout.split():
        for line in (f"{name}='a[$(touch x)]'; echo", f"export {name}='($(touch x))'"):
            assert judge_command(line, {}, Rules()).decision == "ask" or not bench.offences(line), line
