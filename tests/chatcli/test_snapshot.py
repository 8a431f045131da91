import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bide.agent.history import open_call
from bide.chatcli import history, providers
from bide.chatcli.snapshot import write
from bide.core.errors import Refusal
from bide.core.journal import Replied
from support.snapshots import FOLDER, POLL, TIMER, read, sample

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)
TEXT = (FOLDER / f"{POLL}.json").read_text(encoding="utf-8")


def load(document):
    return read(json.dumps(document).encode())[0]


def test_a_delay_ends_counted_from_its_creation():
    fields = load(sample(TIMER)).park_fields()
    assert fields == {"mode": "until", "when": "2026-08-20T14:13:11.483Z", "note": "staging queue draining"}


def test_a_poll_keeps_its_deadline_interval_matcher_and_headers():
    assert load(sample(POLL)).park_fields() == {
        "mode": "for_url",
        "url": "http://127.0.0.1:8099/builds/417",
        "method": "GET",
        "headers": {"Authorization": "Bearer EXAMPLE-NOT-A-SECRET"},
        "interval": "30s",
        "deadline": "2026-08-20T18:01:05.120Z",
        "success_when": 'body contains:"state":"green"',
        "note": "build 417",
    }


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(TEXT.encode("utf-8-sig"), id="bom"),
        pytest.param(TEXT.encode("utf-16"), id="utf-16"),
        pytest.param(TEXT.encode("utf-16-be"), id="utf-16 with no bom"),
        pytest.param(TEXT.encode("cp1252"), id="windows-1252"),
        pytest.param(TEXT.replace("\n", "\r\n").encode() + b"\r\n\x1a", id="dos"),
        pytest.param(TEXT.replace("\n", "\r").encode(), id="old mac"),
        pytest.param(("// mine\n" + TEXT.replace('"park":', '/* "x" */ "park":')).encode(), id="comments"),
        pytest.param(TEXT.replace('rascunho."', 'rascunho.", // last').encode(), id="trailing comma"),
        pytest.param(TEXT.replace('"created_at"', '"CreatedAt"').encode(), id="letter case"),
        pytest.param(TEXT.replace('"user"', '" User"').encode(), id="role in capitals"),
        pytest.param(f"```json\n{TEXT}\n```\n".encode(), id="fenced"),
        pytest.param(
            TEXT.replace('"version": 1', '"version": "1", "new": [], "original_query": null').encode(), id="loose"
        ),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(data):
    assert read(data)[0] == read(TEXT.encode())[0]


@pytest.mark.parametrize("interval", [3e10, "30000000000", "30s"])
def test_a_duration_may_be_a_float_or_text(interval):
    assert load(sample(POLL, park={"interval": interval})).park_fields()["interval"] == "30s"


def test_an_interval_below_the_minimum_is_raised_to_it():
    assert load(sample(POLL, park={"interval": 1})).park_fields()["interval"] == "5s"


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (b"", "it is empty"),
        (TEXT[:500].encode(), "ends too soon"),
        (b'{\n"version" 1}', "line 2, column 11"),
        (b"[" * 100_000, "nested more than 64"),
        (b'{"version": NaN}', "not a number"),
        (b"\xff\xfe{", "not valid UTF-16"),
        ([], "one JSON object"),
        ({"rules": [{"pattern": "@coder exec", "action": "allow"}]}, "it is not a snapshot"),
        ({"name": "left-pad", "version": "1.0.0"}, "not a snapshot"),
        (sample(TIMER, version=2), "version is 2"),
        (sample(TIMER, token="../../etc/passwd"), 'token "../../etc/passwd"'),
        (sample(TIMER, history=[{"role": "robot"}]), r"history\[0\].role"),
        (sample(TIMER, created_at="2026-08-20 14:03"), "created_at .* with a zone"),
        (sample(TIMER, park={"mode": "for_ever"}), "for_ever.*park.mode"),
        (sample(TIMER, park={"delay": -1}), "park.delay is -1"),
        (sample(TIMER, park={"delay": 0}), "park.delay is not set"),
        (sample(TIMER, park={"mode": "until"}), "park.until is not set"),
        (sample(POLL, park={"deadline": None}), "park.deadline is not set"),
        (sample(POLL, park={"mode": "for_cmd"}), "park.command is not set"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(document, cause):
    with pytest.raises(Refusal, match=cause):
        read(document if isinstance(document, bytes) else json.dumps(document).encode())


def usable_or_refused(data):
    try:
        snapshot, _ = read(data)
    except Refusal as refusal:
        assert str(refusal).isprintable() and str(refusal).endswith(".")
        return
    assert read(write(snapshot).encode())[0].park_fields() == snapshot.park_fields()
    if entries := history.to_journal(snapshot):
        assert open_call(entries).started
        ids = [call.id for entry in entries if isinstance(entry, Replied) for call in entry.calls]
        assert len(ids) == len(set(ids))


@seeded
@given(st.binary(), st.integers(0, len(TEXT)), st.integers(0, 40), st.booleans())
def test_any_bytes_give_a_snapshot_or_a_refusal(junk, at, length, alone):
    data = TEXT.encode()
    usable_or_refused(junk if alone else data[:at] + junk[:length] + data[at + length :])


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


AWKWARD = ["\ud800", "\0", "1e999", "nan", "99y", "9999-12-31T23:59:59-23:00", "tool", "user", "park", 10**400, 2**63]
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(AWKWARD),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)


@seeded
@given(st.sampled_from([TIMER, POLL]), st.lists(st.tuples(st.integers(0, 999), values), min_size=1, max_size=3))
@pytest.mark.slow
def test_any_value_in_any_field_gives_a_snapshot_or_a_refusal(name, changes):
    document = sample(name)
    for position, value in changes:
        found = list(places(document))
        parent, key = found[position % len(found)]
        parent[key] = value
    usable_or_refused(json.dumps(document).encode())


@pytest.mark.parametrize("value", AWKWARD, ids=lambda value: ascii(value)[:12])
def test_awkward_values_in_every_field_give_a_snapshot_or_a_refusal(value):
    for document in (sample(TIMER), sample(POLL)):
        for parent, key in list(places(document)):
            kept, parent[key] = parent[key], value
            usable_or_refused(json.dumps(document).encode())
            parent[key] = kept


@pytest.mark.parametrize(
    ("provider", "named", "usual", "chosen"),
    [
        ("CLAUDEAI", None, None, "anthropic:m"),
        ("anthropic", None, None, "anthropic:m"),
        ("OPENAI", None, None, "openai-chat:m"),
        ("OPENAI", None, "anthropic:usual", "anthropic:usual"),
        ("STACKSPOT", "openai:named", "anthropic:usual", "openai:named"),
    ],
)
def test_the_model_is_the_one_named_else_bides_else_the_snapshots(provider, named, usual, chosen):
    assert providers.choose(provider, "m", named, usual)[0] == chosen


def test_an_unknown_provider_needs_a_model_to_be_chosen():
    with pytest.raises(Refusal, match=r'"STACKSPOT".*--model'):
        providers.choose("STACKSPOT", "m", None, None)
