import pytest

from tests.support.repos import card
from tokmend.jobs import deletion
from tokmend.jobs.batches import control

OPTIONS = {"push": "acme-repaired/{name}", "budget_seconds": 60, "force_push": True}


def add_family(bench):
    bench.add("z-base")
    bench.add("chat", 0.6, files={"README.md": card(base_model="Acme/Z-Base")})
    bench.add("legal", files={"README.md": card(base_model=["acme/chat"])})


def repairs(bench):
    """Each repair's model, and whether it applies another's."""
    jobs = bench.jobs("repair")
    return [(job.request.model.partition("@")[0][5:], bool(job.request.apply)) for job in jobs]


def test_the_base_is_trained_once_and_a_fine_tune_only_if_its_trial_is_poor(bench, hub):
    add_family(bench)
    bench.poor_trials.add("acme/legal")
    batch = bench.run(**OPTIONS)
    assert repairs(bench) == [("z-base", False), ("chat", True), ("legal", True), ("legal", False)]
    base, chat, poor, trained = bench.jobs("repair")
    assert (chat.request.apply, chat.request.budget_seconds) == (base.id, None)
    assert (poor.publication, trained.publication) == ("held", "published")
    assert {item.model: (item.job, item.applied_from) for item in batch.items} == {
        "acme/z-base": (base.id, None),
        "acme/chat": (chat.id, "acme/z-base"),
        "acme/legal": (trained.id, None),
    }
    assert bench.run(**OPTIONS).counts == {"unchanged": 3}
    deletion.delete_job(bench.backend, base.id)
    assert bench.run(**OPTIONS).counts == {"unchanged": 3}
    bench.backend.redis.flushall()
    assert bench.run(**OPTIONS).counts == {"unchanged": 3}


def test_without_a_good_repair_of_the_base_each_fine_tune_is_trained(bench):
    add_family(bench)
    bench.failures["acme/z-base"] = "stage-crashed"
    assert bench.run(**OPTIONS).counts == {"failed": 1, "succeeded": 2}
    assert repairs(bench) == [("z-base", False), ("chat", False), ("legal", False)]


def test_cards_that_name_each_other_hold_nothing_up(bench):
    for name, base in ("ab", "ba", "cc"):
        bench.add(name, files={"README.md": card(base_model=f"acme/{base}")})
    assert bench.run().counts == {"succeeded": 3}


@pytest.mark.parametrize("is_poor", [False, True], ids=["good", "poor"])
def test_a_jobs_end_costs_the_same_with_ten_times_the_fine_tunes(bench, hub, is_poor):
    def cost(owner, count):
        """Count the bytes that Redis moves for one trial's end."""
        bench.add(f"{owner}/base")
        for number in range(count):
            bench.add(f"{owner}/{number:02}", files={"README.md": card(base_model=f"{owner}/base")})
        bench.poor_trials = {f"{owner}/00"} if is_poor else set()
        batch_id = bench.start(org=owner, push=f"acme-repaired/{owner}-{{name}}")
        while len(waiting := bench.backend.jobs.of_batch(batch_id)) < count + 1:
            for job in waiting:
                bench.end(job)
            bench.advance(batch_id)
        bench.end(next(job for job in waiting if job.request.apply))
        bench.backend.redis.config_resetstat()
        bench.advance(batch_id)
        moved = bench.backend.redis.info("stats")
        first = next(item for item in bench.read(batch_id).items if item.model == f"{owner}/00")
        assert first.job and first.status == ("queued" if is_poor else "succeeded")
        control.cancel(bench.backend, batch_id)
        return moved["total_net_input_bytes"] + moved["total_net_output_bytes"]

    bench.run(dry_run=True, models=[bench.add("other/diagnosed").id])
    assert cost("big", 20) < 1.1 * cost("few", 2)
