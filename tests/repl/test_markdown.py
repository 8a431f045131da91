import re
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bide.repl.markdown import Stream

REPLY = """\
# The build

It failed **twice**, in `parse()`. See [the log](https://ci.example.com/1).
A second line.

1. first
2. second, which is long enough to be wrapped at the width that is used in these tests

3. third
   - nested

```python
def f():

    return 1
```
| Test | Result |
|---|---|
| a | passed |
| a_much_longer_name | failed |

> quoted

---
The end."""


def stream(pieces, width=60, keep=8):
    reply, lines = Stream(), []
    for piece in pieces:
        reply.add(piece)
        settled, live = reply.take(width, keep)
        assert len(live) <= keep
        lines += settled
    return lines + reply.take(width, None)[0]


def plain(lines):
    return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(lines))


@pytest.fixture(autouse=True)
def colour(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")


def test_markup_becomes_style_and_a_link_shows_where_it_leads():
    lines = stream([REPLY])
    assert "\x1b[1mtwice\x1b[0m" in lines[2]
    text = plain(lines)
    assert not set("#*`|") & set(text)
    assert "(https://ci.example.com/1).\nA second line." in text and "  def f():\n\n      return 1" in text
    assert max(map(len, text.split("\n"))) <= 60


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sets(st.integers(1, len(REPLY) - 1), max_size=30))
def test_the_transcript_is_the_same_however_the_reply_is_cut(cuts):
    ends = [0, *sorted(cuts), len(REPLY)]
    assert stream(REPLY[a:b] for a, b in pairwise(ends)) == stream([REPLY])


def test_one_character_at_a_time_gives_the_same_transcript():
    assert stream(REPLY) == stream([REPLY])


@pytest.mark.parametrize("form", ["```\n{}```\n", "{}"])
def test_a_long_block_reaches_the_transcript_before_it_ends(form):
    text = form.format("".join(f"- line {n}\n" for n in range(40)))
    reply = Stream()
    reply.add(text[:-20])
    settled, live = reply.take(60, 8)
    assert len(settled) > 25 and len(live) == 8
    assert stream(text.splitlines(keepends=True)) == stream([text])


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Use <file> or Vec<T>.", "Use <file> or Vec<T>."),
        ("<div>\nhidden?\n</div>", "<div>\nhidden?\n</div>"),
        ("[1]: https://example.com", "[1]: https://example.com"),
        ("[red]not markup[/red] :smile:", "[red]not markup[/red] :smile:"),
        ("``` rm -r build\n```", "rm -r build"),
        (">" * 30 + " deep", "deep"),
        ("| a |\n|---|\n| `x | lost` |", "lost"),
    ],
)
def test_no_text_is_dropped(text, kept):
    assert kept in plain(stream([text]))


@pytest.mark.parametrize("form", ["{}", "`{}`", "```\n{}\n```", "# {}", "[{0}]({0})", "![{0}]({0})", "|{}|\n|-|\n"])
def test_nothing_in_a_reply_reaches_the_terminal_as_a_control(form):
    text = plain(stream([form.format("a\x1b]0;title\x07\x9b2J\x08\u202e&#27;&#13;&#12;&#x202e;z")], width=200))
    assert text.replace("\n", "").isprintable() and "title" in text


def test_no_color_leaves_no_escape(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in "".join(stream([REPLY]))
