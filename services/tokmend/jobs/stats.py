"""Totals that all workers add to, and which workers are alive."""

from collections import Counter
from typing import get_args

from tokmend.jobs.connection import Redis, key, server_time
from tokmend.stage import Queue, StageName


class Stats:
    def __init__(self, client: Redis) -> None:
        self._redis = client

    def count_attempt(self, stage: StageName, ending: str, seconds: float) -> None:
        with self._redis.pipeline() as writes:
            writes.hincrby(key("attempts"), f"{stage}:{ending}")
            writes.hincrbyfloat(key("attempt-seconds"), f"{stage}:{ending}", seconds)
            writes.execute()

    def attempts(self) -> dict[tuple[str, ...], tuple[int, float]]:
        """How many attempts there were and their total seconds, by stage and ending."""
        counts = self._redis.hgetall(key("attempts"))
        seconds = self._redis.hgetall(key("attempt-seconds"))
        return {
            tuple(name.split(":")): (int(count), float(seconds[name]))
            for name, count in counts.items()
        }

    def mean_seconds(self) -> dict[str, float]:
        """How long each stage has taken when it finished."""
        return {
            stage: seconds / count
            for (stage, ending), (count, seconds) in self.attempts().items()
            if ending == "done"
        }

    def announce(self, queue: Queue, worker: str, seconds: float) -> None:
        """Count a worker as alive for so many seconds more."""
        now = server_time(self._redis).timestamp()
        self._redis.zadd(key("workers"), {f"{queue}:{worker}": now + seconds})
        self._redis.zremrangebyscore(key("workers"), 0, now)

    def workers(self) -> dict[Queue, int]:
        now = server_time(self._redis).timestamp()
        alive = self._redis.zrangebyscore(key("workers"), now, "+inf")
        counts = Counter(name.partition(":")[0] for name in alive)
        return {queue: counts[queue] for queue in get_args(Queue)}
