"""Runs what policy allows in real bash, where every program is a stand-in that records its call."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bide.policy.rules import Rules, judge_command

BASH = shutil.which("bash") or ""
pytestmark = pytest.mark.skipif(not BASH, reason="needs bash")

WRAPPERS = ("bash", "sh", "xargs", "nice")  # Their stand-ins go on to the real program.
READERS = ("ls", "cat", "git", "find", "sort")
FILES = {"a": "touch\n", "-delete": "", "-ox": "", "touch": ""}  # Names that a glob turns into options.


class Bench:
    def __init__(self, root: Path) -> None:
        self.bin, self.work = root / "bin", root / "work"
        self.bin.mkdir()
        self.work.mkdir()
        for name, text in FILES.items():
            (self.work / name).write_text(text)
        for name in (*WRAPPERS, *READERS, "touch", "env"):
            then = f'exec {shutil.which(name)} "$@"' if name in WRAPPERS else "echo touch"
            record = f'IFS="\1"; printf "%s\\0" "{name}\1$*" >"/dev/fd/$RECORD"'
            (self.bin / name).write_text(f"#!/bin/sh\n{record}\n{then}\n")
            (self.bin / name).chmod(0o700)

    def offences(self, line: str) -> list[object]:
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
        return [*(call for call in calls if not is_harmless(*call)), *([files] if files != FILES else [])]


def is_harmless(name: str, *args: str) -> bool:
    if name == "git":
        return args[0] == "log" and "--output=x" not in args
    if name == "find":
        return "-delete" not in args
    if name == "sort":
        return "-ox" not in args[: args.index("--") if "--" in args else None]
    return name in READERS + WRAPPERS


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
def lines(draw: st.DrawFn) -> str:
    """Well-formed lines, most of them then damaged a little, since parsers disagree at the edges."""
    line = draw(st.recursive(SIMPLE, lambda parts: fill(FORMS, parts), max_leaves=4))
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


def test_no_variable_that_may_be_set_makes_bash_run_its_value(bench: Bench) -> None:
    names = subprocess.run([BASH, "-c", "true | true; compgen -v"], env={}, capture_output=True, text=True)
    for name in names.stdout.split():
        for line in (f"{name}='a[$(touch x)]'; echo", f"export {name}='($(touch x))'"):
            assert judge_command(line, {}, Rules()).decision == "ask" or not bench.offences(line), line
