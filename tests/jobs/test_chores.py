import pytest

from tests.support.daemon import until
from tokmend.jobs.chores import Chores, add_chore


@pytest.fixture
def chores(backend):
    add_chore(backend.redis, "batch", "one")
    return Chores(backend.redis, 30)


def test_one_worker_does_a_chore_once(chores):
    chore = chores.take("batch")
    assert chores.take("batch") is None
    chores.settle(chore)
    assert chores.take("batch") is None


@pytest.mark.parametrize("again_in_seconds", [None, 1000])
def test_a_request_during_a_run_is_not_lost(backend, chores, again_in_seconds):
    chore = chores.take("batch")
    add_chore(backend.redis, "batch", "one")
    chores.settle(chore, again_in_seconds)
    assert chores.take("batch").crashes == 0


def test_a_request_ends_a_wait(backend, chores):
    chores.settle(chores.take("batch"), again_in_seconds=1000)
    assert chores.take("batch") is None
    add_chore(backend.redis, "batch", "one")
    assert chores.take("batch").subject == "one"


def test_a_chore_in_slices_lets_others_have_a_turn(backend, chores):
    add_chore(backend.redis, "batch", "two")
    chores.settle(chores.take("batch"), again_in_seconds=0)
    assert [chores.take("batch").subject for _ in range(2)] == ["two", "one"]


def test_a_dead_workers_chore_comes_back_counted(backend, chores):
    chores.postpone(chores.take("batch"), 0)
    Chores(backend.redis, 0.05).take("batch")
    chore = until(lambda: chores.take("batch"), pause=0.02)
    assert (chore.retries, chore.crashes) == (1, 1)
