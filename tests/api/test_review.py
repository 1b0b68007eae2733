"""Approving and rejecting held pushes."""

import threading

from pydantic import SecretStr
from standardwebhooks import Webhook

from tests.support.batches import Bench
from tests.support.daemon import dump
from tests.support.hub import TOKEN
from tests.support.jobs import new_job, succeed
from tests.support.webhooks import SECRET, receiver
from tokmend.jobs.backend import Backend
from tokmend.jobs.batches import summary
from tokmend.report import Outcome
from tokmend_workers.background import BackgroundRunner


def held(backend, **fields):
    job = backend.jobs.create(new_job({"push": "acme/new"}, **fields))
    return succeed(backend, job.id, Outcome(publication="held")).id


def test_each_decision_is_kept_with_its_key_and_reason_and_told_by_webhook(tenants):
    tenants.change("first", hub_token=TOKEN)
    changes = {"webhook_secret": SecretStr(SECRET), "webhook_allow_internal": True}
    backend = Backend(tenants.backend.settings.model_copy(update=changes))
    asha = tenants.join("first", "asha")
    with receiver() as server:
        route = f"/v1/jobs/{held(backend, team='first', webhook=server.url)}"
        for _ in range(2):
            job = asha.post(f"{route}/reject", json={"reason": "It loops."}).json()
        assert (job["status"], job["publication"]) == ("succeeded", "rejected")
        assert asha.get("/v1/jobs?publication=held").json()["data"] == []
        for _ in range(2):
            job = tenants.operator.post(f"{route}/publish").json()
        BackgroundRunner(backend, "webhook", threading.Event()).tick()
    assert (job["status"], backend.jobs.get(job["id"]).approved) == ("queued", True)
    assert [(r["decision"], r["by"], r["reason"], r["repo"]) for r in job["reviews"]] == [
        ("rejected", "first/asha", "It loops.", "acme/new"),
        ("approved", "operator", None, "acme/new"),
    ]
    verify = Webhook(backend.teams.webhook_secret("first")).verify
    told = sorted(verify(*call)["type"] for call in server.calls)
    assert told == ["job.approved", "job.rejected", "job.succeeded"]
    assert asha.post(f"{route}/reject").json()["code"] == "not-held"


def test_a_rejected_push_is_not_let_out_by_a_retry_and_its_reason_goes_with_the_job(api, backend):
    route = f"/v1/jobs/{held(backend)}"
    for action in ("publish", "cancel", "reject"):
        api.post(f"{route}/{action}", json={"reason": "It quotes Sita."}).raise_for_status()
    assert api.post(f"{route}/retry").json()["code"] == "not-retryable"
    api.delete(route).raise_for_status()
    assert "Sita" not in str(dump(backend.redis))


def test_a_batch_counts_a_rejection_and_no_rerun_overrules_it(api, backend, hub):
    bench, push = Bench(backend, hub), "acme-repaired/{name}"
    bench.add("a")
    bench.add("b")
    batch = bench.run(push=push, hold=True)
    api.post(f"/v1/jobs/{batch.items[0].job}/reject").raise_for_status()
    assert summary.counts(bench.read(batch.id)) == "2 succeeded (1 held, 1 rejected)"
    again = bench.run(push=push, force_push=True)
    assert [item.publication for item in again.items] == ["rejected", "published"]
    assert backend.jobs.get(again.items[1].job).reviews[0].by == again.id
