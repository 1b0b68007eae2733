"""Routes ask for these dependencies in their signatures."""

import hmac
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated

from fastapi import Depends, Header, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from tokmend.errors import InputError
from tokmend.jobs.backend import Backend
from tokmend.jobs.job import Job
from tokmend.jobs.teams import KEY_PREFIX
from tokmend.jobs.transitions import OPERATOR
from tokmend_api.http.routes.problems import ForbiddenError, UnauthorizedError

_bearer = HTTPBearer(auto_error=False, description="A team's key, or one of TOKMEND_API_KEYS.")


async def _daemon(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


DaemonDep = Annotated[Backend, Depends(_daemon)]
"""This sees every team and asks for no key. Only the routes that need no key use it."""


async def require_key(
    backend: DaemonDep, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> Backend:
    """Return the backend as the key's holder may see it."""
    keys = [key.get_secret_value().encode() for key in backend.settings.api_keys]
    offered = given.credentials if given else ""
    if any(hmac.compare_digest(offered.encode(), key) for key in keys):
        return backend
    if offered.startswith(KEY_PREFIX):
        if found := await run_in_threadpool(backend.teams.find_key, offered):
            return backend.for_team(found.team)
    elif not keys:
        return backend
    message = "a valid API key is needed; send Authorization: Bearer KEY (TOKMEND_API_KEY)"
    raise UnauthorizedError("unauthorized", message)


BackendDep = Annotated[Backend, Depends(require_key)]
"""This holds only the caller's team's jobs, batches and uploads, so no route has to check."""


def _key_check(
    backend: DaemonDep, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> Callable[[], Awaitable[Backend]]:
    return partial(require_key, backend, given)


KeyCheck = Annotated[Callable[[], Awaitable[Backend]], Depends(_key_check)]
"""A request that lasts calls this again and again, since its key can be revoked meanwhile."""


def _key_name(
    backend: BackendDep, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> str:
    offered = given.credentials if given else ""
    if backend.team and (found := backend.teams.find_key(offered)):
        return f"{found.team}/{found.name}"
    keys = [key.get_secret_value() for key in backend.settings.api_keys]
    if len(keys) > 1 and offered in keys:
        return f"{OPERATOR} {keys.index(offered) + 1}"
    return backend.team or OPERATOR


KeyName = Annotated[str, Depends(_key_name)]
"""Who is calling: `search/asha`, or `operator 2` for the second of TOKMEND_API_KEYS."""


async def require_operator(backend: BackendDep) -> None:
    if backend.team is not None:
        message = "a team's key may not do this; use one of TOKMEND_API_KEYS"
        raise ForbiddenError("operator-only", message)


async def refuse_unknown_parameters(request: Request) -> None:
    """A filter that is misspelt, or given twice, must not pass for one that was applied."""
    query = request.query_params
    if not query or not request.scope["route"].path.startswith("/v1/"):
        return
    known = [parameter.alias for parameter in request.scope["route"].dependant.query_params]
    for name in query:
        if name not in known:
            takes = ", ".join(known) or "none"
            message = f"{name[:100]}: there is no such parameter; this route takes {takes}"
            raise InputError("invalid-request", message)
        if len(query.getlist(name)) > 1:
            raise InputError("invalid-request", f"{name}: it is given twice; give one value")


def _job(job_id: str, backend: BackendDep) -> Job:
    return backend.review(backend.jobs.get(job_id))


JobDep = Annotated[Job, Depends(_job)]
"""This is the job that the path's `{job_id}` names."""

After = Annotated[str | None, Query(description="The last id of the page before.")]
Limit = Annotated[int, Query(ge=1, le=100)]

IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1,
        max_length=255,
        description="Sending the same key and body again returns the first answer's resource.",
    ),
]
