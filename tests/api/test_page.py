"""The page's routes. tests/e2e/page drives the page itself."""

import re
from html import unescape

import pytest
from pydantic import SecretStr

from tests.support.daemon import client_of
from tests.support.jobs import REQUEST, fail, new_job, succeed
from tests.support.reports import sample_report
from tests.support.tiny_models import tiny_tokenizer
from tokmend.jobs.batches.batch import BatchSummary
from tokmend.jobs.batches.request import BatchRequest
from tokmend.report import Outcome
from tokmend.request import JobRequest
from tokmend.tokenizer.format.file import read_tokenizer
from tokmend_api.http.page import naming
from tokmend_api.http.page.plain_words import in_plain_words
from tokmend_api.http.page.playground import MAX_CHARACTERS, cut
from tokmend_api.http.page.views import LIST_LENGTH


def test_only_the_empty_frame_is_served_without_a_key(settings):
    with client_of(settings.model_copy(update={"api_keys": (SecretStr("key"),)})) as client:
        frame = client.get("/")
        assert "default-src 'self'" in frame.headers["content-security-policy"]
        assert "javascript" in client.get("/page/static/page.js").headers["content-type"]
        assert client.get("/page/static/shell.py").status_code == 404
        for path in ("jobs", "jobs/job_1", "batches", "batches/batch_1"):
            assert client.get(f"/page/{path}").status_code == 401
        assert client.post("/page/jobs/job_1/playground", json={"text": "a"}).status_code == 401


@pytest.mark.parametrize(
    ("view", "request_type"), [("jobs", JobRequest), ("batches", BatchRequest)]
)
def test_a_form_offers_every_option(api, view, request_type):
    html = api.get(f"/page/{view}").text
    assert [name for name in request_type.model_fields if f'"{name}"' not in html] == []


def test_a_form_opens_for_the_work_that_its_address_names(api):
    evaluation = api.get("/page/jobs?kind=evaluate&model=acme/repaired").text
    assert re.findall(r"<button[^>]*>([^<]*)", evaluation) == ["Evaluate"]
    applying = api.get("/page/jobs?apply=acme/repaired").text.partition("<details>")[0]
    assert 'value="acme/repaired"' in applying and "Fine-tune or adapter" in applying


def test_a_worse_repair_leads_to_a_form_with_its_remedy(api, backend):
    asked = {"budget_tokens": 1000, "new_tokens": 50}
    job = backend.jobs.create(new_job(asked))
    succeed(backend, job.id, Outcome(report=sample_report(verdict="worse", request=asked)))
    link = re.search(r'id="next"[^>]*href="#/([^"]*)', api.get(f"/page/jobs/{job.id}").text)
    form = api.get(f"/page/{unescape(link[1])}").text
    filled = dict(re.findall(r'<input id="(\w+)"[^>]* value="([^"]+)" spell', form))
    assert filled == REQUEST | {"budget_seconds": "720", "new_tokens": "50"}


def test_a_repair_that_is_fit_to_ship_is_not_offered_again(api, backend):
    job = succeed(backend, backend.jobs.create(new_job()).id, Outcome(report=sample_report()))
    html = api.get(f"/page/jobs/{job.id}").text
    assert ("Ship it" in html, "Repair again" in html) == (True, False)


def typed(**fields):
    return {"model": ["acme/tiny"], "language": ["ne"]} | {k: [v] for k, v in fields.items()}


@pytest.mark.parametrize(
    ("script", "language", "meant"),
    [
        ("Nepali", "", (None, "Nepali")),
        ("ne, Tamil", "", (None, "ne,Tamil")),
        ("", "Devanagari", ("Devanagari", None)),
        ("Thai", "", ("Thai", None)),
        ("Latin", "pl", ("Latin", "pl")),
        ("Hangul,Nepali", "", ("Hangul,Devanagari", None)),
    ],
)
def test_either_box_takes_a_language_or_a_script(api, backend, script, language, meant):
    form = typed(script=script, language=language, monthly_tokens="1.5B")
    request = backend.jobs.get(api.post("/page/jobs", json=form).json()["id"]).request
    assert (request.script, request.language, request.monthly_tokens) == (*meant, 1_500_000_000)


def test_a_refusal_names_its_field_in_the_forms_own_words(api):
    empty = api.post("/v1/corpora?name=blank.txt", content=" \n").json()["source"]
    for fields, field, words in [
        ({"language": ""}, "script", "needs a script or a language"),
        ({"language": "Nepalli"}, "language", "did you mean Nepali"),
        ({"language": "id"}, "language", "add “Allow ASCII”"),
        ({"model": "/etc/model"}, "model", "like OWNER/NAME"),
        ({"model": "huggingface.co/datasets/a/b"}, "model", "address of a data set"),
        ({"push": "no owner"}, "push", "like owner/name"),
        ({"corpus": "notes.txt"}, "corpus", "choose a file"),
        ({"replay": empty}, "replay", "blank.txt holds no text"),
        ({"replay": "upload:gone"}, "replay", "choose it again"),
        ({"parallel": empty}, "parallel", "two files"),
        ({"new_tokens": "1.5"}, "new_tokens", "integer"),
        ({"hold": "true", "force_push": "true"}, "hold", "“Force push”"),
    ]:
        (error,) = api.post("/page/jobs", json=typed(**fields)).json()["errors"]
        assert (error["field"], words in error["message"]) == (field, True), error
        assert not re.search(r"/v1/|\^\[|/etc|--|upload:", error["message"])
    answer = api.post("/page/batches", json={"org": ["a b"], "scripts": ["Nepali Thai"]}).json()
    assert [(e["field"], "like HuggingFaceTB" in e["message"]) for e in answer["errors"]] == [
        ("org", True)
    ]


@pytest.mark.parametrize(
    ("counts", "badge"),
    [
        ({"failed": 2, "skipped": 1}, ("all failed", "failed")),
        ({"failed": 1, "succeeded": 2}, ("1 of 3 failed", "held")),
        ({"skipped": 2}, ("all skipped", "skipped")),
        ({"forecast": 2, "skipped": 1}, ("succeeded", "succeeded")),
    ],
)
def test_a_batch_that_has_ended_shows_how_its_items_did(counts, badge):
    request = BatchRequest(org="acme", scripts=["Thai"])
    batch = BatchSummary(id="b", status="succeeded", request=request, counts=counts, created_at=0)
    assert naming.batch_badge(batch) == badge


def test_older_jobs_are_a_link_away(api, backend):
    ids = [backend.jobs.create(new_job()).id for _ in range(LIST_LENGTH + 1)]
    assert f"#/jobs?after={ids[1]}" in api.get("/page/jobs").text
    older = api.get("/page/jobs", params={"after": ids[1]}).text
    assert [job_id for job_id in ids if job_id in older] == ids[:1]


def test_a_job_says_why_it_waits_or_failed(api, backend):
    job = backend.jobs.create(new_job())
    assert "No cpu worker is up" in api.get(f"/page/jobs/{job.id}").text
    fail(backend, job.id)
    html = api.get(f"/page/jobs/{job.id}").text
    assert ("It broke" in html, "Retry" in html, "data-live" in html) == (True, True, False)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("a", "no-artifacts"),
        ("\\ud83d", "invalid-request"),
        ("a" * (MAX_CHARACTERS + 1), "invalid-request"),
    ],
    ids=["early", "half", "long"],
)
def test_the_playground_refuses_what_it_cannot_cut(api, backend, text, code):
    route = f"/page/jobs/{backend.jobs.create(new_job()).id}/playground"
    headers = {"Content-Type": "application/json"}
    assert api.post(route, content=f'{{"text": "{text}"}}', headers=headers).json()["code"] == code


@pytest.mark.parametrize("architecture", ["qwen3", "gpt2", "bert", "t5"])
@pytest.mark.parametrize("text", ["", " ", " the  river\n", "नेपाली e\u0301 น้ำ 👩\u200d👧 "])
def test_the_running_text_is_the_typed_text_in_whole_letters(tmp_path, architecture, text):
    engine = read_tokenizer(tiny_tokenizer(tmp_path, architecture) / "tokenizer.json").engine
    shown = cut(engine, text)
    assert "".join(stretch.text for stretch in shown.stretches) == text
    assert sum(stretch.tokens for stretch in shown.stretches) == len(shown.ids) == len(shown.pieces)
    assert not any(each.text[0] in "ेाी\u0301้\u200d👧" for each in shown.stretches)


@pytest.mark.parametrize(
    ("budget", "seconds"),
    [
        ("90", 90),
        ("20s", 20),
        ("5 min", 300),
        ("1.5 Hours", 5400),
        ("1h 30m", 5400),
        ("5 ms", None),
    ],
)
def test_a_budget_takes_units(api, backend, budget, seconds):
    made = api.post("/page/jobs", json=typed(budget_seconds=budget)).json()
    assert (
        backend.jobs.get(made["id"]).request.budget_seconds if "id" in made else None
    ) == seconds


@pytest.mark.parametrize(
    ("scripts", "meant"),
    [
        ("Thai, Lao", ["Thai", "Lao"]),
        ("Thai Lao", ["Thai", "Lao"]),
        ("Thai,Lao Tamil", ["Thai,Lao", "Tamil"]),
        ("Han, Hiragana", ["Han,Hiragana"]),
        ("Ol Chiki, Thai", ["Ol Chiki", "Thai"]),
    ],
)
def test_lists_take_commas_or_spaces(api, backend, scripts, meant):
    corpus = ["hf://datasets/a/b", "hf://datasets/a/c"]
    form = {"models": ["a/a, a/b a/c"], "scripts": [scripts], "corpus": [", ".join(corpus)]}
    batch_id = api.post("/page/batches", json=form).json()["id"]
    request = api.get(f"/v1/batches/{batch_id}").json()["request"]
    assert (request["scripts"], len(request["models"]), request["corpus"]) == (meant, 3, corpus)
    job_id = api.post("/page/jobs", json=typed(language="Nepali Tamil")).json()["id"]
    assert backend.jobs.get(job_id).request.language == "Nepali,Tamil"


def test_prose_names_files_jobs_and_options_but_users_text_and_commands_stay(api, backend):
    source = api.post("/v1/corpora?name=lexicon.txt", content="नेपाल").json()["source"]
    job_id = backend.jobs.create(new_job()).id
    said = f"{job_id} --budget-seconds lexicon {source}"
    html = f'<dt>Redo</dt><dd>{said}</dd><p dir="auto">{said}</p><pre>{said}</pre>'
    assert re.findall(">([^<]+)<", in_plain_words(html, backend)) == [
        "Update elsewhere",
        "the repair of acme/tiny “Budget seconds” built-in word list lexicon.txt",
        said,
        f"{job_id} --budget-seconds lexicon lexicon.txt",
    ]
    assert not re.search("ISO 15924|lexicon", api.get("/page/jobs").text)
