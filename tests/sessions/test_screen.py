import random
import zlib
from collections.abc import Callable

import pytest

from bide.sessions.screen import Screen, emulator
from support.emulators import EDITOR, which_fixture  # noqa: F401


def fed(data: bytes, cols: int = 20, rows: int = 5) -> Screen:
    screen = emulator()(cols, rows)
    screen.feed(data)
    return screen


def state(screen: Screen) -> tuple[object, ...]:
    modes = screen.alternate, screen.application_cursor, screen.application_keypad, screen.bracketed_paste
    return screen.text(), screen.cursor, screen.size, modes


def test_the_screen_shows_only_the_last_rows() -> None:
    screen = fed(b"\r\n".join(b"%d  " % n for n in range(5000)), rows=2)
    assert state(screen) == ("4998\n4999", (1, 6), (20, 2), (False,) * 4)


def test_modes_follow_the_program() -> None:
    screen = fed(EDITOR)
    assert state(screen) == ("€ 日本\n\n    red", (2, 7), (20, 5), (True,) * 4)
    screen.feed(b"\x1b[?1049l\x1b[?1l\x1b>\x1b[?2004l")
    assert state(screen) == ("$ edit", (1, 0), (20, 5), (False,) * 4)


@pytest.mark.parametrize(
    ("query", "answer"),
    [
        (b"\x1b[5;9H\x1b[6n", b"\x1b[5;9R"),
        (b"\x1b[5n", b"\x1b[0n"),
        (b"\x1b[c", b"\x1b[?62;22c"),
        (b"\x1b[>c", b"\x1b[>1;0;0c"),
        (b"\x1b[>q", b"\x1bP>|bide\x1b\\"),
        (b"\x1b[?2004h\x1b[?2004$p", b"\x1b[?2004;1$y"),
        (b"\x1b]11;?\a", b"\x1b]11;rgb:0000/0000/0000\a"),
        (b"\x1b[?996n", b"\x1b[?997;1n"),
        (b"\x1b[18t", b"\x1b[8;5;20t"),
        (b"\x1b[48;1H\x1b[6n", b"\x1b[5;1R"),
    ],
)
def test_queries_are_answered_once_also_after_a_restore(query: bytes, answer: bytes) -> None:
    for screen in emulator()(20, 5), emulator().restore(emulator()(20, 5).save()):
        assert screen.feed(query[:-1]) == b""
        assert screen.feed(query[-1:]) == answer
        assert screen.feed(b"") == b""


def test_the_cursor_is_reported_on_every_row() -> None:
    screen = emulator()(80, 60)
    for row in range(1, 61):
        assert screen.feed(b"\x1b[%dH\x1b[6n" % row) == b"\x1b[%d;1R" % row


@pytest.mark.parametrize(
    "query",
    [
        b"\x1b[?u",
        b"\x1bP+q66756c6c6b6264\x1b\\",
        b"\x1b_Gi=1,s=1,v=1,a=q,t=d,f=24;AAAA\x1b\\",
        b"\x1b[?2048h",
        b"\x1b]52;c;?\a",
        b"\x1b]0;rm x\a\x1b[21t",
    ],
)
def test_what_is_not_provided_is_not_advertised(query: bytes) -> None:
    assert emulator()(20, 5).feed(query) == b""


def test_resizing_reflows_and_is_reported() -> None:
    screen = fed(b"\x1b[?2048h" + b"x" * 30)
    screen.resize(40, 6)
    assert (screen.text(), screen.size) == ("x" * 30, (40, 6))
    assert screen.feed(b"\x1b[18t") == b"\x1b[8;6;40t"


@pytest.mark.parametrize(
    ("setup", "leave", "seen"),
    [("\x1b[?1049h", "", "a日"), ("\x1b[?1049h", "\x1b[?1049l", ""), ("\x1b[?7l", "", "a日\n本")],
)
def test_narrowing_through_a_wide_character_leaves_a_screen_that_can_be_saved(
    setup: str, leave: str, seen: str, which: str
) -> None:
    screen = fed(f"{setup}a日本{leave}".encode())
    screen.resize(4, 5)
    # avt reflows where Ghostty crops.
    assert emulator().restore(screen.save()).text() == (seen if which == "ghostty" else screen.text())


def test_narrowing_at_any_byte_does_not_disturb_the_output() -> None:
    for cut in range(len(EDITOR) + 1):
        screen = fed(EDITOR[:cut], cols=30)
        screen.resize(20, 5)
        screen.feed(EDITOR[cut:])
        assert state(screen) == state(fed(EDITOR)), cut


@pytest.mark.parametrize("size", [(0, 5), (5, -1), (70000, 5)])
def test_an_impossible_size_is_refused(size: tuple[int, int]) -> None:
    with pytest.raises(ValueError, match="outside"):
        emulator()(*size)
    with pytest.raises(ValueError, match="outside"):
        emulator()(5, 5).resize(*size)


@pytest.mark.parametrize(
    "carry",
    [
        lambda screen: emulator().restore(emulator().restore(screen.save()).save()),
        lambda screen: fed(screen.repaint()),
    ],
    ids=["restored", "repainted"],
)
def test_a_screen_carried_over_at_any_byte_ends_the_same(carry: Callable[[Screen], Screen]) -> None:
    for cut in range(len(EDITOR) + 1):
        whole, carried = fed(EDITOR), carry(fed(EDITOR[:cut]))
        carried.feed(EDITOR[cut:])
        for more in b"", b"\n\n\nscrolled", b"\x1b[?1049l":
            whole.feed(more)
            carried.feed(more)
            assert state(carried) == state(whole), cut


def test_saving_inside_a_huge_sequence_spills_none_of_it() -> None:
    screen = fed(b"a\x1b]52;c;" + b"A" * 200_000)
    for each in emulator().restore(screen.save()), screen:
        each.feed(b"AAAA\ab")
        assert each.text() == "ab"


def test_damaged_or_foreign_data_is_refused() -> None:
    saved = fed(EDITOR).save()
    header, newline, body = saved.partition(b"\n")
    flipped = saved[:-20] + bytes([saved[-20] ^ 0xFF]) + saved[-19:]
    inner = [b"", b"other", zlib.decompress(body)[:-9]]
    for bad in b"", b"junk", saved[:-1], flipped, *(header + newline + zlib.compress(each) for each in inner):
        with pytest.raises(ValueError, match="saved screen"):
            emulator().restore(bad)


@pytest.mark.parametrize("setup", [b"\x1b[2;4r\x1b[?6h\x1b[2;3H", b"abc\r\x1b[4h", b"x" * 20, b"\x1b(0lq"])
def test_output_continues_rightly_after_a_repaint(setup: bytes) -> None:
    assert state(fed(fed(setup).repaint() + b"qq")) == state(fed(setup + b"qq"))


def test_a_closed_screen_raises_instead_of_crashing() -> None:
    screen = emulator()(20, 5)
    screen.close()
    screen.close()
    with pytest.raises(ValueError, match="closed"):
        screen.feed(b"x")


@pytest.mark.parametrize("seed", range(3))
def test_random_bytes_and_resizes_are_survived(seed: int) -> None:
    chance = random.Random(seed)

    def piece() -> bytes:
        number = chance.choice([0, 1, 2, 3, 6, 7, 20, 47, 69, 999, 1049, 2027])
        return chance.choice(
            [
                chance.randbytes(chance.randrange(12)),
                "日本e\u0301😀\u200d😀\r\n"[chance.randrange(8) :].encode(),
                b"\x1b[%d;%d%c" % (number, chance.randrange(9), chance.randrange(64, 127)),
                b"\x1b[%d%c" % (number, chance.randrange(64, 127)),
                b"\x1b[?%d%c" % (number, chance.choice(b"hl")),
            ]
        )

    screen = emulator()(20, 5)
    for _ in range(200):
        screen.feed(b"".join(piece() for _ in range(30)))
        screen.resize(chance.randint(1, 40), chance.randint(1, 12))
        screen.repaint()
        restored = emulator().restore(screen.save())
        assert state(restored) == state(screen)
        screen = chance.choice([screen, restored])
