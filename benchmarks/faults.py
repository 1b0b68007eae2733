"""Jobs through `tokmend serve` while its parts are killed and the stand-in Hub misbehaves.

    python -m benchmarks.faults [--jobs 100] [--kill-every 8] [--hub-faults 0.05] [--seed 0]

Every job trains a tiny model and pushes it, and every fifth waits for approval first. The exit
status is 1 if a job is lost or stuck, a repo is partial or was written twice, or a process is left.
"""

import argparse
import contextlib
import json
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import psutil

from tests.support.daemon import FINISHED, Daemon, until
from tests.support.hub import TOKEN, StandInHub
from tests.support.tiny_models import CAUSAL_ARCHITECTURES
from tests.support.workload import add_tiny_models, small_request

VICTIMS = ("stage", "stage", "cpu", "gpu", "api", "redis")
IN_FLIGHT = 8
"""Jobs are submitted as others end, so that submissions meet faults all through the run."""
STUCK_SECONDS = 600


@dataclass
class Result:
    endings: Counter = field(default_factory=Counter)
    kills: Counter = field(default_factory=Counter)
    hub_faults: Counter = field(default_factory=Counter)
    repeated_attempts: int = 0
    violations: list = field(default_factory=list)


def call(daemon, method, path, **options):
    """As a client should: again until there is an answer."""

    def answer():
        with contextlib.suppress(httpx.TransportError):
            response = daemon.http.request(method, path, **options)
            return None if response.status_code == 503 else response.raise_for_status()
        return None

    return until(answer, pause=0.25)


def kill_at_random(daemon, dice, mean_seconds, most_kills, kills, done):
    """kill -9 at random times. Victims are dealt like cards, so a short run meets each kind."""
    deck = []
    while kills.total() != most_kills and not done.wait(dice.uniform(0, 2 * mean_seconds)):
        deck = deck or dice.sample(VICTIMS, len(VICTIMS))
        victim, process = deck[-1], None
        while not process and not done.wait(0.1):
            found = daemon.stage_processes() if victim == "stage" else [daemon.part(victim)]
            process = dice.choice(found) if found else None
        with contextlib.suppress(psutil.NoSuchProcess):
            if process:
                process.kill()
                kills[deck.pop()] += 1


def drive(daemon, requests):
    """Each accepted job as it ended, or as it stood when nothing had ended for too long."""
    waiting, jobs, open_ids, moved_at = list(requests), {}, set(), time.monotonic()
    while (waiting or open_ids) and time.monotonic() - moved_at < STUCK_SECONDS:
        while waiting and len(open_ids) < IN_FLIGHT:
            body = waiting.pop(0)
            key = {"Idempotency-Key": body["push"]}
            open_ids.add(call(daemon, "POST", "/v1/jobs", json=body, headers=key).json()["id"])
        for job_id in sorted(open_ids):
            job = jobs[job_id] = call(daemon, "GET", f"/v1/jobs/{job_id}").json()
            if job["status"] == "succeeded" and job["publication"] == "held":
                call(daemon, "POST", f"/v1/jobs/{job_id}/publish")
            elif job["status"] in FINISHED:
                open_ids.remove(job_id)
                moved_at = time.monotonic()
        time.sleep(1)
    return jobs


def check_job(daemon, hub, job):
    repo = job["request"]["push"]
    commits = [commit for commit in hub.commits if commit.repo == repo]
    if job["status"] != "succeeded":
        yield f"{job['id']} is {job['status']}: {job['error']}"
    elif len(commits) != 1 or commits[0].sha != job["result"]["commit"]:
        yield f"{repo} has {len(commits)} commits, not just the one that its job names"
    else:
        base = f"/v1/jobs/{job['id']}/artifacts"
        paths = [file["path"] for file in call(daemon, "GET", base).json()["data"]]
        made = {path: call(daemon, "GET", f"{base}/{path}").content for path in paths}
        pushed = {path: hub.repos[repo].files[path] for path in commits[0].paths}
        if "model.safetensors" not in pushed or pushed != made:
            yield f"{repo} does not hold what its job made"
        elif json.loads(pushed["report.json"])["job_id"] != job["id"]:
            yield f"{repo} holds another job's work"


def check_daemon(daemon, count):
    stored, has_more = [], True
    while has_more:
        query = {"limit": 100, **({"after": stored[-1]["id"]} if stored else {})}
        page = call(daemon, "GET", "/v1/jobs", params=query).json()
        stored, has_more = stored + page["data"], page["has_more"]
    if len(stored) != count:
        yield f"{count} jobs were accepted and {len(stored)} are stored"
    if left := daemon.stage_processes():
        yield f"stages outlived their jobs: {left}"
    if daemon.stop() != 0:
        yield "the daemon did not stop in good order"
    with contextlib.suppress(TimeoutError):
        until(lambda: not daemon.processes(), 10)
    if left := daemon.processes():
        yield f"processes outlived the daemon: {left}"
    if TOKEN in daemon.log_path.read_text():
        yield "the Hub token is in the log"


def requests_for(daemon, models, count):
    """Four tokenizers times five sizes, so that some rebuilds are shared and some are not."""
    for number in range(count):
        ending = {"hold": True} if number % 5 == 1 else {"force_push": True}
        fields = {"push": f"acme-repaired/job-{number}", "new_tokens": 100 + number % 5, **ending}
        yield small_request(daemon, models[number % len(models)], **fields)


def retry_failures(daemon, jobs):
    """A failure with a reason keeps the promise. With the faults over, a retry must publish."""
    for job_id, job in jobs.items():
        if job["status"] == "failed":
            call(daemon, "POST", f"/v1/jobs/{job_id}/retry")
            if daemon.wait(job_id)["publication"] == "held":
                call(daemon, "POST", f"/v1/jobs/{job_id}/publish")
            jobs[job_id] = daemon.wait(job_id)


def run(folder, *, jobs, kill_every, hub_faults, seed, most_kills=None, **settings):
    result, done = Result(), threading.Event()
    with StandInHub() as hub, Daemon(folder, hub, **settings) as daemon:
        models = add_tiny_models(hub, folder / "models", CAUSAL_ARCHITECTURES)
        requests = list(requests_for(daemon, models, jobs))
        hub.fail_at_random(hub_faults, seed)
        arguments = daemon, random.Random(seed), kill_every, most_kills, result.kills, done
        killer = threading.Thread(target=kill_at_random, args=arguments)
        killer.start()
        try:
            ended = drive(daemon, requests)
        finally:
            done.set()
            killer.join()
        hub.recover()
        for job in ended.values():
            result.endings[job["error"]["code"] if job["error"] else job["status"]] += 1
            runs = sum(max(0, stage["attempts"] - 1) for stage in job["stages"])
            result.repeated_attempts += runs - (job["request"]["hold"] and bool(job["repo_url"]))
        retry_failures(daemon, ended)
        result.violations += [
            each for job in ended.values() for each in check_job(daemon, hub, job)
        ]
        result.violations += check_daemon(daemon, jobs)
        result.hub_faults = hub.faults_served
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--jobs", type=int, default=100)
    parser.add_argument("--kill-every", type=float, default=8, metavar="SECONDS")
    parser.add_argument("--hub-faults", type=float, default=0.05, metavar="SHARE")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--lease-seconds", type=float, default=5)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the data and the log here")
    options = vars(parser.parse_args())
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as temporary:
        result = run(Path(options.pop("keep") or temporary).absolute(), **options)
    print(json.dumps(vars(result) | {"seconds": round(time.monotonic() - started)}, indent=2))
    return 1 if result.violations else 0


if __name__ == "__main__":
    sys.exit(main())
