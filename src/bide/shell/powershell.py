"""Reads PowerShell. It understands plain commands in a row or a pipeline, and only guesses at the rest."""

import re
from dataclasses import dataclass, field

# PowerShell takes typographic quotes and dashes for the plain ones.
_PLAIN_FORMS = str.maketrans("\u2018\u2019\u201a\u201b\u201c\u201d\u201e\u2013\u2014\u2015", "''''\"\"\"---")
_TOKEN = re.compile(
    r"""(?P<space>[ \t]+)
    |(?P<quiet>(?:2>&1|[2*]?>[ ]?\$null)(?=[\s;|&]|\Z))
    |(?P<end>&&|\|\|?|[;\r\n])
    |(?P<word>(?:'(?:[^']|'')*+'|"(?:[^"`]|`.|"")*+"|`.|[^\s;|&<>(){}'"`])++)
    |(?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_UNDERSTOOD = re.compile(r"""[\w./\\:=+*?~%^!-][\w./\\:=+*?~%^!@#-]*|'(?:[^']|'')*'|"[^"`$]*\"""")
_PIECE = re.compile(r"""'((?:[^']|'')*+)'|"((?:[^"`]|`.|"")*+)"|(`.|.)""", re.DOTALL)
_NAME = re.compile(r"[^\W\d]|\.{1,2}[/\\]|[/\\]|7z\Z")
_KEYWORDS = re.compile(
    r"begin|break|catch|class|clean|configuration|continue|data|do|dynamicparam|else|elseif|end|enum|filter|finally|"
    r"for|foreach|function|if|in|param|process|return|switch|throw|trap|try|until|using|while|workflow",
    re.IGNORECASE,
)
_EXTENSION = re.compile(r"\.(?:exe|com|cmd|bat|ps1)\Z")
_ALIASES = {
    "add-content": "ac",
    "clear-content": "clc",
    "copy-item": "copy cp cpi",
    "format-list": "fl",
    "format-table": "ft",
    "get-childitem": "dir gci ls",
    "get-command": "gcm",
    "get-content": "cat gc type",
    "get-item": "gi",
    "get-location": "gl pwd",
    "get-process": "gps ps",
    "invoke-command": "icm",
    "invoke-expression": "iex",
    "invoke-item": "ii",
    "invoke-restmethod": "irm",
    "invoke-webrequest": "iwr",
    "measure-object": "measure",
    "move-item": "mi move mv",
    "new-item": "ni",
    "remove-item": "del erase rd ri rm rmdir",
    "rename-item": "ren rni",
    "resolve-path": "rvpa",
    "select-object": "select",
    "select-string": "sls",
    "set-location": "cd chdir sl",
    "sort-object": "sort",
    "start-job": "sajb",
    "start-process": "saps start",
    "start-sleep": "sleep",
    "stop-process": "kill spps",
    "tee-object": "tee",
    "write-output": "echo write",
}
_MEANT = {alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()}


@dataclass
class Script:
    commands: list[tuple[str, ...]] = field(default_factory=list)  # with quotes removed, and / for \
    doubt: str | None = None  # the first thing that was not understood, as a sentence
    computed: bool = False  # a variable or an expression names some program

    def unsure(self, why: str) -> None:
        self.doubt = self.doubt or why


def read(text: str, depth: int = 0) -> Script:
    script, words, called = Script(), list[str](), False
    plain = text.translate(_PLAIN_FORMS)
    if plain != text:
        script.unsure("The command has typographic quotes or dashes, which PowerShell reads as plain ones.")
    for token in _TOKEN.finditer(plain + "\n"):
        kind, written = token.lastgroup, token[0]
        if kind == "word" and (words or called or not (written == "." or _begins_no_command(written))):
            if not _UNDERSTOOD.fullmatch(written) or written == "--%" or re.match(r"-[^-].*[.:]", written):
                script.unsure("The command has a variable, an escape or an argument that PowerShell may take apart.")
            if '"' in written and "$(" in written and depth < 8:
                script.commands += read(written[written.index("$(") :].rstrip('"'), depth + 1).commands
            script.computed |= not words and "$" in written
            words += _unquoted(written).split(",") if words and written[0] not in "'\"" else [_unquoted(written)]
        elif kind not in ("space", "quiet"):
            call = not words and not called and written in ("&", ".")
            if kind != "end" and not (call and written == "&"):
                script.unsure("The command is more than programs with plain arguments.")
            if kind == "word" and (assigned := re.fullmatch(r"[$\[][^=]*=(.+)", written, re.DOTALL)):
                words = [_unquoted(assigned[1])]
                continue
            script.computed |= called and not words
            script.commands += [tuple(words)] if words else []
            words, called = [], call
    return script


def command_name(word: str) -> str:
    """As PowerShell finds it: in any letter case, and by its aliases. Its folder is kept."""
    name = word.lower()
    return _MEANT.get(name) or name.removesuffix(".exe")


def bare_name(word: str) -> str:
    """Without its folder, module or extension. Windows ignores a dot or a space at the end."""
    return _EXTENSION.sub("", word.rpartition("/")[2].lower().rstrip(". "))


def is_cmdlet(name: str) -> bool:
    return name in _ALIASES or bool(re.fullmatch(r"(?:get|set|new|remove|test|out|write|convert\w+)-[a-z]+", name))


def _begins_no_command(word: str) -> bool:
    return bool(_KEYWORDS.fullmatch(word)) or not (_NAME.match(word) or word[0] == "`")


def _unquoted(word: str) -> str:
    text = ""
    for single, double, bare in _PIECE.findall(word):
        text += single.replace("''", "'") + re.sub(r"`\r?\n|`", "", (double + bare).replace('""', '"'))
    return text.replace("\\", "/")
