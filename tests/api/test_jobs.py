import bz2
import io
import json
import zipfile
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.jobs import REQUEST, claim, fail, new_job, succeed
from tests.support.reports import sample_report
from tests.support.repos import write_files
from tokmend import Client, filenames
from tokmend.client.connection import Connection
from tokmend.corpus.read import CHECK_BYTES
from tokmend.report import Outcome

JSON = {"Content-Type": "application/json"}


def test_a_model_and_a_script_are_enough(api):
    answer = api.post("/v1/jobs", json=REQUEST)
    job = answer.json()
    assert (answer.status_code, job["status"], job["stage"]) == (202, "queued", "diagnose")
    assert (job["result"], job["error"], job["progress"]) == (None, None, None)
    assert api.get(answer.headers["location"]).json() == job
    assert not {"turn", "folders"} & (set(job) | set(api.get("/v1/jobs").json()["data"][0]))


def test_a_diagnosis_has_one_stage(api):
    job = api.post("/v1/jobs", json={"model": "acme/tiny", "kind": "diagnose"}).json()
    assert [stage["name"] for stage in job["stages"]] == ["diagnose"]


@pytest.mark.parametrize(
    ("body", "hint"),
    [
        (json.dumps(REQUEST | {"script": "Devanagri"}), "Devanagari"),
        (json.dumps(REQUEST | {"new_token": 5}), "new_token: there is no such field"),
        (json.dumps(REQUEST | {"new_tokens": -1}), "new_tokens: "),
        (json.dumps(REQUEST | {"budget_seconds": float("nan")}), "budget_seconds: "),
        (json.dumps(REQUEST | {"corpus": ["upload:none"]}), "POST /v1/corpora"),
        (json.dumps(REQUEST | {"model": "\ud800"}), "model: "),
        (json.dumps(REQUEST | {"webhook": "https://hooks.test"}), "TOKMEND_WEBHOOK_SECRET"),
        (json.dumps({"model": "acme/tiny"}), "needs a script"),
        (json.dumps(REQUEST | {"apply": "/etc"}), "allowed root"),
        (json.dumps(REQUEST | {"apply": "acme/repair", "base": "/etc"}), "allowed root"),
        (json.dumps(REQUEST | {"kind": "evaluate"}), "needs a corpus"),
        ('{"model": ', "valid JSON"),
    ],
)
def test_bad_input_gets_one_line_and_no_job(api, body, hint):
    problem = api.post("/v1/jobs", content=body, headers=JSON).json()
    assert problem["status"] == 422
    assert hint in problem["detail"]
    assert "\n" not in problem["detail"]
    assert api.get("/v1/jobs").json() == {"data": [], "has_more": False}


def test_an_idempotency_key_names_one_request(api):
    def submit(**fields):
        return api.post("/v1/jobs", json=REQUEST | fields, headers={"Idempotency-Key": "a"}).json()

    assert submit()["id"] == submit(seed=0)["id"]
    assert submit(seed=1)["code"] == "idempotency-conflict"
    assert len(api.get("/v1/jobs").json()["data"]) == 1


def test_jobs_are_listed_in_pages_and_by_status(api, backend):
    ids = [backend.jobs.create(new_job()).id for _ in range(3)]
    fail(backend, ids[1])

    def listed(**query):
        page = api.get("/v1/jobs", params=query).json()
        return [job["id"] for job in page["data"]], page["has_more"]

    assert listed(limit=2) == ([ids[2], ids[1]], True)
    assert listed(limit=2, after=ids[1]) == ([ids[0]], False)
    assert listed(status="failed") == ([ids[1]], False)


def test_cancel_retry_and_publish_answer_by_state(api, backend):
    job = backend.jobs.create(new_job({"push": "acme/new"}))

    def act(action, job_id=job.id):
        answer = api.post(f"/v1/jobs/{job_id}/{action}")
        return answer.status_code, answer.json().get("code") or answer.json()["status"]

    assert act("retry") == (409, "not-retryable")
    assert act("publish") == (409, "not-publishable")
    assert act("cancel") == act("cancel") == (200, "cancelled")
    assert act("retry") == (202, "queued")
    succeed(backend, job.id, Outcome(publication="held"))
    assert act("publish") == act("publish") == (202, "queued")
    assert act("cancel", "job_none") == (404, "job-not-found")


def test_events_come_in_pages_or_as_a_stream_that_resumes(api, backend):
    job = succeed(backend, backend.jobs.create(new_job()).id)
    path = f"/v1/jobs/{job.id}/events"
    page = api.get(path, params={"after": 1, "limit": 2}).json()
    assert ([event["id"] for event in page["data"]], page["has_more"]) == ([2, 3], True)
    stream = api.get(path, headers={"Accept": "text/event-stream", "Last-Event-ID": "5"})
    assert stream.headers["content-type"].startswith("text/event-stream")
    messages = [message.split("\n") for message in stream.text.strip().split("\n\n")]
    assert [message[0] for message in messages] == ["id: 6", "id: 7"]
    assert json.loads(messages[-1][1].removeprefix("data: "))["status"] == "succeeded"


def test_artifact_paths_stay_inside_their_job(api, backend, tmp_path):
    job = backend.jobs.create(new_job())
    base = f"/v1/jobs/{job.id}/artifacts"
    assert api.get(base).json() == {"data": []}
    stage = backend.stage_folder(succeed(backend, job.id), "publish")
    output = write_files(stage / filenames.REPO, {"a/नेपाल 1.html": "<p>", "../note": "no"})
    (output / "link").symlink_to(write_files(tmp_path, {"secret": "no"}) / "secret")
    (output / "door").symlink_to(tmp_path)

    assert api.get(base).json() == {"data": [{"path": "a/नेपाल 1.html", "bytes": 3}]}
    file = api.get(f"{base}/a/नेपाल 1.html")
    assert (file.text, file.headers["content-type"]) == ("<p>", "application/octet-stream")
    assert api.get(f"{base}/a/नेपाल 1.html", headers={"Range": "bytes=1-"}).text == "p>"
    for path in ("..%2Fnote", "a/%2E%2E/%2E%2E/note", "link", "door/secret", tmp_path / "secret"):
        assert api.get(f"{base}/{path}").json()["code"] == "artifact-not-found"


def test_the_archive_is_the_output_repo_as_a_zip(api, backend, monkeypatch):
    monkeypatch.setattr("tokmend_api.http.routes.artifacts.CHUNK_BYTES", 7)
    job = backend.jobs.create(new_job())
    route = f"/v1/jobs/{job.id}/archive"
    assert api.get(route).json()["code"] == "no-artifacts"
    files = {"README.md": "A card " * 9, "a/नेपाल 1.txt": "नेपाल", "empty": ""}
    write_files(backend.stage_folder(succeed(backend, job.id), "publish") / filenames.REPO, files)
    answer = api.get(route)
    assert answer.headers["content-disposition"].endswith("'tiny-repaired.zip")
    with zipfile.ZipFile(io.BytesIO(answer.content)) as archive:
        assert {name: archive.read(name).decode() for name in archive.namelist()} == files


def test_an_upload_is_a_body_or_a_form_and_an_equal_one_keeps_its_id(api, backend):
    body = api.post("/v1/corpora", params={"name": "../my [1].txt"}, content="नेपाल").json()
    form = api.post("/v1/corpora", files={"file": ("my [1].txt", "नेपाल")}).json()
    other = api.post("/v1/corpora", files={"file": ("my [1].txt", "भारत")}).json()
    assert body == form
    assert other["source"] != body["source"]
    stored = Path(backend.locate(body["source"]))
    assert (stored.name, stored.read_text()) == ("my__1_.txt", "नेपाल")
    assert api.post("/v1/corpora", content=b"").json()["code"] == "empty-upload"


@pytest.mark.parametrize("suffix", ["txt", "jsonl", "csv"])
def test_a_submission_expands_a_bounded_part_of_an_upload(api, monkeypatch, suffix):
    packed = bz2.compress(b"\n" * 2**20) * 1000
    name = {"name": f"blank.{suffix}.bz2"}
    source = api.post("/v1/corpora", params=name, content=packed).json()["source"]
    read, sizes = bz2.BZ2File.read, []
    monkeypatch.setattr(bz2.BZ2File, "read", lambda file, n: sizes.append(n) or read(file, n))
    assert api.post("/v1/jobs", json=REQUEST | {"corpus": [source]}).status_code in (202, 422)
    assert 0 < sum(sizes) < 2 * CHECK_BYTES


def test_metrics_count_jobs_and_name_the_running_ones(api, backend):
    backend.jobs.create(new_job())
    running = claim(backend, backend.jobs.create(new_job()).id)
    families = text_string_to_metric_families(api.get("/metrics").text)
    samples = {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}
    assert samples["tokmend_jobs", "queued"] == samples["tokmend_ready_stages", "cpu"] == 1
    assert samples["tokmend_job_progress", "diagnose", running.id] == 0


def test_jobs_are_filtered_by_publication_in_whole_pages(api, backend):
    states = ["held", "published", "held", "not-requested", "held"]
    jobs = [backend.jobs.create(new_job({"push": "acme/new"})) for _ in states]
    ids = [
        succeed(backend, j.id, Outcome(publication=s)).id for j, s in zip(jobs, states, strict=True)
    ]

    def listed(query):
        page = api.get(f"/v1/jobs?{query}").json()
        return [ids.index(job["id"]) for job in page["data"]], page["has_more"]

    assert listed("publication=held&limit=2") == ([4, 2], True)
    assert listed(f"publication=held&after={ids[2]}") == ([0], False)
    for job_id in (ids[4], ids[2]):
        api.post(f"/v1/jobs/{job_id}/publish").raise_for_status()
    assert listed("publication=held&status=succeeded&limit=1") == ([0], False)
    assert listed("publication=published") == ([1], False)


def test_a_key_conflicts_with_a_request_that_adds_changes_or_drops_an_option(api):
    def post(**fields):
        return api.post("/v1/jobs", json=REQUEST | fields, headers={"Idempotency-Key": "k"})

    assert post(seed=1).json()["id"] == post(seed=1, hold=False).json()["id"]
    assert [each.status_code for each in (post(seed=2), post(), post(seed=1, hold=True))] == [
        409
    ] * 3


def test_the_client_ignores_the_fields_of_a_newer_daemon(api, backend, monkeypatch):
    job = succeed(backend, backend.jobs.create(new_job()).id, Outcome(report=sample_report()))
    newer = json.loads(
        api.get(f"/v1/jobs/{job.id}").text,
        object_hook=lambda fields: (
            fields | {"new": 1} if "model" in fields or "id" in fields else fields
        ),
    )
    assert newer["request"]["new"] == newer["result"]["report"]["request"]["new"] == 1
    monkeypatch.setattr(Connection, "request", lambda *_, **__: json.dumps(newer))
    assert Client().job(job.id).request == job.request
