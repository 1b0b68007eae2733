"""Decide which ready stage runs next.

Single jobs go before batches. Within each of the two, teams take turns, and a team's oldest job
goes first. A team at its limit of running jobs starts no new one.
"""

from datetime import datetime

from tokmend.jobs.connection import Redis, key, team_key
from tokmend.jobs.job import Job
from tokmend.jobs.teams import read_team
from tokmend.stage import Queue

_DEPTH = 64
_RUNNING = ("running", "cancelling")


def add_ready(pipe: Redis, job: Job) -> None:
    """Members with equal scores sort by id, which is by age."""
    pipe.zadd(_ready(job.team, job.run.queue), {job.id: 1 if job.batch else 0})
    pipe.zadd(key("served", job.run.queue), {job.team or "": 0}, nx=True)


def remove_ready(pipe: Redis, job: Job) -> None:
    if job.stage:
        pipe.zrem(_ready(job.team, job.run.queue), job.id)


def note_served(pipe: Redis, job: Job, now: datetime) -> None:
    pipe.zadd(key("served", job.run.queue), {job.team or "": now.timestamp()})


def count_ready(client: Redis, queue: Queue) -> int:
    return sum(client.zcard(_ready(team, queue)) for team in _teams(client, queue))


def next_jobs(client: Redis, queue: Queue) -> list[str]:
    """Return the ids of the first ready jobs, in the order in which they should run."""
    teams = _teams(client, queue)
    with client.pipeline(transaction=False) as reads:
        for team in teams:
            reads.zrange(_ready(team, queue), 0, _DEPTH - 1, withscores=True)
        heads = reads.execute()
    ranked = []
    for turn, (team, ready) in enumerate(zip(teams, heads, strict=True)):
        if ready and (running := _running_if_full(client, team)):
            ready = zip(running, client.zmscore(_ready(team, queue), running), strict=True)
        ranked += [(score, turn, job_id) for job_id, score in ready if score is not None]
    return [job_id for _, _, job_id in sorted(ranked)]


def may_start(pipe: Redis, job: Job) -> bool:
    """Tell whether the team has room, and abort the transaction if another job takes it first."""
    if read_team(pipe, job.team).max_running_jobs is None:
        return True
    pipe.watch(team_key(job.team, "jobs", "running"))
    return not _running_if_full(pipe, job.team)


def _running_if_full(client: Redis, team: str | None) -> list[str]:
    limit = read_team(client, team).max_running_jobs
    if limit is None:
        return []
    indexes = (team_key(team, "jobs", status) for status in _RUNNING)
    running = [job_id for index in indexes for job_id in client.zrange(index, 0, -1)]
    return running if len(running) >= limit else []


def _teams(client: Redis, queue: Queue) -> list[str | None]:
    """The team that was served longest ago comes first."""
    teams = [name or None for name in client.zrange(key("served", queue), 0, -1)]
    return teams if None in teams else [None, *teams]


def _ready(team: str | None, queue: Queue) -> str:
    return team_key(team, "ready", queue)
