"""Claim a stage, watch the process that runs it, and record how it ended."""

import logging
import shutil
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from redis import RedisError

from tokmend.errors import TokmendError
from tokmend.jobs import transitions
from tokmend.jobs.backend import Backend
from tokmend.jobs.background import enqueue_task
from tokmend.jobs.errors import NotFoundError
from tokmend.jobs.job import Failure, Job, JobProgress
from tokmend.jobs.transitions import LeaseLostError
from tokmend.settings import Settings
from tokmend.stage import StageName
from tokmend_workers.attempt import Finished, Lost, checkpoints_of, folder_of, run_attempt
from tokmend_workers.child import Child, Returned, Stopped, explain
from tokmend_workers.heartbeat import heartbeat
from tokmend_workers.meter import Meter
from tokmend_workers.slots import Slot

log = logging.getLogger(__name__)

Ending = Finished | Lost | Stopped

BEAT_SECONDS = 0.5
_CANCELLED = Stopped("interrupted", Failure(code="cancelled", message="it was told to stop"))
_LEAST_TOKENS_A_SECOND = 10
_STOPPING = Stopped("interrupted", Failure(code="worker-stopped", message="the worker was stopped"))


def scratch_root(settings: Settings) -> Path:
    """This holds a folder named `JOB-ATTEMPT` for each attempt that runs on this machine."""
    return settings.data_dir / "scratch"


def deadline_seconds(job: Job, settings: Settings) -> float:
    """Lengthen the setting for training by the budget that was asked for, control included."""
    request = job.request
    budget = request.budget_seconds or (request.budget_tokens or 0) / _LEAST_TOKENS_A_SECOND
    return settings.stage_deadline_seconds + 3 * budget * (job.run.queue == "gpu")


def supervise(
    backend: Backend, job_id: str, stage: StageName, slot: Slot, stopping: threading.Event
) -> None:
    """Run a stage if it is still waiting for a worker. A repeated message does nothing."""
    claim = partial(transitions.claim, stage=stage, lease_seconds=backend.settings.lease_seconds)
    with suppress(LeaseLostError, NotFoundError):
        _Supervisor(backend, backend.jobs.update(job_id, claim), slot, stopping).run()


class _Supervisor:
    def __init__(self, backend: Backend, job: Job, slot: Slot, stopping: threading.Event) -> None:
        self._backend = backend
        self._settings = backend.settings
        self._job = job
        self._slot = slot
        self._stopping = stopping
        self._unwanted = threading.Event()
        self._meter = Meter(job, backend.stats.mean_seconds())
        self._scratch = scratch_root(self._settings) / f"{job.id}-{job.attempt}"
        self._fields = {"job_id": job.id, "stage": job.stage, "attempt": job.attempt}
        self._started = time.monotonic()
        self._renewed = self._started

    def run(self) -> None:
        log.info("stage started", extra=self._fields)
        with heartbeat(self._beat, BEAT_SECONDS):
            try:
                ending = self._watch()
            except (
                OSError,
                EOFError,
                RedisError,
                TokmendError,
            ) as error:  # No process could be started.
                ending = explain(error)
            shutil.rmtree(self._scratch, ignore_errors=True)
        try:
            self._record(ending)
        except (LeaseLostError, NotFoundError):
            self._discard()
            raise
        self._tidy(ending)

    def _watch(self) -> Ending:
        cwd = self._scratch / "empty"  # So that no Hub id is mistaken for a relative folder.
        cwd.mkdir(parents=True)
        work = partial(run_attempt, self._settings, self._job, self._slot, self._scratch)
        environment, token = self._slot.environment, self._backend.teams.hub_token(self._job.team)
        with Child(
            work, cwd=cwd, log_fields=self._fields, environment=environment, secret=token
        ) as child:
            while True:
                match child.receive(BEAT_SECONDS / 2):
                    case JobProgress() as progress:
                        self._meter.note(progress)
                    case Returned(Finished() | Lost() as ending) | (Stopped() as ending):
                        return ending
                if reason := self._reason_to_stop():
                    return reason

    def _reason_to_stop(self) -> Stopped | None:
        if self._unwanted.is_set():
            return _CANCELLED
        if self._stopping.is_set():
            return _STOPPING
        limit = deadline_seconds(self._job, self._settings)
        if time.monotonic() - self._started > limit:
            message = (
                f"{self._job.stage} ran past {limit:g} s; raise TOKMEND_STAGE_DEADLINE_SECONDS"
            )
            return Stopped("fatal", Failure(code="deadline-exceeded", message=message))
        return None

    def _beat(self) -> None:
        """Store news, or renew a lease that is a quarter used, or only check for a cancel."""
        attempt, lease_seconds = self._job.attempt, self._settings.lease_seconds
        progress = self._meter.take()
        if progress or time.monotonic() - self._renewed > lease_seconds / 4:
            renew = partial(
                transitions.renew, attempt=attempt, lease_seconds=lease_seconds, progress=progress
            )
            with suppress(LeaseLostError, NotFoundError):
                self._backend.jobs.update(self._job.id, renew)
            self._renewed = time.monotonic()
        [job] = self._backend.jobs.get_many([self._job.id])
        if job.status == "cancelling" or not job.held_by(attempt):
            self._unwanted.set()

    def _record(self, ending: Ending) -> None:
        """Wait for Redis to come back rather than lose a stage's work."""
        attempt = self._job.attempt
        if isinstance(ending, Finished):
            transition = partial(transitions.complete, attempt=attempt, **vars(ending))
        elif isinstance(ending, Lost):
            transition = partial(
                transitions.rewind, attempt=attempt, settings=self._settings, stage=ending.stage
            )
        else:
            transition = partial(
                transitions.fail_attempt, attempt=attempt, settings=self._settings, **vars(ending)
            )
        result = ending.outcome if isinstance(ending, Finished) else None
        while True:
            try:
                self._backend.jobs.update(self._job.id, transition, result)
                return
            except RedisError:
                if self._stopping.wait(BEAT_SECONDS):
                    raise

    def _discard(self) -> None:
        """Delete what an attempt stored after it lost its lease, since no record names it."""
        [job] = self._backend.jobs.get_many([self._job.id])
        if (folder := folder_of(self._job)) not in job.folders.values():
            enqueue_task(self._backend.redis, "delete", job.folder if job.deleted else folder)

    def _tidy(self, ending: Ending) -> None:
        seconds = round(time.monotonic() - self._started, 3)
        fields = {**self._fields, "seconds": seconds}
        match ending:
            case Stopped(kind, failure):
                log.warning("stage stopped (%s): %s", kind, failure.message, extra=fields)
                self._backend.stats.count_attempt(self._job.run.name, kind, seconds)
                return
            case Lost(stage):
                log.warning("the files of %s are missing from the store", stage, extra=fields)
                enqueue_task(self._backend.redis, "delete", folder_of(self._job))
                name = "lost"
            case Finished(push_error=Failure() as failure):
                log.warning("the push failed: %s", failure.message, extra=fields)
                name = "fatal"
            case _:
                log.info("stage finished", extra=fields)
                name = "reused" if ending.reused_from else "done"
        self._backend.stats.count_attempt(self._job.run.name, name, seconds)
        if self._job.stage != "publish":
            enqueue_task(self._backend.redis, "delete", checkpoints_of(self._job))
