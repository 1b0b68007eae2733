"""A form is posted here as it was typed, so that each refusal can name its field."""

import json
from collections.abc import Callable, Mapping
from typing import TypeVar

from fastapi import APIRouter, Response
from pydantic import ValidationError

from tokmend.errors import InputError
from tokmend.jobs import deletion
from tokmend.jobs.backend import Backend
from tokmend.jobs.batches import control
from tokmend.jobs.batches.request import BatchRequest
from tokmend.jobs.job import Failure
from tokmend.request import JobOptions, JobRequest, explain_fault
from tokmend_api.http.page import forms, messages
from tokmend_api.http.routes.dependencies import BackendDep
from tokmend_api.http.routes.guard import MOST_VALUES

router = APIRouter(prefix="/page", include_in_schema=False)

Request = TypeVar("Request", bound=JobOptions)


@router.post("/jobs")
def page_submit_job(typed: dict[str, list[str]], backend: BackendDep) -> Response:
    return _submit(JobRequest, typed, backend, lambda request: backend.submit(request).id)


@router.post("/batches")
def page_submit_batch(typed: dict[str, list[str]], backend: BackendDep) -> Response:
    return _submit(
        BatchRequest, typed, backend, lambda request: control.submit(backend, request).id
    )


def _submit(
    kind: type[Request],
    typed: Mapping[str, list[str]],
    backend: Backend,
    create: Callable[[Request], str],
) -> Response:
    form = forms.form_of(kind)
    values = form.read(typed)
    faults: list[tuple[object, Failure]]
    for name, value in values.items():
        if isinstance(value, list) and len(value) > MOST_VALUES + backend.settings.max_batch_jobs:
            message = f"This lists {len(value):,} entries; split the request"
            return _json({"errors": [{"field": name, "message": message}]}, 422)
    entries = form.entries(values, backend)
    try:
        request = kind.model_validate(values)
        with deletion.discarding_unreadable(backend, request):
            return _json({"id": create(request)}, 202)
    except ValidationError as error:
        faults = [
            (next(iter(fault["loc"]), None), Failure(code="invalid", message=explain_fault(fault)))
            for fault in error.errors()
        ]
    except InputError as error:
        faults = [(None, Failure.of(error))]
    errors = [
        {
            "field": field or messages.field_at_fault(failure, form, entries),
            "message": messages.reworded(failure, form, entries),
        }
        for field, failure in faults
    ]
    return _json({"errors": errors}, 422)


def _json(body: object, status: int) -> Response:
    """Escaping keeps even half of a character, quoted from the form, from breaking the answer."""
    return Response(json.dumps(body), status, media_type="application/json")
