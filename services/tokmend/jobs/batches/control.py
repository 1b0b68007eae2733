"""Submit, read and cancel a batch. None of it calls the Hub."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial

from tokmend.jobs.backend import Backend, is_repeat
from tokmend.jobs.batches import items
from tokmend.jobs.batches.batch import OPEN, Batch, Item
from tokmend.jobs.batches.fingerprint import recipe_of
from tokmend.jobs.batches.request import BatchRequest, is_folder
from tokmend.jobs.batches.store import BatchStore
from tokmend.jobs.batches.watch import Watch
from tokmend.jobs.errors import ConflictError, TooLargeError
from tokmend.jobs.job import FINISHED, Failure, new_id
from tokmend.jobs.roots import confine_path


def submit(
    backend: Backend,
    request: BatchRequest,
    idempotency_key: str | None = None,
    watch: Watch | None = None,
    models: Sequence[str] = (),
) -> Batch:
    request = backend.confine(request)
    store = BatchStore(backend)
    batch = store.find(idempotency_key) if idempotency_key else None
    if batch is None:
        count = len(request.pairs) or len(request.models) * len(request.scripts)
        require_size(count, backend.settings.max_batch_jobs)
        backend.require_queue_capacity()
        check(backend, request)
        batch = Batch(
            id=new_id("batch"),
            request=request,
            given=tuple(sorted(request.model_fields_set)),
            team=backend.team,
            watch=watch.id if watch else None,
            models=tuple(models),
            recipe=watch.recipe if watch else recipe_of(request, backend),
            created_at=datetime.now(UTC),
        )
        batch = store.create(batch, idempotency_key)
    if not is_repeat(request, batch.request, batch.given):
        message = f"this Idempotency-Key made {batch.id} from another request; use a new key"
        raise ConflictError("idempotency-conflict", message)
    return batch


def check(backend: Backend, request: BatchRequest) -> None:
    """Refuse at once what would stop every job of a batch."""
    backend.teams.require_push(backend.team, request.push)
    backend.teams.require_space(backend.team)
    for folder in filter(is_folder, request.listed):
        confine_path(folder, backend.roots)
    for script in request.scripts:
        backend.check(request.job(model="any/model", script=script))


def require_size(item_count: int, limit: int) -> None:
    if item_count > limit:
        message = f"a batch's models times its scripts may be at most {limit}; split the batch"
        raise TooLargeError("batch-too-large", message)


def read(backend: Backend, batch_id: str) -> Batch:
    store = BatchStore(backend)
    stored = store.get_for_user(batch_id)
    batch = refreshed(backend, stored)
    if stored.status in FINISHED and items.tally_of(stored) != items.tally_of(batch):
        # Listings show the stored counts, and a batch is not told of another batch's jobs.
        store.update(batch_id, partial(refreshed, backend))
    return batch


def cancel(backend: Backend, batch_id: str) -> Batch:
    """Stop a batch and its jobs. One that has finished stays as it is."""
    return _stop(backend, BatchStore(backend).get_for_user(batch_id).id, None)


def fail(backend: Backend, batch_id: str, failure: Failure) -> None:
    """End a batch that cannot be moved on. The jobs that it has queued still run."""
    _stop(backend, batch_id, failure)


def _stop(backend: Backend, batch_id: str, failure: Failure | None) -> Batch:
    def stop(batch: Batch) -> Batch:
        if batch.status in FINISHED:
            return batch
        if failure is None:
            cancel_jobs(backend, batch)
        left = tuple(
            items.stopped(item, failure) if item.status in OPEN else item for item in batch.items
        )
        status = "failed" if failure else "cancelled"
        fields = {"status": status, "error": failure, "finished_at": datetime.now(UTC)}
        return refreshed(
            backend, batch.model_copy(update=fields | {"items": left, "is_idle": True})
        )

    return BatchStore(backend).update(batch_id, stop)


def cancel_jobs(backend: Backend, batch: Batch) -> None:
    """Cancel its own jobs and those that it resumed, but none that a running batch owns."""
    store = BatchStore(backend)
    adopted = backend.jobs.get_many([item.job for item in batch.items if item.job])
    for job in [*backend.jobs.of_batch(batch.id), *adopted]:
        if job.status in FINISHED:
            continue
        if job.batch == batch.id or store.get(str(job.batch), part=()).status in FINISHED:
            backend.cancel(job.id)


def refreshed(backend: Backend, batch: Batch) -> Batch:
    """Return the batch with each item as its repair job stands now."""
    named = {item.job or item.diagnosis_job for item in batch.items}
    jobs = {job.id: job for job in backend.jobs.get_many([*filter(None, named)])}

    def now(item: Item) -> Item:
        if item.job:
            return items.following(item, jobs[item.job])
        if item.diagnosis_job and item.status not in OPEN:
            return items.changed(item, deleted=jobs[item.diagnosis_job].deleted)
        return item

    current = tuple(map(now, batch.items))
    return items.with_tally(batch.model_copy(update={"items": current}), items.tally(current))
