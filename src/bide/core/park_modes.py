"""The modes of `park`, and the names that they go by."""

from bide.core.errors import choose, fold

# Each condition: its class in `schedule/conditions/`, the field that takes no flag on the command line, aliases.
CONDITIONS = {
    "delay": ("timer:DelayKind", "duration", "sleep timer"),
    "until": ("timer:UntilKind", "when", "at"),
    "for_url": ("url:UrlKind", "url", "url http poll_url"),
    "for_cmd": ("command:CommandKind", "command", "cmd shell poll_cmd"),
    "for_process": ("process:ProcessKind", "sessionId", "process"),
    "for_port": ("port:PortKind", "port", "port"),
    "for_file": ("file:FileKind", "path", "file"),
    "for_event": ("event:EventKind", "name", "event"),
    "for_ci": ("ci:CiKind", "ref", "ci"),
    "every": ("every:EveryKind", "interval", "cron"),
}
_OTHER_MODES = {"any": "of", "all": "of", "list": "", "note": "token", "cancel": "token"}

MAIN_FIELDS = {mode: main for mode, (_, main, _) in CONDITIONS.items()} | _OTHER_MODES
_ALIASES = {mode: aliases.split() for mode, (_, _, aliases) in CONDITIONS.items()} | {"list": ["parked", "status"]}
_SPELLINGS = {spelling: mode for mode in MAIN_FIELDS for spelling in (mode, *_ALIASES.get(mode, ()))}


def mode_named(name: object) -> str:
    return choose(name, "mode", _SPELLINGS)


def is_mode(name: object, mode: str) -> bool:
    return isinstance(name, str) and fold(name) in map(fold, (mode, *_ALIASES.get(mode, ())))
