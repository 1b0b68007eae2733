"""A worker serves one queue, with Celery's consumer and the loops that run beside it."""

import logging
import queue as queues
import threading
from collections.abc import Callable

from celery import signals
from celery.worker.consumer import Consumer
from kombu.exceptions import OperationalError
from redis import RedisError

from tokmend.jobs.backend import Backend
from tokmend.jobs.background import TaskKind
from tokmend.jobs.connection import redis_url
from tokmend.jobs.logs import keep_job_logs
from tokmend.settings import Settings
from tokmend.stage import Queue, StageName
from tokmend_workers import child
from tokmend_workers.background import BackgroundRunner
from tokmend_workers.celery_app import RUN_STAGE, create_celery
from tokmend_workers.reconciler import Reconciler
from tokmend_workers.slots import Slot, slots_for
from tokmend_workers.supervisor import supervise

log = logging.getLogger(__name__)

DISPATCH_SECONDS = 0.1
OFFER_SECONDS = 5
TASK_THREADS: dict[TaskKind, int] = {"batch": 2, "watch": 1, "webhook": 2, "delete": 1, "erase": 1}


class Worker:
    def __init__(self, settings: Settings, queue: Queue) -> None:
        self._backend = Backend(settings)
        self._queue = queue
        self._celery = create_celery(redis_url(settings))
        self._stopping = threading.Event()
        self._offered: str | None = None
        self._free: queues.Queue[Slot] = queues.Queue()
        for slot in slots_for(queue, settings):
            self._free.put(slot)

    def run(self) -> None:
        """Work until SIGTERM or SIGINT, then hand the running stages back."""
        keep_job_logs(self._backend.redis, self._backend.settings.data_dir)
        child.preload(f"tokmend_workers.warm.{self._queue}")

        @self._celery.task(name=RUN_STAGE, shared=False)  # type: ignore[untyped-decorator]
        def run_stage(job_id: str, stage: StageName) -> None:
            self._run_stage(job_id, stage)

        signals.setup_logging.connect(lambda **_: None, weak=False)  # Leaves our log as it is.
        signals.worker_ready.connect(lambda sender, **_: self._start_loops(sender), weak=False)
        signals.worker_shutting_down.connect(lambda **_: self._stopping.set(), weak=False)
        self._celery.Worker(
            queues=[self._queue],
            pool="threads",
            concurrency=self._free.qsize(),
            quiet=True,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        ).start()

    def _run_stage(self, job_id: str, stage: StageName) -> None:
        slot = self._free.get()
        try:
            if not self._stopping.is_set():
                supervise(self._backend, job_id, stage, slot, self._stopping)
        except RedisError as error:
            log.warning("Redis is away: %s", error, extra={"job_id": job_id, "stage": stage})
        finally:
            self._free.put(slot)

    def _dispatch(self) -> None:
        """Send the most urgent ready stage to Celery, only when there is a slot for it.

        The backlog stays in the job store, so a single job overtakes a batch, and a message
        that is lost is simply sent again when its offer lapses.
        """
        jobs = self._backend.jobs
        if self._free.empty() or (self._offered and jobs.on_offer(self._offered)):
            return
        job = jobs.offer(self._queue, OFFER_SECONDS)
        self._offered = job.id if job else None
        if job and job.stage and job.run.queue == self._queue:
            self._celery.send_task(RUN_STAGE, args=(job.id, job.stage), queue=self._queue)

    def _start_loops(self, consumer: Consumer) -> None:
        # Celery sees that a slot has come free only when its loop wakes, by default once a second.
        consumer.timer.call_repeatedly(DISPATCH_SECONDS, lambda: None)
        log.info("the %s worker is ready with %d slots", self._queue, self._free.qsize())
        reconciler = Reconciler(self._backend, self._queue)
        loops = [(self._dispatch, DISPATCH_SECONDS), (reconciler.tick, 0.5)]
        if self._queue == "cpu":
            for kind, threads in TASK_THREADS.items():
                loops += [
                    (BackgroundRunner(self._backend, kind, self._stopping).tick, 0.5)
                ] * threads
        for tick, seconds in loops:
            threading.Thread(target=self._repeat, args=(tick, seconds), daemon=True).start()

    def _repeat(self, tick: Callable[[], None], seconds: float) -> None:
        failing = False
        while not self._stopping.wait(seconds):
            try:
                tick()
                failing = False
            except Exception as error:
                if not failing:  # One line for an outage, however long it lasts.
                    is_outage = isinstance(error, RedisError | OperationalError)
                    log.warning("%s failed: %s", tick.__qualname__, error, exc_info=not is_outage)
                failing = True
