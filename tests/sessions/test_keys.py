import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bide.core.errors import Refusal
from bide.sessions.keys import encode_hex, encode_keys, encode_paste


def encode(*keys: str, cursor: bool = False, keypad: bool = False) -> tuple[bytes, list[str]]:
    return encode_keys(keys, application_cursor=cursor, application_keypad=keypad)


@pytest.mark.parametrize(
    ("keys", "sent"),
    [
        ("Enter Return Tab BTab Escape Esc Space BSpace Backspace", b"\r\r\t\x1b[Z\x1b\x1b \x7f\x7f"),
        ("Up Down Right Left Home End", b"\x1b[A\x1b[B\x1b[C\x1b[D\x1b[H\x1b[F"),
        ("PageUp PgUp PPage PageDown PgDn NPage", b"\x1b[5~" * 3 + b"\x1b[6~" * 3),
        ("Insert IC Delete Del DC", b"\x1b[2~" * 2 + b"\x1b[3~" * 3),
        ("F1 F2 F3 F4 F5 F6", b"\x1bOP\x1bOQ\x1bOR\x1bOS\x1b[15~\x1b[17~"),
        ("F7 F8 F9 F10 F11 F12", b"\x1b[18~\x1b[19~\x1b[20~\x1b[21~\x1b[23~\x1b[24~"),
        ("KP0 KP9 KP/ KP* KP- KP+ KP. KPEnter", b"09/*-+.\r"),
        ("C-c ^C Ctrl-C ctrl+c Control-c", b"\x03" * 5),
        ("C-Space C-@ ^[ C-\\ C-] C-^ C-_ C-/ ^? C-BSpace", b"\0\0\x1b\x1c\x1d\x1e\x1f\x1f\x7f\b"),
        ("S-Up M-Up C-Up C-M-S-Up", b"\x1b[1;2A\x1b[1;3A\x1b[1;5A\x1b[1;8A"),
        ("S-F1 C-F5 ctrl+shift+Del", b"\x1b[1;2P\x1b[15;5~\x1b[3;6~"),
        ("S-Tab M-Enter Alt+BSpace C-M-c M-- S-a S-1", b"\x1b[Z\x1b\r\x1b\x7f\x1b\x03\x1b-A!"),
    ],
)
def test_keys_are_encoded_as_xterm_does_in_any_letter_case(keys: str, sent: bytes) -> None:
    for spelling in keys, keys.lower(), keys.upper():
        assert encode(*spelling.split()) == (sent, [])


def test_cursor_keys_follow_the_mode_unless_modified() -> None:
    assert encode("Up", "Home", "C-Up", "KP1", cursor=True)[0] == b"\x1bOA\x1bOH\x1b[1;5A1"


def test_the_keypad_follows_its_own_mode() -> None:
    keys = "KP0", "KP9", "KP/", "KP*", "KP-", "KP+", "KP.", "KPEnter", "Up"
    assert encode(*keys, keypad=True)[0] == b"\x1bOp\x1bOy\x1bOo\x1bOj\x1bOm\x1bOk\x1bOn\x1bOM\x1b[A"


def test_single_characters_keep_their_case_and_are_not_reported() -> None:
    assert encode("q", "Q", "^", "é", " ", "", "M-x", "M-X") == ("qQ^é \x1bx\x1bX".encode(), [])


@pytest.mark.parametrize("token", [":wq", "F13", "C-", "C-foo", "c++", "^end", "^1", "Entr", "\n"])
def test_other_tokens_are_typed_and_reported(token: str) -> None:
    assert encode(token, "Enter") == (token.encode() + b"\r", [token])


def test_half_a_surrogate_pair_is_refused() -> None:
    with pytest.raises(Refusal, match="hex"):
        encode("\ud800")
    with pytest.raises(Refusal, match="hex"):
        encode_paste("\udc9b201~", bracketed=True)


def test_each_hex_item_is_one_byte() -> None:
    assert encode_hex(["1b", "0x5B", "0XfF", "d", " 00 "]) == b"\x1b[\xff\r\0"


@pytest.mark.parametrize("item", ["", "0x", "100", "1b5b", "zz", "-1", "1_", "\u0661"])
def test_a_bad_hex_item_is_refused_by_name(item: str) -> None:
    with pytest.raises(Refusal, match=f'hex item "{item}"'):
        encode_hex(["1b", item])


def test_a_paste_is_bracketed_only_on_request() -> None:
    assert encode_paste("é\tb\r\n", bracketed=True) == "\x1b[200~é\tb\r\n\x1b[201~".encode()
    assert encode_paste("a\x1b\n", bracketed=False) == b"a\x1b\n"


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(["\x1b[201~", "\x1b", "\x9b", "[20", "[", "201~", "1~", "\x03", "x"])))
def test_pasted_text_cannot_end_the_bracket(pieces: list[str]) -> None:
    pasted = encode_paste("".join(pieces), bracketed=True).decode()
    assert pasted.removeprefix("\x1b[200~").removesuffix("\x1b[201~").isprintable()
