"""The page shows these views. They are for its own script, and are not a public interface."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Body, Request
from fastapi.responses import HTMLResponse

from tokmend import filenames
from tokmend.jobs.backend import Backend, stored_folder
from tokmend.jobs.batches import control, summary
from tokmend.jobs.batches.batch import Item
from tokmend.jobs.batches.store import BatchStore
from tokmend.jobs.errors import GoneError
from tokmend.jobs.job import Job
from tokmend.jobs.logs import read_job_log
from tokmend.report.html import token_rows
from tokmend.report.opening import job_opening
from tokmend.report.tokenizer import Diagnosis
from tokmend.request import JobRequest
from tokmend_api.http.page import drafts, forms, playground
from tokmend_api.http.page.render import render
from tokmend_api.http.routes.artifacts import archive_name, list_artifacts
from tokmend_api.http.routes.dependencies import BackendDep, JobDep

router = APIRouter(prefix="/page", include_in_schema=False)

LIST_LENGTH = 12
LONG_LIST_LENGTH = 50
_LOSS_EVENTS = 2000
_LOG_LINES = 200
_BY_SIZE = ("added_parameters", "added_parameter_share", "kv_bytes_per_page", "context_characters")


@router.get("/team")
def page_team(backend: BackendDep) -> dict[str, str | None]:
    """An open page keeps asking this, and so learns that its key has been revoked."""
    return {"team": backend.team}


@router.get("/jobs")
def page_jobs(backend: BackendDep, request: Request, after: str | None = None) -> HTMLResponse:
    jobs, has_more = backend.list_jobs(limit=LIST_LENGTH, after=after, status=None)
    draft = drafts.job_draft(backend, request.query_params)
    return render("jobs", backend, jobs=jobs, has_more=has_more, after=after, draft=draft)


@router.get("/jobs/{job_id}")
def page_job(
    job: JobDep, backend: BackendDep, batch: str | None = None, row: str | None = None
) -> HTMLResponse:
    """With `batch` and `row`, show a shared diagnosis as that of the row's own model."""
    items = control.read(backend, batch).items if batch else ()
    item = next((i for i in items if i.model == row and i.diagnosis_job == job.id), None)
    outcome = backend.jobs.result(job.id) if job.publication else None
    has_files = outcome is not None and "publish" in job.folders
    tokens = sample = None
    with suppress(GoneError):  # The rest of the page does not need the earlier stages' files.
        if "rebuild" in job.folders:
            tokens = _new_tokens(backend, job) if has_files else None
            sample = playground.sample_text(backend, job)
    return render(
        "job",
        backend,
        job=job,
        outcome=outcome,
        item=item,
        batch_id=batch if item else job.batch,
        diagnosis=_as_diagnosis_of(item, outcome.diagnosis) if outcome else None,
        opening=job_opening(outcome) if outcome and outcome.report else None,
        losses=[] if outcome else _losses(backend, job),
        log=read_job_log(backend.redis, job.id)[-_LOG_LINES:] if job.status == "failed" else (),
        workers=backend.stats.workers(),
        files=list_artifacts(job, backend).data if has_files else (),
        archive=archive_name(job),
        larger_budget=drafts.larger_budget(job),
        tokens=token_rows(tokens),
        sample=sample,
        draft=drafts.Draft(forms.form_of(JobRequest), {}),
        **drafts.wording_of(job.request, backend),
    )


@router.post("/jobs/{job_id}/playground")
def page_playground(
    job: JobDep,
    backend: BackendDep,
    text: Annotated[str, Body(embed=True)],
) -> HTMLResponse:
    before, after = playground.cut_both_ways(backend, job, text)
    return render("playground", text=text, before=before, after=after)


@router.get("/review")
def page_review(backend: BackendDep, after: str | None = None) -> HTMLResponse:
    jobs, has_more = backend.list_jobs(limit=LONG_LIST_LENGTH, after=after, publication="held")
    return render("review", backend, jobs=jobs, has_more=has_more, after=after)


@router.get("/uploads")
def page_uploads(backend: BackendDep, after: str | None = None) -> HTMLResponse:
    uploads, has_more = backend.uploads.page(limit=LONG_LIST_LENGTH, after=after)
    return render("uploads", uploads=uploads, has_more=has_more, after=after)


@router.get("/batches")
def page_batches(backend: BackendDep, request: Request, after: str | None = None) -> HTMLResponse:
    batches, has_more = BatchStore(backend).page(limit=LIST_LENGTH, after=after)
    draft = drafts.batch_draft(backend, request.query_params)
    return render("batches", backend, batches=batches, has_more=has_more, after=after, draft=draft)


@router.get("/batches/{batch_id}")
def page_batch(batch_id: str, backend: BackendDep) -> HTMLResponse:
    batch = summary.summarize(control.read(backend, batch_id))
    return render(
        "batch", backend, batch=batch, summary=summary, **drafts.wording_of(batch.request, backend)
    )


def _as_diagnosis_of(item: Item | None, diagnosis: Diagnosis | None) -> Diagnosis | None:
    """Models that share a tokenizer share the savings, but not what depends on a model's size."""
    if item is None or diagnosis is None or item.model == diagnosis.source.model:
        return diagnosis
    forecast = tuple(p.model_copy(update=dict.fromkeys(_BY_SIZE)) for p in diagnosis.forecast)
    return diagnosis.model_copy(update={"forecast": forecast})


def _losses(backend: Backend, job: Job) -> list[tuple[float, float]]:
    """Return seconds and loss of the run that reported last. A control is a run of its own."""
    events = backend.jobs.events(
        job.id, after=max(0, job.events - _LOSS_EVENTS), limit=_LOSS_EVENTS
    )
    noted = [(e.at, e.progress) for e in events if e.progress and "loss" in e.progress.metrics]
    run = [(at, progress) for at, progress in noted if progress.step == noted[-1][1].step]
    return [((at - run[0][0]).total_seconds(), progress.metrics["loss"]) for at, progress in run]


def _new_tokens(backend: Backend, job: Job) -> bytes:
    with backend.artifacts.open(f"{stored_folder(job, 'rebuild')}/{filenames.NEW_TOKENS}") as file:
        return file.read()
