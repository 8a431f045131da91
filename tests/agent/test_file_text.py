import codecs
import random
import subprocess

import pytest

from bide.agent.files.text import Text, diff
from bide.core.errors import Refusal
from bide.secrets.masking import Masker
from support.programs import need

PLAIN = Masker()


def patch(data, old, new, *, every=False, masker=PLAIN):
    text = Text.of(data)
    return text.encode(text.patched(old, new, masker, every=every)[0])


def write(data, content, masker=PLAIN):
    text = Text.of(data)
    return text.encode(text.replaced(content, masker))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
        (b"", "cp1252"),
    ],
)
def test_a_change_keeps_the_encoding_the_mark_and_the_line_ends(mark, encoding, end):
    def stored(text):
        return mark + text.replace("\n", end).encode(encoding)

    before = stored("café\ntwo\nthree €\n")
    assert Text.of(before).lines(PLAIN) == ["café", "two", "three €"]
    assert patch(before, "café\ntwo", "naïve\n2\n2½") == stored("naïve\n2\n2½\nthree €\n")
    assert write(before, "été\nnew\n") == stored("été\nnew\n")


def test_mixed_line_ends_stay_as_they_are_on_lines_that_do_not_change():
    mixed = b"a\r\nb\nc\r\nd\r\n"
    assert patch(mixed, "b", "b1\nb2") == b"a\r\nb1\nb2\nc\r\nd\r\n"
    assert patch(mixed, "\nc", "\nC") == b"a\r\nb\r\nC\r\nd\r\n".replace(b"b\r\n", b"b\n")
    assert write(mixed, "a\nb\nnew\nd\n") == b"a\r\nb\nnew\r\nd\r\n"


def test_a_declared_encoding_is_believed_only_if_it_fits():
    japanese = "# coding: shift_jis\nname = '表示'\n".encode("shift_jis")
    assert patch(japanese, "表示", "日本") == "# coding: shift_jis\nname = '日本'\n".encode("shift_jis")
    assert Text.of(b"# coding: hex\n\xe9\n").encoding == "cp1252"


def test_a_damaged_byte_in_utf_8_survives_a_patch_and_is_not_written_over():
    damaged = "é ü\n".encode() + b"\xff x\n"
    assert patch(damaged, "x", "ß") == "é ü\n".encode() + b"\xff \xc3\x9f\n"
    with pytest.raises(Refusal, match="would lose them"):
        write(damaged, "\n".join(Text.of(damaged).lines(PLAIN)))


def test_a_character_that_the_encoding_lacks_is_refused():
    with pytest.raises(Refusal, match='cp1252, which cannot hold "→"'):
        patch(b"caf\xe9\n", "caf", "→")


def test_any_bytes_are_binary_or_come_back_unchanged():
    chance = random.Random(7)
    pieces = [b"a", b"\r", b"\n", b"\0", b"\xff", b"\xfe", b"\x81", "é".encode(), codecs.BOM_UTF8, b"\xd8"]
    samples = [b"".join(chance.choices(pieces, k=chance.randrange(9))) for _ in range(3000)]
    texts = {data: Text.of(data) for data in samples}
    assert all(text.encode(text.text) == data for data, text in texts.items() if text)
    assert Text.of(b"\x7fELF\x02\0\0") is None


@pytest.mark.parametrize(
    ("old", "complaint"),
    [
        ("x = 1", r"more than once \(lines 1, 3\)"),
        ("aa", "more than once"),
        ("x = 2", "does not occur.*copy the text exactly"),
        ("if aaa:\n\tx = 1", "line 2 differs from it only in white space"),
        ("", "old is empty"),
    ],
)
def test_a_patch_must_match_exactly_once(old, complaint):
    with pytest.raises(Refusal, match=complaint):
        patch(b"x = 1\nif aaa:\n    x = 1\n", old, "y")


def test_a_patch_can_replace_every_match_and_its_text_is_never_a_pattern():
    assert patch(b"a.b a.b axb", "a.b", r"\1\n", every=True) == rb"\1\n \1\n axb"


def test_a_secret_is_neither_shown_nor_sounded_out_nor_written_over():
    masker, data = Masker(["hunter2hunter2"]), b"KEY=hunter2hunter2\nDEBUG=0\n"
    assert Text.of(data).lines(masker) == ["KEY=***", "DEBUG=0"]
    assert patch(data, "DEBUG=0", "DEBUG=1", masker=masker) == b"KEY=hunter2hunter2\nDEBUG=1\n"
    with pytest.raises(Refusal, match="write over it"):
        write(data, "KEY=***\nDEBUG=1\n", masker)
    with pytest.raises(Refusal, match="Patch the text around"):
        patch(data, "KEY=***\nDEBUG=0", "KEY=***\nDEBUG=1", masker=masker)
    for guess in ("KEY=hun", "KEY=xyz"):
        with pytest.raises(Refusal, match=r"does not occur.*copy the text exactly"):
            patch(data, guess, "y", masker=masker)


def test_git_applies_the_diffs(tmp_path):
    need("git")
    chance = random.Random(3)
    for _ in range(15):
        lines = [f"line {n}\n" for n in range(60)]
        before = "".join(lines)
        for _ in range(chance.randrange(1, 4)):
            at = chance.randrange(len(lines))
            lines[at : at + chance.randrange(3)] = ["new\n"] * chance.randrange(1, 3)
        after = "".join(lines)[: chance.choice([None, -1])]
        (tmp_path / "f").write_text(before)
        subprocess.run(["git", "apply", "-p0"], input=diff(before, after, "f", created=False).encode(), cwd=tmp_path)
        assert (tmp_path / "f").read_text() == after
    assert "@@ -28,7 +28,7 @@" in diff(before, before.replace("line 30", "x"), "f", created=False)
