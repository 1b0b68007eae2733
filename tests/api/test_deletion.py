"""Deleting jobs and uploads. tests/e2e/test_serve.py searches for what a real job leaves."""

import logging
import shutil

import pytest

from tests.support.batches import Bench
from tests.support.daemon import dump
from tests.support.hub import TOKEN
from tests.support.jobs import REQUEST, claim, complete, fail, new_job, succeed
from tests.support.repos import write_files
from tests.support.teams import upload
from tokmend.jobs.logs import JobLogHandler
from tokmend.report import Outcome


def stored(backend):
    return sorted(path.name for path in backend.settings.data_dir.glob("artifacts/*/*"))


def log(backend, job_id, message):
    record = logging.makeLogRecord({"msg": message, "levelname": "INFO", "job_id": job_id})
    JobLogHandler(backend.redis, backend.settings.data_dir).emit(record)


def test_an_upload_goes_with_the_last_job_that_uses_it(api, backend):
    text = upload(api)
    request = REQUEST | {"corpus": [text["source"]]}
    keys = [{"Idempotency-Key": key} for key in "ab"]
    first, second = (api.post("/v1/jobs", json=request, headers=key).json()["id"] for key in keys)
    assert api.delete(f"/v1/jobs/{first}").json()["code"] == "not-deletable"
    assert api.delete(f"/v1/corpora/{text['id']}").json()["code"] == "upload-in-use"
    for job_id in (first, second):
        write_files(backend.stage_folder(succeed(backend, job_id), "diagnose"), {"train.txt": "a"})

    assert api.delete(f"/v1/jobs/{first}").status_code == 204
    assert stored(backend) == [text["id"], second]
    assert [job["id"] for job in api.get("/v1/jobs").json()["data"]] == [second]
    assert [api.request(verb, f"/v1/jobs/{first}").status_code for verb in ("GET", "DELETE")] == [
        404
    ] * 2
    third = api.post("/v1/jobs", json=request, headers=keys[0]).json()["id"]
    assert third != first
    for job_id in (second, succeed(backend, third).id):
        api.delete(f"/v1/jobs/{job_id}")
    assert (stored(backend), api.get("/v1/corpora").json()["data"]) == ([], [])
    assert text["sha256"] not in str(dump(backend.redis))


def test_uploads_are_listed_in_pages_and_a_watch_keeps_its_own(api, backend):
    old, middle, new = (upload(api, text) for text in ("एक", "दुई", "तीन"))
    assert api.get("/v1/corpora?limit=2").json() == {"data": [new, middle], "has_more": True}
    assert api.get(f"/v1/corpora?after={middle['id']}").json()["data"] == [old]
    api.post("/v1/watches", json={"org": "acme", "scripts": ["deva"], "corpus": [old["source"]]})
    statuses = [api.delete(f"/v1/corpora/{each['id']}").status_code for each in (old, new, new)]
    assert (statuses, stored(backend)) == ([409, 204, 404], [old["id"], middle["id"]])


@pytest.mark.parametrize(
    ("name", "content", "column", "stays"),
    [
        ("a.txt", b"%PDF-1.7", "", False),
        ("a.txt", "नेपाल".encode() + b"\xff", "", False),
        ("a.txt", b"\n\n", "", False),
        ("a.csv", "id,text\n1,नेपाल".encode(), "#body", True),
    ],
)
def test_an_upload_that_no_request_could_read_is_not_kept(
    api, backend, name, content, column, stays
):
    good, bad = upload(api), upload(api, content, name)
    corpus = [good["source"], bad["source"] + column]
    assert api.post("/v1/jobs", json=REQUEST | {"corpus": corpus}).status_code == 422
    assert stored(backend) == [good["id"], bad["id"]][: 1 + stays]
    assert len(api.get("/v1/corpora").json()["data"]) == 1 + stays


def test_a_log_is_redacted_and_no_message_outlives_its_job(api, backend):
    job = fail(backend, backend.jobs.create(new_job()).id)
    log(backend, job.id, f"{backend.settings.data_dir}/scratch: {TOKEN}")
    [line] = api.get(f"/v1/jobs/{job.id}/logs").json()["data"]
    assert line["message"] == "[data]/scratch: [redacted]"
    api.delete(f"/v1/jobs/{job.id}")
    log(backend, job.id, "it broke, and this line comes late")
    assert "it broke" not in str(dump(backend.redis))


def test_a_batch_outlives_its_jobs_and_a_rerun_redoes_only_the_unpublished(api, backend, hub):
    bench, push = Bench(backend, hub), "acme-repaired/{name}"
    bench.add("good")
    bench.add("broken")
    bench.failures["acme/broken"] = "stage-crashed"
    batch = bench.run(push=push)
    for job in bench.jobs():
        api.delete(f"/v1/jobs/{job.id}").raise_for_status()
    assert "It broke" not in str(dump(backend.redis))
    assert bench.read(batch.id).counts == batch.counts == {"succeeded": 1, "failed": 1}
    bench.failures.clear()
    assert bench.run(push=push).counts == {"unchanged": 1, "succeeded": 1}


def test_a_job_shows_as_expired_only_while_a_file_of_its_output_is_missing(api, backend, tmp_path):
    job = backend.jobs.create(new_job({"push": "acme/new"}))
    for _ in range(2):
        complete(backend, claim(backend, job.id))
    files = {"repo/a": "1", "repo/b": "2"}
    held = Outcome(publication="held")
    job = complete(backend, claim(backend, job.id), held, files=dict.fromkeys(files, 1))
    folder = write_files(backend.stage_folder(job, "publish"), files)

    def state():
        routes = (f"/v1/jobs/{job.id}{route}" for route in ("", "/artifacts", "/archive"))
        detail, *downloads = map(api.get, routes)
        return detail.json()["expired"], *(answer.status_code for answer in downloads)

    shutil.move(folder / "repo/b", tmp_path)
    assert state() == (True, 410, 410)
    shutil.move(tmp_path / "b", folder / "repo")
    assert state() == (False, 200, 200)
    shutil.rmtree(folder)
    assert state() == (True, 410, 410)
    approved = api.post(f"/v1/jobs/{job.id}/publish").json()
    assert (approved["status"], approved["expired"]) == ("queued", False)


def test_a_batch_is_deleted_with_the_jobs_and_uploads_that_no_other_has(api, backend, hub):
    bench, options = Bench(backend, hub), {"corpus": [upload(api)["source"]]}
    bench.add("a")
    first = bench.run(**options)
    bench.add("b")
    second = bench.start(**options)
    assert api.delete(f"/v1/batches/{second}").json()["code"] == "not-deletable"
    bench.finish(second)
    assert api.delete(f"/v1/batches/{first.id}").status_code == 204
    assert (len(bench.jobs()), bench.read(second).deleted) == (3, 0)
    assert api.delete(f"/v1/batches/{second}").status_code == 204
    assert [
        api.get(f"/v1/{things}").json()["data"] for things in ("jobs", "batches", "corpora")
    ] == [[]] * 3
    assert [
        api.request(verb, f"/v1/batches/{second}").status_code for verb in ("GET", "DELETE")
    ] == [404] * 2
