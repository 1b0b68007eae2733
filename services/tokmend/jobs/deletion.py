"""Delete jobs and uploads, but no text that something else still reads."""

from collections.abc import Iterator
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
from tokmend.jobs.job import FINISHED, Failure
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
    job_id = backend.jobs.get(job_id).id
    for other in backend.jobs.mentioning(job_id):
        if other.status not in FINISHED and job_id in other.request.model_dump_json():
            message = f"{other.id} still reads this job's files; let it finish, or cancel it"
            raise ConflictError("not-deletable", message)
    job = backend.jobs.update(job_id, transitions.delete)
    for source in _uploads_in(job.request):
        _delete_if_unused(backend, source, job.team)
    _remove_files(backend, job.folder)
    everyone = backend.for_team(None)
    for batch_id in BatchStore(everyone).naming(job.id):
        BatchStore(everyone).update(batch_id, partial(_without_job, everyone, job_id=job.id))
        ask_to_erase(backend.redis)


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


def _without_job(backend: Backend, batch: Batch, job_id: str) -> Batch:
    """A failed item repeats its job's message, which can quote the text."""

    def cleared(item: Item) -> Item:
        if item.reason is None or (item.job or item.diagnosis_job) != job_id:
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
