"""Teams' keys and limits, and the turns that they take."""

import base64
import threading

import pytest
from pydantic import SecretStr
from standardwebhooks import Webhook

from tests.support.daemon import dump
from tests.support.hub import TOKEN
from tests.support.jobs import REQUEST, claim, complete, new_job, succeed
from tests.support.teams import upload
from tests.support.webhooks import SECRET, receiver
from tokmend.errors import TokmendError
from tokmend.jobs.backend import Backend
from tokmend.jobs.transitions import LeaseLostError
from tokmend.report import Outcome
from tokmend.settings import Settings
from tokmend_workers.background import BackgroundRunner


def test_a_key_is_stored_hashed_and_is_refused_once_revoked(tenants):
    operator, laptop = tenants.operator, tenants.join("first", "laptop")
    job_id = tenants.first.post("/v1/jobs", json=REQUEST).json()["id"]
    assert laptop.get(f"/v1/jobs/{job_id}").json()["team"] == "first"
    secret = laptop.headers["Authorization"].removeprefix("Bearer ")
    assert secret not in str(dump(tenants.backend.redis))
    assert operator.post("/v1/teams/first/keys/laptop").json()["code"] == "key-exists"
    assert operator.delete("/v1/teams/first/keys/laptop").status_code == 204
    assert operator.delete("/v1/teams/first/keys/laptop").status_code == 404
    assert [each.get("/v1/jobs").status_code for each in (laptop, tenants.first)] == [401, 200]
    [first, _] = operator.get("/v1/teams").json()["data"]
    assert [key["name"] for key in first["keys"]] == ["ci"]


def test_a_daemon_that_is_open_to_all_makes_no_team_key(api):
    assert api.post("/v1/teams/first/keys/ci").json()["code"] == "keys-required"


def test_a_change_keeps_what_it_does_not_name_and_never_shows_the_token(tenants):
    tenants.change("first", hub_token=TOKEN, namespace="acme", max_running_jobs=2)
    team = tenants.change("first", namespace=None)
    assert (team["has_hub_token"], team["namespace"], team["max_running_jobs"]) == (True, None, 2)
    assert TOKEN not in tenants.operator.get("/v1/teams").text


def test_secrets_are_encrypted_with_a_key_that_redis_never_holds(tenants, tmp_path):
    backend = tenants.backend
    tenants.change("first", hub_token=TOKEN)
    key_file = backend.settings.data_dir / "secret.key"
    key = key_file.read_text().strip()
    stored = str(dump(backend.redis))
    assert [s for s in (TOKEN, key, backend.teams.webhook_secret("first")) if s in stored] == []
    assert key_file.stat().st_mode & 0o077 == 0

    def token_on(**settings):
        return Backend(backend.settings.model_copy(update=settings)).teams.hub_token("first")

    another = Settings(secret_key=base64.b64encode(b"\xff" * 32).decode()).secret_key
    assert (
        token_on(secret_key=another)
        == token_on(data_dir=tmp_path, secret_key=SecretStr(key))
        == TOKEN
    )
    with pytest.raises(TokmendError, match="TOKMEND_SECRET_KEY"):
        token_on(data_dir=tmp_path, secret_key=another)


def test_a_team_with_no_token_pushes_nothing(tenants):
    first = tenants.first
    job_id = succeed(tenants.backend, first.post("/v1/jobs", json=REQUEST).json()["id"]).id
    batch = {"org": "acme", "scripts": ["Thai"], "push": "{owner}/{name}-thai"}
    for client, route, body in (
        (first, "/v1/jobs", REQUEST | {"push": "acme/new"}),
        (first, f"/v1/jobs/{job_id}/publish", {"push": "acme/new"}),
        (tenants.operator, f"/v1/jobs/{job_id}/publish", {"push": "acme/new"}),
        (first, "/v1/batches", batch),
        (first, "/v1/watches", batch),
    ):
        assert client.post(route, json=body).json()["code"] == "no-hub-token"


def test_each_team_has_a_webhook_secret_that_only_it_and_the_operator_read(tenants):
    def secret(client, team, method="GET"):
        return client.request(method, f"/v1/teams/{team}/webhook-secret").json().get("secret")

    first, second = (secret(tenants.operator, team) for team in ("first", "second"))
    assert (secret(tenants.first, "first"), secret(tenants.first, "second")) == (first, None)
    replaced = secret(tenants.operator, "first", "POST")
    assert len({first, second, replaced}) == 3
    changes = {"webhook_secret": SecretStr(SECRET), "webhook_allow_internal": True}
    backend = Backend(tenants.backend.settings.model_copy(update=changes))
    with receiver() as server:
        for team in ("first", "second", None):
            succeed(backend, backend.jobs.create(new_job(team=team, webhook=server.url)).id)
        BackgroundRunner(backend, "webhook", threading.Event()).tick()
    signed = zip((replaced, second, SECRET), server.calls, strict=True)
    teams = [Webhook(key).verify(*call)["data"]["team"] for key, call in signed]
    assert teams == ["first", "second", None]


def test_a_team_pushes_only_into_its_namespace(tenants):
    tenants.change("first", namespace="Ours", hub_token=TOKEN)
    first = tenants.first
    job_id = first.post("/v1/jobs", json=REQUEST | {"push": "ours/new"}).json()["id"]
    succeed(tenants.backend, job_id, Outcome(publication="held"))
    batch = {"org": "acme", "scripts": ["Thai"], "push": "theirs/{name}"}
    for route, body in {
        "/v1/jobs": REQUEST | {"push": "theirs/new"},
        f"/v1/jobs/{job_id}/publish": {"push": "theirs/new"},
        "/v1/batches": batch,
        "/v1/watches": batch,
    }.items():
        assert first.post(route, json=body).json()["code"] == "outside-namespace"


def test_stored_bytes_count_uploads_and_jobs_until_they_are_deleted(tenants):
    tenants.change("first", max_stored_bytes=100)
    first, backend = tenants.first, tenants.backend
    kept = upload(first, "a" * 60)
    assert upload(first, "b" * 41)["code"] == "storage-full"
    assert upload(first, "a" * 60) == kept
    assert len(list(backend.settings.data_dir.glob("*/uploads/*"))) == 1
    job_id = first.post("/v1/jobs", json=REQUEST).json()["id"]
    complete(backend, claim(backend, job_id), files={"recipe.json": 40})
    assert first.post("/v1/jobs", json=REQUEST).json()["code"] == "storage-full"
    assert tenants.second.post("/v1/jobs", json=REQUEST).status_code == 202
    first.post(f"/v1/jobs/{job_id}/cancel")
    first.delete(f"/v1/jobs/{job_id}")
    assert tenants.change("first")["stored_bytes"] == 60


def test_a_team_at_its_limit_starts_no_job_but_finishes_those_it_has_begun(tenants):
    tenants.change("first", max_running_jobs=1)
    backend = tenants.backend
    begun = backend.jobs.create(new_job(team="first", batch="batch_1"))
    waiting = [backend.jobs.create(new_job(team="first")) for _ in range(70)]
    for _ in range(2):
        complete(backend, claim(backend, begun.id))
    with pytest.raises(LeaseLostError):
        claim(backend, waiting[0].id)
    other = backend.jobs.create(new_job(team="second"))
    offers = [backend.jobs.offer("cpu", 60) for _ in range(3)]
    assert [job and job.id for job in offers] == [other.id, begun.id, None]
    succeed(backend, begun.id)
    assert backend.jobs.offer("cpu", 60).id == waiting[0].id


def test_single_jobs_go_first_and_teams_take_turns(backend):
    for team, batch, count in (("a", "batch_1", 80), (None, "batch_2", 2), ("b", None, 3)):
        for _ in range(count):
            backend.jobs.create(new_job(team=team, batch=batch))
    backend.jobs.create(new_job(team="c"))
    served = [claim(backend, backend.jobs.offer("cpu", 60).id).team for _ in range(9)]
    assert served == ["b", "c", "b", "b", None, "a", None, "a", "a"]


def test_one_team_cannot_fill_anothers_queue(tenants):
    backend = tenants.backend
    backend.settings = backend.settings.model_copy(update={"max_queued_jobs": 1})
    clients = tenants.first, tenants.first, tenants.second
    assert [each.post("/v1/jobs", json=REQUEST).status_code for each in clients] == [202, 429, 202]
