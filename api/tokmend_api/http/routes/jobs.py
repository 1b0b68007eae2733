"""These routes submit, read and steer jobs."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from tokmend.jobs import deletion, transitions
from tokmend.jobs.backend import Backend
from tokmend.jobs.job import Job, Publication, Status
from tokmend.jobs.redact import refuse_credentials
from tokmend.jobs.schemas import JobDetail, JobPage
from tokmend.request import JobRequest, RepoId
from tokmend_api.http.routes.dependencies import After, BackendDep, IdempotencyKey, KeyName, Limit

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])


class _Json(Response):
    """The busiest routes use this, as FastAPI would validate again in a second thread."""

    media_type = "application/json"


class Submission(JobRequest):
    model_config = ConfigDict(
        defer_build=False,  # FastAPI warns about a deferred body.
        json_schema_extra={
            "examples": [{"model": "HuggingFaceTB/SmolLM2-135M", "script": "Devanagari"}]
        },
    )

    webhook: Annotated[str, Field(min_length=1, max_length=2048)] | None = None
    """This URL is called when the job finishes."""


class Rejection(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    reason: Annotated[str, Field(max_length=2000)] | None = None
    """This is kept with the decision, and with the name of the key that made it."""


class Approval(Rejection):
    push: RepoId | None = None
    """This names the repo to create, where the request named none or another."""


@router.post("", status_code=202, response_model=JobDetail)
def submit_job(
    body: Submission,
    backend: BackendDep,
    request: Request,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Queue a repair, or with `"kind": "diagnose"` only a diagnosis."""
    with deletion.discarding_unreadable(backend, body):
        job = backend.submit(
            JobRequest(**body.model_dump(exclude={"webhook"}, exclude_unset=True)),
            idempotency_key=idempotency_key and f"client:{idempotency_key}",
            webhook=body.webhook,
        )
    request.state.job_id = job.id
    location = {"Location": f"{router.prefix}/{job.id}"}
    return _Json(_detail(backend, job).model_dump_json(), 202, location)


@router.get("", response_model=JobPage)
def list_jobs(
    backend: BackendDep,
    after: After = None,
    limit: Limit = 20,
    status: Status | None = None,
    publication: Publication | None = None,
) -> Response:
    """List jobs from the newest down, without their results."""
    jobs, has_more = backend.list_jobs(
        limit=limit, after=after, status=status, publication=publication
    )
    return _Json(JobPage(data=tuple(jobs), has_more=has_more).model_dump_json())


@router.get("/{job_id}", response_model=JobDetail)
def get_job(job_id: str, backend: BackendDep) -> Response:
    return _Json(_detail(backend, backend.review(backend.jobs.get(job_id))).model_dump_json())


@router.delete("/{job_id}", status_code=204)
def delete_job(job_id: str, backend: BackendDep) -> None:
    """Delete a finished job with its files, and the uploads that no other job uses."""
    deletion.delete_job(backend, job_id)


@router.post("/{job_id}/cancel")
def cancel_job(job_id: str, backend: BackendDep) -> JobDetail:
    """Stop a job. One that has finished stays as it is."""
    return _detail(backend, backend.cancel(job_id))


@router.post("/{job_id}/retry", status_code=202)
def retry_job(job_id: str, backend: BackendDep) -> JobDetail:
    """Resume a failed or cancelled job at the stage where it stopped."""
    return _detail(backend, backend.jobs.update(job_id, transitions.retry))


@router.post("/{job_id}/publish", status_code=202)
def publish_job(
    job_id: str, backend: BackendDep, by: KeyName, body: Approval | None = None
) -> JobDetail:
    """Publish a finished repair. It is queued again, and succeeds once the repo is on the Hub."""
    body = body or Approval()
    refuse_credentials(f"{body.push} {body.reason}")
    job = backend.jobs.get(job_id)
    if job.publication != "published":
        backend.teams.require_push(job.team, body.push or job.current_request.push)
    approve = partial(transitions.approve, push=body.push, by=by, reason=body.reason or None)
    return _detail(backend, backend.jobs.update(job_id, approve))


@router.post("/{job_id}/reject")
def reject_job(
    job_id: str, backend: BackendDep, by: KeyName, body: Rejection | None = None
) -> JobDetail:
    """Decide against a held push. The job keeps its files, and can still be published."""
    reason = (body and body.reason) or None
    refuse_credentials(reason or "")
    reject = partial(transitions.reject, by=by, reason=reason)
    return _detail(backend, backend.jobs.update(job_id, reject))


def _detail(backend: Backend, job: Job) -> JobDetail:
    result = backend.jobs.result(job.id) if job.publication else None
    return JobDetail(**dict(job), result=result)
