"""What a model is told when a call does not do what it meant."""

import json
import subprocess
import sys
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bide.core import matchers
from bide.core.cleaning import clean
from bide.core.errors import Refusal, suggestion
from bide.core.recurrence import step_warning
from bide.core.settings import Settings
from bide.core.times import parse_duration, parse_when, rfc3339
from bide.schedule.conditions.changes import plan_changed
from bide.schedule.conditions.scanning import TextSearch
from bide.secrets.masking import Masker
from bide.tools import registry
from support.programs import need
from support.waiting import until

slow = pytest.mark.slow
NOON = 1798891200.0  # 2027-01-02, in UTC


def test_the_descriptions_teach_what_a_model_cannot_guess_in_under_8_kb():
    tools = registry.definitions(Settings(), for_agent=True)
    text = json.dumps(tools, separators=(",", ":"))
    assert len(text) < 8000
    for words in ("cd and export do not last", "Input is closed unless", "all ends at the first failure", "set since"):
        assert words in text


@pytest.mark.parametrize(
    ("text", "time_of_day"),
    [("0900", "03T09:00"), ("0200", "03T02:00"), ("at 0030", "03T00:30"), ("today 1730", "02T17:30")],
)
def test_four_digits_are_a_time_of_day(text, time_of_day):
    for field in ("when", "--at", "deadline"):
        assert rfc3339(parse_when(text, NOON, "UTC", field)).startswith(f"2027-01-{time_of_day}")


def test_a_number_that_could_be_seconds_or_a_time_is_refused_except_as_a_deadline():
    for text, advice in [("1730", '"17:30" or "\\+1730s"'), (900, '"9:00"'), ("17", '"17:00"')]:
        with pytest.raises(Refusal, match=advice):
            parse_when(text, NOON, "UTC", "--at")
        assert parse_when(text, NOON, "UTC", "deadline") == NOON + int(text)
    assert [parse_when(text, NOON, "UTC", "when") - NOON for text in ("90", "3600")] == [90, 3600]
    with pytest.raises(Refusal, match="looks like a time of day"):
        parse_duration("0900", "duration")


def test_a_word_is_suggested_only_when_it_is_near():
    assert suggestion("tail", ["kill", "log"]) == "Use one of: kill, log."
    assert suggestion("kil", ["kill", "log"]) == 'Did you mean "kill"?'


def test_a_password_that_is_an_ordinary_word_leaves_text_intact():
    env = {"POSTGRES_PASSWORD": "postgres", "PGPASSWORD": "postgres", "ADMIN_PASSWORD": "password"}
    env |= {"PRIMARY_KEY": "Customer1", "ORDERS_PRIMARY_KEY": "order_id", "COSMOS_PRIMARY_KEY": "C2y6yDjf5R"}
    text = "/var/lib/postgresql: password for Customer1, order_id "
    assert Masker.of(env).text(f"{text}C2y6yDjf5R") == f"{text}***"


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        ("\x9b1;31mred\x9b0m".encode(), "red"),
        (b"\x9b31m\xc3\xa9\x9b0m", "é"),
        ("\x9d0;title\x07a\x9d8;;http://x\x9cb\x90q\x9c".encode(), "ab"),
        ("old\r\x9bKnew".encode(), "new"),
        ("â€\x9d stays, and so does ě31m".encode(), "â€ stays, and so does ě31m"),
    ],
)
def test_eight_bit_escapes_are_removed(raw, text):
    assert clean(raw) == text


PIECES = [
    "status",
    "exit",
    "!=",
    "<",
    ">=",
    "=",
    " ",
    "0",
    "09",
    "4xx",
    "30",
    "..",
    "*/",
    "* ",
    "a",
    "[",
    "?",
    "`",
    "at",
]


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_the_readers_of_comparisons_times_steps_and_changed_read_or_refuse(text):
    def matcher(subject):
        terms = matchers.parse(text, subject, "success_when").terms
        assert matchers.parse([term.text for term in terms], subject, "success_when").terms == terms

    for read in (
        lambda: matcher("url"),
        lambda: matcher("cmd"),
        lambda: parse_when(text, NOON, "UTC", "when"),
        lambda: plan_changed(text),
        lambda: step_warning(f"*/{text} * * * *", "--every"),
    ):
        try:
            read()
        except Refusal as error:
            assert "\n" not in str(error)


@slow
@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(st.integers(-12, 4), st.sampled_from([b"x", b"x\n", b"\x1b[0m\n"]), st.sampled_from([4096, 65536, 1 << 20]))
def test_text_is_found_wherever_blocks_and_pieces_end(shift, filler, piece):
    data = (filler * (1 << 20))[: (1 << 20) + shift - 1].rstrip(b"\x1b[0") + b" all done\n" + filler * 9
    search = TextSearch(matchers.parse("body contains:all done", "cmd", "").terms, Masker())
    for start in range(0, len(data), piece):
        search.add(data[start : start + piece])
    (hit,) = search.finish().values()
    assert "all done" in hit.line and b"all done" in data[hit.start : hit.end]


@slow
def test_a_failure_names_what_would_help(home):
    subprocess.run(
        [need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "a passphrase", "-f", home.work / "key"], check=True
    )
    for command, fields, words in [
        ("ssh-keygen -y -f key", {}, "pty: true"),
        ("only-in-the-profile", {}, "tools.exec.login"),
        ("sleep 999", {"timeout": 0.1}, "may be half done"),
        (need("rg") + " needle", {"stdin": True}, "stdin: false"),
        (r"printf '\326\320\316\304\n'", {}, "not UTF-8"),
        ("echo plain words | iconv -t UTF-16LE", {}, "looks like UTF-16"),
    ]:
        assert words in home.exec(command, **{"yieldMs": 60_000, "stdin": False} | fields)["text"], command
    assert home.exec(r"printf '\357\277\275\0a\0'")["text"] == "\ufffda"


@slow
def test_a_job_left_in_a_terminal_survives_with_nohup_and_otherwise_the_result_says_that_it_did_not(home):
    for _ in range(4):
        result = home.exec("nohup sleep 999 >/dev/null 2>&1 &", pty=True, yieldMs=60_000)
        assert result["leftovers"] == 1 and "hung up" not in result["text"]
    session = home.start("sleep 999 & read", pty=True)
    home.process("submit", session)
    until(lambda: "hung up 1 process" in home.process("poll", session)["text"], "word of the hang-up")


@slow
def test_a_shell_that_does_not_read_sh_is_refused(home):
    home.configure(f'[tools.exec]\nshell = "{need("fish")}"')
    for result in (home.exec("echo hello"), home.park("for_cmd", cmd="test -f never")):
        assert "does not read the language of sh" in result["error"]
    (wrapper := home.work / "wrapper").write_text('#!/bin/sh\nexec bash "$@"\n')
    wrapper.chmod(0o755)
    home.configure(f'[tools.exec]\nshell = "{wrapper}"')
    assert home.exec("echo hello")["aggregated"] == "hello\n"


@slow
def test_the_reply_to_input_has_only_what_is_new_in_its_text(home):
    started = home.exec(f"{sys.executable} -ISi", yieldMs=60_000)
    assert "Python 3" in started["text"]
    reply = home.process("write", started["sessionId"], data="6 * 7\n", timeout=30_000)
    assert reply["text"] == "Sent 6 bytes.\n42\n>>> \nIt is waiting for input." and "Python 3" in reply["output"]


@slow
@pytest.mark.parametrize("pty", [True, False])
def test_a_pending_await_in_nodes_repl_is_waited_for(home, pty):
    session = home.start(f"{need('node')} -i", pty=pty)
    until(lambda: home.process("poll", session)["aggregated"].endswith("> "), "the prompt")
    line = "await new Promise(done => setTimeout(done, 1500, 6 * 7))"
    assert "42" in home.process("submit", session, data=line, timeout=30_000)["text"]


@slow
@pytest.mark.parametrize("busy", [False, True])
def test_an_interactive_shell_is_hung_up_and_not_left_for_sigkill(home, busy):
    session = home.exec("bash --norc -i", pty=True, yieldMs=60_000)["sessionId"]
    if busy:
        home.process("submit", session, data="sh -c 'touch began; exec sleep 999'")
        until((home.work / "began").exists, "its command")
    killed = home.process("kill", session)
    assert killed["status"] == "killed" and killed["exitSignal"] != "SIGKILL"


@slow
def test_a_poll_shows_the_last_frame_of_a_display_that_is_redrawn(home):
    session = home.start(r"for n in $(seq 400); do [ $n = 1 ] || printf '\033[2A'; echo a $n; echo b $n; done")
    home.ended(session)
    result = home.process("poll", session)
    assert result["text"].startswith("a 400\nb 400\nSession") and result["output"].count("\n") == 800


@slow
def test_what_openclaw_takes_and_gives(home):
    began = time.time() * 1000
    result = home.exec("sleep 0.3; echo done", awaitResults=True, yieldMs=10)
    assert (result["status"], result["aggregated"]) == ("completed", "done\n")
    session = home.exec("echo Name?; read; read; exit 127", stdin=True, awaitResults=True, durable=True)["sessionId"]
    printed_at = home.process("poll", session)["lastOutputAt"]
    assert began < printed_at < time.time() * 1000
    assert home.process("write", session, data="\n\n", timeout=30_000)["lastOutputAt"] == printed_at
    home.ended(session)
    cleared = home.process("clear", session)
    assert (cleared["status"], cleared["sessionStatus"]) == ("completed", "failed")


@slow
def test_what_chatcli_takes_and_slips_in_parks(home):
    home.park("cancel", token=home.park("delay", duration="1h")["token"])
    token = home.json("park", "delay", "--duration", "1h")["details"]["token"]
    assert home.park("note", message="remember")["token"] == token
    for mode in ("list", "parked", "status"):
        first, rest = home.park(mode)["text"].splitlines()
        assert first.startswith(f"{token} waiting") and rest.startswith("1 finished")
    assert "The modes that take it are for_url" in home.park("until", when="1h", interval="5s")["error"]
    for refused in (
        home.process("tail", "a")["error"],
        home.exec("true", description="x")["error"],
        home.run("rm").stderr,
    ):
        assert "Did you mean" not in refused
    made = home.run("schedule", "job", "--cron", "*/90 * * * *", "--run", "true")
    assert "at minute 0 of every hour" in made.stdout + made.stderr and "--every 90m" in made.stdout + made.stderr
