from datetime import datetime, timedelta

import pytest

from tests.support.batches import Bench
from tests.support.hub import TOKEN
from tests.support.repos import weights
from tokmend.jobs import deletion
from tokmend.jobs.background import BackgroundQueue
from tokmend.jobs.batches import watching
from tokmend.jobs.batches.store import BatchStore
from tokmend.jobs.batches.watch import WatchRequest

REQUEST = {"org": "acme", "scripts": ["Devanagari"], "push": "acme/{name}-ne", "quiet_seconds": 0}


@pytest.fixture
def check(bench, request):
    """Checks a new watch, ends the batch that it starts, and returns every repair's repo."""
    watch_id = watching.create(
        bench.backend, WatchRequest(**REQUEST | getattr(request, "param", {}))
    )[0].id

    def check(finish=True):
        check.wait = watching.check(bench.backend, watching.get(bench.backend, watch_id))
        check.watch = watching.get(bench.backend, watch_id)
        if check.watch.batch and finish:
            bench.finish(check.watch.batch)
        return [job.request.push[:11] for job in bench.jobs("repair")]

    return check


def count_batches(bench):
    return len(BatchStore(bench.backend).page(limit=100, after=None)[0])


def test_each_new_model_or_revision_is_repaired_once_and_no_output_is(bench, hub, check):
    assert (check(), check.watch.batch, check.wait) == ([], None, 3600)
    bench.add("one")
    assert check() == check() == ["acme/one-ne"]
    assert ("acme/one-ne" in hub.repos, count_batches(bench)) == (True, 1)
    hub.add_model("acme/one", files={"README.md": "Only the card"})
    bench.add("two")
    assert check() == ["acme/one-ne", "acme/two-ne"]
    hub.add_model("acme/one", files={"model.safetensors": weights(401)})
    assert check() == check() == ["acme/one-ne", "acme/two-ne", "acme/one-ne"]
    assert count_batches(bench) == 3


def test_a_repair_that_failed_or_was_deleted_does_not_come_back(bench, check):
    for name in ("one", "two"):
        bench.add(name)
        bench.failures[f"acme/{name}"] = "stage-crashed"
    check()
    failed, deleted = bench.jobs("repair")
    deletion.delete_job(bench.backend, deleted.id)
    bench.failures.clear()
    bench.add("new")
    assert check() == ["acme/one-ne", "acme/new-ne"]
    assert bench.backend.jobs.get(failed.id).status == "failed"


def test_a_check_that_died_before_saving_starts_no_second_batch(bench, check):
    check()
    record = f"tokmend:watch:{check.watch.id}"
    before = bench.backend.redis.get(record)
    bench.add("one")
    check()
    bench.backend.redis.set(record, before)
    assert (check(), count_batches(bench)) == (["acme/one-ne"], 1)


def test_what_a_fault_of_the_hub_kept_from_its_repair_gets_it_later(bench, hub, check):
    bench.backend.settings = bench.backend.settings.model_copy(update={"max_retries": 0})
    bench.add("one")
    hub.fail(403, "GET /api/models")
    assert (check(), check.watch.error.code, check.wait) == ([], "hub-forbidden", 3600)
    hub.fail(500, "acme/one", times=1000)
    assert (check(), check.watch.error) == ([], None)
    hub.recover()
    assert check() == ["acme/one-ne"]


def test_the_hubs_webhook_needs_the_watchs_secret_and_no_key(tenants):
    tenants.change("first", hub_token=TOKEN)
    watch = tenants.first.post("/v1/watches", json=REQUEST).json()
    tasks = BackgroundQueue(tenants.backend.redis, 30)
    tasks.settle(tasks.take("watch"), 3600)
    assert watch["hook_secret"] not in tenants.first.get("/v1/watches").text
    assert "secret" not in tenants.first.get(f"/v1/watches/{watch['id']}").text

    def notify(secret):
        headers = {"Authorization": "", "X-Webhook-Secret": secret}
        answer = tenants.second.post(watch["hook_path"], headers=headers, json={"event": {}})
        return answer.status_code, tasks.take("watch") is not None

    assert [notify(""), notify("guess")] == [(401, False)] * 2
    assert notify(watch["hook_secret"]) == (204, True)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"force_push": True}, "verdict"), ({"org": None, "models": ["acme/one"]}, "needs an org")],
)
def test_a_watch_takes_an_organisation_and_cannot_force_a_push(api, fields, cause):
    assert cause in api.post("/v1/watches", json=REQUEST | fields).json()["detail"]


def test_teams_batches_share_no_job(backend, hub):
    benches = [Bench(backend.for_team(team), hub) for team in ("first", "second")]
    benches[0].add("one")
    assert [bench.run().counts for bench in benches] == [{"succeeded": 1}] * 2
    assert [len(bench.jobs()) for bench in benches] == [2, 2]


def retrain(hub, rows):
    return hub.add_model("acme/one", files={"model.safetensors": weights(rows)}).sha


@pytest.mark.parametrize("check", [{"quiet_seconds": 30}], indirect=True)
def test_a_burst_of_commits_gives_one_repair_of_the_last(bench, hub, check, monkeypatch):
    class Clock(datetime):
        ahead = timedelta()

        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + cls.ahead

    monkeypatch.setattr(watching, "datetime", Clock)
    check()
    bench.add("one")
    bench.add("calm")
    for number in range(30):
        last = retrain(hub, 401 + number)
        check()
        assert 0 < check.wait <= 30
        Clock.ahead += timedelta(seconds=7)
    assert check() == ["acme/calm-n"]
    Clock.ahead += timedelta(seconds=30)
    assert (check(), check.wait) == (["acme/calm-n", "acme/one-ne"], 3600)
    assert bench.jobs("repair")[-1].request.model == f"acme/one@{last}"


def test_new_weights_call_off_a_running_repair_but_a_new_card_does_not(bench, hub, check):
    def start():
        check(finish=False)
        for batch in reversed(BatchStore(bench.backend).page(limit=100, after=None)[0]):
            bench.advance(batch.id)
        return [job.status for job in bench.jobs("repair")]

    bench.add("one")
    retrain(hub, 401)
    start()
    bench.end(*bench.jobs())
    assert start() == ["queued"]
    first = check.watch.batch
    hub.add_model("acme/one", files={"README.md": "Only the card"})
    assert start() == ["queued"]
    retrain(hub, 402)
    assert start() == ["cancelled", "queued"]
    assert [(i.status, i.reason.code) for i in bench.read(first).items] == [
        ("skipped", "superseded")
    ]
    back = retrain(hub, 401)
    assert start() == ["cancelled", "cancelled", "queued"]
    check()
    [published] = [job for job in bench.jobs() if job.publication == "published"]
    assert published.request.model == f"acme/one@{back}"


@pytest.mark.parametrize("check", [{"org": "ACME-labs"}], indirect=True)
def test_an_organisation_is_found_in_any_case_and_an_unknown_one_is_named(bench, check):
    assert check() == []
    assert "no model of ACME-labs" in check.watch.error.message
    bench.add("Acme-Labs/one")
    assert (check(), check.watch.error) == (["acme/one-ne"], None)
    assert [item.model for item in bench.run(org="acme-labs").items] == ["Acme-Labs/one"]
