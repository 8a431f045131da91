"""Shows a person what they are asked to approve: all of it, with nothing hidden by control characters."""

from typing import Any

from bide.core.cleaning import visible


def approval_text(view: dict[str, Any]) -> str:
    """To follow "asks to"."""
    if "url" in view:
        head, lines = f"{view['purpose']}:", [f"{view['method']} {view['url']}"]
        lines += [f"sending the value of ${name}" for name in view["variables"]]
        lines += [f"with the body {view['body']}"] if view["body"] else []
    else:
        head = f"{view['purpose']}, in {view['cwd']}:"
        lines = [*(f"export {name}={value!r}" for name, value in view["env"].items()), view["command"]]
    # Every line is marked, so that a command's text cannot pass for bide's own.
    body = "".join(f"\n  │ {line}" for line in visible("\n".join(lines)).split("\n"))
    return visible(head).replace("\n", "\\n") + body
