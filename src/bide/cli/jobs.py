"""`bide schedule` and `bide jobs`."""

from argparse import ArgumentParser, Namespace
from datetime import datetime

from bide.cli.parked import all_jobs, delivery
from bide.cli.show import client_for, emit, owner_column, relative, seconds_until, table
from bide.core.cleaning import visible
from bide.core.errors import Refusal
from bide.protocol import job_ops
from bide.protocol.job_ops import JobDetails, JobView, TrailView

_ACTIONS = ("list", "show", "logs", "history", "pause", "resume", "cancel", "gc")
_HISTORY = ("result", "outcome", "cancelled", "omitted")
_ACTIONS_HELP = """\
actions:
  list            the jobs that are waiting or paused
  show JOB        everything about one
  logs JOB        its audit trail, and the output of its latest run
  history [JOB]   the jobs that are over; or one job's runs and outcome
  pause JOB, resume JOB, cancel JOB
  gc [AGE]        forget the jobs that have been over for AGE"""


def define_schedule(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("--at", metavar="WHEN", help="once, at this time")
    parser.add_argument("--every", metavar="DURATION", help="again and again, first after one interval")
    parser.add_argument("--cron", metavar="EXPR", help="five fields, or @daily and the like")
    parser.add_argument("--tz", metavar="ZONE", help="for --at and --cron (default: this shell's)")
    parser.add_argument("--run", metavar="CMD", help="a command")
    parser.add_argument("--timeout", metavar="DURATION", help="kill a --run that takes longer")
    parser.add_argument("--agent", metavar="TEXT", help="a task for the agent")
    parser.add_argument("--model", help="for --agent")
    parser.add_argument("--yes", action="store_true", help="for --agent: grant what policy would ask about")


def run_schedule(args: Namespace) -> None:
    view = client_for(args).send(
        job_ops.schedule(
            name=args.name,
            at=args.at,
            every=args.every,
            cron=args.cron,
            tz=args.tz,
            run=args.run,
            timeout=args.timeout,
            agent=args.agent,
            model=args.model,
            yes=args.yes,
        )
    )
    if not args.at and view["nextAt"]:
        first = f"The first run is at {_local(view['nextAt'])}, {relative(view['nextAt'])}."
    elif view["nextAt"] and seconds_until(view["nextAt"]) > 0:
        first = f"It runs {relative(view['nextAt'])}."
    else:
        first = "That time has come, so it runs now."
    text = f"Scheduled {view['name']} ({view['job']}), {view['summary']}. {first}"
    emit(args, view, visible(f"{text}\n{view['advice']}".strip()))


def define_jobs(parser: ArgumentParser) -> None:
    parser.epilog = _ACTIONS_HELP
    parser.add_argument("action", metavar="ACTION", nargs="?", choices=_ACTIONS, default="list")
    parser.add_argument("job", metavar="JOB", nargs="?", help="a name, or the start of a job id or a token")
    parser.add_argument("--all", action="store_true", help="list: the jobs that are over as well")


def run_jobs(args: Namespace) -> None:
    client, action = client_for(args), args.action
    if action == "list" and args.job:
        raise Refusal("list takes no job. For one job, use `bide jobs show JOB`.")
    if action == "gc":
        removed = client.send(job_ops.prune(parks_only=False, age=args.job or "0"))
        emit(args, {"removed": removed}, f"Removed {len(removed)} finished.")
    elif action == "list" or (action == "history" and not args.job):
        jobs = [view for view in all_jobs(client) if args.all or bool(view["endedAt"]) == (action == "history")]
        emit(args, jobs, lambda: _listing(jobs))
    elif not args.job:
        raise Refusal(f"name the job: `bide jobs {action} JOB`.")
    elif action == "cancel":
        ended = client.send(job_ops.cancel(job=args.job))
        state = f"is {ended['status']}" if ended["changed"] else f"had ended already ({_status(ended)})"
        emit(args, ended, f"Job {ended['job']} {state}.")
    elif action in ("pause", "resume"):
        view = client.send(job_ops.pause(job=args.job, paused=action == "pause"))
        going = " The run in progress carries on." if action == "pause" and view.get("running") else ""
        emit(args, view, f"Job {view['job']} is {view['status']}.{going}")
    else:
        _show(args, client.send(job_ops.show(job=args.job, output=action == "logs")))


def _show(args: Namespace, view: JobDetails) -> None:
    if args.action == "history":
        lines = [line for line in view["trail"] if line["event"] in _HISTORY]
        emit(args, lines, _trail(lines))
    elif args.action == "logs":
        output = f"\n\nOutput of the latest run:\n{view['output'].rstrip()}" if view["output"] else ""
        if view.get("elsewhere"):
            output = f"\n\nIts output is on machine {view['machine']}. Run this there."
        if view.get("conversation"):
            output = f"\n\nThe latest run is a conversation: bide agent --continue {view['conversation']}"
        emit(args, view, _trail(view["trail"]) + visible(output))
    else:
        emit(args, view, _details(view))


def _listing(jobs: list[JobView]) -> str:
    rows = [
        (
            view["job"][:8],
            view.get("name") or f"park {view['token'][:8]}",
            _status(view),
            _when(view),
            owner_column(view["owner"]),
            view["summary"],
            view.get("lastResult") or view.get("lastProbe"),
            delivery(view["delivery"]),
        )
        for view in jobs
    ]
    return table(("JOB", "NAME", "STATUS", "WHEN", "OWNER", "WHAT", "LAST", "WAKE"), rows, "No jobs.")


def _when(view: JobView) -> str:
    return "" if view["status"] == "paused" else relative(view["endedAt"] or view.get("nextAt") or view.get("resumeAt"))


def _status(view: JobView) -> str:
    if view["kind"] == "schedule" and view["outcome"] == "elapsed":
        return "completed"
    return "running" if view.get("running") and view["status"] == "waiting" else view["outcome"] or view["status"]


def _trail(lines: list[TrailView]) -> str:
    def line(entry: TrailView) -> str:
        repeats = f" ({entry['count']} times, until {_local(entry['lastAt'])})" if entry["count"] > 1 else ""
        return visible(f"{_local(entry['at'])}  {entry['event']} {entry['detail']}".rstrip() + repeats)

    return "\n".join(map(line, lines)) or "Nothing yet."


def _details(view: JobView) -> str:
    fields = {**view, "delivery": delivery(view["delivery"]) or (view["delivery"] and "delivered"), "trail": None}
    fields |= {
        name: f"{_local(str(at))} ({relative(str(at))})" for name, at in view.items() if name.endswith("At") and at
    }
    fields["notes"] = "; ".join(view.get("notes", ()))
    return visible("\n".join(f"{name + ':':<15}{value}" for name, value in fields.items() if value))


def _local(instant: str) -> str:
    return f"{datetime.fromisoformat(instant).astimezone():%Y-%m-%d %H:%M:%S}"
