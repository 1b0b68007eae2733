"""Move a batch on: list its models, survey each, diagnose each tokenizer once, queue repairs.

It runs when the batch is created and whenever one of its jobs ends, and then moves only the items
that wait for that job. Each job is created under a key that names its work, so a run that dies can
simply be repeated.
"""

import functools
import time
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from tokmend.errors import InputError, TransientError
from tokmend.jobs.backend import Backend
from tokmend.jobs.batches import family, items, survey, texts
from tokmend.jobs.batches.batch import OPEN, Batch, Item
from tokmend.jobs.batches.control import cancel_jobs, refreshed
from tokmend.jobs.batches.group import Group
from tokmend.jobs.batches.store import EVERYTHING, BatchStore, Part
from tokmend.jobs.batches.superseding import Superseding
from tokmend.jobs.errors import BusyError
from tokmend.jobs.job import FINISHED, Failure
from tokmend.jobs.transitions import back_off_seconds

SLICE_SECONDS = 10.0
"""One run goes on for this long before it saves its work and lets other batches have a turn."""
POLL_SECONDS = 2.0
"""It polls this often for what it is not told of: space in the queue, or another batch's job."""


def advance(backend: Backend, batch_id: str) -> float | None:
    """Return the seconds until it should run again, or None to wait for a job's end."""
    store = BatchStore(backend)
    part = _part_to_move(store, batch_id)
    batch = store.get(batch_id, part)
    backend = backend.for_team(batch.team)
    if batch.status in FINISHED:  # A job was retried or published by hand.
        store.update(batch_id, lambda latest: refreshed(backend, latest), part)
        store.forget_news(batch_id)
        return None
    is_listed = part is not None or batch.items
    batch, wait_seconds = _Run(backend, batch, part).step() if is_listed else _list(backend, batch)
    stored = store.update(batch_id, lambda old: old if old.status in FINISHED else batch, part)
    if stored.status == "cancelled":  # While this run was queueing more jobs.
        cancel_jobs(backend, batch)
    elif stored.status not in FINISHED and OPEN.isdisjoint(stored.counts) and is_listed:
        store.wake(batch_id)  # Only a look at every item ends a batch.
        wait_seconds = 0
    store.forget_news(batch_id)
    return None if stored.status in FINISHED else wait_seconds


def _part_to_move(store: BatchStore, batch_id: str) -> Part:
    """Choose the items that wait for the jobs that have ended, and those items' bases."""
    ended = store.take_news(batch_id)
    if EVERYTHING in ended or not store.get(batch_id, part=()).is_idle:
        return None
    waiting = store.waiting_for(batch_id, ended)
    found = store.get(batch_id, sorted(waiting)).items
    if any(item.diagnosis_job in ended for item in found):  # Names are given with all in view.
        return None
    return sorted(waiting | {item.base_at for item in found if item.base_at is not None})


def _list(backend: Backend, batch: Batch) -> tuple[Batch, float | None]:
    settings, request = backend.settings, batch.request
    try:
        models = survey.list_models(request, settings.max_batch_jobs, batch.models)
        sources = texts.sources_by_script(backend, request)
    except (InputError, TransientError) as error:
        if isinstance(error, TransientError) and batch.hub_faults < settings.max_retries:
            again = batch.model_copy(update={"hub_faults": batch.hub_faults + 1})
            return again, back_off_seconds(batch.hub_faults, settings)
        return _ended(batch, status="failed", error=Failure.of(error)), None
    listed = tuple(Item(model=model, script=script) for model, script in request.rows(models))
    running = {"status": "running", "items": listed, "sources": sources}
    return refreshed(backend, batch.model_copy(update=running)), 0


def _ended(batch: Batch, **fields: Any) -> Batch:
    return batch.model_copy(update={"finished_at": datetime.now(UTC), "is_idle": True, **fields})


class _Run:
    """A run is one pass over the items that have no repair job yet."""

    def __init__(self, backend: Backend, batch: Batch, part: Part) -> None:
        self._backend, self._batch, self._is_whole = backend, batch, part is None
        self._before = dict(zip(part or range(len(batch.items)), batch.items, strict=True))
        self._items = dict(self._before)
        self._taken = {item.repo.lower() for item in batch.items if item.repo}
        self._deadline = time.monotonic() + SLICE_SECONDS
        self._has_moved = False
        self._waits: list[float] = []
        self._survey_model = functools.cache(
            lambda model: survey.survey(model, batch.request, backend.roots)
        )

    def step(self) -> tuple[Batch, float | None]:
        # A group is settled with all its members in view. But a model on which the Hub keeps
        # failing goes last, so that it holds up no other.
        self._each(self._survey, lambda item: item.content is None and not item.hub_faults)
        if self._is_whole:
            superseding = Superseding(self._backend, self._batch, self._survey_model)
            self._each(superseding.move, superseding.is_due)
            self._link_to_bases()
        self._each(self._queue, lambda item: _needs_job(item) and item.base_at is None)
        self._each(self._queue, lambda item: _needs_job(item) and item.base_at is not None)
        self._each(self._survey, lambda item: item.content is None)
        batch = self._batch.model_copy(update={"items": tuple(self._items.values())})
        batch = refreshed(self._backend, batch)
        if self._is_whole and OPEN.isdisjoint(batch.counts):
            return _ended(batch, status="succeeded"), None
        if self._waits_for_another_batch(batch):
            self._waits.append(POLL_SECONDS)
        return batch.model_copy(update={"is_idle": not self._waits}), min(self._waits, default=None)

    def _each(self, move: Callable[[Item], Item], is_due: Callable[[Item], bool]) -> None:
        for at, old in self._before.items():
            item = self._items[at]
            has_just_faulted = item.hub_faults > old.hub_faults
            if item.status not in OPEN or has_just_faulted or not is_due(item):
                continue
            if self._has_moved and time.monotonic() > self._deadline:
                self._waits.append(0)
                return
            self._items[at] = self._attempt(move, item)
            self._has_moved |= self._items[at] != item

    def _attempt(self, move: Callable[[Item], Item], item: Item) -> Item:
        settings = self._backend.settings
        try:
            return move(item)
        except BusyError:
            self._waits.append(POLL_SECONDS)
            return item
        except (InputError, TransientError) as error:
            if isinstance(error, InputError) or item.hub_faults >= settings.max_retries:
                return items.stopped(item, Failure.of(error))
            self._waits.append(back_off_seconds(item.hub_faults, settings))
            return items.changed(item, hub_faults=item.hub_faults + 1)

    def _survey(self, item: Item) -> Item:
        surveyed = items.changed(item, **self._survey_model(item.model))
        if item.hub_faults:
            self._waits.append(0)  # This pass is past queueing it.
        return surveyed

    def _link_to_bases(self) -> None:
        bases = family.find_bases(list(self._items.values()), self._batch.request)
        for at, base_at in enumerate(bases):
            self._items[at] = items.changed(self._items[at], base_at=base_at)

    def _queue(self, item: Item) -> Item:
        base = None if item.base_at is None else self._items[item.base_at]
        moved = self._groups[item.tokenizer, item.script].move(item, self._taken, base)
        if moved.repo:
            self._taken.add(moved.repo.lower())
        return moved

    @functools.cached_property
    def _groups(self) -> dict[tuple[str | None, str], Group]:
        members = defaultdict(list)
        for item in self._items.values():
            members[item.tokenizer, item.script].append(item)
        return {name: Group(self._backend, self._batch, each) for name, each in members.items()}

    def _waits_for_another_batch(self, batch: Batch) -> bool:
        awaited = {
            i.job or i.awaited_job or i.diagnosis_job for i in batch.items if i.status in OPEN
        }
        jobs = self._backend.jobs.get_many([job_id for job_id in awaited if job_id])
        return any(job.batch != batch.id for job in jobs)


def _needs_job(item: Item) -> bool:
    return item.content is not None and item.job is None
