"""The modes of `park`, and the names that they go by."""

from bide.core.errors import choose, fold

# Each mode, with the field that the command line takes without a flag.
MAIN_FIELDS = {
    "delay": "duration",
    "until": "when",
    "for_url": "url",
    "for_cmd": "command",
    "for_process": "sessionId",
    "for_port": "port",
    "for_file": "path",
    "for_event": "name",
    "any": "of",
    "all": "of",
    "list": "",
    "note": "token",
    "cancel": "token",
}
_ALIASES = {
    "delay": ("sleep", "timer"),
    "until": ("at",),
    "for_url": ("url", "http", "poll_url"),
    "for_cmd": ("cmd", "shell", "poll_cmd"),
    "for_process": ("process",),
    "for_port": ("port",),
    "for_file": ("file",),
    "for_event": ("event",),
}
_SPELLINGS = {spelling: mode for mode in MAIN_FIELDS for spelling in (mode, *_ALIASES.get(mode, ()))}


def mode_named(name: object) -> str:
    return choose(name, "mode", _SPELLINGS)


def is_mode(name: object, mode: str) -> bool:
    return isinstance(name, str) and fold(name) in map(fold, (mode, *_ALIASES.get(mode, ())))
