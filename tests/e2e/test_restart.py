"""Stopping `tokmend serve`, kindly and otherwise, and starting it in a poor state."""

import os
import signal
import subprocess
import threading

from tests.support.daemon import TOKMEND, Daemon, until
from tests.support.hub import TOKEN
from tests.support.workload import (
    LONG_ENOUGH_TO_KILL,
    add_tiny_models,
    has_trained_a_while,
    resumed_training,
    small_request,
)
from tokmend_api.local.own_redis import install_line

WATCH = {
    "org": "watched",
    "scripts": ["Devanagari"],
    "push": "watched/{name}-ne",
    "tokenizer_only": True,
    "every_seconds": 2,
    "quiet_seconds": 0,
}


def test_after_kill_9_of_everything_a_restart_finishes_every_job_and_watch(hub, tmp_path):
    def listed(things):
        return daemon.http.get(f"/v1/{things}").json()["data"]

    def is_open(batch):
        return batch["finished_at"] is None

    with Daemon(tmp_path / "a folder", hub, lease_seconds=3) as daemon:
        [model] = add_tiny_models(hub, tmp_path, ["gpt2"])
        request = small_request(daemon, model, force_push=True)
        watch = {name: request[name] for name in ("corpus", "new_tokens")} | WATCH
        daemon.http.post("/v1/watches", json=watch).raise_for_status()
        hub.accounts[TOKEN].organisations["watched"] = "write"
        pushing, killed = threading.Event(), threading.Event()
        hub.fail(lambda: (pushing.set(), killed.wait(200)), "watched/early-ne/preupload")
        hub.add_model("watched/early", tmp_path / "gpt2")
        assert pushing.wait(200)
        running = daemon.submit(
            **request | {"budget_tokens": LONG_ENOUGH_TO_KILL, "push": "acme/running"}
        )
        until(lambda: has_trained_a_while(daemon, running))
        queued = daemon.submit(**request, push="acme/queued")
        assert daemon.job(queued)["status"] == "queued"
        daemon.kill()
        killed.set()
        hub.add_model("watched/late", tmp_path / "gpt2")
        partial = [daemon.data_dir / name / "tmp1/upload" for name in ("incoming", "cache")]
        for folder in partial:
            folder.mkdir(parents=True)

        daemon.start()
        assert not any(folder.exists() for folder in partial)
        jobs = [daemon.wait(job_id) for job_id in (running, queued)]
        assert [job["status"] for job in jobs] == ["succeeded"] * 2
        repos = [job["request"]["push"] for job in jobs] + ["watched/early-ne", "watched/late-ne"]
        until(lambda: len(hub.commits) >= len(repos) and not any(map(is_open, listed("batches"))))
        checked = listed("watches")[0]["checked_at"]
        until(lambda: listed("watches")[0]["checked_at"] != checked)
        assert sorted(commit.repo for commit in hub.commits) == sorted(repos)
        assert (len(listed("batches")), len(listed("jobs"))) == (2, len(repos) + 1)
        assert [stage["attempts"] for stage in jobs[0]["stages"]] == [1, 1, 1, 2, 1, 1]
        assert resumed_training(daemon, running)
        assert until(lambda: not list(daemon.data_dir.glob("scratch/*")))

        daemon.process.kill()  # Its parts must not go on without it.
        assert until(lambda: not daemon.processes(), 30)


def test_with_the_users_redis_a_deadline_fails_a_stage_and_ctrl_c_hands_one_back(
    hub, backend, tmp_path
):
    gate, url = threading.Event(), backend.settings.redis_url.get_secret_value()
    hub.fail(lambda: gate.wait(200), "/api/models/", times=100)
    with Daemon(tmp_path, hub, redis_url=url, stage_deadline_seconds=3) as daemon:
        assert daemon.part("redis") is None
        late = daemon.wait(daemon.submit(model="acme/slow", kind="diagnose"))
        assert (late["status"], late["error"]["code"]) == ("failed", "deadline-exceeded")
        assert daemon.stage_processes() == []

        job_id = daemon.submit(model="acme/slow", kind="diagnose")
        until(daemon.stage_processes)
        daemon.process.send_signal(signal.SIGINT)
        assert daemon.process.wait(60) == 0
        assert until(lambda: not daemon.processes(), 5)
    gate.set()
    turn = backend.jobs.get(job_id).turn
    assert (turn.state, turn.crashes) == ("ready", 0)


def test_with_no_redis_it_prints_the_install_line(tmp_path):
    command = [*TOKMEND, "serve", "--port", "0", "--data-dir", tmp_path]
    run = subprocess.run(command, env=os.environ | {"PATH": ""}, capture_output=True, text=True)
    assert run.returncode == 1
    assert [install_line() in line for line in run.stderr.splitlines()] == [True]
