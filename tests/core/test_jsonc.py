import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bide.core import jsonc

KEYS = st.sampled_from(["a", "b", "//", '"}'])
VALUES = st.recursive(
    st.none() | st.integers() | st.sampled_from(["/* x */", ",", "é"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
COMMENTED = """\
// top
{ // opening
    "url": "https://example.com/*", /* block */
    "servers": {
        // mine
        "other": [1, 2,],
    },
}
"""


@settings(derandomize=True, deadline=None, database=None)
@given(st.dictionaries(KEYS, VALUES), st.sampled_from([None, 2, "\t"]), KEYS, VALUES)
def test_edits_agree_with_a_dictionary(document, indent, key, value):
    text = json.dumps(document, indent=indent)
    assert json.loads(jsonc.put(text, [key], value)) == document | {key: value}
    assert json.loads(jsonc.drop(text, [key])) == {k: v for k, v in document.items() if k != key}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("section", ["servers", "new"])
def test_dropping_what_was_put_restores_the_text(section, newline):
    text = COMMENTED.replace("\n", newline)
    changed = jsonc.put(text, [section, "bide"], {"args": ["x"]})
    assert jsonc.load(changed)[section]["bide"] == {"args": ["x"]}
    assert set(text.split("\n")) < set(changed.split("\n"))
    assert jsonc.drop(changed, [section, "bide"]) == text


@pytest.mark.parametrize("text", ["[]", "{", '{"a" 1}', '{"a": 1 "b": 2}', "{} x", "{1: 2}", "/* open", '{"a": 1}'])
def test_what_cannot_be_edited_is_refused(text):
    with pytest.raises(ValueError):
        jsonc.put(text, ["a", "b"], 1)
