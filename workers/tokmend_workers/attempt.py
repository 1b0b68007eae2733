"""One attempt at one stage runs here, in its own process."""

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tokmend import filenames, pipeline
from tokmend.errors import TokmendError, TransientError
from tokmend.jobs.artifacts import manifest_of
from tokmend.jobs.backend import Backend
from tokmend.jobs.job import Failure, Job, JobProgress, Manifest
from tokmend.jobs.redact import redact
from tokmend.progress import Progress
from tokmend.publish.push import check_name, find_existing
from tokmend.report import Outcome, Report
from tokmend.report.source import Source
from tokmend.report.tokenizer import Diagnosis
from tokmend.settings import Settings
from tokmend.stage import StageName, Workspace
from tokmend_workers.checkpoints import Checkpoints, checkpoints, journal
from tokmend_workers.child import Send
from tokmend_workers.hub_account import use_hub_account
from tokmend_workers.inputs import Inputs
from tokmend_workers.resources import require_resources
from tokmend_workers.reuse import reuse_or_reserve
from tokmend_workers.slots import Slot


@dataclass(frozen=True)
class Finished:
    folder: str
    files: Manifest
    reused_from: str | None = None
    outcome: Outcome | None = None
    push_error: Failure | None = None


@dataclass(frozen=True)
class Lost:
    """The files of this earlier stage are no longer whole."""

    stage: StageName


def checkpoints_of(job: Job) -> str:
    name = f"{job.folder}/{job.stage}-checkpoints"
    return f"{name}-{job.rewound_at}" if job.rewound_at else name


def folder_of(job: Job) -> str:
    """Each attempt has its own, so one that has lost its lease cannot touch its successor's."""
    return f"{job.folder}/{job.stage}-{job.attempt}"


def run_attempt(
    settings: Settings, job: Job, slot: Slot, scratch: Path, send: Send
) -> Finished | Lost:
    backend = Backend(settings).for_team(job.team)
    use_hub_account(backend.teams, job.team)
    inputs = Inputs(backend, job, scratch)
    if not inputs.first_lost():
        try:
            finished = _run(backend, job, slot, scratch, inputs, partial(_report, send))
        except Exception:
            if not inputs.first_lost():
                raise
        else:
            # A stage may take a file that went missing for one that was never there.
            if finished.outcome or not inputs.first_lost():
                return finished
    return _pushed_before(job) or Lost(inputs.first_lost() or job.run.name)


def _run(
    backend: Backend, job: Job, slot: Slot, scratch: Path, inputs: Inputs, progress: Progress
) -> Finished:
    with _checkpoints(backend, job, scratch / "checkpoints") as kept:
        if job.approved:
            held = inputs.folder("publish")
            released = pipeline.release(held, progress, kept.folder, kept.sync)
            return Finished(job.folders["publish"], manifest_of(held), outcome=released)
        backend.confine(job.request)  # Again, since a link can change after the submission.
        backend.teams.require_space(job.team)
        workspace = _workspace(backend, job, scratch, inputs, kept, progress)
        if job.late_push:
            check_name(job.late_push, _source(workspace))
        shape = _source(workspace).shape if job.run.queue == "gpu" else None
        parameters = (shape and shape.parameters) or 0
        spare = backend.settings.min_free_disk_bytes
        require_resources(scratch, slot, job.run.name, parameters=parameters, spare_bytes=spare)
        reused_from = push_error = None
        try:
            reused_from = _run_or_reuse(backend, job, workspace)
        except TokmendError as error:
            if not (workspace.out / filenames.OUTCOME).exists() or _is_retried(backend, job, error):
                raise
            push_error = Failure.of(error)

    is_last = job.stage == job.stages[-1].name
    outcome = pipeline.read_outcome(job.request, workspace.out) if is_last else None
    if outcome and push_error:
        outcome = outcome.model_copy(update={"publication_reason": push_error.message})
    files = manifest_of(workspace.out)
    backend.artifacts.put(workspace.out, folder_of(job))
    return Finished(folder_of(job), files, reused_from, outcome, push_error)


def _checkpoints(backend: Backend, job: Job, scratch: Path) -> AbstractContextManager[Checkpoints]:
    if job.stage == "publish":
        return journal(backend, job.id, checkpoints_of(job), scratch)
    return checkpoints(backend.artifacts, checkpoints_of(job), scratch)


def _is_retried(backend: Backend, job: Job, error: TokmendError) -> bool:
    retries = job.turn.retries if job.turn else 0
    return isinstance(error, TransientError) and retries < backend.settings.max_retries


def _pushed_before(job: Job) -> Finished | None:
    """If an earlier attempt's push went through, a second repair would not be the one pushed."""
    repo = job.current_request.push
    existing = find_existing(repo) if repo and job.stage == "publish" else None
    if existing is None or existing.report.get("job_id") != job.id:
        return None
    from huggingface_hub import constants

    outcome = Outcome(
        report=Report.model_validate(existing.report),
        publication="published",
        repo_url=f"{constants.ENDPOINT}/{repo}",
        commit=existing.commit,
    )
    # The folder is empty, and its manifest says so to whoever looks: the job shows as expired.
    return Finished(folder_of(job), {filenames.OUTCOME: 0}, outcome=outcome)


def _workspace(
    backend: Backend, job: Job, scratch: Path, inputs: Inputs, kept: Checkpoints, progress: Progress
) -> Workspace:
    (scratch / "out").mkdir()
    request = job.current_request
    if job.stage == "diagnose" and job.rewound_at:
        # The name was checked before, and by now the job's own empty repo may have it.
        request = request.model_copy(update={"push": None})
    return Workspace(
        job_id=job.id,
        request=request,
        locate=lambda source: backend.locate(source, scratch),
        artifacts=inputs.folder,
        out=scratch / "out",
        checkpoints=kept.folder,
        progress=progress,
        sync_checkpoints=kept.sync,
    )


def _run_or_reuse(backend: Backend, job: Job, workspace: Workspace) -> str | None:
    stage = next(stage for stage in pipeline.stages_for(job.request) if stage.name == job.stage)
    if stage.key and (source := reuse_or_reserve(backend, job, stage.key(workspace), workspace)):
        return source
    stage.run(workspace)
    return None


def _source(workspace: Workspace) -> Source:
    return Diagnosis.read(workspace.artifacts("diagnose") / filenames.DIAGNOSIS).source


def _report(send: Send, step: str, fraction: float, /, **metrics: float) -> None:
    finite = {name: float(value) for name, value in metrics.items() if math.isfinite(value)}
    share = min(max(0.0, float(fraction)), 1.0)
    send(JobProgress(step=redact(step), fraction=share, metrics=finite))
