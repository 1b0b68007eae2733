"""Latency of submit, get and list at a fixed rate, against `tokmend api` and a real Redis.

    python -m benchmarks.api_latency [--jobs 10000] [--rate 200] [--seconds 20]

Requests leave on schedule whatever the server does, and each is timed from when it was due.
"""

import argparse
import asyncio
import json
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.daemon import Api, redis_server, until
from tests.support.jobs import REQUEST, new_job, succeed
from tests.support.reports import sample_report
from tokmend.jobs.backend import Backend
from tokmend.jobs.job import StageRun
from tokmend.pipeline import stages_for
from tokmend.report import Outcome
from tokmend.settings import Settings

SCRIPTS = ("Devanagari", "Bengali", "Tamil", "Thai", "Arabic")
TARGET_MS = 50
TARGET_MB = 200


def store_jobs(backend, count):
    """Finished six-stage jobs, each with a full report."""
    outcome = Outcome(report=sample_report())
    template = new_job()
    stages = tuple(StageRun(name=s.name, queue=s.queue) for s in stages_for(template.request))
    first = backend.jobs.create(template.model_copy(update={"stages": stages}))
    finished = succeed(backend, first.id, outcome)
    backend.redis.config_set("appendfsync", "no")  # Only while the store is filled.
    ids = [first.id]
    for _ in range(count - 1):
        ids.append(backend.jobs.create(finished.model_copy(update={"id": new_job().id})).id)
        backend.jobs.update(ids[-1], lambda job, now: job.model_copy(), outcome)
    backend.redis.config_set("appendfsync", "always")
    # The fill's own writes must reach the disk first, or the first submission would wait for them.
    until(lambda: not backend.redis.info("persistence")["aof_rewrite_in_progress"], pause=1)
    os.sync()
    return ids


def request_bytes(kind, job_id, script):
    body = json.dumps(REQUEST | {"script": script}) if kind == "submit" else ""
    line = {
        "submit": "POST /v1/jobs",
        "get": f"GET /v1/jobs/{job_id}",
        "list": f"GET /v1/jobs?after={job_id}",
    }[kind]
    headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"{line} HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode()


async def call(port, request, due):
    """A bare client on a new connection, since a full one would take half of the cores."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(request)
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    assert head.startswith((b"http/1.1 200", b"http/1.1 202")), head
    await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
    writer.close()
    return (time.perf_counter() - due) * 1000


async def load(port, ids, kinds, rate, seconds):
    """Each kind's latencies in milliseconds. Arrivals are a Poisson process."""
    dice, calls, due = random.Random(0), {kind: [] for kind in kinds}, time.perf_counter()
    for _ in range(int(rate * seconds)):
        due += dice.expovariate(rate)
        await asyncio.sleep(due - time.perf_counter())
        kind = dice.choice(kinds)
        request = request_bytes(kind, dice.choice(ids), dice.choice(SCRIPTS))
        calls[kind].append(asyncio.create_task(call(port, request, due)))
    return {kind: await asyncio.gather(*tasks) for kind, tasks in calls.items()}


def measure(server, ids, args):
    worst_ms = 0
    for kinds in (["submit"], ["get"], ["list"], ["submit", "get", "list"]):
        results = asyncio.run(load(server.port, ids, kinds, args.rate, args.seconds))
        for kind, times in results.items():
            p99 = statistics.quantiles(times, n=100)[98]
            worst_ms = max(worst_ms, p99)
            print(
                f"{kind:6} {'mixed' if len(kinds) > 1 else 'alone'} {len(times):5} requests"
                f"  median {statistics.median(times):5.1f} ms  p99 {p99:5.1f} ms"
                f"  slowest {max(times):5.1f} ms"
            )
    process = psutil.Process(server.process.pid)
    megabytes = process.memory_info().rss / 1e6
    has_torch = any("libtorch" in region.path for region in process.memory_maps())
    print(f"API process: {megabytes:.0f} MB resident, torch loaded: {has_torch}")
    return worst_ms < TARGET_MS and megabytes < TARGET_MB and not has_torch


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--rate", type=float, default=200)
    parser.add_argument("--seconds", type=float, default=20)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, redis_server(Path(folder, "redis")) as url:
        ids = store_jobs(Backend(Settings(redis_url=url, data_dir=folder)), args.jobs)
        with Api(folder, redis_url=url, max_queued_jobs=10**9) as server:
            return 0 if measure(server, ids, args) else 1


if __name__ == "__main__":
    sys.exit(main())
