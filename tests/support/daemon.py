"""Real daemons and real Redis servers for tests and benchmarks.

    with StandInHub() as hub, Daemon(folder, hub, lease_seconds=2) as daemon:
        job = daemon.wait(daemon.submit(model="acme/tiny", script="Devanagari"))

The fixtures `backend` and `api` are quicker: a real Redis and the app in this process, no workers.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
import uuid
from pathlib import Path

import httpx
import psutil
import pytest

TOKMEND = [sys.executable, "-c", "import sys, tokmend_api.cli as cli; sys.exit(cli.main())"]
FINISHED = ("succeeded", "failed", "cancelled")
MARK = "STARTED_BY_TEST"


def program(name):
    """A program on PATH. Without it a test skips, or fails in CI."""
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name} on PATH")
    return path


def until(condition, seconds=120, pause=0.1):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition.__qualname__} was still false after {seconds} s")
        time.sleep(pause)
    return value


class Command:
    """A long-running `tokmend` command. Keyword arguments become TOKMEND_* variables.

    Everything that it starts inherits a mark, by which even an orphan is known to be its own.
    """

    program = TOKMEND

    def __init__(self, arguments, folder, hub=None, environment=None, **settings):
        self.folder = Path(folder)
        self.data_dir = self.folder / "data"
        self.log_path = self.folder / "log.jsonl"
        self.arguments = arguments
        self.environment = {
            **{name: v for name, v in os.environ.items() if not name.startswith("TOKMEND_")},
            **(hub.environment(self.folder / "hf-home") if hub else {}),
            **{f"TOKMEND_{name.upper()}": str(value) for name, value in settings.items()},
            **(environment or {}),
            "TOKMEND_DATA_DIR": str(self.data_dir),
            MARK: uuid.uuid4().hex,
        }
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        self.kill()

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(
                [*self.program, *self.arguments],
                env=self.environment,
                cwd=self.folder,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        return self

    def stop(self):
        """Stop it in good order, and return its exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        """kill -9 everything that it started."""
        while processes := self.processes():
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()
        self.process.stdout.close()

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get(MARK) == self.environment[MARK]:
                    found.append(process)
        return found

    def stage_processes(self, job_id=""):
        """The processes that are running stages now, each in its attempt's folder."""
        found = []
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                if process.cwd().startswith(str(self.data_dir / "scratch" / job_id)):
                    found.append(process)
        return found

    def log(self):
        lines = self.log_path.read_text().splitlines()
        return [json.loads(line) for line in lines if line.startswith("{")]


class Api(Command):
    """`tokmend api` on a free port."""

    command = "api"

    def __init__(self, folder, hub=None, environment=None, **settings):
        if "redis_url" not in settings:
            program("redis-server")
        settings = {"port": 0, "retry_seconds": 0.2, **settings}
        super().__init__([self.command], folder, hub, environment, **settings)
        self.api_key = settings.get("api_keys")

    def start(self):
        super().start()
        line = self.process.stdout.readline()
        assert line.startswith("tokmend is at "), self.log_path.read_text()
        self.url = line.split()[-1]
        self.port = int(self.url.rpartition(":")[2])
        headers = {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)
        self.http.get("/healthz").raise_for_status()
        return self

    def upload(self, text, name="corpus.txt"):
        answer = self.http.post("/v1/corpora", params={"name": name}, content=text)
        assert answer.status_code == 201, answer.text
        return answer.json()["source"]

    def submit(self, **fields):
        answer = self.http.post("/v1/jobs", json=fields)
        assert answer.status_code == 202, answer.text
        return answer.json()["id"]

    def job(self, job_id):
        return self.http.get(f"/v1/jobs/{job_id}").raise_for_status().json()

    def events(self, job_id):
        answer = self.http.get(f"/v1/jobs/{job_id}/events", params={"limit": 1000})
        return answer.raise_for_status().json()["data"]

    def wait(self, job_id, seconds=240):
        """The job, once it has finished."""
        until(lambda: self.job(job_id)["status"] in FINISHED, seconds, pause=0.25)
        return self.job(job_id)


class Daemon(Api):
    """`tokmend serve` on a free port. Give it a stand-in `hub`, or it uses the real one."""

    command = "serve"

    def part(self, name):
        """The process of `redis`, `api`, or the `cpu` or `gpu` worker, if it is up."""
        sign = {"redis": "redis-server", "api": "tokmend_api.http"}.get(name, f"_workers {name}")
        for process in psutil.Process(self.process.pid).children():
            with contextlib.suppress(psutil.Error):
                if sign in " ".join(process.cmdline()):
                    return process
        return None


@contextlib.contextmanager
def redis_server(folder, *flags):
    """The URL of a Redis that is set up as `tokmend serve` sets up its own."""
    from tokmend_api.local.own_redis import own_redis

    program("redis-server")
    with (
        own_redis(Path(folder)) as (command, url),
        subprocess.Popen([*command, *flags], stdout=subprocess.DEVNULL) as server,
    ):
        try:
            until(Path(url.removeprefix("unix://")).exists, pause=0.01)
            yield url
        finally:
            server.kill()


def dump(redis):
    """All that a Redis holds, by key, as `[type, value]`."""
    readers = {
        "string": redis.get,
        "hash": redis.hgetall,
        "set": lambda key: sorted(redis.smembers(key)),
        "list": lambda key: redis.lrange(key, 0, -1),
        "zset": lambda key: dict(redis.zrange(key, 0, -1, withscores=True)),
    }
    kinds = {key: redis.type(key) for key in sorted(redis.keys())}
    return {key: [kind, readers[kind](key)] for key, kind in kinds.items() if kind != "none"}


def redis_files(data_dir):
    """The bytes of all that Redis has written under a data folder."""
    content = b""
    for path in Path(data_dir, "redis").rglob("*"):
        with contextlib.suppress(OSError):  # A folder, the socket, or a file that has just gone.
            content += path.read_bytes()
    return content


def client_of(settings):
    """A client of the app, which runs in this process. Its backend is `.app.state.backend`."""
    from fastapi.testclient import TestClient

    from tokmend_api.http.app import create_app

    return TestClient(create_app(settings), base_url="http://127.0.0.1")


@pytest.fixture
def settings(tmp_path_factory):
    """Settings with a real, empty Redis. Vary them with `model_copy(update=...)`."""
    from tokmend.settings import Settings

    folder = tmp_path_factory.mktemp("daemon")
    with redis_server(folder / "redis") as url:
        yield Settings(redis_url=url, data_dir=folder)


@pytest.fixture
def backend(settings):
    from tokmend.jobs.backend import Backend

    return Backend(settings)


@pytest.fixture
def api(settings):
    with client_of(settings) as client:
        yield client
