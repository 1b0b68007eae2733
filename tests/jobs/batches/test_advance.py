from functools import partial

import pytest

from tests.support.repos import card, model_files, weights, write_files
from tests.support.teams import upload
from tokmend.jobs import deletion, transitions
from tokmend.jobs.batches import control, summary
from tokmend.jobs.job import Failure
from tokmend.request import JobRequest

PUSH = "acme-repaired/{name}-{script}"
LARGE = {"config": {"vocab_size": 512}, "files": {"model.safetensors": weights(512)}}


def endings(batch):
    return {i.model.partition("/")[2]: i.reason.code if i.reason else i.status for i in batch.items}


def limit(bench, **settings):
    bench.backend.settings = bench.backend.settings.model_copy(update=settings)


def test_a_dry_run_ranks_by_saving_and_then_cost_and_reads_no_weights(bench, hub):
    bench.add("a-small", 0.5)
    bench.add("b-large", 0.5, **LARGE)
    bench.add("c-worst", 0.7)
    bench.add("d-healthy", 0)
    batch = bench.run(dry_run=True, push=PUSH, price=0.5, monthly_tokens=4_000_000_000)
    assert list(endings(batch).items()) == [
        *((name, "forecast") for name in ("c-worst", "b-large", "a-small")),
        ("d-healthy", "healthy"),
    ]
    first = batch.items[0]
    assert (first.saving, first.added_parameters) == (0.7, 400 * 8 * 2)
    table = summary.ranking(summary.summarize(batch))
    assert table.rows[0][table.columns.index("Saved a month")] == "1,400.00"
    assert first.repo == "acme-repaired/c-worst-devanagari"
    assert (len(bench.jobs("diagnose")), bench.jobs("repair")) == (3, [])
    assert not [r for r in hub.requests if "safetensors" in r or not r.startswith(("GET", "HEAD"))]


def test_a_real_run_goes_on_from_the_dry_run(bench):
    bench.add("tiny")
    bench.run(dry_run=True)
    assert endings(bench.run()) == {"tiny": "succeeded"}
    assert len(bench.jobs("diagnose")) == 1


def test_a_groups_rows_are_settled_for_all(bench):
    bench.add("base", **LARGE)
    bench.add("draft")
    bench.add("stranger", 0.6)
    bench.run()
    assert [job.request.min_rows for job in bench.jobs("repair")] == [None, 512, None]
    # Each is left to find the largest vocabulary that it passes with.
    assert [job.request.new_tokens for job in bench.jobs("repair")] == [None] * 3


def test_a_model_that_joins_later_learns_from_its_groups_text(bench, hub):
    corpus = ["hf://datasets/acme/news/ne.csv#body"]
    first = hub.add_dataset("acme/news", {"ne.csv": "body\nनेपाल"}).sha
    bench.add("base")
    bench.run(corpus=corpus)
    bench.add("draft")
    hub.add_dataset("acme/news", {"ne.csv": "body\nकाठमाडौं"})
    assert endings(bench.run(corpus=corpus)) == {"base": "unchanged", "draft": "succeeded"}
    pinned = f"hf://datasets/acme/news@{first}/ne.csv#body"
    assert [job.request.corpus for job in bench.jobs()] == [(pinned,)] * 3


def test_unusable_models_are_skipped_and_a_failure_stops_no_other(bench):
    bench.add("good")
    bench.add("broken")
    bench.add("large", **LARGE)
    bench.add("gated", gated="manual")
    bench.add("pickle", files={"model.safetensors": None, "pytorch_model.bin": "x"})
    bench.add("output", files={"report.json": "{}", "new_tokens.json": "{}"})
    bench.failures["acme/broken"] = "out-of-memory"
    names = ["good", "broken", "large", "gated", "pickle", "output", "missing"]
    batch = bench.run(models=[f"acme/{name}" for name in names], max_parameters=4000)
    assert endings(batch) == {
        "good": "succeeded",
        "broken": "out-of-memory",
        "large": "model-too-large",
        "gated": "model-gated",
        "pickle": "model-unsupported",
        "output": "tokmend-output",
        "missing": "model-not-found",
    }
    assert batch.status == "succeeded"
    assert batch.counts == {"succeeded": 1, "failed": 2, "skipped": 4}


def test_a_collection_is_filtered_and_multiplied_by_the_scripts(bench, hub):
    names = ["acme/Qwen-base", "other/qwen-chat", "acme/qwen-old", "acme/llama"]
    hub.collections["acme/best-123"] = [bench.add(name).id for name in names]
    scripts = ["Thai", "thai", "Han,Hiragana"]
    filters = {"include": ["qwen*"], "exclude": ["acme/*-old"]}
    batch = bench.run(collection="acme/best-123", scripts=scripts, push=PUSH, **filters)
    assert {item.repo for item in batch.items} == {
        f"acme-repaired/{name}-{script}"
        for name in ("Qwen-base", "qwen-chat")
        for script in ("thai", "han-hiragana")
    }
    assert len(batch.items) == 4


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"org": "nobody"}, "batch-empty"),
        ({"include": ["x*"]}, "batch-empty"),
        ({"collection": "acme/none"}, "hub-not-found"),
        ({"scripts": ["Thai", "Lao"]}, "batch-too-large"),
    ],
)
def test_a_batch_that_cannot_be_listed_fails_with_the_reason(bench, fields, code):
    limit(bench, max_batch_jobs=3)
    bench.add("a")
    bench.add("b")
    batch = bench.run(**fields)
    assert (batch.status, batch.error.code, bench.jobs()) == ("failed", code, [])


def test_a_rerun_does_only_what_is_new_or_changed_and_overwrites_nothing(bench, hub):
    for name in ("same", "new-card", "retrained"):
        bench.add(name)
    push = "acme/{name}-ne"
    bench.run(push=push)
    first = hub.repos["acme/retrained-ne"].sha
    hub.add_model("acme/new-card", files={"README.md": "Edited"})
    hub.add_model("acme/retrained", files={"model.safetensors": weights(401)})
    bench.add("new")
    again = bench.run(push=push, scripts=["devanagari"])
    assert endings(again) == {
        **dict.fromkeys(["same", "new-card"], "unchanged"),
        **dict.fromkeys(["new", "retrained"], "succeeded"),
        **dict.fromkeys(["same-ne", "new-card-ne", "retrained-ne"], "tokmend-output"),
    }
    assert bench.jobs()[-1].request.push.startswith("acme/retrained-ne-")
    assert hub.repos["acme/retrained-ne"].sha == first
    jobs = bench.jobs()
    assert bench.run(push=push).counts == {"unchanged": 4, "skipped": 5}
    assert bench.jobs() == jobs


def test_an_edited_corpus_is_new_work_even_at_the_same_size(bench, tmp_path):
    limit(bench, allowed_roots=(tmp_path,))
    bench.add("tiny")
    corpus = tmp_path / "ne.txt"
    corpus.write_text("नेपाल", encoding="utf-8")
    statuses = [bench.run(corpus=[str(corpus)]).items[0].status for _ in range(2)]
    corpus.write_text("नेपाई", encoding="utf-8")
    statuses.append(bench.run(corpus=[str(corpus)]).items[0].status)
    assert statuses == ["succeeded", "unchanged", "succeeded"]


def test_folders_under_a_root_are_grouped_named_and_redone_only_when_they_change(bench, tmp_path):
    limit(bench, allowed_roots=(tmp_path,))
    files = model_files(files={"tokenizer.json": '{"saving": 0.5}'})
    folders = [write_files(tmp_path / name, files) for name in ("base", "my chat (v2.1)")]
    options = {"models": [*map(str, folders), str(tmp_path / "none")], "push": PUSH}
    batch = bench.run(**options)
    assert [item.repo or item.reason.code for item in batch.items] == [
        "acme-repaired/base-devanagari",
        "acme-repaired/my-chat-v2.1-devanagari",
        "model-not-found",
    ]
    assert len(bench.jobs("diagnose")) == 1
    write_files(folders[0], {"model.safetensors": weights(401)})
    statuses = [item.status for item in bench.run(**options).items]
    assert statuses == ["succeeded", "unchanged", "failed"]
    assert bench.jobs()[-1].request.push.startswith("acme-repaired/base-devanagari-")


def test_a_daemon_that_lost_its_records_finds_its_work_on_the_hub(bench):
    bench.add("tiny")
    bench.run(push=PUSH)
    bench.backend.redis.flushall()
    assert endings(bench.run(push=PUSH)) == {"tiny": "unchanged"}
    assert endings(bench.run(push=PUSH, seed=1)) == {"tiny": "succeeded"}


@pytest.mark.parametrize(
    ("code", "ending"), [("out-of-memory", "succeeded"), ("model-unsupported", "model-unsupported")]
)
def test_a_rerun_resumes_a_failed_job_unless_it_must_fail_again(bench, code, ending):
    bench.add("tiny")
    bench.failures["acme/tiny"] = code
    bench.run()
    bench.failures.clear()
    assert endings(bench.run()) == {"tiny": ending}
    assert len(bench.jobs("repair")) == 1


def test_held_work_stays_held_until_a_rerun_forces_the_push(bench):
    bench.add("tiny")
    runs = [bench.run(push=PUSH, **how) for how in ({"hold": True}, {}, {"force_push": True})]
    assert [run.items[0].publication for run in runs] == ["held", "held", "published"]
    assert len(bench.jobs("repair")) == 1


def test_names_follow_the_licence_and_never_collide(bench):
    bench.add("meta/tiny", files={"README.md": card(license="llama3.2")})
    models = ["meta/tiny", *(bench.add(name).id for name in ("a/twin", "b/twin", "acme/taken"))]
    bench.add("acme-repaired/taken-devanagari")
    batch = bench.run(models=models, push=PUSH)
    assert {item.model: item.reason.code if item.reason else item.repo for item in batch.items} == {
        "meta/tiny": "acme-repaired/Llama-tiny-devanagari",
        "a/twin": "acme-repaired/twin-devanagari",
        "b/twin": "push-name-taken",
        "acme/taken": "push-name-taken",
    }


def test_a_model_on_which_the_hub_keeps_failing_holds_up_no_other(bench, hub):
    bench.add("flaky")
    bench.add("steady")
    hub.fail(500, "acme/flaky", times=10_000)
    batch_id = bench.start()
    bench.end(*bench.jobs())
    assert bench.advance(batch_id) > 0
    assert [job.request.model[:11] for job in bench.jobs("repair")] == ["acme/steady"]
    hub.recover()
    assert bench.finish(batch_id).counts == {"succeeded": 2}


def test_a_hub_that_never_answers_for_a_model_fails_only_that_one(bench, hub):
    limit(bench, max_retries=1)
    bench.add("flaky")
    bench.add("steady")
    hub.fail(429, "acme/flaky", times=10_000)
    assert endings(bench.run()) == {"flaky": "hub-unavailable", "steady": "succeeded"}


def test_a_batch_gets_there_in_the_smallest_slices(bench, monkeypatch):
    monkeypatch.setattr("tokmend.jobs.batches.advance.SLICE_SECONDS", 0)
    bench.add("a-draft")
    bench.add("z-base", **LARGE)
    assert bench.run().counts == {"succeeded": 2}
    assert [job.request.min_rows for job in bench.jobs("repair")] == [512, None]


def test_a_run_that_died_before_saving_creates_no_job_twice(bench, monkeypatch):
    bench.add("tiny")
    batch_id = bench.start()
    bench.end(*bench.jobs())
    with monkeypatch.context() as dying, pytest.raises(TypeError):
        dying.setattr("tokmend.jobs.batches.store._save", None)
        bench.advance(batch_id)
    assert len(bench.jobs("repair")) == 1
    assert endings(bench.finish(batch_id)) == {"tiny": "succeeded"}
    assert len(bench.jobs("repair")) == 1


def test_a_single_job_finds_room_and_goes_first(bench):
    limit(bench, max_queued_jobs=4)
    for number in range(6):
        bench.add(f"tiny-{number}")
    batch_id = bench.start()
    bench.end(*bench.jobs())
    assert bench.advance(batch_id) > 0
    assert len(bench.jobs("repair")) == 2
    single = bench.backend.submit(JobRequest(model="acme/tiny-0", script="Thai"))
    assert bench.backend.jobs.offer("cpu", 1).id == single.id
    assert bench.finish(batch_id).counts == {"succeeded": 6}


def test_cancelling_stops_the_jobs_and_keeps_what_is_done(bench):
    bench.add("a")
    bench.add("b")
    batch_id = bench.start()
    bench.end(*bench.jobs())
    bench.advance(batch_id)
    bench.end(bench.jobs("repair")[0])
    control.cancel(bench.backend, batch_id)
    batch = bench.finish(batch_id)
    assert (batch.status, endings(batch)) == ("cancelled", {"a": "succeeded", "b": "cancelled"})
    assert endings(bench.run()) == {"a": "unchanged", "b": "succeeded"}


def test_two_batches_share_work_and_one_outlives_the_other(bench):
    bench.add("tiny")
    dry, real = bench.start(dry_run=True), bench.start()
    assert len(bench.jobs()) == 1
    assert bench.advance(real) > 0
    control.cancel(bench.backend, dry)
    assert endings(bench.finish(real)) == {"tiny": "succeeded"}


def test_a_batch_that_the_workers_give_up_on_ends_with_the_reason(bench):
    bench.add("tiny")
    batch_id = bench.start()
    control.fail(bench.backend, batch_id, Failure(code="worker-lost", message="It died."))
    batch = bench.read(batch_id)
    assert (batch.status, endings(batch)) == ("failed", {"tiny": "worker-lost"})


def test_a_group_goes_on_without_the_models_that_were_deleted_from_the_hub(bench, hub):
    for name in "abcd":
        bench.add(name)
    batch_id = bench.start()
    del hub.repos["acme/a"], hub.repos["acme/b"]
    batch = bench.finish(batch_id)
    assert endings(batch) == dict.fromkeys("ab", "model-not-found") | dict.fromkeys(
        "cd", "succeeded"
    )
    assert all(item.model in item.reason.message for item in batch.items if item.reason)


def test_each_script_gets_its_own_corpora_and_those_of_no_script(bench, api):
    bench.add("tiny")
    texts = ("किसान भात खान्छ", "ชาวนากินข้าว", "The farmer eats rice")
    nepali, thai, english = (upload(api, f"{text}\n" * 20)["source"] for text in texts)
    text = {"corpus": [nepali, thai, english], "corpus_weights": [3, 2, 1]}
    batch = bench.run(scripts=["Devanagari", "Thai"], **text)
    asked = [(j.request.script, j.request.corpus, j.request.corpus_weights) for j in bench.jobs()]
    assert (
        asked == [("Devanagari", (nepali, english), (3, 1)), ("Thai", (thai, english), (2, 1))] * 2
    )
    for form in (
        f"jobs?batch={batch.id}&script=Thai",
        f"batches?from={batch.id}&row=acme/tiny Thai",
    ):
        html = api.get(f"/page/{form}").text
        assert (thai in html, nepali in html) == (True, False)


def test_pairs_are_repaired_and_no_other_model_for_their_scripts(bench):
    bench.add("a")
    bench.add("b")
    batch = bench.run(pairs=["acme/a=Thai", "acme/b=Lao", "acme/b=lao"], scripts=[], push=PUSH)
    assert [item.repo for item in batch.items] == ["acme-repaired/a-thai", "acme-repaired/b-lao"]


def test_a_batch_follows_its_jobs_after_its_end(bench):
    for name in "abc":
        bench.add(name)
    batch = bench.run(push=PUSH, hold=True)
    assert summary.counts(batch) == "3 succeeded (3 held)"
    renamed, deleted, _ = bench.jobs("repair")
    bench.end(bench.backend.jobs.update(renamed.id, partial(transitions.approve, push="acme/new")))
    deletion.delete_job(bench.backend, deleted.id)
    table = summary.ranking(batch := bench.read(batch.id))
    shown = [[row[table.columns.index(name)] for name in ("Status", "Repo")] for row in table.rows]
    assert shown == [
        ["succeeded", "acme/new"],
        ["deleted", "acme-repaired/b-devanagari"],
        ["held", "acme-repaired/c-devanagari"],
    ]
    assert summary.counts(batch) == "3 succeeded (1 held, 1 deleted)"
