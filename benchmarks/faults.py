"""Three teams' jobs through `tokmend serve`, as its parts die and its files and the Hub fail.

    python -m benchmarks.faults [--jobs 300] [--train-every 1] [--kill-every 8] [--delete-every 4]

Every job repairs a tiny model and pushes it, and every fifth waits for approval first. The exit
status is 1 if a job is lost or stuck, a repo is partial or was written twice, a team sees another's
job, or a process is left.
"""

import argparse
import contextlib
import io
import json
import random
import shutil
import sys
import tempfile
import threading
import time
import zipfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import psutil

from tests.support.daemon import FINISHED, Daemon, until
from tests.support.hub import TOKEN, Account, StandInHub
from tests.support.tiny_models import CAUSAL_ARCHITECTURES
from tests.support.workload import add_tiny_models, small_request

VICTIMS = ("stage", "stage", "cpu", "gpu", "api", "redis")
LOSSES = {
    "a running job's file": "jobs/{}/**/*",
    "a running job's stage folder": "jobs/{}/*",
    "a running job's whole folder": "jobs/{}",
    "any job's file": "jobs/*/*/**/*",
    "an upload": "uploads/*/*",
}
IN_FLIGHT = 9
"""Jobs are submitted as others end, so that submissions meet faults all through the run."""
STUCK_SECONDS = 600


@dataclass
class Result:
    endings: Counter = field(default_factory=Counter)
    kills: Counter = field(default_factory=Counter)
    deletions: Counter = field(default_factory=Counter)
    hub_faults: Counter = field(default_factory=Counter)
    repeated_attempts: int = 0
    remade: int = 0
    """So many jobs found files of theirs missing, and made them again."""
    expired: int = 0
    violations: list = field(default_factory=list)


class Team:
    """A team has a key, and a Hub account that can write only to the team's own namespace."""

    def __init__(self, daemon, hub, name):
        self.daemon, self.name, self.token = daemon, name, f"the-hub-token-of-{name}"
        hub.accounts[self.token] = Account(name)
        policy = {"hub_token": self.token, "namespace": name, "max_running_jobs": IN_FLIGHT // 3}
        call(daemon, "PATCH", f"/v1/teams/{name}", json=policy)
        self.key = call(daemon, "POST", f"/v1/teams/{name}/keys/ci").json()["key"]

    def call(self, method, path, headers=(), **options):
        headers = {"Authorization": f"Bearer {self.key}", **dict(headers)}
        return call(self.daemon, method, path, headers=headers, **options)

    def upload(self, text):
        return self.call("POST", "/v1/corpora?name=corpus.txt", content=text).json()["source"]

    def submit(self, model, fields):
        """Send the text each time, as the command line does, and again if it goes meanwhile."""
        while True:
            try:
                body, key = small_request(self, model, **fields), fields["push"]
                return self.call("POST", "/v1/jobs", {"Idempotency-Key": key}, json=body).json()
            except httpx.HTTPStatusError as error:
                if not error.response.json()["code"].startswith(("upload-", "corpus-")):
                    raise

    def job_ids(self):
        ids, has_more = [], True
        while has_more:
            query = {"limit": 100, **({"after": ids[-1]} if ids else {})}
            page = self.call("GET", "/v1/jobs", params=query).json()
            ids, has_more = ids + [job["id"] for job in page["data"]], page["has_more"]
        return ids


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


def delete_at_random(store, open_ids, dice, mean_seconds, most, deleted, done):
    """Most files are finished jobs', so the kinds that running jobs need are dealt on purpose."""
    deck = []
    while len(deleted) != most and not done.wait(dice.uniform(0, 2 * mean_seconds)):
        deck = deck or dice.sample(list(LOSSES), len(LOSSES))
        patterns = {LOSSES[deck[-1]].format(job_id) for job_id in list(open_ids)}
        with contextlib.suppress(OSError):  # The daemon is deleting and writing here too.
            paths = sorted(path for pattern in patterns for path in store.glob(pattern))
            if paths := [path for path in paths if path.is_dir() == ("folder" in deck[-1])]:
                path = dice.choice(paths)
                deleted.append((deck.pop(), str(path)))
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def drive(daemon, requests, open_ids):
    """Each accepted job as it ended, or as it stood when nothing had ended for too long."""
    waiting, jobs, moved_at = list(requests), {}, time.monotonic()
    while (waiting or open_ids) and time.monotonic() - moved_at < STUCK_SECONDS:
        while waiting and len(open_ids) < IN_FLIGHT:
            team, *request = waiting.pop(0)
            open_ids.add(team.submit(*request)["id"])
        for job_id in sorted(open_ids):
            job = jobs[job_id] = call(daemon, "GET", f"/v1/jobs/{job_id}").json()
            if job["status"] == "succeeded" and job["publication"] == "held":
                call(daemon, "POST", f"/v1/jobs/{job_id}/publish")
            elif job["status"] in FINISHED:
                open_ids.remove(job_id)
                moved_at = time.monotonic()
        time.sleep(2)
    return jobs


def check_jobs(daemon, hub, jobs, deleted):
    """A repo is whole if it has every file that any repo of the same kind of job has."""
    commits, names = defaultdict(list), defaultdict(set)
    for commit in hub.commits:
        commits[commit.repo].append(commit)
    kinds = {j["id"]: (j["request"]["model"], j["request"]["tokenizer_only"]) for j in jobs}
    for job in jobs:
        names[kinds[job["id"]]].update(*(each.paths for each in commits[job["request"]["push"]]))
    for job in jobs:
        repo = job["request"]["push"]
        if job["status"] != "succeeded":
            yield f"{job['id']} is {job['status']}: {job['error']}"
        elif [commit.sha for commit in commits[repo]] != [job["result"]["commit"]]:
            yield f"{repo} has {len(commits[repo])} commits, not just the one that its job names"
        elif missing := names[kinds[job["id"]]] - set(commits[repo][0].paths):
            yield f"{repo} lacks {missing}"
        else:
            pushed = {path: hub.repos[repo].files[path] for path in commits[repo][0].paths}
            yield from check_output(daemon, job, pushed, deleted)


def check_output(daemon, job, pushed, deleted):
    repo = job["request"]["push"]
    if json.loads(pushed["report.json"])["job_id"] != job["id"]:
        yield f"{repo} holds another job's work"
    if ("model.safetensors" in pushed) == job["request"]["tokenizer_only"]:
        yield f"{repo} does not have the weights that its job asked for"
    if job["expired"]:
        if not any(job["id"] in path for _, path in deleted):
            yield f"{job['id']} shows as expired, but none of its files was deleted"
        return
    archive = zipfile.ZipFile(
        io.BytesIO(call(daemon, "GET", f"/v1/jobs/{job['id']}/archive").content)
    )
    made = {name: archive.read(name) for name in archive.namelist()}
    public = {name: pushed.get(name) for name in ("report.json", "report.html")}
    if pushed != made | public:
        yield f"{repo} does not hold what its job made"


def check_daemon(daemon, teams, jobs, count):
    if len(jobs) != count:
        yield f"{count} jobs were sent and {len(jobs)} were accepted"
    for team in teams:
        own = [job["id"] for job in jobs if job["request"]["push"].startswith(f"{team.name}/")]
        if sorted(team.job_ids()) != sorted(own):
            yield f"{team.name} does not list exactly the jobs that it sent"
    if left := daemon.stage_processes():
        yield f"stages outlived their jobs: {left}"
    if daemon.stop() != 0:
        yield "the daemon did not stop in good order"
    with contextlib.suppress(TimeoutError):
        until(lambda: not daemon.processes(), 10)
    if left := daemon.processes():
        yield f"processes outlived the daemon: {left}"
    log = daemon.log_path.read_text()
    if any(secret in log for team in teams for secret in (TOKEN, team.token, team.key)):
        yield "a Hub token or a key is in the log"


def requests_for(teams, models, count, train_every):
    """Four tokenizers times two sizes, so that some rebuilds are shared and some are not."""
    for number in range(count):
        team = teams[number % len(teams)]
        fields = {"push": f"{team.name}/job-{number}", "new_tokens": 100 + number // 12 % 2}
        fields |= {"hold": True} if number % 5 == 1 else {"force_push": True}
        fields |= {"tokenizer_only": number % train_every != 0}
        yield team, models[number % len(models)], fields


def retry_failures(daemon, teams, jobs):
    """A failure with a reason keeps the promise. With the faults over, a retry must publish."""
    for team in teams:
        small_request(team, "any/model")  # This sends the text again, where it has been lost.
    for job_id, job in jobs.items():
        if job["status"] == "failed":
            call(daemon, "POST", f"/v1/jobs/{job_id}/retry")
            if daemon.wait(job_id)["publication"] == "held":
                call(daemon, "POST", f"/v1/jobs/{job_id}/publish")
                daemon.wait(job_id)
    return [daemon.job(job_id) for job_id in jobs]


def count_endings(result, daemon, jobs):
    for job in jobs:
        result.endings[job["error"]["code"] if job["error"] else job["status"]] += 1
        runs = sum(max(0, stage["attempts"] - 1) for stage in job["stages"])
        result.repeated_attempts += runs - (job["request"]["hold"] and bool(job["repo_url"]))
        errors = (event["error"] for event in daemon.events(job["id"]) if event["error"])
        result.remade += any(error["code"] == "artifacts-lost" for error in errors)


def run(
    folder,
    *,
    jobs,
    kill_every,
    delete_every,
    hub_faults,
    seed,
    train_every=1,
    most=None,
    **settings,
):
    """`most` bounds the number of kills, and that of deletions."""
    result, done, open_ids, deleted = Result(), threading.Event(), set(), []
    with StandInHub() as hub, Daemon(folder, hub, api_keys="operator", **settings) as daemon:
        models = add_tiny_models(hub, folder / "models", CAUSAL_ARCHITECTURES)
        teams = [Team(daemon, hub, name) for name in ("search", "support", "speech")]
        hub.fail_at_random(hub_faults, seed)
        store = daemon.data_dir / "artifacts"
        kills = daemon, random.Random(seed), kill_every, most, result.kills, done
        losses = store, open_ids, random.Random(seed + 1), delete_every, most, deleted, done
        with ThreadPoolExecutor() as pool:
            faults = pool.submit(kill_at_random, *kills), pool.submit(delete_at_random, *losses)
            try:
                ended = drive(daemon, requests_for(teams, models, jobs, train_every), open_ids)
            finally:
                done.set()
        for fault in faults:
            fault.result()
        hub.recover()
        call(daemon, "GET", "/readyz")
        count_endings(result, daemon, ended.values())
        final = retry_failures(daemon, teams, ended)
        result.violations += check_jobs(daemon, hub, final, deleted)
        result.violations += check_daemon(daemon, teams, final, jobs)
        result.expired = sum(job["expired"] for job in final)
        result.deletions.update(kind for kind, _ in deleted)
        result.hub_faults = hub.faults_served
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--jobs", type=int, default=300)
    parser.add_argument(
        "--train-every", type=int, default=1, metavar="N", help="other jobs are tokenizer-only"
    )
    parser.add_argument("--delete-every", type=float, default=4, metavar="SECONDS")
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
