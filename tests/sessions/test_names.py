import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bide.sessions.names import derive_name


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("cd x && git rebase -i", "git rebase"),
        ("make", "make"),
        ("make -j 8 -C build install", "make install"),
        ("git -C repo -c a.b=c --no-pager log", "git log"),
        ("A=1 B='x y' C=$(nproc --all) cargo test", "cargo test"),
        ("sudo -u web env -i A=1 nohup time -p ./bin/serve app/main.py &", "serve main.py"),
        ("timeout -s KILL 5m nice -n 5 7z a", "7z a"),
        ("/usr/bin/python3.11 -u -m pytest -q", "python3.11 pytest"),
        ("python -c 'import os; print(1)'", "python"),
        ("bash -lc 'cd x; npm test'", "npm test"),
        ("bash scripts/ci.sh", "bash ci.sh"),
        ("# build it\nset -e\nsource .venv/bin/activate\npytest \\\n  tests/unit/", "pytest unit"),
        ("(cd x; 2>&1 make >log all) | tee out", "make all"),
        ("for n in 1 2; do ping db; done", "ping db"),
        ("while :; do echo crash; done", "echo crash"),
        ("sleep 60 & echo hi", "sleep 60"),
        ('echo "a; b"', "echo a; b"),
        ("cd somewhere", "cd somewhere"),
        ("env", "env"),
        ("", "shell"),
        ("A=1 # nothing", "shell"),
    ],
)
def test_a_name_is_the_verb_and_its_target(command: str, name: str) -> None:
    assert derive_name(command) == name


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("curl -H 'Authorization: Bearer x' https://me:pw@ci.example/run?key=x", "curl ci.example"),
        ("deploy --token abc123 staging", "deploy staging"),
        ("echo " + "s" * 64, "echo"),
    ],
)
def test_likely_secrets_are_left_out(command: str, name: str) -> None:
    assert derive_name(command) == name


@pytest.mark.parametrize("unit", ["a", "'", '"\\', "$(", "1", "sudo ", "sh -c ", ";", "cd x;", "> "])
def test_a_huge_command_gets_a_short_name(unit: str) -> None:
    assert 0 < len(derive_name(unit * ((1 << 20) // len(unit)))) <= 81


PIECES = st.sampled_from([*" \n\r\x1b\0\u202e\ud800'\"\\`$();&|<>#/-=a", "sudo ", "sh -c ", "cd ", "x://"])


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(PIECES).map("".join) | st.text())
def test_any_text_gets_a_short_printable_name(command: str) -> None:
    name = derive_name(command)
    assert name.isprintable()
    assert 0 < len(name) <= 81
