"""Shows a person what they are asked to approve: all of it, with nothing hidden by control characters."""

from urllib.parse import urlsplit

from bide.core.cleaning import visible
from bide.protocol.views import SubjectView


def subject_of(view: SubjectView) -> str:
    """The command, URL, path or typed line, or the rules."""
    if "grant" in view:
        return view["grant"]["text"]
    return view.get("command") or view.get("url") or view.get("path") or view.get("wakes") or view.get("input", "")


def approval_text(view: SubjectView) -> str:
    """To follow "asks to"."""
    head, lines = approval_parts(view)
    # Every line is marked, so that a command's text cannot pass for bide's own.
    return head + "".join(f"\n  │ {line}" for line in lines)


def approval_parts(view: SubjectView) -> tuple[str, list[str]]:
    """A heading and the lines beneath it, both safe to print. A write's lines are a unified diff."""
    purpose = view["purpose"]
    if view.get("repeats") and "again" not in purpose and "schedule" not in purpose:
        purpose += ", again and again"
    if "url" in view:
        head, lines = purpose, [f"{view['method']} {view['url']}"]
        lines += [f"{name}: {value}" for name, value in view.get("headers", {}).items()]
        lines += [f"sending the value of ${name} to {_host_of(view['url'])}" for name in view["variables"]]
        lines += [f"with the body {view['body']}"] if view["body"] else []
        lines += ["without checking the server's certificate"] if view.get("insecure") else []
    elif "wakes" in view:
        head, lines = f"{purpose}, each time at the cost of a model call", [view["wakes"]]
    elif "grant" in view:
        head, lines = f"{purpose}{_where(view)}, with no further question, to", view["grant"]["covers"]
    elif "path" in view:
        head, lines = f"{purpose} {view['path']}", view["diff"].removesuffix("\n").split("\n") if view["diff"] else []
    elif "input" in view:
        head, lines = f"{purpose} session {view['sessionId']}{_where(view)}", [view["input"].removesuffix("\n")]
        lines += [f"(the terminal now shows: {view['screen']})"] if view["screen"] else []
    else:
        head = f"{purpose}{_where(view)}, in {view['cwd']}"
        lines = [*(f"export {name}={value!r}" for name, value in view["env"].items()), view["command"]]
    head = visible(head).replace("\n", "\\n")
    return (f"{head}:", visible("\n".join(lines)).split("\n")) if lines else (head, [])


def _where(view: SubjectView) -> str:
    kind, _, machine = view.get("host", "gateway").partition(":")
    place = "" if kind == "gateway" else f" on the {kind} {machine}" if machine else f" in the {kind}"
    return f"{place} OUTSIDE the sandbox" if view.get("elevated") else place


def _host_of(url: str) -> str:
    try:
        return urlsplit(url).netloc.rpartition("@")[2]
    except ValueError:
        return url
