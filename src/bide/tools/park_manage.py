"""The modes of `park` that act on parks which exist: list, note and cancel."""

from collections import deque

from bide.core.errors import Refusal
from bide.core.jobs import Job
from bide.core.notes import author_of
from bide.protocol.job_ops import JobView
from bide.schedule.views import job_view
from bide.secrets.masking import Masker
from bide.tools.call import Result, ToolCall, paragraphs
from bide.tools.park_args import ManageArgs

_LISTED, _DETAILED = 100, 1000


async def run(call: ToolCall, mode: str, args: ManageArgs) -> Result:
    if mode == "list" and not args.token:
        return await _list(call)
    parks = call.services.scheduler.parks
    job = parks.find(args.token, call.caller.scope) if args.token else await _only_park(call, mode)
    details = {"status": "completed", "token": job.park.token, "job": job.id}
    if mode == "list":
        view = job_view(job, call.services.store)
        return Result(paragraphs(_line(view), view["lastProbe"]), details | {"parks": [view], "truncated": False})
    if mode == "note":
        if not args.text:
            raise Refusal("text is required for note.")
        parks.add_note(job, Masker.of(call.caller.place.env).text(args.text), author_of(call.caller), call.key)
        return Result(f"The note will arrive with the wake of park {job.park.token}.", details)
    parks.cancel(job)
    if job.status == "done":
        return Result(f"Park {job.park.token} had ended already: {job.outcome}.", details | {"outcome": job.outcome})
    return Result(f"Park {job.park.token} is cancelled, and will wake nobody.", details | {"status": "cancelled"})


async def _parks(call: ToolCall) -> tuple[list[Job], deque[Job]]:
    """Those that wait, and the latest that are over."""
    waiting: list[Job] = []
    over: deque[Job] = deque(maxlen=_DETAILED)
    async for job in call.services.scheduler.each(call.caller.scope):
        if job.is_park:
            (waiting if job.pending else over).append(job)
        if len(waiting) == _DETAILED:  # there may be a million
            break
    return waiting, over


async def _only_park(call: ToolCall, mode: str) -> Job:
    """A note needs no token while just one park waits. Cancelling always does, since it cannot be undone."""
    if mode == "note" and len(waiting := (await _parks(call))[0]) == 1:
        return waiting[0]
    raise Refusal(f'token is required for {mode}. Mode "list" shows the parks.')


async def _list(call: ToolCall) -> Result:
    waiting, over = await _parks(call)
    views = [job_view(job, call.services.store) for job in (*waiting, *over)]
    lines = [_line(view) for view in views[: min(len(waiting), _LISTED)]]
    if len(waiting) > _LISTED:
        lines.append(f"[… {'at least ' * (len(waiting) == _DETAILED)}{len(waiting) - _LISTED} more left out …]")
    if over:
        count = f"{'At least ' * (len(over) == _DETAILED)}{len(over)}"
        lines = [*(lines or ["No park is waiting."]), f"{count} finished. To see one, give its token."]
    listing = {"status": "completed", "parks": views, "truncated": _DETAILED in (len(waiting), len(over))}
    return Result(paragraphs(*lines) or "No parks.", listing)


def _line(view: JobView) -> str:
    state = view["outcome"] or ("repeating" if view["repeat"] and view["status"] == "waiting" else view["status"])
    problem = view["needsYou"] and f"It cannot work: {view['needsYou']}"
    head = f"{view['token']} {state}: {view['summary']}, until {view['resumeAt']}."
    return " ".join(filter(None, [head, view["note"], problem]))
