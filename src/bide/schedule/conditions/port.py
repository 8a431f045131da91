"""`for_port`: a TCP port to open."""

import asyncio
import re
from collections.abc import Collection
from typing import Annotated, final
from urllib.parse import quote

from bide.core.addresses import is_local_address
from bide.core.arguments import about
from bide.core.conditions import (
    PortCondition,
    ProbeSecrets,
)
from bide.core.errors import Refusal, shown
from bide.schedule.conditions.base import Check, Draft
from bide.schedule.conditions.matching import Verdict
from bide.schedule.conditions.polled import Pace, PolledArgs, PolledKind, ProbeResult
from bide.schedule.http import HttpTimeout
from bide.system.sandbox import require_network


class ForPortArgs(PolledArgs, kw_only=True):
    port: Annotated[int, about("for_port: a TCP port to open.")]
    host: Annotated[str, about("for_port: default localhost.")] = "localhost"
    gone: Annotated[bool, about("for_port, for_file: wait for it to go instead.")] = False


@final
class PortKind(PolledKind[ForPortArgs, PortCondition]):
    cheap = True

    @classmethod
    def plan_probe(cls, args: ForPortArgs, draft: Draft, pace: Pace) -> PortCondition:
        require_network(draft.settings, "for_port")
        draft.caller.place.require_network("for_port")
        if not 1 <= args.port <= 65535:
            raise Refusal(f"port is {args.port}. Give a number from 1 to 65535.")
        hostname = args.host.strip("[]")
        if not re.fullmatch(r"[\w:%-]{1,63}(\.[\w-]{1,63})*\.?", hostname, re.ASCII):
            raise Refusal(f"host {shown(args.host)} is not a host name or address. Give one such as localhost.")
        if args.success_when or args.fail_when:
            raise Refusal("success_when and fail_when cannot apply to for_port. To check a reply, use for_url.")
        return PortCondition(hostname=hostname, port=args.port, gone=args.gone, **pace)

    @classmethod
    def describe(cls, condition: PortCondition) -> str:
        return f"port {condition.hostname}:{condition.port}" + " to close" * condition.gone

    @classmethod
    def is_local(cls, condition: PortCondition, secrets: ProbeSecrets | None, shared: Collection[str]) -> bool:
        return is_local_address(condition.hostname, condition.port, shared)

    async def probe(self, condition: PortCondition, check: Check) -> ProbeResult:
        require_network(self.jobs.settings.last_good({}), "for_port")
        started, address = self.jobs.clock.now(), f"{condition.hostname}:{condition.port}"
        server = f"tcp://{quote(condition.hostname, safe='')}:{condition.port}"
        try:
            turn = self.jobs.http.turn(server, check.job.owner, self.patience(check.watch))
            async with turn, asyncio.timeout(self.time_allowed(check.watch)):
                started = self.jobs.clock.now()
                loop = asyncio.get_running_loop()
                transport, _ = await loop.create_connection(asyncio.Protocol, condition.hostname, condition.port)
        except (TimeoutError, HttpTimeout) as error:
            started = self.jobs.clock.now() if isinstance(error, HttpTimeout) else started  # it never had a turn
            return ProbeResult(f"{address} does not answer", started, hung=True, unanswered=True)
        except OSError as error:
            cause = f" ({error.strerror})" if error.errno and error.errno < 0 else ""
            # With several addresses there is no number. Any other error says nothing of the port.
            closed = isinstance(error, ConnectionRefusedError) or error.errno is None
            gone = Verdict("matched" if condition.gone and closed else None)
            return ProbeResult(f"{address} is not open{cause}", started, verdict=gone, unanswered=not gone.outcome)
        transport.close()
        return ProbeResult(f"{address} is open", started, verdict=Verdict(None if condition.gone else "matched"))
