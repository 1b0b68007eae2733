"""A job's record changes only through these pure functions of the record and the time."""

import random
from datetime import datetime, timedelta
from typing import Any, Literal

from tokmend.jobs.errors import ConflictError, expired_error
from tokmend.jobs.job import (
    FINISHED,
    Decision,
    Failure,
    Job,
    JobProgress,
    Manifest,
    Review,
    Status,
    Turn,
)
from tokmend.report import Outcome
from tokmend.settings import Settings
from tokmend.stage import StageName

FailureKind = Literal["fatal", "transient", "crash", "interrupted"]
"""An attempt ends badly in these ways. `interrupted`, a worker's orderly stop, is not counted."""

LONGEST_WAIT_SECONDS = 300
OPERATOR = "operator"
DELETED = "the job has been deleted"
WORKER_LOST = Failure(code="worker-lost", message="the worker stopped answering")
SUPERSEDED = Failure(code="superseded", message="a later commit of the model is repaired instead")


class LeaseLostError(Exception):
    """The attempt no longer holds the job, so it must not write."""


def back_off_seconds(retries: int, settings: Settings) -> float:
    """The wait doubles with each retry, with jitter so that jobs that failed together part."""
    seconds = min(settings.retry_seconds * 2.0 ** min(retries, 30), LONGEST_WAIT_SECONDS)
    return seconds * random.uniform(0.75, 1.25)


def claim(job: Job, now: datetime, *, stage: StageName, lease_seconds: float) -> Job:
    if job.stage != stage or job.turn is None or job.turn.state != "ready":
        raise LeaseLostError
    job = _with_run(job, attempts=job.run.attempts + 1, started_at=now)
    job = _with_turn(job, state="leased", until=now + timedelta(seconds=lease_seconds))
    return _with(job, status="running", attempt=job.attempt + 1, started_at=job.started_at or now)


def renew(
    job: Job, now: datetime, *, attempt: int, lease_seconds: float, progress: JobProgress | None
) -> Job:
    _require_lease(job, attempt)
    job = _with_turn(job, until=now + timedelta(seconds=lease_seconds))
    return _with(job, progress=progress or job.progress)


def complete(
    job: Job,
    now: datetime,
    *,
    attempt: int,
    folder: str,
    reused_from: str | None,
    outcome: Outcome | None,
    files: Manifest | None = None,
    push_error: Failure | None = None,
) -> Job:
    """Keep a stage's artifacts and move on. Only the last stage has an `outcome`.

    After a `push_error` the job has failed, but its result and its files are there to use.
    """
    _require_lease(job, attempt)
    job = _with_run(job, finished_at=now, reused_from=reused_from)
    job = _with(job, folders={**job.folders, job.run.name: folder}, progress=None)
    job = _with(job, files={**job.files, job.run.name: files or {}})
    if outcome is not None:
        # A cancel that came too late loses: the repo may be on the Hub by now.
        return _with(
            _finish(job, now, "failed" if push_error else "succeeded"),
            stage=job.stage if push_error else None,
            error=push_error,
            verdict=outcome.verdict,
            publication=outcome.publication,
            repo_url=outcome.repo_url,
        )
    following = next(run.name for run in job.stages if run.name not in job.folders)
    job = _with(job, stage=following, turn=Turn())
    return _finish(job, now, "cancelled") if job.status == "cancelling" else job


def fail_attempt(
    job: Job,
    now: datetime,
    *,
    attempt: int,
    kind: FailureKind,
    failure: Failure,
    settings: Settings,
) -> Job:
    """End an attempt that did not finish: try the stage again, or fail the job."""
    turn = _require_lease(job, attempt)
    if job.status == "cancelling":
        return _finish(job, now, "cancelled")
    crashes = turn.crashes + (kind == "crash")
    retries = turn.retries + (kind == "transient")
    if crashes >= settings.max_attempts:
        message = f"{job.stage} died {crashes} times, the last because {failure.message}"
        return _with(_finish(job, now, "failed"), error=Failure(code=failure.code, message=message))
    if kind == "fatal" or retries > settings.max_retries:
        return _with(_finish(job, now, "failed"), error=failure)
    job = _with(_with_run(job, last_error=failure), progress=None)
    job = _with(job, turn=Turn(crashes=crashes, retries=retries))
    if kind == "transient":
        wait = timedelta(seconds=back_off_seconds(turn.retries, settings))
        return _with_turn(job, state="waiting", until=now + wait)
    return job


def rewind(job: Job, now: datetime, *, attempt: int, stage: StageName, settings: Settings) -> Job:
    """Go back to a stage whose files are lost. What was built on them is made again too."""
    _require_lease(job, attempt)
    names = [run.name for run in job.stages]
    kept = names[: names.index(stage)]
    # An approval is for the weights that were seen, so it lapses when they are made again.
    is_approved = stage == "publish" and (job.approved or job.late_push)
    runs = (
        run if run.name in kept else run.model_copy(update={"finished_at": None})
        for run in job.stages
    )
    job = _with(
        job,
        stage=stage,
        stages=tuple(runs),
        folders={name: folder for name, folder in job.folders.items() if name in kept},
        files={name: files for name, files in job.files.items() if name in kept},
        approved=False,
        late_push=job.current_request.push if is_approved else None,
        verdict=None,
        publication=None,
        progress=None,
        turn=Turn(),
        losses=job.losses + 1,
        rewound_at=attempt,
    )
    if job.status == "cancelling":
        return _finish(job, now, "cancelled")
    if job.losses >= settings.max_attempts:
        message = (
            f"the job's files went missing {job.losses} times; check that every worker has the "
            "same TOKMEND_ARTIFACTS_URL and that nothing cleans it, then retry"
        )
        job = _finish(job, now, "failed")
        return _with(job, error=Failure(code="artifacts-lost", message=message))
    message = f"the files of {stage} are missing from the store, so they are made again"
    return _with_run(job, last_error=Failure(code="artifacts-lost", message=message))


def wake(job: Job, now: datetime, *, settings: Settings) -> Job:
    """Act on a wait or a lease that has run out."""
    if job.turn is None or job.turn.until is None or job.turn.until > now:
        return job
    if job.turn.state == "waiting":
        return _with_turn(job, state="ready", until=None)
    return fail_attempt(
        job, now, attempt=job.attempt, kind="crash", failure=WORKER_LOST, settings=settings
    )


def cancel(job: Job, now: datetime) -> Job:
    if job.status in FINISHED:
        return job
    if job.held_by(job.attempt) and job.turn and job.turn.until and job.turn.until > now:
        return _with(job, status="cancelling")
    return _finish(job, now, "cancelled")


def supersede(job: Job, now: datetime) -> Job:
    return job if job.status in FINISHED else _with(cancel(job, now), error=SUPERSEDED)


def retry(job: Job, now: datetime) -> Job:
    """Resume at the stage that stopped."""
    if job.status not in ("failed", "cancelled"):
        message = f"the job is {job.status}; only a failed or cancelled job can be retried"
        raise ConflictError("not-retryable", message)
    if job.publication == "rejected":
        raise ConflictError(
            "not-retryable", "the job's push was rejected; publish it to overrule that"
        )
    return _reopen(job)


def approve(
    job: Job,
    now: datetime,
    *,
    push: str | None = None,
    by: str = OPERATOR,
    reason: str | None = None,
) -> Job:
    """Queue the push of a finished repair, under a new name if given. Asking twice is harmless."""
    renames = push not in (None, job.current_request.push)
    is_under_way = (job.approved or job.late_push) and job.status not in FINISHED
    if (job.publication == "published" or is_under_way) and not renames:
        return job
    if obstacle := _obstacle_to_push(job, push):
        raise ConflictError("not-publishable", obstacle)
    job = _with(_reopen(job), stage="publish")
    job = _reviewed(job, now, "approved", by, reason, push)
    if job.publication == "rejected":
        job = _with(job, publication="held")
    if job.publication == "held" and not (renames or job.late_push):
        return _with(job, approved=True)
    # The report names its repo, so the whole stage runs again.
    return _with(job, approved=False, late_push=push or job.current_request.push)


def reject(job: Job, now: datetime, *, by: str, reason: str | None) -> Job:
    """Take a held push out of the queue. Its files stay. Asking twice is harmless."""
    if job.publication == "rejected":
        return job
    if job.publication != "held" or job.status not in FINISHED:
        state = job.publication if job.publication == "published" else job.status
        message = f"the job is {state}, and no push of it is held; only such a push can be rejected"
        raise ConflictError("not-held", message)
    return _with(
        _reviewed(job, now, "rejected", by, reason), publication="rejected", approved=False
    )


def _reviewed(
    job: Job,
    now: datetime,
    decision: Decision,
    by: str,
    reason: str | None,
    push: str | None = None,
) -> Job:
    repo = push or job.current_request.push
    review = Review(decision=decision, by=by, at=now, reason=reason, repo=repo)
    return _with(job, reviews=(*job.reviews, review))


def _obstacle_to_push(job: Job, push: str | None) -> str | None:
    if job.publication == "published":
        return f"the job is already published at {job.repo_url}"
    if job.request.kind != "repair":
        return "a diagnosis or an evaluation has nothing to publish"
    if job.status not in FINISHED or job.stage not in (None, "publish"):
        return f"the job is {job.status} at {job.stage}; only a finished repair can be published"
    if not (push or job.current_request.push):
        return "the job asked for no push; name a repo as `push`"
    return None


def expire(job: Job, now: datetime, *, days: float) -> Job:
    if job.finished_at is None or job.finished_at > now - timedelta(days=days):
        return job
    return _emptied(job)


def note_files(job: Job, now: datetime, *, missing: bool) -> Job:
    """Show a job as expired while its output is not in the store. Nothing is deleted for that."""
    if job.status != "succeeded" or job.is_emptied or job.missing == missing:
        return job
    return _with(job, expired=missing, missing=missing)


def delete(job: Job, now: datetime) -> Job:
    """Drop the messages too, since they can quote the text."""
    if job.status not in FINISHED:
        raise ConflictError("not-deletable", f"the job is {job.status}; cancel it first")
    return _with(
        _emptied(job),
        deleted=True,
        reviews=tuple(review.model_copy(update={"reason": None}) for review in job.reviews),
        error=job.error and Failure(code=job.error.code, message=DELETED),
        stages=tuple(run.model_copy(update={"last_error": None}) for run in job.stages),
    )


def require_artifacts(job: Job) -> None:
    if job.expired:
        raise expired_error()


def _require_lease(job: Job, attempt: int) -> Turn:
    if job.turn is None or not job.held_by(attempt):
        raise LeaseLostError
    return job.turn


def _finish(job: Job, now: datetime, status: Status) -> Job:
    return _with(job, status=status, turn=None, progress=None, finished_at=now)


def _reopen(job: Job) -> Job:
    """Files that went missing are no obstacle, as a worker makes them again."""
    if job.is_emptied:
        raise expired_error()
    job = _with(job, expired=False, missing=False, losses=0)
    return _with(job, status="queued", turn=Turn(), error=None, finished_at=None)


def _emptied(job: Job) -> Job:
    return _with(job, expired=True, missing=False, folders={}, files={})


def _with(job: Job, **changes: Any) -> Job:
    return job.model_copy(update=changes)


def _with_turn(job: Job, **changes: Any) -> Job:
    return _with(job, turn=(job.turn or Turn()).model_copy(update=changes))


def _with_run(job: Job, **changes: Any) -> Job:
    runs = (run.model_copy(update=changes) if run.name == job.stage else run for run in job.stages)
    return _with(job, stages=tuple(runs))
