import csv
import io

import pytest

from tests.support.batches import Bench
from tests.support.daemon import client_of

REQUEST = {"org": "acme", "scripts": ["Devanagari"]}


def test_a_batch_is_summarised_as_json_and_as_csv_that_a_spreadsheet_cannot_run(api, backend, hub):
    bench = Bench(backend, hub)
    bench.add("good", 0.7)
    bench.add("broken")
    bench.failures["acme/broken"] = "stage-crashed"
    answer = api.post("/v1/batches", json=REQUEST)
    assert (answer.status_code, hub.requests) == (202, [])
    bench.finish(answer.json()["id"])
    batch = api.get(answer.headers["Location"]).json()
    assert [(item["model"], item["status"]) for item in batch["items"]] == [
        ("acme/good", "succeeded"),
        ("acme/broken", "failed"),
    ]
    assert "recipe" not in batch and "content" not in batch["items"][0]
    table = api.get(answer.headers["Location"], params={"format": "csv"})
    good, broken = csv.DictReader(io.StringIO(table.text))
    assert (good["model"], good["saving"], good["verdict"]) == ("acme/good", "0.7", "better")
    assert (broken["reason"], broken["message"]) == ("stage-crashed", "'=It broke.")


def test_batches_are_listed_from_the_newest_and_can_be_cancelled(api):
    ids = [api.post("/v1/batches", json=REQUEST).json()["id"] for _ in range(3)]
    assert api.post(f"/v1/batches/{ids[0]}/cancel").json()["status"] == "cancelled"
    page = api.get("/v1/batches", params={"limit": 2}).json()
    assert ([batch["id"] for batch in page["data"]], page["has_more"]) == (ids[:0:-1], True)
    rest = api.get("/v1/batches", params={"after": ids[1]}).json()
    assert ([batch["status"] for batch in rest["data"]], rest["has_more"]) == (["cancelled"], False)
    assert api.get("/v1/batches/none").json()["code"] == "batch-not-found"


def test_an_idempotency_key_gives_one_batch(api):
    def post(**fields):
        return api.post("/v1/batches", json=REQUEST | fields, headers={"Idempotency-Key": "k"})

    assert post().json()["id"] == post().json()["id"]
    assert post(dry_run=True).status_code == 409


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"org": None}, "exactly one"),
        ({"models": ["acme/tiny"]}, "exactly one"),
        ({"org": None, "models": ["/etc/models"]}, "allowed root"),
        ({"org": None, "models": ["a/b/c"]}, "models.0"),
        ({"scripts": []}, "scripts"),
        ({"org": None, "scripts": [], "pairs": ["acme/tiny"]}, "like acme/chat=Thai"),
        ({"org": None, "pairs": ["acme/tiny=Thai"]}, "leave scripts out"),
        ({"org": None, "scripts": [], "pairs": ["/etc/models=Thai"]}, "allowed root"),
        ({"scripts": ["Thai", "Devnagri"]}, "did you mean Devanagari"),
        ({"push": "acme/one-name"}, "needs {name}"),
        ({"push": "acme/{name}", "scripts": ["Thai", "Lao"]}, "needs {script}"),
        ({"push": "acme/{name.__class__}"}, "must be a repo id"),
        ({"push": "acme/{name}--x"}, "must be a repo id"),
        ({"apply": "acme/repair", "tokenizer_only": True}, "contradict"),
        ({"corpus": ["/etc/passwd"]}, "allowed root"),
        ({"corpus": ["upload:none"]}, "does not exist"),
    ],
)
def test_a_bad_batch_is_refused_at_once(api, fields, cause):
    answer = api.post("/v1/batches", json=REQUEST | fields)
    assert answer.status_code == 422
    assert cause in answer.json()["detail"]
    assert api.get("/v1/batches").json()["data"] == []


def test_a_list_over_the_limit_is_refused_at_once(settings):
    with client_of(settings.model_copy(update={"max_batch_jobs": 3})) as api:
        request = {"models": ["a/a", "a/b"], "scripts": ["Thai", "Lao"]}
        assert api.post("/v1/batches", json=request).status_code == 413
