"""These routes submit, read, cancel and delete batches."""

from typing import Literal

from fastapi import APIRouter, Response

from tokmend.jobs import deletion
from tokmend.jobs.batches import control
from tokmend.jobs.batches.batch import BatchDetail, BatchPage
from tokmend.jobs.batches.request import BatchRequest
from tokmend.jobs.batches.store import BatchStore
from tokmend.jobs.batches.summary import summarize, to_csv
from tokmend_api.http.routes.dependencies import After, BackendDep, IdempotencyKey, Limit

router = APIRouter(prefix="/v1/batches", tags=["batches"])


@router.post("", status_code=202)
def submit_batch(
    body: BatchRequest,
    backend: BackendDep,
    response: Response,
    idempotency_key: IdempotencyKey = None,
) -> BatchDetail:
    """Queue a batch. Its items appear once a worker has listed the models."""
    with deletion.discarding_unreadable(backend, body):
        batch = control.submit(backend, body, idempotency_key)
    response.headers["Location"] = f"{router.prefix}/{batch.id}"
    return summarize(batch)


@router.get("")
def list_batches(
    backend: BackendDep,
    after: After = None,
    limit: Limit = 20,
) -> BatchPage:
    """List batches from the newest down, without their items."""
    batches, has_more = BatchStore(backend).page(limit=limit, after=after)
    return BatchPage(data=tuple(batches), has_more=has_more)


@router.get(
    "/{batch_id}",
    response_model=BatchDetail,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
)
def get_batch(
    batch_id: str, backend: BackendDep, format: Literal["json", "csv"] = "json"
) -> BatchDetail | Response:
    """Return a batch with its items, ranked by saving and then by cost."""
    batch = summarize(control.read(backend, batch_id))
    if format == "json":
        return batch
    attachment = {"Content-Disposition": f'attachment; filename="{batch.id}.csv"'}
    return Response(to_csv(batch), media_type="text/csv", headers=attachment)


@router.post("/{batch_id}/cancel")
def cancel_batch(batch_id: str, backend: BackendDep) -> BatchDetail:
    """Stop a batch and its jobs. What is published stays."""
    return summarize(control.cancel(backend, batch_id))


@router.delete("/{batch_id}", status_code=204)
def delete_batch(batch_id: str, backend: BackendDep) -> None:
    """Delete a batch that has ended, with the jobs and the uploads that no other batch has."""
    deletion.delete_batch(backend, batch_id)
