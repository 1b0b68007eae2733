"""The API and the workers share Redis, the artifact store, and the way in for a job."""

import copy
import re
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

from tokmend import filenames, hub, pipeline
from tokmend.errors import TransientError
from tokmend.jobs import transitions, uploads
from tokmend.jobs.artifacts import ArtifactStore
from tokmend.jobs.connection import connect, redis_url
from tokmend.jobs.errors import BusyError, ConflictError
from tokmend.jobs.job import Job, JobSummary, Publication, StageRun, Status, new_id
from tokmend.jobs.redact import refuse_credentials
from tokmend.jobs.roots import confine_model, confine_source, map_sources
from tokmend.jobs.stats import Stats
from tokmend.jobs.store import JobStore
from tokmend.jobs.teams import TeamStore
from tokmend.jobs.vault import Vault
from tokmend.jobs.webhooks import check_webhook
from tokmend.request import JobOptions, JobRequest
from tokmend.settings import Settings
from tokmend.stage import StageName

Options = TypeVar("Options", bound=JobOptions)
JOB_ID = re.compile(r"job_[0-9a-f]{24}")
_CACHE_SECONDS = 86_400
_NO_SOURCES = {
    "corpus": (),
    "replay": (),
    "parallel": None,
    "exclude_tokens": None,
    "include_tokens": None,
    "tests": None,
}


class Backend:
    """This is the operator's view, of every team. `for_team` gives one that hides the others."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.redis = connect(redis_url(settings))
        self.stats = Stats(self.redis)
        self.teams = TeamStore(self.redis, Vault(settings))
        self.artifacts = ArtifactStore(
            settings.artifacts_url or str(settings.data_dir / "artifacts")
        )
        self._views: dict[str | None, Backend] = {None: self}
        self._look_as(None)

    def for_team(self, team: str | None) -> "Backend":
        if team not in self._views:
            view = copy.copy(self)
            view._look_as(team)
            self._views[team] = view
        return self._views[team]

    def _look_as(self, team: str | None) -> None:
        self.team = team
        self.jobs = JobStore(self.redis, team)
        self.uploads = uploads.Uploads(self.redis, self.artifacts, self.teams, team)

    def submit(
        self,
        request: JobRequest,
        *,
        batch: str | None = None,
        idempotency_key: str | None = None,
        webhook: str | None = None,
    ) -> Job:
        """Check a request and queue it. A batch's jobs wait behind single ones."""
        request = self.confine(request)
        job = self.jobs.find(idempotency_key) if idempotency_key else None
        if job is None or job.deleted:
            if batch is None:
                self.require_queue_capacity()
            self.teams.require_push(self.team, request.push)
            self.teams.require_space(self.team)
            if webhook is not None:
                check_webhook(webhook, self.settings)
            self.check(request)
            stages = [StageRun(name=s.name, queue=s.queue) for s in pipeline.stages_for(request)]
            job = Job(
                id=new_id("job"),
                status="queued",
                stage=stages[0].name,
                stages=tuple(stages),
                request=request,
                given=tuple(sorted(request.model_fields_set)),
                team=self.team,
                batch=batch,
                webhook=webhook,
                created_at=datetime.now(UTC),
            )
            job = self.jobs.create(job, idempotency_key)
        if job.webhook != webhook or not is_repeat(request, job.request, job.given):
            message = f"this Idempotency-Key made {job.id} from another request; use a new key"
            raise ConflictError("idempotency-conflict", message)
        return job

    def check(self, request: JobRequest) -> None:
        """Run the pipeline's quick checks. Text in a remote store is left to the first stage."""
        if not self.artifacts.is_local:
            request = request.model_copy(update=_NO_SOURCES)
        pipeline.check_request(request, self.locate)

    def cancel(self, job_id: str) -> Job:
        return self.jobs.update(job_id, transitions.cancel)

    def review(self, job: Job) -> Job:
        """Return a job as the store has it: one whose output is missing shows as expired."""
        last = job.stages[-1].name
        if job.status != "succeeded" or last not in job.folders:
            return job
        try:
            missing = not self.artifacts.holds(job.folders[last], job.files.get(last))
        except TransientError:  # The record is still worth having.
            return job
        if missing != job.missing:
            job = self.jobs.update(job.id, partial(transitions.note_files, missing=missing))
        return job.model_copy(update={"folders": {}}) if job.missing else job

    def list_jobs(
        self,
        *,
        limit: int,
        after: str | None = None,
        status: Status | None = None,
        publication: Publication | None = None,
    ) -> tuple[list[JobSummary], bool]:
        """Return a page of jobs. To stay quick, it reviews only those whose folder has gone."""
        jobs, has_more = self.jobs.page(
            limit=limit, after=after, status=status, publication=publication
        )
        for at, job in enumerate(jobs):
            folder = self.artifacts.local_path(job.folder)
            if job.status == "succeeded" and not job.expired and folder and not folder.exists():
                reviewed = self.review(*self.jobs.get_many([job.id]))
                jobs[at] = job.model_copy(update={"expired": reviewed.expired})
        return jobs, has_more

    def require_queue_capacity(self) -> None:
        limit = self.settings.max_queued_jobs
        if self.jobs.count("queued") >= limit:
            raise BusyError("queue-full", f"{limit} jobs are queued, the limit; try again later")

    def confine(self, options: Options) -> Options:
        """Make the options' paths absolute, if they name only what a user may read."""
        refuse_credentials(options.model_dump_json())
        changes = map_sources(options, self._confine_source)
        changes |= self._confine_repair(options)
        if isinstance(options, JobRequest) and options.kind == "cost":
            return options.with_models(self._confine_costed).model_copy(update=changes)
        if isinstance(options, JobRequest) and "model" not in changes:
            changes["model"] = confine_model(options.model, self.roots)
        return options.model_copy(update=changes)

    @property
    def roots(self) -> list[Path]:
        """A team may not use a root that overlaps the folders of others' files and tokens."""
        roots, store = self.settings.allowed_roots, self.artifacts.local_path("")
        shared = [self.settings.data_dir, *filter(None, [store and store.resolve()])]
        shared += hub.local_folders() if self.team and roots else []
        return [
            root
            for root in roots
            if self.team is None
            or not any(root.is_relative_to(each) or each.is_relative_to(root) for each in shared)
        ]

    def locate(self, source: str, cache: Path | None = None) -> str:
        """Return a source that can be read on this machine: an upload becomes a local file."""
        if source.startswith(uploads.PREFIX):
            return self.uploads.fetch(source, cache or self.cache())
        if JOB_ID.fullmatch(source):
            job = self.review(self.jobs.get(source))
            return str(self.stage_folder(job, "publish", cache) / filenames.REPO)
        return source

    def stage_folder(self, job: Job, stage: StageName, cache: Path | None = None) -> Path:
        """Return a finished stage's artifacts on the local disk, to read."""
        return self.artifacts.fetch(stored_folder(job, stage), cache or self.cache())

    def cache(self) -> Path:
        """This folder holds remote downloads for a day at most."""
        cache = self.settings.data_dir / "cache"
        for entry in cache.glob("*"):
            with suppress(FileNotFoundError):
                if entry.stat().st_mtime < time.time() - _CACHE_SECONDS:
                    shutil.rmtree(entry, ignore_errors=True)
        return cache

    def _confine_repair(self, options: JobOptions) -> dict[str, object]:
        """A repair to apply, resume or evaluate can be a job's id, which knows its original."""
        name, repair, base = "apply", options.apply, options.base
        if options.resume:
            name, repair = "resume", options.resume
        if isinstance(options, JobRequest) and options.kind == "evaluate":
            name, repair = "model", options.model
        if repair and JOB_ID.fullmatch(repair):
            job = self.review(self.jobs.get(repair))
            stored_folder(job, "publish")
            base = base or (job.request.model if Path(job.request.model).is_absolute() else None)
        elif repair:
            repair = confine_model(repair, self.roots)
        return {name: repair, "base": base and confine_model(base, self.roots)}

    def _confine_costed(self, model: str) -> str:
        if not JOB_ID.fullmatch(model):
            return confine_model(model, self.roots)
        stored_folder(self.review(self.jobs.get(model)), "publish")
        return model

    def _confine_source(self, source: str) -> str:
        if source.startswith(uploads.PREFIX):
            self.uploads.use(source)
            return source
        return confine_source(source, self.roots)


def is_repeat(request: JobOptions, stored: JobOptions, given: Iterable[str]) -> bool:
    """Compare only what either request named, since an upgrade can change the defaults."""
    names = (request.model_fields_set | set(given)) & type(request).model_fields.keys()
    return all(getattr(request, name) == getattr(stored, name) for name in names)


def stored_folder(job: Job, stage: StageName) -> str:
    """Return the name of a finished stage's folder in the artifact store."""
    transitions.require_artifacts(job)
    if stage not in job.folders:
        raise ConflictError("no-artifacts", f"the job has not finished a {stage} stage")
    return job.folders[stage]
