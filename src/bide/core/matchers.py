"""Matchers: the conditions in `success_when` and `fail_when`."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from dataclasses import field as attribute
from functools import lru_cache
from typing import Any, AnyStr, Literal, NamedTuple

from bide.core.errors import Refusal, shown, suggestion

Subject = Literal["url", "cmd", "process"]
Kind = Literal["status", "exit", "contains", "matches", "json"]

MAX_BYTES = 4096

_KEYWORD = r"(?ai)\s*(?:(status|exit)\s*(?:=(?!=)|(?=(?:!=|[<>]=?)\s*[0-9]))|body\s*(contains|matches)\s*:|(json)\s*:)"
_BOUNDS = {"status": (100, 599), "exit": (0, 255)}

# What people write in place of each keyword, reduced to its letters.
_NUMERIC_SLIPS = {
    "status=": "status statuscode httpstatus httpcode",
    "exit=": "exit exitcode exitstatus returncode",
}
_TEXT_SLIPS = {
    "body contains:": "bodycontains bodyincludes contain contains outputcontains stdoutcontains body",
    "body matches:": "bodymatches bodyregex matches outputmatches stdoutmatches regex",
    "json:": "json jsonpath jmespath bodyjson jq",
}


@dataclass(frozen=True, slots=True)
class Observation:
    """What one probe saw."""

    body: str
    status: int | None = None
    exit: int | None = None
    cut: bool = False  # there was more than `body`
    searched: bool = False  # the text matchers have been tried already, on the part that they may see


class Location(NamedTuple):
    """Of a match in a text. Lines count from 0."""

    first_line: int
    last_line: int
    column: int


@dataclass(frozen=True, slots=True)
class Term:
    """One condition. `text` is its canonical spelling, which parses back to the same term."""

    text: str
    kind: Kind
    holds: Callable[[Observation], bool] = attribute(compare=False, repr=False)
    locate: Callable[[str], Location | None] = attribute(compare=False, repr=False, default=lambda _: None)
    values: Callable[[str], list[Any]] = attribute(compare=False, repr=False, default=lambda _: [])  # that decide it
    literal: str = ""  # the text that it looks for, if that is all that it does

    @property
    def reads_text(self) -> bool:
        return self.kind in ("contains", "matches")


@dataclass(frozen=True, slots=True)
class Matcher:
    """Terms that must all hold. With none, it asks for plain success: 2xx, or exit 0."""

    subject: Subject
    terms: tuple[Term, ...]
    notes: list[str] = attribute(compare=False)

    def holds(self, obs: Observation) -> bool:
        if self.terms:
            return all(term.holds(obs) for term in self.terms)
        return obs.status in range(200, 300) if self.subject == "url" else obs.exit == 0


def parse(spec: str | list[str] | None, subject: Subject, field: str) -> Matcher:
    """Read a matcher or a list of them, refusing any that is misspelt or could never apply."""
    items = [] if spec is None else spec if isinstance(spec, list) else [spec]
    for item in items:
        if not isinstance(item, str):
            raise Refusal(f'{field} holds {shown(item)}, which is not text. Write it like "status=200".')
    _check_size(items, field)
    if isinstance(spec, str):
        items = _unpacked(spec)
    parsed = [_term(item, subject, field) for item in items if item.strip()]
    terms = tuple(term for term, _ in parsed)
    _check_size([term.text for term in terms], field)  # so that the stored spelling still parses
    return Matcher(subject, terms, [note for _, note in parsed if note])


def _check_size(items: list[str], field: str) -> None:
    try:
        size = sum(len(item.encode()) for item in items)
    except UnicodeEncodeError as error:
        raise Refusal(f"{field} {shown(error.object)} is not valid Unicode. Send it as UTF-8.") from None
    if size > MAX_BYTES:
        raise Refusal(f"{field} is {size} bytes, over the 4 KiB limit for a matcher. Match on a part of it.")


def _unpacked(spec: str) -> list[str]:
    """Models send a list as a JSON string. One with no keyword in it is text to look for."""
    if spec.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            items: list[Any] = json.loads(spec)
            if all(isinstance(item, str) for item in items) and any(re.match(_KEYWORD, i) for i in items):
                "".join(items).encode()  # a JSON escape can spell a lone surrogate
                return items
    return [spec]


@lru_cache(maxsize=256)
def _term(text: str, subject: Subject, field: str) -> tuple[Term, str]:
    """A term and a remark for the caller, which may be empty."""
    given = f"{field} {shown(text)}"
    found = re.match(_KEYWORD, text)
    if not found:
        text = text.strip()
        term = _contains(text)
        if re.match(r"(?ai)(?:(?:not |! ?)body[ _]|body[ _](?:!|(?:does )?not[ _]?))(?:contain|match)", text):
            raise Refusal(
                f"{given} is not a matcher: there is no negation. Match the text that should appear, "
                'or test for absence in a command, like "! grep -q TEXT".'
            )
        if meant := _near_miss(text):
            raise Refusal(f"{given} is not a matcher. Write {shown(meant)}, or {shown(term.text)} to find that text.")
        return term, f"{given} is bare text, which means {shown(term.text)}."
    keyword, rest = (found[1] or found[2] or found[3]).lower(), text[found.end() :]
    if keyword in _BOUNDS:
        return _code("status" if keyword == "status" else "exit", rest, subject, given), ""
    # One space after the colon is punctuation. Any further ones are part of the text.
    rest = rest.strip() if keyword == "json" else rest.removeprefix(" ")
    if not rest:
        raise Refusal(f"{given} has nothing after the colon. Add what to look for.")
    if keyword == "json":
        return _json(rest, given)
    return _contains(rest) if keyword == "contains" else _matches(rest, given), ""


def _near_miss(text: str) -> str | None:
    """The right spelling, if bare text looks like a failed attempt at a matcher."""
    numeric = r"(?ai)([a-z][a-z _-]{0,20}?)(?:\s*(==+|[!<>]=?|[=:])\s*|\s+)([0-9][0-9x., -]*)"
    if (found := re.fullmatch(numeric, text)) and (keyword := _resembled(found, _NUMERIC_SLIPS)):
        if found[2] and found[2][0] in "!<>":
            return keyword.removesuffix("=") + (found[2] if found[2] != "!" else "!=") + found[3].replace("-", "..")
        return keyword + found[3].replace("-", "..")
    if found := re.match(r"(?ai)(status|exit)\s*(?:==|!=)", text):
        return "status=200" if found[1].lower() == "status" else "exit=0"
    for textual in (r"([a-z][a-z ._-]{0,20})[:=~]+", r"(body[ _-]+(?:contain|match)[a-z]*)\b"):
        if (found := re.match(f"(?ai){textual}", text)) and (keyword := _resembled(found, _TEXT_SLIPS)):
            return keyword + (text[found.end() :].strip() or "…")
    return None


def _resembled(found: re.Match[str], slips: dict[str, str]) -> str | None:
    """The keyword that the leading words were meant to be."""
    from difflib import get_close_matches

    letters = re.sub("[^a-z]", "", found[1].lower())
    meant = {slip: keyword for keyword, names in slips.items() for slip in names.split()}
    close = [slip for slip in meant if sorted(slip) == sorted(letters)]
    # Output is full of labels that are nearly keywords ("Containers: 3"). In those, only a swap counts.
    if not close and not re.match(r"(?ai)(?!body)[a-z]+:? +[^=]", found.string):
        close = get_close_matches(letters, meant, n=1, cutoff=0.82)
    return meant[close[0]] if close else None


def _code(kind: Literal["status", "exit"], value: str, subject: Subject, given: str) -> Term:
    if kind == "status" and subject != "url":
        raise Refusal(
            f'{given} cannot apply: a command has no HTTP status. Use "exit=0", or "body contains:TEXT" for its output.'
        )
    if kind == "exit" and subject == "url":
        raise Refusal(f'{given} cannot apply: a URL has no exit code. Use "status=200" or "status=2xx".')
    least, most = _BOUNDS[kind]
    sign, value = re.findall(r"(?s)^(!=|[<>]=?|)(.*)", value)[0]
    value = value.strip().lower()
    low = high = -1
    if kind == "status" and re.fullmatch("[0-9]xx", value):
        low = int(value[0]) * 100
        high = low + 99
    elif found := re.fullmatch(r"([0-9]{1,3})(?:\s*\.\.\s*([0-9]{1,3}))?", value):
        low, high = int(found[1]), int(found[2] or found[1])
        value = str(low) if low == high else f"{low}..{high}"
    if not least <= low <= high <= most:
        forms = '"status=200", "status=200..299" or "status=2xx"' if least else '"exit=0" or "exit=1..255"'
        raise Refusal(
            f"{given} needs one code or a rising range, from {least} to {most}. Write {forms}. "
            'For several conditions give a list, and for text use "body contains:TEXT".'
        )
    below, within, above = set(range(least, low)), set(range(low, high + 1)), set(range(high + 1, most + 1))
    by_sign = {"": within, "!=": below | above, "<": below, "<=": below | within, ">": above, ">=": within | above}
    if not (codes := by_sign[sign]):
        raise Refusal(f"{given} could never hold, since {kind} is from {least} to {most}. Give another number.")

    def holds(obs: Observation) -> bool:
        code = getattr(obs, kind)
        return code in codes or (code is not None and code > most and sign in ("!=", ">", ">="))  # as on Windows

    return Term(f"{kind}{sign or '='}{value}", kind, holds)


def _spelt(keyword: str, text: str) -> str:
    return f"body {keyword}:{' ' if text.startswith(' ') else ''}{text}"


def _location(body: AnyStr, newline: AnyStr, start: int, end: int) -> Location:
    first = body.count(newline, 0, start)
    last = first + body.count(newline, start, max(end - 1, start))
    return Location(first, last, start - body.rfind(newline, 0, start) - 1)


def _contains(text: str) -> Term:
    def locate(body: str) -> Location | None:
        at = body.find(text)
        return _location(body, "\n", at, at + len(text)) if at >= 0 else None

    return Term(_spelt("contains", text), "contains", lambda obs: text in obs.body, locate, literal=text)


def _matches(pattern: str, given: str) -> Term:
    import re2

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    try:
        re2.compile(pattern.encode(), options)  # first as written, so that an error quotes the caller's text
        regex = re2.compile(b"(?m)" + pattern.encode(), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        raise Refusal(
            f"{given} is a bad regex: {shown(cause)}. Use RE2 syntax, which has no lookaround or "
            'backreferences, or "body contains:" for plain text.'
        ) from None
    wants_returns = "\\r" in pattern or "\r" in pattern

    def found_in(body: bytes) -> Location | None:
        found = regex.search(body)
        # RE2 sees one more, empty, line after a final newline, where "^$" would match any output.
        if found is None or (found.start() == len(body) and body.endswith(b"\n")):
            return None
        location = _location(body, b"\n", *found.span())
        before = body[found.start() - location.column : found.start()]
        return location if before.isascii() else location._replace(column=len(before.decode(errors="ignore")))

    def locate(text: str) -> Location | None:
        body = text.encode(errors="replace")
        return found_in(body.replace(b"\r\n", b"\n")) or (found_in(body) if wants_returns else None)

    return Term(_spelt("matches", pattern), "matches", lambda obs: locate(obs.body) is not None, locate)


@lru_cache(maxsize=256)
def json_query(source: str, field: str) -> Callable[[Any], Any]:
    """A JMESPath that selects a value, checked as a matcher's is."""
    import jmespath

    _json(source, f"{field} {shown(source)}")
    return jmespath.compile(source).search


def _json(source: str, given: str) -> tuple[Term, str]:
    import jmespath

    try:
        query = jmespath.compile(source)
        nodes = list(_nodes(query.parsed))
    except Exception as error:  # besides its own errors, the parser leaks ValueError and RecursionError
        cause = str(error).partition("\n")[0].removesuffix(", for expression:").rstrip(":")
        raise Refusal(
            f"{given} is not valid JMESPath: {shown(cause, 160)}. "
            "Write it like json:run.state == 'done' or json:count > `3`."
        ) from None
    note = ""
    for node in nodes:
        if node["type"] == "function_expression":
            _check_call(node["value"], len(node["children"]), given)
        elif node["type"] == "comparator" and node["children"][1]["type"] == "field":
            # A missing field equals null, so this slip would hold just while the real value is unset.
            name = node["children"][1]["value"]
            keyword = name in ("true", "false", "null")
            literal = shown(f"`{name}`" if keyword else f"'{name}'")[1:-1]
            note = f"{given} compares with a field named {shown(name)}. For the value itself write {literal}."
            if keyword or f'"{name}"' in source:
                raise Refusal(f"{note} For the field write @.{shown(name)}.")

    def test(obs: Observation) -> bool:
        try:
            value = query.search(json.loads(obs.body.removeprefix("\ufeff")))
        except Exception:  # an error page, or data of a shape that the query does not fit: not yet
            return False
        return not (value is None or value is False or value in ("", [], {}))  # 0 is true in JMESPath

    def values(body: str) -> list[Any]:
        """Of a comparison, "true" would say nothing, so this gives what was compared."""
        from jmespath.visitor import TreeInterpreter

        document = json.loads(body.removeprefix("\ufeff"))
        found = []
        for node in _operands(query.parsed):
            with suppress(Exception):  # a branch that the query never took
                found.append(TreeInterpreter().visit(node, document))
        return found

    return Term(f"json:{source}", "json", test, values=values), note


def _operands(node: Any) -> Iterator[Any]:
    test = node["type"] == "function_expression" and node["value"] in ("contains", "starts_with", "ends_with")
    counts = node["type"] == "function_expression" and node["value"] == "length"
    if test or counts or node["type"] in ("comparator", "and_expression", "or_expression", "not_expression"):
        for child in node["children"]:
            yield from _operands(child)
    elif node["type"] != "literal":
        yield node


def _nodes(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):  # a slice's children are plain numbers
        yield node
        for child in node["children"]:
            yield from _nodes(child)


def _check_call(name: object, count: int, given: str) -> None:
    """jmespath checks a call only when it runs, where a mistake would look like a condition not yet met."""
    from jmespath.functions import Functions

    table: dict[str, Any] = Functions.FUNCTION_TABLE
    if not isinstance(name, str) or name not in table:
        raise Refusal(
            f"{given} calls {shown(name)}, which is not a JMESPath function. {suggestion(str(name), list(table))}"
        )
    wanted = table[name]["signature"]
    variadic = wanted[-1].get("variadic")
    if count < len(wanted) or (count > len(wanted) and not variadic):
        raise Refusal(
            f"{given} calls {name}() with the wrong number of arguments. "
            f"Give it {len(wanted)}{' or more' if variadic else ''}, not {count}."
        )


def status_terms(texts: list[str]) -> list[Term]:
    """The terms that name an HTTP status, among canonical spellings. A comparison names none."""
    return [_term(text, "url", "")[0] for text in texts if text.startswith("status=")]
