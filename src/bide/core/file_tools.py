"""The arguments of the agent's file tools. The daemon parses them, and the agent's runner acts on them."""

from typing import Annotated, Literal

from msgspec import Struct

from bide.core.arguments import about

_File = Annotated[str, about("The file.", "file", "file_path", "filename")]
_Folder = Annotated[str, about("Where to look; default the working directory.", "dir", "directory", "file")]
_OLD = ("search", "old_string", "old_text")
_Encoding = Annotated[Literal["text", "base64"], about()]  # ChatCLI teaches models to send several lines as base64


class Read(Struct, frozen=True, kw_only=True):
    """Read a text file, or look at an image. The line numbers and the tab after them are not part of the file."""

    path: _File
    start: Annotated[int, about("The first line, from 1.", "offset", "start_line")] = 1
    end: Annotated[int | None, about("The last line.", "end_line")] = None
    limit: Annotated[int | None, about("", "head")] = None


class Write(Struct, frozen=True, kw_only=True):
    """Create a file, and its folders, or replace all of its text. To change part of a file, use patch."""

    path: _File
    content: Annotated[str, about("The whole text.", "contents", "text")]
    encoding: _Encoding = "text"


class Patch(Struct, frozen=True, kw_only=True):
    """Replace one piece of a file's text, or apply a diff. The file keeps its encoding and line ends."""

    path: _File = ""
    old: Annotated[str | None, about("The exact text to replace. It must occur once.", *_OLD)] = None
    new: Annotated[str | None, about("What goes in its place.", "replace", "new_string", "new_text")] = None
    diff: Annotated[str, about("A unified diff, in place of old and new. It may name several files.", "patch")] = ""
    diff_encoding: _Encoding = "text"
    all: Annotated[bool, about("Replace every occurrence.", "replace_all")] = False
    encoding: _Encoding = "text"


class Search(Struct, frozen=True, kw_only=True):
    """Find the lines that match, in a file or beneath a folder. Binary and git-ignored files are skipped."""

    pattern: Annotated[str | None, about("A regular expression (RE2).", "regex", "query")] = None
    term: Annotated[str | None, about("Plain text, in place of pattern.", "text")] = None
    path: _Folder = "."
    glob: Annotated[str | None, about("Only files that match this, such as *.py.", "include")] = None
    ignore_case: Annotated[bool, about("Ignore letter case.")] = False
    context: Annotated[int, about("Lines to show on each side of a match.", "context_lines", "C")] = 0
    limit: Annotated[int, about("", "max_results")] = 200


class Tree(Struct, frozen=True, kw_only=True):
    """List the files and folders beneath a folder, apart from git-ignored ones."""

    path: _Folder = "."
    depth: Annotated[int, about("How many levels; default 3.", "max_depth")] = 3
    limit: Annotated[int, about("", "max_entries")] = 1000


FileArgs = Read | Write | Patch | Search | Tree
FILE_TOOLS: dict[str, type[FileArgs]] = {"read": Read, "write": Write, "patch": Patch, "search": Search, "tree": Tree}
