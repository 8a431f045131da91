import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bide.core import cleaning
from bide.core.cleaning import clean, settle, visible

quick = settings(derandomize=True, deadline=None, database=None, max_examples=200)


def strung(*pieces: str) -> st.SearchStrategy[bytes]:
    return st.lists(st.sampled_from(pieces), max_size=25).map(lambda chosen: "".join(chosen).encode())


EDITS = (
    *("a", "bc", "defgh", " ", "\r", "\b", "\0", "\a", "\x1b[31m", "\x1b]0;title\a", "\x1b(B", "\x1b[?25l"),
    *(f"\x1b[{count}{letter}" for letter in "CDG@PXa`" for count in ("", 2, 5)),
    *(f"\x1b[0{letter}" for letter in "CDGX"),  # unlike xterm, Ghostty does not always read 0 as 1
    *(f"\x1b[{mode}K" for mode in ("", 0, 1, 2)),
    *("\x1b[J", "\x1b[1J", "z\x1b[3b"),
)
FRAGMENTS = [
    *(piece.encode() for piece in (*EDITS, "日", "\u0301", "\t", "\n", "\r\n", "\x9b", "\x7f")),
    *(bytes([byte]) for byte in b"\x1b\x1b\x1b[[]P_\\;?0127ABEFHJMbcdsu\xe2\x82\xc2\xff"),
    *(b"\x1b[" + end for end in (b"A", b"2F", b"B", b"E", b"2;3H", b"2J", b"?1049h", b"s", b"u")),
]
noise = st.lists(st.sampled_from(FRAGMENTS), max_size=40).map(b"".join) | st.binary(max_size=60)
widths = st.sampled_from([0, 1, 4])


@pytest.mark.parametrize(
    ("raw", "seen"),
    [
        ("plain\ttext \n\n", "plain\ttext \n\n"),
        ("one\r\ntwo\r\r\n", "one\ntwo\n"),
        ("abcdef\rxy", "xycdef"),
        ("Password: \r", "Password: "),
        ("".join(f"\x1b[2K\r{n}%" for n in range(1, 101)), "100%"),
        ("working\r       \r\n", "\n"),
        ("abc\b \b", "ab"),
        ("\r>>> ", ">>> "),
        ("\ra\tb", "a\tb"),
        ("N\bNA\bA _\bx", "NA x"),
        ("\x1b[01;31m\x1b[Kred\x1b[m\x1b[K \x1b[38:2::1:2:3mtext", "red text"),
        ("\x1b]8;;http://x\x1b\\link\x1b]8;;\a", "link"),
        ("a\x1bP1$r\a\x1b\\b\x1b_Gi=1\x1b\\c\x1b(Bd\x1b=e\x1b[>4;2mf\x1b[2 qg", "abcdefg"),
        ("a\0b\x7fc\x9bd\x0ce", "abcde"),
        ("a\x1b]0;unfinished\nb\x1b[1\nc\x1b\nd\x1bPq\ne", "a\nb\nc\nd\ne"),
        ("\x1b\x1b[m[2K", "[2K"),
        (">>> 100+200\b\b\b\b\b\b\x1b[4P+1\b51\b\r\n", ">>> 1+51\n"),
        ("$ git log\b\b\b\x1b[3@-p ", "$ git -p log"),
        ("\x1b[H\x1b[2Jtop\x1b[5;9Hmiddle \x1b[2Bbottom", "top middle bottom"),
        ("\x1b[3;1H10%\x1b[3;1H20%", "20%"),
        ("\x1b[H\x1b[2Jlong frame\x1b[H\x1b[2Jshort", "long frame short"),
        ("got \x1b710%\x1b820%", "got 20%"),
        ("日本\b\b\x1b[K語", "日語"),
    ],
)
def test_output_reads_as_it_looked(raw: str, seen: str) -> None:
    assert clean(raw.encode()) == seen


def test_a_carriage_return_in_a_wrapped_line_goes_back_one_row() -> None:
    assert clean(b"$ echo abc \rdef\r\n", cols=10) == "$ echo abcdef\n"
    assert clean(b"0123456789\rx", cols=10) == "x123456789"
    assert clean(b"$ echo abcdef\x1b[A\r\x1b[2C\x1b[Kls", cols=10) == "$ ls"


def test_a_cut_character_is_held_back_until_the_output_is_final() -> None:
    assert clean(b"1 \xe2\x82", final=False) == settle(b"1 \xe2\x82", final=False) == "1 "
    assert clean(b"1 \xe2\x82") == "1 \ufffd"
    assert clean(b"\xe2\x82\n", final=False) == "\ufffd\n"


def test_no_prefix_of_coloured_text_shows_part_of_a_sequence() -> None:
    raw = "\x1b[1;31m€\x1b]0;é\x1b\\\x1b(B日\x1b[m\r\n".encode()
    assert {clean(raw[:end], final=False) for end in range(len(raw) + 1)} == {"", "€", "€日", "€日\n"}


@pytest.mark.parametrize("letter", "CG@XPbHABEF")
@pytest.mark.parametrize("count", ["99999999", "9" * 5000])
def test_huge_parameters_make_little_text(letter: str, count: str) -> None:
    raw = f"ab\b\x1b[{count}{letter}x".encode() * 50
    assert len(clean(raw)) < 1000
    assert len(settle(b"\x1b[A" + raw)) < 1000


def test_a_megabyte_of_frames_leaves_the_last() -> None:
    assert clean(b"".join(b"\r%d%%" % n for n in range(150_000))) == "149999%"
    assert clean(b"x" * 1_000_000 + b"\r\x1b[K" + "\r日 1\x1b[1D2".encode() * 20_000) == "日 2"


def test_only_lines_that_move_the_cursor_are_replayed(monkeypatch: pytest.MonkeyPatch) -> None:
    played: list[str] = []
    monkeypatch.setattr(cleaning._Line, "play", lambda _, text: played.append(text))
    clean(b"plain\ncrlf\r\n\x1b[31m\x1b[Kcolour\x1b[m\x1b[K\r\na\rb\n")
    assert played == ["a\rb"]


@quick
@given(
    strung(*EDITS, "\t")
    | strung(*EDITS, "日本", "é", "e\u0301", "█", "😀")
    | strung("\r", "\r", "a", "bc", "def", " ", "█", "\x1b[K", "\x1b[2K\r")
    | strung("\r", "\r", "a", "bc", "def", "ghijk", " ")
)
def test_a_line_matches_a_real_terminal(raw: bytes) -> None:
    with pytest.importorskip("pyghostty").Terminal(400, 2, scrollback=0) as terminal:
        terminal.feed(raw)
        assert clean(raw).expandtabs().rstrip() == terminal.text().rstrip()


@quick
@given(noise, noise, widths)
def test_lines_are_cleaned_independently(first: bytes, second: bytes, cols: int) -> None:
    whole = clean(first + b"\n" + second, cols=cols)
    assert whole == clean(first + b"\n", cols=cols) + clean(second, cols=cols)
    assert whole.count("\n") == (first + second).count(b"\n") + 1


@quick
@given(noise, st.booleans(), widths)
def test_no_control_survives(raw: bytes, final: bool, cols: int) -> None:
    for text in clean(raw, final=final, cols=cols), settle(raw, final=final, cols=cols):
        assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", text)


@pytest.mark.parametrize(
    ("raw", "seen"),
    [
        (
            "a: 0\nb: 0\n\x1b[2A\x1b[2K\ra: done\r\x1b[2B\x1b[1A\x1b[2K\rb: done\r\x1b[1Bok\n",
            "a: done\nb: done\nok\n",
        ),
        ("start\n1\n2\n3\n\x1b[3F\x1b[Jdone\n", "start\ndone\n"),
        ("1\n2\n\x1b[2K\x1b[1A\x1b[2K\x1b[1A\x1b[2K\x1b[Gdone\n", "done\n"),
        ("abc\nde\x1b[AX\x1b[EY", "abX\nYe"),
        ("\x1b[3A\ra: 1\r\x1b[3B\x1b[1A\rc: 1\r\x1b[1B\x1b[3A\ra: 2\r\x1b[3B", "a: 2\nc: 1\n"),
        ("kept\n\x1b[?1049h\x1b[9;1Hx\x1b[A\ry", "kept\nx y"),
    ],
)
def test_a_redrawn_display_leaves_its_last_frame(raw: str, seen: str) -> None:
    assert settle(raw.encode()) == seen


@quick
@given(noise)
def test_settling_without_upward_movement_is_cleaning(raw: bytes) -> None:
    raw = raw.translate(None, b"AF")
    assert settle(raw) == clean(raw)


@quick
@given(strung("a", "bcd", "\r", "\r\n", "\b", "\x1b[A", "\x1b[F", "\x1b[A\x1b[B", "\x1b[J", "\x1b[K", "\x1b[2K"))
def test_settled_lines_match_a_real_terminal(raw: bytes) -> None:
    raw = b"old\r\n" * 26 + raw
    with pytest.importorskip("pyghostty").Terminal(100, 60, scrollback=0) as terminal:
        terminal.feed(raw)
        assert settle(raw).rstrip() == terminal.text().rstrip()


def test_hidden_characters_are_spelt_out() -> None:
    assert visible("ls\r\x1b[2K\u202e\u200b\ufe0f\ud800\x9b\0") == r"ls\r\x1b[2K\u202e\u200b\ufe0f\ud800\x9b\x00"
    assert visible("é 日本\t\\\n") == "é 日本\t\\\n"


@quick
@given(st.text(st.characters()))
def test_visible_text_is_printable(text: str) -> None:
    assert re.sub("[\t\n]", "", visible(text)).isprintable()
