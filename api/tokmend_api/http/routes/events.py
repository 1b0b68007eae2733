"""These routes give a job's log, and its events in pages or as they happen."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from redis import RedisError

from tokmend.jobs.errors import NotFoundError
from tokmend.jobs.job import FINISHED
from tokmend.jobs.logs import read_job_log
from tokmend.jobs.schemas import EventPage, JobLog
from tokmend_api.http.routes.dependencies import BackendDep, JobDep, KeyCheck
from tokmend_api.http.routes.problems import UnauthorizedError

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

STREAM = "text/event-stream"
POLL_SECONDS = 0.25
KEEP_ALIVE_SECONDS = 10


@router.get(
    "/{job_id}/events", response_model=EventPage, responses={200: {"content": {STREAM: {}}}}
)
def list_events(
    job: JobDep,
    backend: BackendDep,
    request: Request,
    check_key: KeyCheck,
    after: Annotated[int, Query(ge=0, lt=2**31, description="The last event id seen.")] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    last_event_id: Annotated[int | None, Header(ge=0, lt=2**31)] = None,
) -> EventPage | StreamingResponse:
    """List events oldest first. `Accept: text/event-stream` streams them until the job ends."""
    after = after if last_event_id is None else last_event_id
    if STREAM in request.headers.get("accept", ""):
        return StreamingResponse(
            _stream(check_key, job.id, after, request.app.state.is_stopping),
            media_type=STREAM,
            headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"},
        )
    events = backend.jobs.events(job.id, after=after, limit=limit + 1)
    return EventPage(data=tuple(events[:limit]), has_more=len(events) > limit)


@router.get("/{job_id}/logs")
def get_logs(job: JobDep, backend: BackendDep) -> JobLog:
    """Return the last lines that the workers logged for the job, with credentials cut out."""
    return JobLog(data=tuple(read_job_log(backend.redis, job.id)))


async def _stream(
    check_key: KeyCheck, job_id: str, after: int, is_stopping: Callable[[], bool]
) -> AsyncIterator[str]:
    """The stream also ends when the key, Redis or the server goes. Last-Event-ID resumes it."""
    written_at = time.monotonic()
    with suppress(RedisError, NotFoundError, UnauthorizedError):
        while not is_stopping():
            jobs = (await check_key()).jobs
            job = await run_in_threadpool(jobs.get, job_id)
            if job.events > after:
                for event in await run_in_threadpool(jobs.events, job_id, after=after, limit=1000):
                    yield f"id: {event.id}\ndata: {event.model_dump_json()}\n\n"
                    after, written_at = event.id, time.monotonic()
            elif job.status in FINISHED:
                return
            else:
                if time.monotonic() - written_at > KEEP_ALIVE_SECONDS:
                    yield ": keep-alive\n\n"
                    written_at = time.monotonic()
                await asyncio.sleep(POLL_SECONDS)
