"""One job does one piece of work, however many batches ask for it."""

from collections.abc import Callable
from functools import partial

from tokmend.jobs import transitions
from tokmend.jobs.backend import Backend
from tokmend.jobs.batches.batch import Batch
from tokmend.jobs.batches.family import is_good
from tokmend.jobs.batches.items import is_lasting
from tokmend.jobs.batches.store import BatchStore
from tokmend.jobs.errors import BusyError, ConflictError
from tokmend.jobs.job import Job
from tokmend.request import JobRequest


def job_for(
    backend: Backend, batch: Batch, work: str, make_request: Callable[[], JobRequest]
) -> Job:
    """Return the job that did or does `work`. One that stopped is resumed, or else replaced."""
    job, free_key = _latest(backend, work)
    if job is not None and _is_settled_by_watch(backend, job, batch):
        return job
    if job is not None and job.deleted:
        if job.publication == "published":
            return job
        job = None
    try:
        if job is not None and (job.batch == batch.id or _still_serves(job)):
            must_push = batch.request.force_push and job.publication == "held"
            if job.request.apply and not batch.request.apply:  # It is a trial, which may be poor.
                must_push = must_push and is_good(job)
            approve = partial(transitions.approve, by=batch.id, reason="force_push")
            return backend.jobs.update(job.id, approve) if must_push else job
        _require_batch_capacity(backend)
        if job is not None and _is_worth_resuming(job, batch):
            return backend.jobs.update(job.id, transitions.retry)
        return backend.submit(make_request(), batch=batch.id, idempotency_key=free_key)
    except ConflictError:  # Another batch submitted or resumed it just now.
        job, _ = _latest(backend, work)
        assert job is not None
        return job


def find_job(backend: Backend, work: str) -> Job | None:
    return _latest(backend, work)[0]


def _latest(backend: Backend, work: str) -> tuple[Job | None, str]:
    """Return the last job that was created for this work, and the key for another."""
    job, turn = None, 0
    while later := backend.jobs.find(key := f"batch:{work}:{turn}"):
        job, turn = later, turn + 1
    return job, key


def _is_settled_by_watch(backend: Backend, job: Job, batch: Batch) -> bool:
    """A watch tries each repair once: one that failed, or was cancelled or deleted, stays so."""
    if batch.watch is None or job.request.kind == "diagnose" or job.error == transitions.SUPERSEDED:
        return False
    return is_of_same_watch(backend, job, batch)


def is_of_same_watch(backend: Backend, job: Job, batch: Batch) -> bool:
    return BatchStore(backend).get(str(job.batch), part=()).watch == batch.watch


def _still_serves(job: Job) -> bool:
    if job.status in ("failed", "cancelled") and job.publication != "rejected":
        return is_lasting(job.error)
    return not (job.expired and job.publication == "held")


def _is_worth_resuming(job: Job, batch: Batch) -> bool:
    old, new = job.request, batch.request
    lost_its_text = job.error is not None and job.error.code == "upload-not-found"
    is_held_alike = (old.hold, old.force_push) == (new.hold, new.force_push)
    return bool(job.folders) and is_held_alike and not lost_its_text


def _require_batch_capacity(backend: Backend) -> None:
    """Batches fill at most half of the queue, so a single job is never refused for their sake."""
    if 2 * backend.jobs.count("queued") >= backend.settings.max_queued_jobs:
        raise BusyError("queue-full", "the batches' half of the queue is full")
