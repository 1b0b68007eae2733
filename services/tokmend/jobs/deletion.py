"""Delete jobs, batches and uploads, but no text that something else still reads."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from tokmend.corpus.read import check_sources
from tokmend.errors import InputError, TransientError
from tokmend.jobs import transitions, uploads
from tokmend.jobs.backend import Backend
from tokmend.jobs.batches import control, watching
from tokmend.jobs.batches.batch import Batch, Item
from tokmend.jobs.batches.store import BatchStore
from tokmend.jobs.erasure import ask_to_erase
from tokmend.jobs.errors import ConflictError, NotFoundError
from tokmend.jobs.job import FINISHED, Failure, Job
from tokmend.jobs.roots import list_sources
from tokmend.request import JobOptions

# No other request could read a file that has one of these faults.
_FAULTS_OF_THE_FILE = {
    "corpus-empty",
    "corpus-line-too-long",
    "corpus-malformed",
    "corpus-not-text",
    "corpus-undecodable",
    "corpus-unreadable",
}


def delete_job(backend: Backend, job_id: str) -> None:
    """Remove a finished job's files, result, events and log, and the uploads only it used."""
    job = backend.jobs.get(job_id)
    _require_deletable(backend, [job])
    _delete_jobs(backend, [job])


def delete_batch(backend: Backend, batch_id: str) -> None:
    """Remove a batch that has ended, with the jobs and the uploads that no other batch has."""
    store = BatchStore(backend)
    batch = store.get_for_user(batch_id)
    if batch.status not in FINISHED:
        raise ConflictError("not-deletable", f"the batch is {batch.status}; cancel it first")
    shared = {job_id for other in store.all() if other.id != batch.id for job_id in _jobs_in(other)}
    own = _jobs_in(batch) | {job.id for job in backend.jobs.of_batch(batch.id)}
    jobs = [job for job in backend.jobs.get_many(sorted(own - shared)) if not job.deleted]
    _require_deletable(backend, jobs)
    _delete_jobs(backend, jobs)
    store.delete(batch)
    for source in _uploads_in(batch.request):
        _delete_if_unused(backend, source, batch.team)


def _require_deletable(backend: Backend, jobs: Sequence[Job]) -> None:
    for job in jobs:
        if job.status not in FINISHED:
            raise ConflictError("not-deletable", f"{job.id} is {job.status}; cancel it first")
    ids = {job.id for job in jobs}
    for other in backend.jobs.unfinished():
        if not ids.isdisjoint((other.request.apply, other.request.resume, other.request.model)):
            message = f"{other.id} still reads this job's files; let it finish, or cancel it"
            raise ConflictError("not-deletable", message)


def _delete_jobs(backend: Backend, jobs: Sequence[Job]) -> None:
    for job in jobs:
        backend.jobs.update(job.id, transitions.delete)
        _remove_files(backend, job.folder)
    for source, team in {(each, job.team) for job in jobs for each in _uploads_in(job.request)}:
        _delete_if_unused(backend, source, team)
    store, ids = BatchStore(backend), {job.id for job in jobs}
    for batch in store.all():
        if not ids.isdisjoint(_jobs_in(batch)):
            store.update(batch.id, partial(_without_jobs, backend, ids=ids))
            ask_to_erase(backend.redis)


def _jobs_in(batch: Batch) -> set[str]:
    named = ((item.job, item.awaited_job, item.diagnosis_job) for item in batch.items)
    return {job_id for own in named for job_id in own if job_id}


def delete_upload(backend: Backend, upload_id: str) -> None:
    """Remove an upload. Finished jobs keep what they made of it, until they are deleted."""
    upload = backend.uploads.get(upload_id)
    if any(_users(backend, upload)):
        message = "a job, a batch or a watch still reads this upload; cancel or delete that first"
        raise ConflictError("upload-in-use", message)
    _remove(backend, upload)


@contextmanager
def discarding_unreadable(backend: Backend, request: JobOptions) -> Iterator[None]:
    """Where a request is refused because an upload cannot be read, delete that upload."""
    try:
        yield
    except InputError as refusal:
        if refusal.code.startswith("corpus-"):
            for source in _uploads_in(request):
                # A wrong column can make a good file look bad, so it must fail without one too.
                if all(_is_unreadable(backend, s) for s in {source, source.partition("#")[0]}):
                    _delete_if_unused(backend, source, backend.team)
        raise


def _without_jobs(backend: Backend, batch: Batch, ids: set[str]) -> Batch:
    """A failed item repeats its job's message, which can quote the text."""

    def cleared(item: Item) -> Item:
        if item.reason is None or (item.job or item.diagnosis_job) not in ids:
            return item
        reason = Failure(code=item.reason.code, message=transitions.DELETED)
        return item.model_copy(update={"reason": reason})

    return control.refreshed(
        backend, batch.model_copy(update={"items": tuple(map(cleared, batch.items))})
    )


def _is_unreadable(backend: Backend, source: str) -> bool:
    try:
        check_sources([source], backend.locate)
    except InputError as error:
        return error.code in _FAULTS_OF_THE_FILE
    return False


def _delete_if_unused(backend: Backend, source: str, team: str | None) -> None:
    with suppress(NotFoundError):
        upload = backend.uploads.get(uploads.id_of(source))
        if upload.team == team and not list(_users(backend, upload)):
            _remove(backend, upload)


def _users(backend: Backend, upload: uploads.Upload) -> Iterator[bool]:
    """Yield for each reader of an upload whether it has yet to finish."""
    everyone = backend.for_team(None)
    for job in everyone.jobs.mentioning(upload.source):
        yield job.status not in FINISHED
    for batch in BatchStore(everyone).mentioning(upload.source):
        if batch.status not in FINISHED:
            yield True
    for watch in watching.list_all(everyone):
        if upload.source in watch.request.model_dump_json():
            yield True


def _uploads_in(request: JobOptions) -> set[str]:
    return {source for source in list_sources(request) if source.startswith(uploads.PREFIX)}


def _remove(backend: Backend, upload: uploads.Upload) -> None:
    backend.uploads.forget(upload)
    _remove_files(backend, upload.folder)


def _remove_files(backend: Backend, folder: str) -> None:
    """A background task is queued for the same, and finishes what a fault leaves here."""
    backend.artifacts.drop_cached(folder, backend.cache())
    with suppress(TransientError, OSError):
        backend.artifacts.delete(folder)
