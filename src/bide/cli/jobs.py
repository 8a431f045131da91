"""`bide schedule` and `bide jobs`."""

from argparse import ArgumentParser, Namespace
from datetime import datetime

from bide.cli import items
from bide.cli.job_lines import latest_run, notes_of, trail_line
from bide.cli.notify import warn_if_unreachable
from bide.cli.parked import all_jobs, delivery, due, lines_beneath, most_pressing_first
from bide.cli.show import add_quiet, client_for, emit, owner_column, relative, screen_width, seconds_until, table
from bide.cli.wording import labelled, not_said_before, with_local_times
from bide.core.cleaning import visible
from bide.core.errors import Refusal
from bide.core.times import local_time
from bide.protocol import job_ops, job_text
from bide.protocol.job_ops import JobDetails, JobView, TrailView
from bide.protocol.status_ops import short

_ACTIONS = ("list", "show", "logs", "history", "pause", "resume", "cancel", "gc", "run", "edit")
_PLAN = ("at", "every", "cron", "tz", "run", "timeout", "agent", "model")
_HISTORY = ("result", "outcome", "cancelled", "omitted")
_ACTIONS_HELP = """\
actions:
  list            the jobs that are waiting or paused
  show JOB        everything about one
  logs JOB        its audit trail, and the output of its latest run
  history [JOB]   the jobs that are over; or one job's runs and outcome
  run JOB         run a schedule now
  edit JOB …      change what is given of a schedule, with the flags of `bide schedule`
  pause JOB, resume JOB, cancel JOB
  gc [AGE]        forget the jobs that have been over for AGE"""


def define_schedule(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    _define_plan(parser)
    add_quiet(parser)
    parser.add_argument("--yes", action="store_true", help="for --agent: grant what policy would ask about")
    parser.add_argument("--notify", action="store_true", help="tell me when each run ends: see `bide notify`")


def _define_plan(parser: ArgumentParser) -> None:
    parser.add_argument("--at", metavar="WHEN", help="once, at this time")
    parser.add_argument("--every", metavar="DURATION", help="again and again, first after one interval")
    parser.add_argument("--cron", metavar="EXPR", help="five fields, or @daily and the like")
    parser.add_argument("--tz", metavar="ZONE", help="for --at and --cron (default: this shell's)")
    parser.add_argument("--run", metavar="CMD", help="a command")
    parser.add_argument("--timeout", metavar="DURATION", help="kill a --run that takes longer")
    parser.add_argument("--agent", metavar="TEXT", help="a task for the agent")
    parser.add_argument("--model", help="for --agent")


def run_schedule(args: Namespace) -> None:
    if args.notify:
        warn_if_unreachable(client_for(args))
    client = client_for(args)
    view = client.send(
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
            notify=args.notify,
        )
    )
    lines = [f"Scheduled {view['name']} ({short(view['job'])}), {view['summary']}.", _next_run(view)]
    if not (args.json or args.only_id):
        lines += not_said_before(client, view["advice"].splitlines())
    emit(args, view, view["job"] if args.only_id else visible("\n".join(lines)))


def _next_run(view: JobView) -> str:
    """On the schedule's own clock, and on this shell's too if that differs."""
    if not (instant := view["nextAt"]) or seconds_until(instant) <= 0:
        return "That time has come, so it runs now."
    if view["status"] == "paused":
        return "It is paused."
    moment = datetime.fromisoformat(instant)
    there = local_time(moment.timestamp(), view["zone"])
    when = labelled(instant)
    if there.utcoffset() != moment.astimezone().utcoffset():
        when = f"{there:%Y-%m-%d %H:%M:%S} {view['zone']} ({when} here)"
    return f"The {'next' if view['runs'] else 'first'} run is at {when}, {relative(instant)}."


def define_jobs(parser: ArgumentParser) -> None:
    parser.epilog = _ACTIONS_HELP
    parser.add_argument("action", metavar="ACTION", nargs="?", choices=_ACTIONS, default="list")
    parser.add_argument("job", metavar="JOB", nargs="?", help="a name or a title, or the start of a job id or a token")
    parser.add_argument("--all", action="store_true", help="list: the jobs that are over as well")
    _define_plan(parser)


def run_jobs(args: Namespace) -> None:
    client, action = client_for(args), args.action
    if action == "list" and args.job:
        raise Refusal("list takes no job. For one job, use `bide jobs show JOB`.")
    given = [name for name in _PLAN if getattr(args, name) is not None]
    if given and action != "edit":
        raise Refusal(f"--{given[0]} goes with `bide jobs edit JOB`, or with `bide schedule NAME`.")
    if args.job and action != "gc":
        args.job = items.id_for(client, args.job, "schedule", "park")
    if action == "gc":
        removed = client.send(job_ops.prune(parks_only=False, age=args.job or "0"))
        emit(args, {"removed": removed}, f"Removed {len(removed)} finished.")
    elif action == "list" or (action == "history" and not args.job):
        jobs = [view for view in all_jobs(client) if args.all or bool(view["endedAt"]) == (action == "history")]
        emit(args, jobs, lambda: _listing(jobs))
    elif not args.job:
        raise Refusal(f"name the job: `bide jobs {action} JOB`.")
    elif action == "run":
        view = client.send(job_ops.run_now(job=args.job))
        then = f" {_next_run(view)}" if view["nextAt"] else " It will not run again."
        emit(
            args,
            view,
            visible(f"Running {view['name']}. `bide logs {short(view['job'])}` shows how it went.\n{then.strip()}"),
        )
    elif action == "edit":
        if not given:
            raise Refusal(f"say what to change, as in `bide jobs edit JOB --every 1h`: --{', --'.join(_PLAN)}.")
        view = client.send(job_ops.edit(job=args.job, **{name: getattr(args, name) for name in given}))
        emit(args, view, visible(f"Changed {view['name']}: {view['summary']}.\n{_next_run(view)}"))
    elif action == "cancel":
        ended = client.send(job_ops.cancel(job=args.job))
        state = f"is {ended['status']}" if ended["changed"] else f"had ended already ({job_text.state_of(ended)})"
        emit(args, ended, f"Job {short(ended['job'])} {state}.")
    elif action in ("pause", "resume"):
        view = client.send(job_ops.pause(job=args.job, paused=action == "pause"))
        going = " The run in progress carries on." if action == "pause" and view.get("running") else ""
        emit(args, view, f"Job {short(view['job'])} is {view['status']}.{going}")
    else:
        _show(args, client.send(job_ops.show(job=args.job, output=action == "logs")))


def _show(args: Namespace, view: JobDetails) -> None:
    if args.action == "history":
        lines = [line for line in view["trail"] if line["event"] in _HISTORY]
        emit(args, lines, _trail(lines))
    elif args.action == "logs":
        emit(args, view, "\n\n".join(filter(None, [_trail(view["trail"]), latest_run(view)])))
    else:
        emit(args, view, _details(view))


def _listing(jobs: list[JobView]) -> str:
    jobs = most_pressing_first(jobs)
    rows = [
        (
            short(view["job"]),
            view.get("name") or f"park {short(view['token'])}",
            job_text.state_of(view),
            "" if view["status"] == "paused" else relative(due(view)),
            owner_column(view["owner"]),
            with_local_times(job_text.title_of(view)),
        )
        for view in jobs
    ]
    beneath = [[*_last(view), *lines_beneath(view)] for view in jobs]
    return table(("JOB", "NAME", "STATUS", "WHEN", "OWNER", "WHAT"), rows, "No jobs.", beneath, screen_width())


def _last(view: JobView) -> list[str]:
    if view["kind"] == "schedule":
        return [f"last run {view['lastResult']}"] if view["lastResult"] else []
    return [f"last probe: {view['lastProbe']}"] if view["lastProbe"] and len(view["conditions"]) == 1 else []


def _trail(lines: list[TrailView]) -> str:
    return "\n".join(map(trail_line, lines)) or "Nothing yet."


def _details(view: JobView) -> str:
    fields = {**view, "delivery": delivery(view["delivery"]) or (view["delivery"] and "delivered"), "trail": None}
    fields |= {
        name: f"{labelled(str(at))} ({relative(str(at))})" for name, at in view.items() if name.endswith("At") and at
    }
    fields |= {"notes": "; ".join(notes_of(view)), "noteAuthors": None}
    fields["conditions"] = with_local_times(("\n" + " " * 15).join(job_text.member_lines(view)))
    return visible("\n".join(f"{name + ':':<15}{value}" for name, value in fields.items() if value))
