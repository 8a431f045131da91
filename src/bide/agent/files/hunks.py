"""Reads a unified diff as models write it, and applies it. A hunk's counts are often wrong, and unused."""

import re
from dataclasses import dataclass, field

from bide.core.errors import Refusal, shown

_HEADER = re.compile(r"@@ *(?:-(\d{1,12}))?")
_BETWEEN_FILES = ("diff ", "index ", "Index: ", "====", "new file mode ", "deleted file mode ", "```")
_BEYOND_TEXT = ("rename from ", "copy from ", "old mode ", "Binary files ", "GIT binary patch")
_NO_FILE = "/dev/null"
_WITH_A_COMMAND = "patch only changes text, so nothing was changed. Use a command for that."


@dataclass
class Hunk:
    start: int | None  # its first line in the old file, from 1
    lines: list[tuple[str, str]] = field(default_factory=list)  # each is " ", "-" or "+", and the text
    unended: set[str] = field(default_factory=set)  # the kinds of line that were marked "No newline at end of file"

    @property
    def old(self) -> list[str]:
        return [text for kind, text in self.lines if kind != "+"]


@dataclass
class FileDiff:
    name: str  # empty if the diff has no headers
    creates: bool = False
    hunks: list[Hunk] = field(default_factory=list)


def parse(text: str) -> list[FileDiff]:
    files: dict[str, FileDiff] = {}
    file, hunk, blanks = FileDiff(""), None, 0
    lines = text.replace("\r\n", "\n").split("\n")
    numbered = enumerate(lines)
    for number, line in numbered:
        following = [*lines[number + 1 : number + 3], "", ""]
        if line.startswith("--- ") and following[0].startswith("+++ ") and following[1].startswith("@@"):
            named = _file(line[4:], next(numbered)[1][4:])
            file, hunk = files.get(named.name, named), None
        elif header := _HEADER.match(line):
            hunk, blanks = Hunk(int(header[1]) if header[1] else None), 0
            files.setdefault(file.name, file).hunks.append(hunk)
        elif line.startswith(_BEYOND_TEXT):
            raise Refusal(f"the diff has {shown(line)}, and {_WITH_A_COMMAND}")
        elif not hunk or line.startswith(_BETWEEN_FILES):
            hunk = None
        elif not line:
            blanks += 1  # an unchanged line that has lost its space, unless the hunk ends here
        elif line[0] == "\\" and hunk.lines:
            hunk.unended.add(hunk.lines[-1][0])
        elif line[0] in " -+":
            hunk.lines += [*[(" ", "")] * blanks, (line[0], line[1:])]
            blanks = 0
        else:
            raise Refusal(f"line {number + 1} of the diff, {shown(line)}, must start with a space, - or +.")
    if not files:
        raise Refusal("diff holds no hunk. Start each with a line like @@ -10,3 +10,4 @@, or give old and new instead.")
    return list(files.values())


def _file(old: str, new: str) -> FileDiff:
    old, new = _name(old), _name(new)
    if new == _NO_FILE:
        raise Refusal(f"the diff deletes {shown(old.removeprefix('a/'))}, and {_WITH_A_COMMAND}")
    # A folder may really be called b, which then shows in both names.
    return FileDiff(new if old == new else new.removeprefix("b/"), creates=old == _NO_FILE)


def _name(header: str) -> str:
    name = header.partition("\t")[0].strip()
    if quoted := re.fullmatch(r'"(.*)"', name):  # git writes an unusual name as C would
        try:
            return quoted[1].encode().decode("unicode_escape").encode("latin_1").decode()
        except UnicodeError:
            return quoted[1]
    return name


def apply(text: str, hunks: list[Hunk], line_end: str) -> str:
    """A line that stays keeps its own end, and one that is added gets `line_end`."""
    pattern = r"([^\r]*)(\r|\Z)" if line_end == "\r" else r"([^\n]*?)(\r?\n|\Z)"
    lines: list[tuple[str, str]] = [pair for pair in re.findall(pattern, text) if any(pair)]
    bare = [line for line, _ in lines]
    ended = not lines or bool(lines[-1][1])
    result: list[tuple[str, str]] = []
    done = 0
    for at, number, hunk in sorted((_place(hunk, n, bare), n, hunk) for n, hunk in enumerate(hunks, 1)):
        if at < done:
            raise Refusal(f"hunk {number} overlaps another, so nothing was changed. Make them one hunk.")
        result += lines[done:at]
        for kind, line in hunk.lines:
            if kind == "+":
                result.append((line, line_end))
                continue
            if kind == " ":
                result.append(lines[at])
            at += 1
        done = at
        if done == len(lines) and hunk.unended:
            ended = hunk.unended == {"-"}
    result += lines[done:]
    whole = "".join(line + (end or line_end) for line, end in result)
    return whole if ended or not result else whole.removesuffix(result[-1][1] or line_end)


def _place(hunk: Hunk, number: int, lines: list[str]) -> int:
    """Where its header says, or else the one place where its lines are."""
    old, start = hunk.old, hunk.start
    if not old:
        if (start is None and lines) or (start or 0) > len(lines):
            raise Refusal(f"hunk {number} does not say where its lines go. Give it some unchanged lines.")
        return start or 0
    places = [at for at, line in enumerate(lines) if line == old[0] and lines[at : at + len(old)] == old]
    if start and start - 1 in places:
        return start - 1
    if not places:
        known = set(lines)
        missing = next((f"It has no line {shown(line)}. " for line in old if line not in known), "")
        raise Refusal(f"hunk {number} does not match the file, so nothing was changed. {missing}Read it again.")
    if len(places) > 1:
        found = ", ".join(str(at + 1) for at in places[:20])
        raise Refusal(f"hunk {number} fits at lines {found}, so nothing was changed. Give it the right line number.")
    return places[0]
