import json
import tracemalloc

import pytest
from pydantic import SecretStr

from tests.support.daemon import client_of
from tests.support.hub import TOKEN
from tests.support.jobs import REQUEST
from tokmend.errors import InputError
from tokmend.jobs import disk
from tokmend.settings import Settings
from tokmend_api.http.server import listen


def refusal(answer):
    assert answer.headers["content-type"] == "application/problem+json"
    return answer.status_code, answer.json()["code"]


def varied(settings, **changes):
    return client_of(settings.model_copy(update=changes))


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Host": "site.test"}, "foreign-host"),
        ({"Host": "localhost.site.test:8000"}, "foreign-host"),
        ({"Host": "127.0.0.1.site.test"}, "foreign-host"),
        ({"Host": "[::1"}, "foreign-host"),
        ({"Origin": "http://site.test"}, "foreign-origin"),
        ({"Origin": "http://127.0.0.1:3000"}, "foreign-origin"),
        ({"Origin": "null"}, "foreign-origin"),
    ],
)
def test_with_no_keys_foreign_headers_are_refused(api, headers, code):
    assert refusal(api.post("/v1/corpora", content="text", headers=headers)) == (403, code)


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1:8000", "[::1]:8000", "LOCALHOST"])
def test_the_daemons_own_page_is_served(api, host):
    assert api.get("/v1/jobs", headers={"Host": host, "Origin": f"http://{host}"}).is_success


def test_with_no_keys_it_listens_on_loopback_only():
    with pytest.raises(InputError, match="set TOKMEND_API_KEYS"):
        listen(Settings(host="0.0.0.0", port=0))


def test_with_keys_every_route_with_data_needs_one(settings):
    api = varied(settings, api_keys=(SecretStr("first"), SecretStr("second")))
    routes = [
        (method, path)
        for path, methods in api.get("/openapi.json").json()["paths"].items()
        for method in methods
        if path.startswith(("/v1/", "/metrics"))
    ]
    assert len(routes) > 10
    for method, path in routes:
        for headers in ({}, {"Authorization": "Bearer firs"}, {"Authorization": b"Bearer \xe9"}):
            assert refusal(api.request(method, path, headers=headers)) == (401, "unauthorized")
    assert api.get("/v1/jobs", headers={"Authorization": "Bearer second", "Host": "a"}).is_success
    assert api.get("/readyz").is_success


@pytest.mark.parametrize(("path", "limit"), [("/v1/jobs", 100), ("/v1/corpora", 1000)])
def test_a_large_body_is_refused_whether_or_not_it_states_its_length(settings, path, limit):
    api = varied(settings, max_body_bytes=100, max_upload_bytes=1000)
    for body in (b" " * (limit + 1), iter([b" " * limit, b" "])):
        assert refusal(api.post(path, content=body)) == (413, "body-too-large")
    assert api.post(path, content=b" " * limit).status_code != 413
    assert list(settings.data_dir.glob("incoming/*")) == []


def test_a_full_queue_says_when_to_come_back(settings):
    api = varied(settings, max_queued_jobs=1)
    first = api.post("/v1/jobs", json=REQUEST, headers={"Idempotency-Key": "a"})
    full = api.post("/v1/jobs", json=REQUEST)
    assert (refusal(full), full.headers["retry-after"]) == ((429, "queue-full"), "60")
    again = api.post("/v1/jobs", json=REQUEST, headers={"Idempotency-Key": "a"})
    assert again.json()["id"] == first.json()["id"]


@pytest.mark.parametrize("field", ["model", "corpus", "replay", "parallel", "exclude_tokens"])
def test_every_path_in_a_request_must_lie_under_a_root(settings, tmp_path, field):
    path = str(tmp_path / "outside")
    value = {"corpus": [path], "replay": [path], "parallel": [path, path]}.get(field, path)
    api = varied(settings, allowed_roots=(tmp_path / "root",))
    assert refusal(api.post("/v1/jobs", json=REQUEST | {field: value})) == (422, "path-not-allowed")


@pytest.mark.parametrize("fields", [{"language": TOKEN}, {"token": TOKEN}, {TOKEN: 1}])
def test_a_token_in_a_request_is_neither_stored_nor_repeated(api, backend, fields):
    answer = api.post("/v1/jobs", json=REQUEST | fields)
    assert answer.status_code == 422
    assert TOKEN not in answer.text
    assert backend.redis.keys() == []


def test_without_redis_the_api_is_alive_but_not_ready(tmp_path):
    api = client_of(Settings(redis_url=f"unix://{tmp_path}/none", data_dir=tmp_path))
    assert api.get("/healthz").is_success
    for answer in (api.get("/readyz"), api.post("/v1/jobs", json=REQUEST)):
        assert refusal(answer) == (503, "redis-unavailable")


@pytest.mark.parametrize("form", [False, True], ids=["body", "form"])
@pytest.mark.parametrize("states_length", [True, False])
def test_an_upload_is_refused_before_the_disk_is_full(settings, monkeypatch, form, states_length):
    api = varied(settings, min_free_disk_bytes=1000)
    monkeypatch.setattr(disk, "free_bytes", lambda _: 2000)

    def send(size):
        content = {"files": {"file": b"a" * size}} if form else {"content": b"a" * size}
        request = api.build_request("POST", "/v1/corpora", **content)
        if not states_length:
            del request.headers["content-length"]
        return api.send(request)

    assert refusal(send(1001)) == (503, "out-of-disk")
    assert list(settings.data_dir.glob("incoming/*")) == []
    assert send(500).json()["bytes"] == 500


def test_a_partial_upload_is_swept_unless_it_is_under_way(api, settings):
    with disk.incoming_folder(settings) as under_way:
        (left := settings.data_dir / "incoming/tmp-of-a-killed-api").mkdir()
        api.post("/v1/corpora", content="text").raise_for_status()
        assert under_way.exists()
    api.post("/v1/corpora", content="text").raise_for_status()
    assert not left.exists()


BATCH = {"scripts": ["Thai"]}
OVERSIZED = {
    "deep": ("/v1/jobs", '{"model": ' + "[" * 900 + "]" * 900 + "}", 422),
    "deeper": ("/v1/jobs", '{"a":' * 100_000 + "1" + "}" * 100_000, 422),
    "list": ("/v1/jobs", REQUEST | {"corpus": [0] * 400_000}, 413),
    "models": ("/v1/batches", BATCH | {"models": [0] * 400_000}, 413),
    "fields": ("/v1/watches", dict.fromkeys(map(str, range(80_000)), 0), 413),
    "commas": ("/v1/jobs", REQUEST | {"corpus_weights": "x," * 400_000}, 413),
    "typed": ("/page/batches", BATCH | {"models": ["? " * 400_000]}, 422),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_a_body_that_no_request_resembles_is_refused_in_little_memory(api, name):
    route, body, status = OVERSIZED[name]
    text = body if isinstance(body, str) else json.dumps(body, separators=(",", ":"))
    tracemalloc.start()
    answer = api.post(route, content=text, headers={"Content-Type": "application/json"})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (answer.status_code, len(answer.text) < 1000, peak < 40e6) == (status, True, True)


@pytest.mark.parametrize(
    ("route", "cause"),
    [
        ("/v1/jobs?state=held", "takes after, limit, status, publication"),
        ("/v1/jobs?publication=waiting", "publication: "),
        ("/v1/jobs?status=failed&status=queued", "given twice"),
        ("/v1/batches?status=running", "no such parameter"),
        ("/v1/watches?limit=1", "takes none"),
    ],
)
def test_a_filter_is_never_ignored(api, route, cause):
    assert refusal(answer := api.get(route)) == (422, "invalid-request")
    assert cause in answer.json()["detail"]
