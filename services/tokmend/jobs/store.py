"""Job records live in Redis. A record, its event and its indexes change in one transaction."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import cast, get_args

from tokmend.jobs import schedule
from tokmend.jobs.background import enqueue_task, wake_batch
from tokmend.jobs.connection import Redis, key, records_with, server_time, team_key
from tokmend.jobs.erasure import ask_to_erase
from tokmend.jobs.errors import NotFoundError
from tokmend.jobs.job import FINISHED, Event, EventType, Job, JobSummary, Publication, Status
from tokmend.jobs.teams import note_stored
from tokmend.jobs.transitions import LeaseLostError
from tokmend.report import Outcome
from tokmend.stage import Queue

Transition = Callable[[Job, datetime], Job]


class JobStore:
    """These are the jobs of one team, or everyone's for the operator."""

    def __init__(self, client: Redis, team: str | None = None) -> None:
        self._redis = client
        self._team = team

    def create(self, job: Job, idempotency_key: str | None = None) -> Job:
        """Store a new job, or return the one that was created with the same key."""
        markers = [team_key(job.team, "idempotency", idempotency_key)] if idempotency_key else []

        def write(pipe: Redis) -> Job:
            taken = self._marked(*markers) if markers else None
            if taken and not taken.deleted:
                return taken
            pipe.multi()
            for marker in markers:
                pipe.set(marker, job.id)
            return _save(pipe, None, job, job.created_at)

        return cast(Job, self._redis.transaction(write, *markers, value_from_callable=True))

    def update(self, job_id: str, transition: Transition, result: Outcome | None = None) -> Job:
        """Apply a transition to the latest record, again if another writer got there first."""

        def write(pipe: Redis) -> Job:
            old = self._visible(job_id, pipe.get(key("job", job_id)))
            now = server_time(pipe)
            new = transition(old, now)
            if new is old:
                return old
            starts = (old.status, new.status) == ("queued", "running")
            if starts and not schedule.may_start(pipe, new):
                pipe.delete(key("offer", job_id))
                raise LeaseLostError
            pipe.multi()
            if result is not None:
                pipe.set(key("result", job_id), result.model_dump_json())
            return _save(pipe, old, new, now)

        watched = key("job", job_id)
        return cast(Job, self._redis.transaction(write, watched, value_from_callable=True))

    def get(self, job_id: str) -> Job:
        return self._visible(job_id, self._redis.get(key("job", job_id)))

    def get_many(self, job_ids: Sequence[str]) -> list[Job]:
        """Return the jobs that other records name, deleted ones too. Never pass a user's ids."""
        return list(map(Job.model_validate_json, self._texts(job_ids)))

    def find(self, idempotency_key: str) -> Job | None:
        """Return the job that was created with a key, even if it has been deleted."""
        return self._marked(team_key(self._team, "idempotency", idempotency_key))

    def result(self, job_id: str) -> Outcome | None:
        text = self._redis.get(key("result", job_id))
        return Outcome.model_validate_json(text) if text else None

    def page(
        self,
        *,
        limit: int,
        after: str | None = None,
        status: Status | None = None,
        publication: Publication | None = None,
    ) -> tuple[list[JobSummary], bool]:
        """Return jobs from the newest down, and whether there are more."""
        if publication:
            self._index_publications()
        index = team_key(self._team, "jobs", *filter(None, [publication or status]))
        found: list[JobSummary] = []
        while len(found) <= limit:
            start = f"({after}" if after else "+"
            ids = self._redis.zrevrangebylex(index, start, "-", 0, limit + 1)
            jobs = map(JobSummary.model_validate_json, self._texts(ids))
            found += (
                job
                for job in jobs
                if status in (None, job.status) and publication in (None, job.publication)
            )
            if len(ids) <= limit:
                break
            after = ids[-1]
        return found[:limit], len(found) > limit

    def mentioning(self, text: str) -> Iterator[Job]:
        """Yield the jobs whose record holds a text, such as an upload's id."""
        found = records_with(self._redis, team_key(self._team, "jobs"), "job", text)
        return map(Job.model_validate_json, found)

    def unfinished(self) -> list[Job]:
        indexes = (team_key(self._team, "jobs", each) for each in {*get_args(Status)} - FINISHED)
        return self.get_many(
            [each for index in indexes for each in self._redis.zrange(index, 0, -1)]
        )

    def of_batch(self, batch_id: str) -> list[Job]:
        """Return a batch's jobs, oldest first."""
        return self.get_many(self._redis.zrange(key("batch-jobs", batch_id), 0, -1))

    def events(self, job_id: str, *, after: int, limit: int) -> list[Event]:
        texts = self._redis.lrange(key("events", job_id), after, after + limit - 1)
        return [Event.model_validate_json(text) for text in texts]

    def count(self, status: Status) -> int:
        return int(self._redis.zcard(team_key(self._team, "jobs", status)))

    def count_ready(self, queue: Queue) -> int:
        return schedule.count_ready(self._redis, queue)

    def offer(self, queue: Queue, seconds: float) -> Job | None:
        """Return the ready job that runs next. It is offered to no one else for `seconds`."""
        for job_id in schedule.next_jobs(self._redis, queue):
            if self._redis.set(key("offer", job_id), 1, nx=True, px=int(seconds * 1000)):
                return self.get_many([job_id])[0]
        return None

    def on_offer(self, job_id: str) -> bool:
        return bool(self._redis.exists(key("offer", job_id)))

    def overdue(self) -> list[str]:
        """Return jobs whose wait or lease has run out."""
        return self._older("timers", seconds=0)

    def finished_before(self, days: float) -> list[str]:
        """Return old jobs that still have artifacts."""
        return self._older("expirable", seconds=days * 86_400)

    def _index_publications(self) -> None:
        """Add the jobs that were stored before there was this index, once."""
        if self._redis.exists(done := key("publications-indexed")):
            return
        for job_id in self._redis.zrange(key("jobs"), 0, -1):
            self._redis.transaction(partial(_reindex, job_id=job_id), key("job", job_id))
        self._redis.set(done, 1)

    def _visible(self, job_id: str, text: str | None) -> Job:
        """Another team's job gets the same answer as one that never was."""
        job = Job.model_validate_json(text) if text else None
        if job is None or job.deleted or self._team not in (None, job.team):
            message = f"there is no job {job_id!r}; list them to find it"
            raise NotFoundError("job-not-found", message)
        return job

    def _marked(self, marker: str) -> Job | None:
        job_id = self._redis.get(marker)
        return self.get_many([job_id])[0] if job_id else None

    def _texts(self, job_ids: Sequence[str]) -> list[str]:
        return list(self._redis.mget([key("job", each) for each in job_ids])) if job_ids else []

    def _older(self, index: str, seconds: float) -> list[str]:
        latest = server_time(self._redis).timestamp() - seconds
        return list(self._redis.zrangebyscore(key(index), 0, latest, start=0, num=100))


def _save(pipe: Redis, old: Job | None, job: Job, now: datetime) -> Job:
    if event_type := _event_type(old, job):
        job = job.model_copy(update={"events": job.events + 1})
        event = Event(
            id=job.events,
            type=event_type,
            at=now,
            status=job.status,
            stage=job.stage,
            progress=job.progress,
            error=job.run.last_error if event_type == "retry" else job.error,
            decision=job.reviews[-1].decision if old and _is_reviewed(old, job) else None,
        )
        pipe.rpush(key("events", job.id), event.model_dump_json())
    pipe.set(key("job", job.id), job.model_dump_json())
    if old is None:
        if job.batch:
            pipe.zadd(key("batch-jobs", job.batch), {job.id: 0})
    else:
        _unindex(pipe, old)
        _enqueue_tasks(pipe, old, job)
        if job.attempt > old.attempt:
            schedule.note_served(pipe, job, now)
        if job.files != old.files:
            note_stored(pipe, job.team, job.id, job.stored_bytes)
    if job.deleted:
        pipe.delete(*(key(part, job.id) for part in ("result", "events", "log", "journal")))
        ask_to_erase(pipe)
    else:
        _index(pipe, job)
    return job


def _is_reviewed(old: Job, new: Job) -> bool:
    return len(new.reviews) > len(old.reviews)


def _event_type(old: Job | None, new: Job) -> EventType | None:
    if old is None or old.status != new.status or _is_reviewed(old, new):
        return "status"
    if old.rewound_at != new.rewound_at:
        return "retry"
    if old.stage != new.stage or old.attempt != new.attempt:
        return "stage"
    if old.held_by(old.attempt) and not new.held_by(old.attempt):
        return "retry"
    return "progress" if old.progress != new.progress else None


def _listings(job: Job) -> Iterator[str]:
    """Members with equal scores sort by id, which is by age."""
    for team in {None, job.team}:
        yield team_key(team, "jobs")
        yield team_key(team, "jobs", job.status)
        if job.publication:
            yield team_key(team, "jobs", job.publication)


def _index(pipe: Redis, job: Job) -> None:
    for index in _listings(job):
        pipe.zadd(index, {job.id: 0})
    if job.turn and job.turn.until:
        pipe.zadd(key("timers"), {job.id: job.turn.until.timestamp()})
    elif job.turn:
        schedule.add_ready(pipe, job)
    elif job.finished_at and not job.is_emptied:
        pipe.zadd(key("expirable"), {job.id: job.finished_at.timestamp()})


def _reindex(pipe: Redis, job_id: str) -> None:
    job = Job.model_validate_json(pipe.get(key("job", job_id)))
    pipe.multi()
    for index in () if job.deleted else _listings(job):
        pipe.zadd(index, {job.id: 0})


def _unindex(pipe: Redis, job: Job) -> None:
    for index in (*_listings(job), key("timers"), key("expirable")):
        pipe.zrem(index, job.id)
    schedule.remove_ready(pipe, job)
    pipe.delete(key("offer", job.id))


def _enqueue_tasks(pipe: Redis, old: Job, new: Job) -> None:
    has_ended = new.status in FINISHED and old.status not in FINISHED
    is_news = has_ended or _is_reviewed(old, new)
    if is_news and new.webhook:
        enqueue_task(pipe, "webhook", f"{new.id}-{new.events}")
    if is_news and new.batch:
        wake_batch(pipe, new.batch, new.id)
    if new.deleted or (new.is_emptied and not old.is_emptied):
        enqueue_task(pipe, "delete", new.folder)
    else:
        for replaced in set(old.folders.values()) - set(new.folders.values()):
            enqueue_task(pipe, "delete", replaced)
