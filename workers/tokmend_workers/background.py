"""Run the background tasks: batches, watches, webhooks, deleting files and erasing records."""

import logging
import tempfile
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tokmend.jobs import webhooks
from tokmend.jobs.backend import Backend
from tokmend.jobs.background import BackgroundQueue, BackgroundTask, TaskKind
from tokmend.jobs.batches import control, watching
from tokmend.jobs.batches.advance import advance
from tokmend.jobs.batches.store import BatchStore
from tokmend.jobs.erasure import erase
from tokmend.jobs.errors import NotFoundError
from tokmend.jobs.job import Failure
from tokmend.jobs.transitions import WORKER_LOST, back_off_seconds
from tokmend.settings import Settings
from tokmend_workers.child import Child, Returned, Send, Stopped, explain
from tokmend_workers.heartbeat import heartbeat
from tokmend_workers.hub_account import use_hub_account

log = logging.getLogger(__name__)

Plan = Callable[[Settings, str, Send], float | None]
"""A plan returns the seconds until it should run again, if it should."""


class BackgroundRunner:
    def __init__(self, backend: Backend, kind: TaskKind, stopping: threading.Event) -> None:
        self._backend = backend
        self._settings = backend.settings
        self._kind = kind
        self._stopping = stopping
        self._tasks = BackgroundQueue(backend.redis, backend.settings.lease_seconds)

    def tick(self) -> None:
        while not self._stopping.is_set() and (task := self._tasks.take(self._kind)):
            if task.crashes >= self._settings.max_attempts:
                self._give_up(task, WORKER_LOST)
                continue
            with heartbeat(partial(self._tasks.renew, task), self._settings.lease_seconds / 4):
                ending = self._attempt(task)
            if isinstance(ending, Stopped):
                self._retry_or_give_up(task, ending)
            else:
                self._tasks.settle(task, again_in_seconds=ending)

    def _attempt(self, task: BackgroundTask) -> Stopped | float | None:
        try:
            match task.kind:
                case "batch":
                    return self._in_child(_advance, task)
                case "watch":
                    return self._in_child(_check, task)
                case "webhook":
                    self._call_webhook(task)
                case "delete":
                    self._backend.artifacts.delete(task.subject)
                case "erase":
                    erase(self._backend.redis)
        except Exception as error:
            return explain(error)
        return None

    def _call_webhook(self, task: BackgroundTask) -> None:
        job_id, event_id = task.subject.split("-")
        job = self._backend.jobs.get(job_id)
        [event] = self._backend.jobs.events(job_id, after=int(event_id) - 1, limit=1)
        secret = self._backend.teams.webhook_secret(job.team) if job.team else None
        webhooks.deliver(job, event, self._settings, secret)
        log.info("webhook delivered", extra=_fields(task))

    def _in_child(self, plan: Plan, task: BackgroundTask) -> Stopped | float | None:
        """Planning takes a team's Hub token, and reads tokenizers that strangers wrote."""
        work = partial(plan, self._settings, task.subject)
        with (
            tempfile.TemporaryDirectory() as empty,
            Child(work, cwd=Path(empty), log_fields=_fields(task)) as child,
        ):
            while not self._stopping.is_set():
                match child.receive(0.25):
                    case Returned(float() | int() | None as seconds):
                        return seconds
                    case Stopped() as stopped:
                        return stopped
        return 0  # The next worker goes on with it.

    def _retry_or_give_up(self, task: BackgroundTask, stopped: Stopped) -> None:
        crashed = stopped.kind == "crash"
        if (
            stopped.kind == "fatal"
            or task.retries >= self._settings.max_retries
            or task.crashes + crashed >= self._settings.max_attempts
        ):
            self._give_up(task, stopped.failure)
            return
        log.warning("to be tried again: %s", stopped.failure.message, extra=_fields(task))
        seconds = back_off_seconds(task.retries, self._settings)
        self._tasks.postpone(task, seconds, crashed=crashed)

    def _give_up(self, task: BackgroundTask, failure: Failure) -> None:
        log.error("gave up on a %s: %s", task.kind, failure.message, extra=_fields(task))
        if task.kind == "batch":
            control.fail(self._backend, task.subject, failure)
        self._tasks.settle(task, watching.RETRY_SECONDS if task.kind == "watch" else None)


def _advance(settings: Settings, batch_id: str, send: Send) -> float | None:
    backend = Backend(settings)
    use_hub_account(backend.teams, BatchStore(backend).get(batch_id, part=()).team)
    return advance(backend, batch_id)


def _check(settings: Settings, watch_id: str, send: Send) -> float | None:
    backend = Backend(settings)
    try:
        watch = watching.get(backend, watch_id)
    except NotFoundError:  # It has been deleted.
        return None
    use_hub_account(backend.teams, watch.team)
    return watching.check(backend, watch)


def _fields(task: BackgroundTask) -> dict[str, str]:
    if task.kind == "webhook":
        return {"job_id": task.subject.partition("-")[0]}
    return {"batch_id": task.subject} if task.kind == "batch" else {}
