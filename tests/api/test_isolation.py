"""A team finds nothing of another's, by any route."""

import os
from pathlib import Path

import fastapi.routing

from tests.support.daemon import dump
from tests.support.hub import TOKEN
from tests.support.jobs import REQUEST, succeed
from tests.support.reports import sample_report
from tests.support.repos import write_files
from tests.support.teams import upload
from tokmend.filenames import REPO
from tokmend.report import Outcome

BATCH = {"org": "private-org", "scripts": ["Devanagari"]}

# Each route stands here with what the second team gets when it names the first team's things.
NOT_FOUND = {
    "GET /v1/jobs/{job_id}",
    "GET /v1/jobs/{job_id}/events",
    "GET /v1/jobs/{job_id}/logs",
    "GET /v1/jobs/{job_id}/artifacts",
    "GET /v1/jobs/{job_id}/artifacts/{path:path}",
    "GET /v1/jobs/{job_id}/archive",
    "POST /v1/jobs/{job_id}/cancel",
    "POST /v1/jobs/{job_id}/retry",
    "POST /v1/jobs/{job_id}/publish",
    "POST /v1/jobs/{job_id}/reject",
    "DELETE /v1/jobs/{job_id}",
    "DELETE /v1/batches/{batch_id}",
    "DELETE /v1/corpora/{upload_id}",
    "GET /v1/batches/{batch_id}",
    "POST /v1/batches/{batch_id}/cancel",
    "GET /v1/watches/{watch_id}",
    "DELETE /v1/watches/{watch_id}",
    "GET /page/jobs/{job_id}",
    "POST /page/jobs/{job_id}/playground",
    "GET /page/batches/{batch_id}",
    "GET /page/jobs?from={job_id}",
    "GET /page/jobs?batch={batch_id}",
    "GET /page/batches?from={batch_id}",
}
LISTS = {
    "GET /v1/jobs",
    "GET /v1/corpora",
    "GET /v1/batches",
    "GET /v1/watches",
    "GET /page/jobs",
    "GET /page/batches",
    "GET /page/review",
    "GET /page/uploads",
}
NAMING_AN_UPLOAD = {
    "POST /v1/jobs": REQUEST,
    "POST /v1/batches": BATCH,
    "POST /v1/watches": BATCH,
    "POST /page/jobs": {"model": ["acme/tiny"], "script": ["Devanagari"]},
    "POST /page/batches": {"org": ["acme"], "scripts": ["Devanagari"]},
}
OPERATORS = {
    "GET /metrics",
    "GET /v1/teams",
    "PATCH /v1/teams/{team}",
    "GET /v1/teams/{team}/webhook-secret",
    "POST /v1/teams/{team}/webhook-secret",
    "POST /v1/teams/{team}/keys/{name}",
    "DELETE /v1/teams/{team}/keys/{name}",
}
WITHOUT_DATA = {
    "GET /",
    "GET /page/static/{name}",
    "GET /page/team",
    "GET /healthz",
    "GET /readyz",
    "GET /openapi.json",
    "GET /docs",
    "GET /docs/oauth2-redirect",
}
HOOK, UPLOAD = "POST /v1/watches/{watch_id}/hook", "POST /v1/corpora"


def routes_of(app):
    """Newer releases of FastAPI keep included routers nested."""
    routes = getattr(fastapi.routing, "iter_route_contexts", iter)(app.routes)
    routes = [route for route in routes if route.path != "/static-offline-docs"]
    return {f"{method} {route.path}" for route in routes for method in route.methods - {"HEAD"}}


def give_first_team_one_of_everything(tenants):
    first, backend = tenants.first, tenants.backend
    tenants.change("first", hub_token=TOKEN)
    text = upload(first, name="private-text.txt")
    sources = {"corpus": [text["source"]]}
    request = REQUEST | sources | {"model": "private-org/model", "push": "private-org/new"}
    job_id = first.post("/v1/jobs", json=request).json()["id"]
    job = succeed(backend, job_id, Outcome(report=sample_report(), publication="held"))
    write_files(backend.stage_folder(job, "publish") / REPO, {"README.md": "A private card"})
    return {
        "job_id": job_id,
        "upload_id": text["id"],
        "batch_id": first.post("/v1/batches", json=BATCH | sources).json()["id"],
        "watch_id": first.post("/v1/watches", json=BATCH | sources).json()["id"],
    }


def call(client, route, ids):
    method, path = route.replace(":path", "").split()
    url = path.format(**ids, path="README.md", team="first", name="ci")
    body = {"text": "a"} if "playground" in route else {}
    if route in NAMING_AN_UPLOAD:
        body = NAMING_AN_UPLOAD[route] | {"corpus": [f"upload:{ids['upload_id']}"]}
    return client.request(method, url, json=body)


def test_no_route_is_left_out_of_the_walk(tenants):
    walked = {*NOT_FOUND, *LISTS, *NAMING_AN_UPLOAD, *OPERATORS, *WITHOUT_DATA, HOOK, UPLOAD}
    assert routes_of(tenants.app) == {route.partition("?")[0] for route in walked}


def test_a_second_team_finds_nothing_of_the_firsts_by_any_route(tenants):
    ids = give_first_team_one_of_everything(tenants)
    unknown = {name: f"{name}-unknown" for name in ids}
    marks = [*ids.values(), "private-org", "private-text"]
    tenants.operator.get("/page/review")  # The first look builds an index.
    before = dump(tenants.backend.redis)

    for route in [*NOT_FOUND, *NAMING_AN_UPLOAD, HOOK]:
        answer = call(tenants.second, route, ids)
        expected = 404 if route in NOT_FOUND else 401 if route == HOOK else 422
        assert answer.status_code == expected, route
        text = answer.text
        for name in ids:
            text = text.replace(ids[name], unknown[name])
        assert text == call(tenants.second, route, unknown).text, route
    for route in OPERATORS:
        assert call(tenants.second, route, ids).json()["code"] == "operator-only", route
    for route in LISTS | WITHOUT_DATA:
        text = call(tenants.second, route, ids).text
        assert [mark for mark in marks if mark in text] == [], route
    assert dump(tenants.backend.redis) == before
    assert upload(tenants.second, name="private-text.txt")["id"] != ids["upload_id"]

    # The same calls do find them with the right key, so the walk above was not blind.
    for client in (tenants.first, tenants.operator):
        for route in LISTS:
            assert any(each in call(client, route, ids).text for each in ids.values()), route
    for route in sorted([*NOT_FOUND, *NAMING_AN_UPLOAD], key=lambda route: "DELETE" in route):
        assert call(tenants.first, route, ids).status_code not in (404, 422), route


def test_a_team_cannot_apply_or_evaluate_anothers_job(tenants):
    job_id = give_first_team_one_of_everything(tenants)["job_id"]
    clients = tenants.second, tenants.first
    for route, body in (
        ("/v1/jobs", REQUEST | {"apply": job_id}),
        ("/v1/jobs", {"model": job_id, "kind": "evaluate", "corpus": ["hf://datasets/a/b"]}),
        ("/v1/batches", BATCH | {"apply": job_id}),
    ):
        assert [client.post(route, json=body).status_code for client in clients] == [404, 202]
    assert tenants.first.delete(f"/v1/jobs/{job_id}").json()["code"] == "not-deletable"


def test_an_idempotency_key_is_a_teams_own(tenants):
    for route, body in (("/v1/jobs", REQUEST), ("/v1/batches", BATCH)):
        clients = tenants.first, tenants.first, tenants.second, tenants.operator
        answers = [c.post(route, json=body, headers={"Idempotency-Key": "k"}) for c in clients]
        first, again, *others = [answer.json()["id"] for answer in answers]
        assert first == again
        assert len({first, *others}) == 3


def test_a_team_cannot_read_the_store_through_an_allowed_root(tenants, tmp_path):
    backend = tenants.backend
    roots = backend.settings.data_dir, tmp_path
    backend.settings = backend.settings.model_copy(update={"allowed_roots": roots})
    stored = backend.locate(upload(tenants.first)["source"])
    shared = str(write_files(tmp_path, {"ne.txt": "नेपाल"}) / "ne.txt")
    answers = [
        tenants.second.post("/v1/jobs", json=REQUEST | {"corpus": [path]})
        for path in (stored, shared)
    ]
    assert [answer.json().get("code") for answer in answers] == ["path-not-allowed", None]


def test_a_team_cannot_read_the_hubs_token_or_cache_through_an_allowed_root(tenants, hub):
    home = Path(os.environ["HF_HOME"])
    backend = tenants.backend
    backend.settings = backend.settings.model_copy(update={"allowed_roots": (home,)})
    request = REQUEST | {"corpus": [str(write_files(home, {"token": "नेपाल"}) / "token")]}
    answers = [each.post("/v1/jobs", json=request) for each in (tenants.second, tenants.operator)]
    assert [answer.json().get("code") for answer in answers] == ["path-not-allowed", None]
