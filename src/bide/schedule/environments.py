"""A job's variables and resource limits are most of its size, and many jobs have the same, so each set is kept once."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from bide.core.jobs import Job, Secrets
from bide.secrets.sealing import Sealer, SealError
from bide.store.jobs import JobTable

_VARYING = ("PWD", "OLDPWD", "SHLVL", "_")  # from one command of a shell to the next


class _Environment(Struct):
    env: dict[str, str]
    limits: dict[str, Any]


def share(job: Job, table: JobTable, sealer: Sealer) -> None:
    """Move the environment out of a new job. Call it inside the transaction that adds the job."""
    if not (job.sealed and table.shares_environments):
        return
    secrets = secrets_of(job, table, sealer)
    env, context = secrets.place.env, secrets.place.context
    common = _Environment({name: env[name] for name in sorted(env) if name not in _VARYING}, {})
    common.limits = context.limits if context else {}
    job.environment = sealer.fingerprint(common)
    job.sealed = sealer.seal(_with(secrets, {name: env[name] for name in _VARYING if name in env}, {}))
    if not table.environment(job.environment):
        table.add_environment(job.environment, sealer.seal(common))


def secrets_of(job: Job, table: JobTable, sealer: Sealer) -> Secrets:
    """For a job that has any."""
    assert job.sealed
    secrets = sealer.unseal(job.sealed, Secrets)
    if not job.environment:
        return secrets
    if not (sealed := table.environment(job.environment)):
        raise SealError("its environment was lost with a damaged database. Set it again.")
    common = sealer.unseal(sealed, _Environment)
    return _with(secrets, common.env | secrets.place.env, common.limits)


def _with(secrets: Secrets, env: dict[str, str], limits: dict[str, Any]) -> Secrets:
    context = secrets.place.context and replace(secrets.place.context, limits=limits)
    return replace(secrets, place=replace(secrets.place, env=env, context=context))
