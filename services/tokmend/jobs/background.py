"""A background task is work that is not a stage. It runs at least once, on one worker at a time."""

from dataclasses import dataclass
from typing import Literal

from tokmend.jobs.connection import Redis, key, server_time

TaskKind = Literal["batch", "watch", "webhook", "delete", "erase"]

# The keys say "chore", the name that running daemons have stored their tasks under.
# `asked` counts requests, so one that arrives while the task runs makes it run again.
_SETTLE = """
redis.call('hdel', KEYS[2], 'tries', 'retries')
if redis.call('hget', KEYS[2], 'asked') == ARGV[2] then
    if ARGV[3] == '' then
        redis.call('zrem', KEYS[1], ARGV[1])
        redis.call('del', KEYS[2])
    else
        redis.call('zadd', KEYS[1], ARGV[3], ARGV[1])
    end
end
redis.call('del', KEYS[3])
"""


@dataclass(frozen=True)
class BackgroundTask:
    kind: TaskKind
    subject: str
    asked: int
    retries: int
    """This many earlier runs asked to be tried again later."""
    crashes: int
    """This many earlier runs never reported back."""


def enqueue_task(client: Redis, kind: TaskKind, subject: str) -> None:
    """Ask for a task. Given a pipeline, the request is part of its transaction."""
    client.hincrby(key("chore", kind, subject), "asked")
    client.zadd(key("chores", kind), {subject: 0})


def wake_batch(pipe: Redis, batch_id: str, job_id: str) -> None:
    """Tell a batch which of its jobs has ended."""
    pipe.sadd(key("batch-news", batch_id), job_id)
    enqueue_task(pipe, "batch", batch_id)


class BackgroundQueue:
    def __init__(self, client: Redis, lease_seconds: float) -> None:
        self._redis = client
        self._lease_ms = int(lease_seconds * 1000)

    def take(self, kind: TaskKind) -> BackgroundTask | None:
        """Lease a task that is due."""
        now = server_time(self._redis).timestamp()
        for subject in self._redis.zrangebyscore(key("chores", kind), 0, now, start=0, num=64):
            lease = key("chore-lease", kind, subject)
            if not self._redis.set(lease, 1, nx=True, px=self._lease_ms):
                continue
            due = self._redis.zscore(key("chores", kind), subject)
            if due is None or due > now:  # Another worker ran it since the listing.
                self._redis.delete(lease)
                continue
            state = key("chore", kind, subject)
            tries = self._redis.hincrby(state, "tries")
            asked, retries = (int(n or 0) for n in self._redis.hmget(state, "asked", "retries"))
            return BackgroundTask(kind, subject, asked, retries, crashes=tries - 1 - retries)
        return None

    def renew(self, task: BackgroundTask) -> None:
        self._redis.pexpire(_lease(task), self._lease_ms)

    def settle(self, task: BackgroundTask, again_in_seconds: float | None = None) -> None:
        """End a run. A task that is done in slices says when its next one is due."""
        now = server_time(self._redis).timestamp()
        due = "" if again_in_seconds is None else now + again_in_seconds
        keys = key("chores", task.kind), _state(task), _lease(task)
        self._redis.eval(_SETTLE, len(keys), *keys, task.subject, task.asked, due)

    def postpone(self, task: BackgroundTask, seconds: float, *, crashed: bool = False) -> None:
        due = server_time(self._redis).timestamp() + seconds
        with self._redis.pipeline() as writes:
            writes.zadd(key("chores", task.kind), {task.subject: due})
            writes.hincrby(_state(task), "retries", 0 if crashed else 1)
            writes.delete(_lease(task))
            writes.execute()


def _state(task: BackgroundTask) -> str:
    return key("chore", task.kind, task.subject)


def _lease(task: BackgroundTask) -> str:
    return key("chore-lease", task.kind, task.subject)
