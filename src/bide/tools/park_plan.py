"""Turns the arguments of `park` into conditions, refusing now whatever could only fail later."""

import json
import re
from typing import Any

from bide.core import jobs, limits, matchers
from bide.core.approvals import Subject
from bide.core.arguments import check_command, check_env, check_text
from bide.core.errors import Refusal, shown
from bide.core.jobs import Group, HttpRequest, Watch
from bide.core.sandbox import SandboxView, require_network
from bide.core.times import caller_zone, load_zone, local_text, parse_duration, parse_when, span
from bide.schedule.http import TOKEN, VARIABLE, check_url, fill_headers, network_env
from bide.schedule.verdicts import describe
from bide.secrets.masking import Masker
from bide.secrets.probes import public_url
from bide.sessions.session import Session
from bide.tools import park_args as modes
from bide.tools import sites
from bide.tools.call import ToolCall

_DEFAULT_INTERVAL, _DEFAULT_POLL_SECONDS = 30.0, 3600.0


class Planner:
    """It parses matchers, which can be slow, so it runs in a thread and touches no service."""

    def __init__(self, call: ToolCall, now: float) -> None:
        self._call = call
        self._now = now
        self.zone = caller_zone(call.caller.place.env)
        self.watches: list[Watch] = []
        self.requests: dict[int, HttpRequest] = {}
        self.subjects: list[Subject] = []
        self.remarks: list[str] = []
        self.note = ""

    def plan(self, mode: str, fields: dict[str, Any], outer: modes.Combined | None = None) -> int | Group:
        args = modes.parse_condition(mode, fields)
        if len(args.note) > limits.NOTE_CHARS:
            raise Refusal(f"note is {len(args.note)} characters, over the limit of {limits.NOTE_CHARS}. Shorten it.")
        args.note = Masker.of(self._call.caller.place.env).text(args.note)
        if args.note not in self.note:
            self.note = "; ".join(filter(None, [self.note, args.note]))
        args.tz = args.tz or (outer and outer.tz) or self.zone
        load_zone(args.tz)
        if not outer:
            self.zone = args.tz
        if isinstance(args, modes.Combined):
            return self._group(mode, args, outer)
        if len(self.watches) == limits.CONDITIONS:
            raise Refusal(f"of holds more than {limits.CONDITIONS} conditions, which is the limit. Use fewer.")
        self.watches.append(self._watch(args, outer))
        if request := self.requests.get(len(self.watches) - 1):
            self.note = Masker.of(request.env, request.headers, command=request.command).text(self.note)
        return len(self.watches) - 1

    def ends_at(self, part: int | Group) -> float:
        """The latest time at which it can end."""
        if isinstance(part, int):
            return self.watches[part].deadline
        times = [self.ends_at(member) for member in part.of]
        watches = [self.watches[member] for member in part.of if isinstance(member, int)]
        timers = [w.deadline for w in watches if w.condition == jobs.Timer(at=w.deadline)]  # those not cut short
        return min(timers) if timers and part.kind == "any" else max(times)

    def bind(self, watch: Watch, session: Session) -> None:
        """Tie a for_process condition to the session that its prefix names."""
        condition, row = watch.condition, session.row
        assert isinstance(condition, jobs.Process)
        watch.condition = jobs.Process(
            session_id=session.id,
            own=row.owner == self._call.caller.owner,
            success_when=condition.success_when,
            fail_when=condition.fail_when,
        )
        if not row.ending and row.timeout and (killed_at := row.started_at + row.timeout) < watch.deadline:
            self.remarks.append(
                f"Warning: the command's own timeout kills it in {span(max(killed_at - self._now, 0))}, "
                "before this deadline. For longer work, start it with a larger timeout, or 0."
            )

    def _group(self, mode: str, args: modes.Combined, outer: modes.Combined | None) -> Group:
        if not args.of:
            raise Refusal('of is empty. List conditions such as {"mode": "delay", "duration": "5m"}.')
        deadline = self._deadline(args, outer)
        args.deadline = None if deadline is None else f"{deadline - self._now:.6f}s"
        args.interval = args.interval or (outer.interval if outer else None)
        args.probe_now = outer.probe_now if outer and args.probe_now is None else args.probe_now
        members = []
        for position, member in enumerate(args.of):
            try:
                member_mode, fields = modes.split(member)
                if member_mode not in modes.CONDITIONS:
                    raise Refusal(f'mode "{member_mode}" is not a condition.')
                members.append(self.plan(member_mode, fields, args))
            except Refusal as error:
                raise Refusal(f"of[{position}]: {error}") from None
        group = Group("any" if mode == "any" else "all", tuple(members))
        if mode == "any" and deadline is None:
            self._warn_of_short_polls(group)
        return group

    def _warn_of_short_polls(self, group: Group) -> None:
        """A longer condition beside a polled one is easily taken for its deadline."""
        for watch in (self.watches[member] for member in group.of if isinstance(member, int)):
            if isinstance(watch.condition, jobs.Polled) and watch.deadline < self.ends_at(group):
                self.remarks.append(
                    f"Warning: probing {describe(watch.condition)} stops after {span(watch.deadline - self._now)}, "
                    "before the park ends. To probe for longer, give a deadline."
                )

    def _deadline(self, args: modes.Common, outer: modes.Combined | None) -> float | None:
        given = [a for a in (args, outer) if isinstance(a, modes.Bounded) and a.deadline]
        times = [self._instant(a.deadline or "", a.tz or self.zone, "deadline") for a in given]
        return min(times, default=None)

    def _instant(self, text: str, zone: str, field: str) -> float:
        at = parse_when(text, self._now, zone, field)
        self._check_length(at - self._now, text, field)
        if at < self._now:
            what = "it wakes at once" if field == "when" else "the condition is checked just once"
            self.remarks.append(
                f"The {'time' if field == 'when' else field} {local_text(at, zone)} has passed, so {what}."
            )
        return max(at, self._now) if field == "deadline" else at

    def _check_length(self, seconds: float, text: str, field: str) -> None:
        if seconds > limits.PARK_SECONDS + 0.001:
            raise Refusal(
                f"{field} {shown(text)} is {span(seconds)} away, and a park lasts 14 days at most. "
                "Park for less, or use `bide schedule`."
            )

    def _watch(self, args: modes.Common, outer: modes.Combined | None) -> Watch:
        deadline = self._deadline(args, outer)
        condition: jobs.Condition
        match args:
            case modes.Delay():
                seconds = parse_duration(args.duration, "duration")
                self._check_length(seconds, args.duration, "duration")
                condition = jobs.Timer(at=self._now + seconds)
            case modes.Until():
                condition = jobs.Timer(at=self._instant(args.when, args.tz or self.zone, "when"))
            case modes.ForProcess():
                condition = jobs.Process(session_id=args.session_id, own=False, **self._matchers(args, "process"))
            case modes.ForEvent():
                if not args.name.strip() or len(args.name) > 200 or not args.name.isprintable():
                    raise Refusal(f"name {shown(args.name)} must be one line of 1 to 200 characters.")
                condition = jobs.Event(name=args.name, **self._matchers(args, "for_event"))
            case modes.Polled():
                deadline = self._now + _DEFAULT_POLL_SECONDS if deadline is None else deadline
                return self._polled(args, outer, deadline)
        latest = condition.at if isinstance(condition, jobs.Timer) else self._now + limits.PARK_SECONDS
        deadline = latest if deadline is None else min(deadline, latest)
        return Watch(condition=condition, deadline=deadline, due_at=deadline)

    def _polled(self, args: modes.Polled, outer: modes.Combined | None, deadline: float) -> Watch:
        asked = args.interval or (outer.interval if outer else None)
        fitted = max(min(_DEFAULT_INTERVAL, round((deadline - self._now) / 6)), limits.MIN_INTERVAL_SECONDS)
        interval = parse_duration(asked, "interval") if asked else fitted
        if interval < limits.MIN_INTERVAL_SECONDS:
            raise Refusal(
                f"interval {shown(asked)} is below the 5s minimum. "
                "To follow a local command with no delay, use for_process."
            )
        patience = 600.0 if isinstance(args, modes.ForCmd) else 30.0
        if args.probe_timeout and not (patience := parse_duration(args.probe_timeout, "probe_timeout")):
            raise Refusal(f"probe_timeout {shown(args.probe_timeout)} leaves no time. Give one such as 30s.")
        local = isinstance(args, modes.ForPort | modes.ForFile)
        pace: dict[str, Any] = {"interval": interval, "probe_timeout": patience, "eager": local and not asked}
        at_once = next(wish for wish in (args.probe_now, outer and outer.probe_now, local) if wish is not None)
        due = self._now if at_once else min(self._now + interval, deadline)
        return Watch(condition=self._probed(args, pace), deadline=deadline, due_at=due)

    def _probed(self, args: modes.Polled, pace: dict[str, Any]) -> jobs.Condition:
        call = self._call
        match args:
            case modes.ForUrl():
                require_network(call.settings, "for_url")
                return self._url(args, pace)
            case modes.ForCmd():
                check_command(args.command, "cmd")
                check_env(args.env)
                site = sites.choose(call, args.host, args.node, args.workdir)
                self.requests[len(self.watches)] = HttpRequest(env=args.env, command=args.command)
                self.subjects.append(site.subject(args.command, args.env, repeats=True))
                host = "" if site.host == "gateway" else site.host
                return jobs.Command(
                    command=Masker.of(call.caller.place.env, args.env, command=args.command).text(args.command),
                    cwd=site.cwd,
                    host=host,
                    project=site.project,
                    **pace,
                    **self._matchers(args, "cmd"),
                )
            case modes.ForPort():
                require_network(call.settings, "for_port")
                if not 1 <= args.port <= 65535:
                    raise Refusal(f"port is {args.port}. Give a number from 1 to 65535.")
                host = args.host.strip("[]")
                if not re.fullmatch(r"[\w:%-]{1,63}(\.[\w-]{1,63})*\.?", host, re.ASCII):
                    raise Refusal(f"host {shown(args.host)} is not a host name or address. Give one such as localhost.")
                if args.success_when or args.fail_when:
                    raise Refusal("success_when and fail_when cannot apply to for_port. To check a reply, use for_url.")
                return jobs.Port(host=host, port=args.port, **pace)
        assert isinstance(args, modes.ForFile)
        check_text(args.path, "path")
        if not args.path:
            raise Refusal("path is empty. Give the file to wait for.")
        path, place = call.path(args.path), call.caller.place
        if call.settings.tools.sandboxed:
            SandboxView(call.services.paths, call.settings, place.cwd, place.env).require(path, "path")
            self.requests[len(self.watches)] = HttpRequest(env={"HOME": place.env.get("HOME", "")})
        return jobs.File(path=path, **pace, **self._matchers(args, "for_file"))

    def _url(self, args: modes.ForUrl, pace: dict[str, Any]) -> jobs.Url:
        url, method, env = args.url.strip(), args.method.strip().upper(), self._call.caller.place.env
        check_url(url)
        if not TOKEN.fullmatch(method):
            raise Refusal(f"method {shown(args.method)} is not an HTTP method. Use one such as GET or POST.")
        headers, variables = fill_headers(args.headers, env)
        body = args.body if args.body is None or isinstance(args.body, str) else json.dumps(args.body)
        if isinstance(args.body, dict | list) and "content-type" not in map(str.lower, headers):
            headers["Content-Type"] = "application/json"
        if found := VARIABLE.search(url):
            self.remarks.append(f"Warning: {found[0]} in url is sent as it stands. Only headers are filled in.")
        cwd, filled = self._call.caller.place.cwd, tuple(env[name] for name in variables)
        self.requests[len(self.watches)] = HttpRequest(url, headers, body, network_env(env, cwd), filled)
        sent: dict[str, Any] = {"method": method, "variables": variables, "headers": args.headers, "body": body}
        self.subjects.append(Subject(kind="url", text=url, cwd=cwd, repeats=True, **sent))
        return jobs.Url(url=Masker.of(env).text(public_url(url)), method=method, **pace, **self._matchers(args, "url"))

    def _matchers(self, args: modes.Matched, subject: str) -> dict[str, Any]:
        found = {}
        kind: matchers.Subject = "url" if subject == "url" else "process" if subject == "process" else "cmd"
        for field, spec in (("success_when", args.success_when), ("fail_when", args.fail_when)):
            matcher = matchers.parse(spec, kind, field)
            if subject.startswith("for_") and any(term.kind == "exit" for term in matcher.terms):
                raise Refusal(f'{field} {shown(spec)} cannot apply to {subject}. Use "body contains:TEXT".')
            self.remarks += matcher.notes
            found[field] = tuple(term.text for term in matcher.terms)
        return found
