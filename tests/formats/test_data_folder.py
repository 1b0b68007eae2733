"""Earlier releases left these data folders when they were killed. Never edit them.

Each holds the artifact store, and every key of Redis as `tests.support.daemon.dump` gives them.
`v1` has a held repair, a failed one, a dry run with its diagnosis, two running jobs and one queued.
`teams` has two teams, a trained repair, a watch with its finished batch, and a queued batch, and in
clients.json what its clients knew and sent.
"""

import io
import json
import tarfile
import threading
import zipfile
from functools import partial
from pathlib import Path

import pytest

from tests.formats.test_stored import without_new_fields
from tests.support.batches import Bench
from tests.support.daemon import Api, dump, redis_files, until
from tests.support.jobs import REQUEST
from tokmend.jobs import transitions
from tokmend.jobs.batches.store import BatchStore
from tokmend_workers.background import BackgroundRunner
from tokmend_workers.inputs import Inputs


def restore(name, backend):
    folder, redis = backend.settings.data_dir, backend.redis
    with tarfile.open(Path(__file__).with_name(f"data-folder-{name}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    writers = {
        "string": redis.set,
        "hash": lambda key, value: redis.hset(key, mapping=value),
        "list": lambda key, value: redis.rpush(key, *value),
        "zset": redis.zadd,
    }
    stored = json.loads((folder / "redis.json").read_bytes())
    for key, (kind, value) in stored.items():
        writers[kind](key, value)
    return stored


@pytest.fixture
def old(tenants):
    """The stored jobs, oldest first."""
    stored = restore("v1", tenants.backend)
    return [json.loads(stored[f"tokmend:job:{job_id}"][1]) for job_id in stored["tokmend:jobs"][1]]


def test_every_job_batch_upload_and_file_opens_for_the_operator_and_for_no_team(tenants, old):
    api, (held, *_) = tenants.operator, old
    new = api.post("/v1/jobs", json=REQUEST).json()["id"]
    newest, *listed = api.get("/v1/jobs").json()["data"]
    assert (newest["id"], len(listed)) == (new, 6)
    for job, stored in zip(reversed(listed), old, strict=True):
        assert (job.keys(), job["request"].keys()) == (newest.keys(), newest["request"].keys())
        assert (job["id"], job["status"], job["expired"]) == (stored["id"], stored["status"], False)
        route = f"/jobs/{job['id']}"
        assert (api.get(f"/v1{route}").json()["result"] is None) == (job["status"] != "succeeded")
        assert len(api.get(f"/v1{route}/events").json()["data"]) == stored["events"]
        assert api.get(f"/v1{route}/logs").json() == {"data": []}
        assert api.get(f"/page{route}").is_success
        assert tenants.first.get(f"/v1{route}").status_code == 404
    [batch] = api.get("/v1/batches").json()["data"]
    assert api.get(f"/v1/batches/{batch['id']}").json()["items"][0]["saving"] > 0
    assert api.get(f"/page/batches/{batch['id']}").is_success
    assert len(api.get("/v1/corpora").json()["data"]) == 2
    for things in ("jobs", "batches", "corpora"):
        assert tenants.first.get(f"/v1/{things}").json()["data"] == []

    repo = tenants.backend.artifacts.local_path(held["folders"]["publish"]) / "repo"
    archive = zipfile.ZipFile(io.BytesIO(api.get(f"/v1/jobs/{held['id']}/archive").content))
    saved = {name: archive.read(name) for name in archive.namelist()}
    assert saved == {file.name: file.read_bytes() for file in repo.iterdir()}
    assert api.post(f"/page/jobs/{held['id']}/playground", json={"text": "नेपाल"}).is_success


def test_its_work_goes_on_and_can_be_deleted(tenants, old, tmp_path):
    api, backend = tenants.operator, tenants.backend
    held, *_, first, second, queued = old
    # The default of this margin has changed since.
    sent = {name: value for name, value in held["request"].items() if name != "generation_margin"}
    for body in (held["request"], sent):
        again = api.post("/v1/jobs", json=body, headers={"Idempotency-Key": "nightly"})
        assert again.json()["id"] == held["id"]
    assert [job["id"] for job in api.get("/v1/jobs?publication=held").json()["data"]] == [
        held["id"]
    ]
    for job_id in backend.jobs.overdue():
        backend.jobs.update(job_id, partial(transitions.wake, settings=backend.settings))
    api.post(f"/v1/jobs/{held['id']}/publish").raise_for_status()
    offered = list(iter(partial(backend.jobs.offer, "cpu", 60), None))
    assert [job.id for job in offered] == [job["id"] for job in (held, first, second, queued)]
    inputs = Inputs(backend, offered[0], tmp_path)
    assert (inputs.first_lost(), (inputs.folder("publish") / "outcome.json").exists()) == (
        None,
        True,
    )

    for job in old:
        api.post(f"/v1/jobs/{job['id']}/cancel")
        api.delete(f"/v1/jobs/{job['id']}").raise_for_status()
    assert list(backend.settings.data_dir.glob("artifacts/*/*")) == []


def test_a_folder_with_teams_is_migrated_at_start_up_and_opens_whole(backend, hub, tmp_path):
    stored, folder = restore("teams", backend), backend.settings.data_dir
    clients = json.loads((folder / "clients.json").read_bytes())
    token, url = clients["hub_token"], backend.settings.redis_url.get_secret_value()
    assert token.encode() in redis_files(folder)
    server = Api(tmp_path, hub, redis_url=url, api_keys="root")
    server.environment["TOKMEND_DATA_DIR"] = str(folder)
    with server:
        assert token not in str(dump(backend.redis))
        assert (backend.teams.hub_token("search"), backend.teams.hub_token("ads")) == (token, None)
        assert backend.teams.webhook_secret("search") != backend.teams.webhook_secret("ads")
        assert backend.teams.get("search").namespace == "search"
        backend.redis.config_set("rdbcompression", "no")
        BackgroundRunner(backend, "erase", threading.Event()).tick()
        until(lambda: token.encode() not in redis_files(folder), 10)

        api = server.http
        api.headers["Authorization"] = f"Bearer {clients['keys']['search']}"
        routes = {
            "job": "jobs/{}",
            "result": "jobs/{}",
            "batch": "batches/{}",
            "watch": "watches/{}",
        }
        records = [(key.split(":")[1:], value) for key, (_, value) in stored.items()]
        records = [(*name, json.loads(text)) for name, text in records if name[0] in routes]
        assert len(records) == 11
        for kind, record_id, record in records:
            shown = api.get(f"/v1/{routes[kind].format(record_id)}").raise_for_status().json()
            shown = shown["result"] if kind == "result" else shown
            public = {name: record[name] for name in record.keys() & shown.keys() - {"items"}}
            assert without_new_fields(shown, public) == public
            assert kind == "watch" or api.get(f"/page/{routes[kind].format(record_id)}").is_success
        assert len(api.get("/v1/jobs?publication=held").json()["data"]) == 3

        queued, finished = api.get("/v1/batches").json()["data"]
        again = {"Idempotency-Key": "nightly"}
        assert (
            api.post("/v1/batches", json=clients["batch"], headers=again).json()["id"]
            == queued["id"]
        )
        assert (
            api.post("/v1/jobs", json=clients["job"], headers=again).json()["status"] == "succeeded"
        )
        first, second = api.get(f"/v1/batches/{finished['id']}").json()["items"]
        api.delete(f"/v1/jobs/{first['job']}").raise_for_status()
    batch = BatchStore(backend).get(finished["id"])
    assert (batch.held, batch.deleted, batch.items[1].saving) == (1, 1, second["saving"])
    bench = Bench(backend, hub)
    bench.add("tiny")
    assert bench.finish(queued["id"]).counts == {"succeeded": 1}
