"""A ranking, a diagnosis or a failure leads on to a form that is filled in from it.

The form's address names the earlier work, and any field to change: `#/jobs?from=JOB&script=Thai`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from starlette.datastructures import QueryParams

from tokmend.jobs.backend import Backend
from tokmend.jobs.batches import control
from tokmend.jobs.batches.batch import Batch
from tokmend.jobs.batches.request import BatchRequest
from tokmend.jobs.job import Failure, Job
from tokmend.request import JobOptions, JobRequest
from tokmend_api.http.page import forms, messages
from tokmend_api.http.page.forms import Entry, Form

_WHICH_ROWS = ("dry_run", "org", "collection", "models", "pairs", "scripts", "include", "exclude")


@dataclass(frozen=True)
class Draft:
    form: Form
    entries: dict[str, list[Entry]]
    origin: str | None = None
    """This is the address of the job or batch whose options were kept."""
    error: str | None = None
    """This says why that failed."""
    error_field: str | None = None

    def value(self, name: str) -> str:
        return " ".join(entry.value for entry in self.entries.get(name, ()))


def job_draft(backend: Backend, query: QueryParams) -> Draft:
    values: dict[str, object] = {}
    origin = failure = None
    if job_id := query.get("from"):
        job = backend.jobs.get(job_id)
        values = _given(
            job.request.model_copy(update={"push": job.current_request.push}),
            *["push"] * (job.publication == "published"),
        )
        origin, failure = f"#/jobs/{job.id}", job.error
    elif batch_id := query.get("batch"):
        batch = control.read(backend, batch_id)
        values = _given(batch.request_for(query.get("script", "")), "push")
        origin = f"#/batches/{batch.id}"
    return _draft(backend, JobRequest, values, query, origin, failure)


def batch_draft(backend: Backend, query: QueryParams) -> Draft:
    if not (batch_id := query.get("from")):
        return _draft(backend, BatchRequest, {}, query, None, None)
    batch = control.read(backend, batch_id)
    values = _given(batch.request, "dry_run")
    rows = set(query.getlist("row"))
    if ticked := [item for item in batch.items if f"{item.model} {item.script}" in rows]:
        values = _given(_with_text_of(batch, {item.script for item in ticked}), *_WHICH_ROWS)
        pinned = [f"{i.model}@{i.revision}" if i.revision else i.model for i in ticked]
        models, scripts = dict.fromkeys(pinned), dict.fromkeys(item.script for item in ticked)
        if len(ticked) == len(models) * len(scripts):
            values |= {"models": list(models), "scripts": list(scripts)}
        else:
            values["pairs"] = [f"{m}={i.script}" for m, i in zip(pinned, ticked, strict=True)]
    return _draft(backend, BatchRequest, values, query, f"#/batches/{batch.id}", batch.error)


def larger_budget(job: Job) -> dict[str, object]:
    """Offer four times what a repair was given, or else what its training took."""
    request = job.request
    if request.budget_tokens:
        return {"budget_tokens": 4 * request.budget_tokens, "budget_seconds": ""}
    runs = (run for run in job.stages if run.name in ("initialize", "calibrate"))
    took = sum(
        (r.finished_at - r.started_at).total_seconds()
        for r in runs
        if r.started_at and r.finished_at
    )
    minutes = math.ceil(4 * (request.budget_seconds or took) / 60)
    return {"budget_seconds": f"{max(minutes, 1)} min", "budget_tokens": ""}


def wording_of(request: JobOptions, backend: Backend) -> dict[str, Callable[..., str]]:
    """Give a view the functions that word an error, or any text, as the request's form would."""
    form = forms.form_of(type(request))
    entries = form.entries(_given(request), backend)
    return {
        "explained": partial(messages.reworded, form=form, entries=entries),
        "named": partial(messages.with_file_names, entries=entries),
    }


def _with_text_of(batch: Batch, scripts: set[str]) -> BatchRequest:
    """Leave out the corpora that are only for other scripts."""
    if not scripts <= batch.sources.keys():
        return batch.request
    return batch.request.with_corpora(sorted({at for s in scripts for at in batch.sources[s]}))


def _given(request: JobOptions, *dropped: str) -> dict[str, object]:
    return request.model_dump(exclude_defaults=True, exclude=set(dropped))


def _draft(
    backend: Backend,
    kind: type[JobOptions],
    values: dict[str, object],
    query: QueryParams,
    origin: str | None,
    failure: Failure | None,
) -> Draft:
    form = forms.form_of(kind)
    asked = {name: query.getlist(name) for name in query if name in form.fields}
    changes = {
        name: given if form.fields[name].kind == "sources" else ",".join(given)
        for name, given in asked.items()
    }
    entries = form.entries(values | changes, backend)
    if failure is None:
        return Draft(form, entries, origin)
    error = messages.reworded(failure, form, entries)
    return Draft(form, entries, origin, error, messages.field_at_fault(failure, form, entries))
