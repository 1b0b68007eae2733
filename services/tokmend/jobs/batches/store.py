"""Batch records are kept in Redis, and their items one by one beside them.

A job's end reads and writes only the items that wait for it, which are a `Part` of the batch.
An earlier release kept the items inside the record, and the next write moves them out.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import cast

from tokmend.jobs.backend import Backend
from tokmend.jobs.background import enqueue_task, wake_batch
from tokmend.jobs.batches import items
from tokmend.jobs.batches.batch import Batch, BatchSummary, Item
from tokmend.jobs.connection import Redis, key, records_with, team_key
from tokmend.jobs.erasure import ask_to_erase
from tokmend.jobs.errors import NotFoundError

Part = Sequence[int] | None
"""A part is some items' positions, or None for the whole batch."""
EVERYTHING = "*"


class BatchStore:
    """These are the batches of the backend's team, or everyone's for the operator."""

    def __init__(self, backend: Backend) -> None:
        self._redis, self._team = backend.redis, backend.team

    def create(self, batch: Batch, idempotency_key: str | None) -> Batch:
        """Store a new batch and ask for its first step, or return the one with the same key."""
        marker = self._marker(idempotency_key or "")

        def write(pipe: Redis) -> Batch:
            if idempotency_key and (taken := self.find(idempotency_key)):
                return taken
            pipe.multi()
            if idempotency_key:
                pipe.set(marker, batch.id)
            for team in {None, batch.team}:
                pipe.zadd(team_key(team, "batches"), {batch.id: 0})
            enqueue_task(pipe, "batch", batch.id)
            return _save(pipe, batch, None)

        return cast(Batch, self._redis.transaction(write, marker, value_from_callable=True))

    def update(self, batch_id: str, change: Callable[[Batch], Batch], part: Part = None) -> Batch:
        """Apply a change to the latest record, again if another writer got there first."""

        def write(pipe: Redis) -> Batch:
            old = self.get(batch_id, part)
            batch = change(old)
            if part is not None:
                others = items.tally_of(old) - items.tally(old.items)
                batch = items.with_tally(batch, others + items.tally(batch.items))
            pipe.multi()
            return _save(pipe, batch, part)

        watched = key("batch", batch_id)
        return cast(Batch, self._redis.transaction(write, watched, value_from_callable=True))

    def get(self, batch_id: str, part: Part = None) -> Batch:
        with self._redis.pipeline() as reads:
            reads.get(key("batch", batch_id))
            if part is None:
                reads.lrange(key("batch-items", batch_id), 0, -1)
            for at in part or ():
                reads.lindex(key("batch-items", batch_id), at)
            record, *found = reads.execute()
        batch = self._visible(batch_id, record)
        stored = tuple(map(Item.model_validate_json, found[0] if part is None else found))
        return batch.model_copy(update={"items": stored or batch.items})

    def wake(self, batch_id: str) -> None:
        """Have every item looked at again."""
        with self._redis.pipeline() as writes:
            wake_batch(writes, batch_id, EVERYTHING)
            writes.execute()

    def take_news(self, batch_id: str) -> set[str]:
        """Return the jobs that have ended. They are given again until `forget_news`."""
        news, taken = key("batch-news", batch_id), key("batch-news-taken", batch_id)
        with self._redis.pipeline() as steps:
            steps.sunionstore(taken, taken, news).delete(news).smembers(taken)
            return set(steps.execute()[-1])

    def forget_news(self, batch_id: str) -> None:
        self._redis.delete(key("batch-news-taken", batch_id))

    def waiting_for(self, batch_id: str, job_ids: Iterable[str]) -> set[int]:
        """Return the positions of the items that name any of these jobs, or once did."""
        index = key("batch-waiters", batch_id)
        found = (self._redis.zrangebylex(index, f"[{each}:", f"({each};") for each in job_ids)
        return {int(member.rpartition(":")[2]) for members in found for member in members}

    def all(self) -> Iterator[Batch]:
        return map(self.get, self._redis.zrange(team_key(self._team, "batches"), 0, -1))

    def delete(self, batch: Batch) -> None:
        """Keep only what tells a shared job which watch it was made for."""
        left = batch.model_copy(update={"is_deleted": True, "is_idle": True, "error": None})
        with self._redis.pipeline() as writes:
            _save(writes, left.model_copy(update={"items": (), "counts": {}}), None)
            writes.delete(key("batch-items", batch.id), key("batch-waiters", batch.id))
            for team in {None, batch.team}:
                writes.zrem(team_key(team, "batches"), batch.id)
            ask_to_erase(writes)
            writes.execute()

    def get_for_user(self, batch_id: str) -> Batch:
        if (batch := self.get(batch_id)).is_deleted:
            raise _not_found(batch_id)
        return batch

    def find(self, idempotency_key: str) -> Batch | None:
        batch_id = self._redis.get(self._marker(idempotency_key))
        batch = self.get(batch_id) if batch_id else None
        return batch if batch and not batch.is_deleted else None

    def page(self, *, limit: int, after: str | None) -> tuple[list[BatchSummary], bool]:
        """Return batches from the newest down, and whether there are more."""
        start = f"({after}" if after else "+"
        ids = self._redis.zrevrangebylex(team_key(self._team, "batches"), start, "-", 0, limit + 1)
        texts = (self._redis.get(key("batch", batch_id)) for batch_id in ids[:limit])
        return [BatchSummary.model_validate_json(text) for text in texts], len(ids) > limit

    def mentioning(self, text: str) -> Iterator[BatchSummary]:
        """Yield the batches whose record holds a text, such as an upload's id."""
        found = records_with(self._redis, team_key(self._team, "batches"), "batch", text)
        return map(BatchSummary.model_validate_json, found)

    def _marker(self, idempotency_key: str) -> str:
        return team_key(self._team, "batch-idempotency", idempotency_key)

    def _visible(self, batch_id: str, text: str | None) -> Batch:
        batch = Batch.model_validate_json(text) if text else None
        if batch is None or self._team not in (None, batch.team):
            raise _not_found(batch_id)
        return batch


def _not_found(batch_id: str) -> NotFoundError:
    return NotFoundError("batch-not-found", f"there is no batch {batch_id!r}; list them to find it")


def _save(pipe: Redis, batch: Batch, part: Part) -> Batch:
    pipe.set(key("batch", batch.id), batch.model_dump_json(exclude={"items"}))
    stored, texts = key("batch-items", batch.id), [item.model_dump_json() for item in batch.items]
    if part is not None:
        for at, text in zip(part, texts, strict=True):
            pipe.lset(stored, at, text)
    elif texts:
        pipe.delete(stored).rpush(stored, *texts)
    waiters = {
        f"{job_id}:{at}": 0
        for at, item in zip(part or range(len(texts)), batch.items, strict=True)
        for job_id in filter(None, (item.job, item.awaited_job, item.diagnosis_job))
    }
    if waiters:
        pipe.zadd(key("batch-waiters", batch.id), waiters)
    return batch
