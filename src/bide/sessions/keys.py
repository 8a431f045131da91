"""Key names, hex bytes and pasted text, as the bytes that xterm would send."""

import re
from collections.abc import Sequence

from bide.core.errors import Refusal, shown

_ESC = "\x1b"
# xterm's modifier parameter is one more than the sum of these.
_SHIFT, _META, _CTRL = 1, 2, 4
_MODIFIER_BITS = {"s": _SHIFT, "m": _META, "a": _META, "c": _CTRL, "^": _CTRL}
# A lone letter takes only "-", and a caret only one character, so that "c++" and "^end" stay text.
_MODIFIER = re.compile(
    r"(?:[cms]-|(?:ctrl|control|alt|meta|shift)[-+])(?=.)|\^(?=[?-_a-z]\Z)", re.IGNORECASE | re.ASCII
)

_ALIASES = {
    "return": "enter",
    "esc": "escape",
    "bspace": "backspace",
    "pgup": "pageup",
    "ppage": "pageup",
    "pgdn": "pagedown",
    "npage": "pagedown",
    "ic": "insert",
    "del": "delete",
    "dc": "delete",
}
_CHARACTERS = {"enter": "\r", "tab": "\t", "escape": _ESC, "space": " ", "backspace": "\x7f"}
_CURSOR = {"up": "A", "down": "B", "right": "C", "left": "D", "home": "H", "end": "F"}
_FUNCTION = {"f1": "P", "f2": "Q", "f3": "R", "f4": "S"}
_NUMBERED = {"insert": 2, "delete": 3, "pageup": 5, "pagedown": 6} | {
    f"f{key}": number for key, number in enumerate((15, 17, 18, 19, 20, 21, 23, 24), start=5)
}
_KEYPAD = {f"kp{char}": char for char in "0123456789/*-+."} | {"kpenter": "\r"}

_SHIFTED = dict(zip("`1234567890-=[]\\;',./", '~!@#$%^&*()_+{}|:"<>?', strict=True))  # a US layout
_CONTROLLED = {chr(code): chr(code & 0x1F) for code in range(ord("@"), ord("~") + 1)} | dict(
    zip(" 2345678/?\x7f", "\0\0\x1b\x1c\x1d\x1e\x1f\x7f\x1f\x7f\b", strict=True)
)

_HEX_BYTE = re.compile(r"(?:0[xX])?[0-9a-fA-F]{1,2}")
# Any escape could be made into the closing bracket, and an interrupt abandons the paste. xterm filters too.
_UNSAFE_IN_PASTE = re.compile(r"[\x1b\x9b]\[?20[01]~|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def encode_keys(keys: Sequence[str], *, application_cursor: bool, application_keypad: bool) -> tuple[bytes, list[str]]:
    """Return the bytes, and the tokens that named no key and so were typed as text."""
    sent, typed = [], []
    for token in keys:
        sequence = _encode_key(token, application_cursor, application_keypad)
        if sequence is None and token:
            typed.append(token)
        sent.append(token if sequence is None else sequence)
    return _utf8("".join(sent), "keys"), typed


def encode_hex(items: Sequence[str]) -> bytes:
    for item in items:
        if not _HEX_BYTE.fullmatch(item.strip()):
            raise Refusal(f'hex item {shown(item)} is not one byte. Give one item a byte, as in ["1b", "0x5b"].')
    return bytes(int(item.strip(), 16) for item in items)


def encode_paste(text: str, bracketed: bool) -> bytes:
    """Inside brackets, controls other than tabs and line ends are left out."""
    return _utf8(f"\x1b[200~{_UNSAFE_IN_PASTE.sub('', text)}\x1b[201~" if bracketed else text, "text")


def _encode_key(token: str, application_cursor: bool, application_keypad: bool) -> str | None:
    held = start = 0
    while modifier := _MODIFIER.match(token, start):
        held |= _MODIFIER_BITS[modifier[0][0].lower()]
        start = modifier.end()
    key = token[start:]
    name = _ALIASES.get(key.lower(), key.lower())

    if name == "btab" or (name == "tab" and held & _SHIFT):
        return f"{_ESC * bool(held & _META)}{_ESC}[Z"
    if final := _CURSOR.get(name) or _FUNCTION.get(name):
        if held:
            return f"{_ESC}[1;{held + 1}{final}"
        return f"{_ESC}O{final}" if application_cursor or name in _FUNCTION else f"{_ESC}[{final}"
    if number := _NUMBERED.get(name):
        return f"{_ESC}[{number};{held + 1}~" if held else f"{_ESC}[{number}~"
    if char := _KEYPAD.get(name):
        if application_keypad:
            return f"{_ESC}O{held + 1 if held else ''}{chr(ord(char) + 0x40)}"
        return _modified(char, held & _META)
    if char := _CHARACTERS.get(name):
        return _modified(char, held)
    return _modified(key, held) if len(key) == 1 and key.isprintable() else None


def _modified(char: str, held: int) -> str:
    if held & _SHIFT:
        char = _SHIFTED.get(char, char.upper())
    if held & _CTRL:
        char = _CONTROLLED.get(char, char)
    return _ESC + char if held & _META else char


def _utf8(text: str, field: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        bad = shown(text[error.start])
        raise Refusal(f"{field} holds {bad}, which is not a character. Send raw bytes with hex.") from None
