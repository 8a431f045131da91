import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bide.core.errors import Refusal
from bide.core.matchers import Observation, parse

quick = settings(derandomize=True, deadline=None, database=None, max_examples=500)


def holds(spec, body):
    return parse(spec, "cmd", "success_when").holds(Observation(body))


def refusal(spec, subject="url"):
    with pytest.raises(Refusal, match=r"^success_when ") as caught:
        parse(spec, subject, "success_when")
    return str(caught.value)


@pytest.mark.parametrize("spec", [None, "", " ", [], [""]])
def test_an_empty_matcher_means_plain_success(spec):
    url, cmd = parse(spec, "url", "f"), parse(spec, "cmd", "f")
    assert url.terms == cmd.terms == ()
    assert [code for code in (None, 199, 200, 299, 300) if url.holds(Observation("", code))] == [200, 299]
    assert [code for code in (None, 0, 1) if cmd.holds(Observation("", exit=code))] == [0]


@pytest.mark.parametrize(
    ("spec", "subject", "text", "codes"),
    [
        (" Status = 200 ", "url", "status=200", [200]),
        ("status=200 .. 204", "url", "status=200..204", range(200, 205)),
        ("STATUS=5XX", "url", "status=5xx", range(500, 600)),
        ("exit=0", "cmd", "exit=0", [0]),
        ("exit=01..255", "process", "exit=1..255", range(1, 256)),
    ],
)
def test_codes_match_their_inclusive_range(spec, subject, text, codes):
    (term,) = parse(spec, subject, "f").terms
    assert term.text == text
    assert [c for c in (None, *range(700)) if term.holds(Observation("", **{term.kind: c}))] == list(codes)


def test_a_matcher_that_cannot_apply_is_refused():
    assert "no exit code" in refusal("exit=0", "url")
    assert "no HTTP status" in refusal("status=200", "cmd")
    assert "no HTTP status" in refusal("status=200", "process")


@pytest.mark.parametrize("spec", [["exit=0", "done"], '["exit=0", "done"]'])
def test_every_term_of_a_list_must_hold(spec):
    matcher = parse(spec, "cmd", "f")
    assert matcher.holds(Observation("done", exit=0))
    assert not matcher.holds(Observation("done", exit=1))
    assert not matcher.holds(Observation("", exit=0))


@pytest.mark.parametrize(
    "text",
    [
        *("state=green", "Status: done", "BUILD SUCCESS", "state=200", "status 3 of 5 done", "Jason: hi"),
        *('"status":"ok"', '["a"]', "[INFO] ready", "exiting", "container: up", "https://example.com", "200"),
        *("Matched: 3", "patches: 2", "exists=1", "Stats: 100", "Containers: 3", "exited 0"),
    ],
)
def test_ordinary_text_means_body_contains_and_says_so(text):
    matcher = parse(text, "url", "f")
    assert [(term.kind, term.text) for term in matcher.terms] == [("contains", f"body contains:{text}")]
    assert "bare text" in matcher.notes[0]
    assert matcher.holds(Observation(f"<{text}>"))


@pytest.mark.parametrize(
    ("spec", "fix"),
    [
        *((spec, '"status=200"') for spec in ("stauts=200", "status==200", "status: 200", "status_code=200")),
        *((spec, '"status=200"') for spec in ("status=999", "status=ok", "status=200,204", "status=٢٠٠")),
        *((spec, '"status=200"') for spec in ("staus=200", "statuss=200", "stats=200", "statue=200")),
        *((spec, '"status=200..299"') for spec in ("status=299..200", "status=200-299", "status 200-299")),
        *((spec, '"exit=0"') for spec in ("exit 0", "exti=0", "exit code 0", "exitCode == 0", "ext=0")),
        *((spec, '"body contains:x"') for spec in ("body contain:x", "contains:x", "body_contains=x")),
        *((spec, '"body contains:x"') for spec in ("body contains x", "bdoy contains: x", "contain:x")),
        *((spec, '"body matches:x"') for spec in ("body match:x", "regex:x", "matches:x", "body mathces:x")),
        *((spec, '"json:x"') for spec in ("jsno:x", "json=x", "jq:x")),
        *((spec, "no negation") for spec in ("body not contains:x", "!body matches:x")),
        *((spec, "nothing after the colon") for spec in ("body contains:", "body matches: ", "json:")),
        ("exitcode != 0", '"exit!=0"'),
        ("status_code<400", '"status<400"'),
        ("status<100", "could never hold"),
        ("status=200 and body contains:x", "give a list"),
    ],
)
def test_a_near_miss_is_refused_with_the_right_spelling(spec, fix):
    assert fix in refusal(spec)


def test_contains_is_exact_but_for_one_leading_space():
    assert holds("Body  Contains : Done", "Done")
    assert not holds("body contains:Done", "done")
    assert not holds("body contains:  ok", "broken")
    assert not holds("body contains:ok ", "ok")
    assert holds("body contains:status=200", "status=200")


@pytest.mark.parametrize(
    ("pattern", "body", "expected"),
    [
        *(("^OK$", body, True) for body in ("OK", "OK\n", "OK\r\n", "a\r\nOK\r\nb", "\ud800\0\nOK")),
        ("^OK$", "NOT OK\n", False),
        (r"OK\r\n", "OK\r\n", True),
        (r"OK\n", "OK\n", True),
        ("^$", "", True),
        ("^$", "\n", True),
        (r"^\s*$", "busy\n", False),
        ("^.$", "€", True),
        ("(?i)été", "ÉTÉ", True),
        pytest.param("(a+)+$", "a" * 100_000 + "!", False, id="linear time"),
    ],
)
def test_regexes_match_by_line(pattern, body, expected):
    assert holds(f"body matches:{pattern}", body) is expected


@pytest.mark.parametrize("pattern", ["(", "*a", "(?=x)", r"(a)\1", "(a{1000}){1000}"])
def test_a_bad_regex_is_refused_without_logging(pattern, capfd):
    assert "bad regex" in refusal(f"body matches:{pattern}")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("query", "body", "expected"),
    [
        ("run.state == 'done'", '\ufeff{"run": {"state": "done"}}', True),
        ("runs[:1] | length(@) > `0`", '{"runs": [1]}', True),
        *(("a", f'{{"a": {value}}}', True) for value in ("0", "0.0", "true", '"false"', "[null]")),
        *(("a", f'{{"a": {value}}}', False) for value in ("false", "null", '""', "[]", "{}")),
        *(("!a", body, False) for body in ("", "<html>")),
        ("length(a)", '{"a": 1}', False),
        ("a > `1`", '{"a": "x"}', False),
        pytest.param("@", "[" * 100_000, False, id="deep"),
    ],
)
def test_json_uses_jmespath_truth_and_is_false_on_errors(query, body, expected):
    assert holds(f"json:{query}", body) is expected


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("a[?lenght(b)]", 'Did you mean "length"'),
        ("contains(a)", "Give it 2, not 1"),
        ("a = 'x'", "not valid JMESPath"),
        ("count > 3", "`3`"),
        ('state == "done"', "write 'done'"),
        ("ready == true", "write `true`"),
        pytest.param("(" * 2000, "not valid JMESPath", id="deep"),
    ],
)
def test_a_mistaken_query_is_refused(query, cause):
    assert cause in refusal(f"json:{query}")


def test_comparing_two_fields_is_allowed_with_a_remark():
    matcher = parse("json:ready == wanted", "cmd", "f")
    assert matcher.holds(Observation('{"ready": 2, "wanted": 2}'))
    assert "field named" in matcher.notes[0]


def test_a_matcher_is_limited_to_4_kib():
    assert parse("body contains:".ljust(4096, "x"), "url", "f").terms
    for spec in ("body contains:".ljust(4097, "x"), "€" * 1400, ["x" * 3000] * 2):
        assert "4 KiB" in refusal(spec)


def test_changing_the_notes_does_not_reach_the_cache():
    parse("done", "cmd", "f").notes.clear()
    assert parse("done", "cmd", "f").notes


def test_importing_loads_neither_engine():
    code = "import sys, bide.core.matchers; assert not {'re2', 'jmespath'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


KEYWORDS = ["", "status=", "exit =", "body contains:", "body matches:", "json:", "ſtatus=", '["json:']  # noqa: RUF001
PIECES = [*"()[]{}`'\"\\^$*|&@.:=, \n\0\ud800٣aé", "200", "0", "..", "2xx", "==", "abs(", r"\ud800", '"]']
tails = st.lists(st.sampled_from(PIECES), max_size=6).map("".join) | st.text(max_size=12)


@quick
@given(st.sampled_from(KEYWORDS), tails, st.sampled_from(["url", "cmd"]), tails)
@pytest.mark.slow
def test_any_spec_is_refused_or_has_a_spelling_that_parses_back(keyword, tail, subject, body):
    try:
        matcher = parse(keyword + tail, subject, "f")
    except Refusal as error:
        assert str(error).isprintable()
        return
    again = parse([term.text for term in matcher.terms], subject, "f")
    seen = Observation(body, 200, 0)
    assert again.terms == matcher.terms
    assert again.holds(seen) is matcher.holds(seen)
