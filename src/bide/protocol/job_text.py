"""A park or a schedule in a few words, the same in every view that a person has of it."""

from bide.protocol.job_ops import JobView


def state_of(view: JobView) -> str:
    if view["kind"] == "park":
        return view["outcome"] or ("stuck" if view["needsYou"] and view["status"] == "waiting" else view["status"])
    if view["status"] != "waiting":
        return "completed" if view["outcome"] == "elapsed" else view["outcome"] or view["status"]
    if view.get("needsYou"):
        return "stuck"
    if view["running"]:
        return "running"
    return "waiting" if view["lastOutcome"] in (None, "completed") else "failing"


def title_of(view: JobView) -> str:
    return view.get("note") or summary_of(view)


def summary_of(view: JobView) -> str:
    return f"until the time {view['resumeAt']}" if view.get("mode") == "until" else view["summary"]


def first_line(text: str | None) -> str:
    return (text or "").strip().partition("\n")[0]


def member_lines(view: JobView) -> list[str]:
    """Each condition with its state, for a park that has several."""
    members = view.get("conditions", [])
    lines = []
    for member in members if len(members) > 1 else ():
        seen = first_line(member["lastProbe"])
        lines.append(f"{member['state']}: {member['summary']}" + (f" ({seen})" if seen else ""))
    return lines


def command_lines(view: JobView) -> list[str]:
    """What it runs, or would have."""
    commands = {"then": view.get("then"), "else": view.get("otherwise")}
    commands |= {"runs": view.get("run"), "asks the agent": view.get("agent")}
    return [f"{when}: {' '.join(command.split())}" for when, command in commands.items() if command]
