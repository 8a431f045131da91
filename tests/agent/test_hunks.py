"""Unified diffs, as git, diff and models write them."""

import difflib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bide.agent.files import hunks
from bide.agent.files.text import diff
from bide.core.errors import Refusal


def patched(text, patch, end="\n"):
    (file,) = hunks.parse(patch)
    return hunks.apply(text, file.hunks, end)


TEXTS = st.lists(st.sampled_from(["a\n", "b\n", "\n", " c\n", "-- d\n", "@@ e\n", "f"]), max_size=12).map("".join)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(TEXTS, TEXTS, st.integers(0, 3))
def test_a_true_diff_turns_the_old_text_into_the_new(old, new, context):
    if old != new:
        assert patched(old, diff(old, new, "f", created=False)) == new
        old, new = f"{old}\n", f"{new}\n"
        lines = difflib.unified_diff(old.splitlines(True), new.splitlines(True), "a/f", "b/f", n=context)
        assert patched(old, "".join(lines)) == new


@pytest.mark.parametrize(
    "patch",
    [
        "@@ -40,9 +40,1 @@\n one\n\n-two\n+2\n",
        "@@\n-two\n+2",
        "```diff\n--- a/f\n+++ b/f\n@@ ... @@\n-two\n+2\n three\n```\n\n",
        "@@ -3 +3 @@ def f():\r\n-two\r\n+2\r\n\r\n",
    ],
)
def test_wrong_numbers_lost_spaces_and_fences_do_no_harm(patch):
    assert patched("one\r\n\r\ntwo\r\nthree\n", patch, "\r\n") == "one\r\n\r\n2\r\nthree\n"


@pytest.mark.parametrize(
    ("patch", "cause"),
    [
        ("@@ -9 +9 @@\n-a\n+x\n", "fits at lines 1, 3"),
        ("@@ -1 +1 @@\n-z\n+x\n", 'no line "z"'),
        ("@@ -2 +2 @@\n-b\n+x\n@@ -2 +2 @@\n-b\n+y\n", "overlaps"),
        ("@@\n+x\n", "where its lines go"),
        ("@@ -1 +1 @@\na\n+x\n", "line 2 of the diff"),
        ("-a\n+x\n", "no hunk"),
        ("--- a/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n", 'deletes "f"'),
        ("diff --git a/f b/g\nrename from f\nrename to g\n", "only changes text"),
    ],
)
def test_a_diff_that_is_ambiguous_or_wrong_is_refused_with_the_cause(patch, cause):
    with pytest.raises(Refusal, match=re.escape(cause)):
        patched("a\nb\na\n", patch)


def test_names_lose_the_prefix_the_time_and_the_quotes():
    headers = [("a/x", "b/x"), ("b/y\t2026-01-01", "b/y\t2026-01-02"), ('"a/\\303\\251 z"', '"b/\\303\\251 z"')]
    files = hunks.parse("".join(f"--- {old}\n+++ {new}\n@@\n-a\n" for old, new in headers))
    assert [file.name for file in files] == ["x", "b/y", "é z"]
