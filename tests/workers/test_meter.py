import pytest

from tests.support.jobs import new_job
from tokmend.jobs.job import JobProgress
from tokmend_workers.meter import Meter


@pytest.fixture
def report(monkeypatch):
    def report(meter, at, fraction, step="step"):
        monkeypatch.setattr("tokmend_workers.meter.monotonic", lambda: at)
        meter.note(JobProgress(step=step, fraction=fraction))
        return meter.take()

    return report


def test_time_left_is_the_stages_pace_plus_the_budget_and_the_usual_rest(report):
    meter = Meter(new_job({"budget_seconds": 100}), {"diagnose": 20, "publish": 5})
    assert report(meter, 0, 0).seconds_left == 20 + 100 + 5
    report(meter, 1, 0.5)  # Where a resumed stage begins.
    assert report(meter, 11, 0.6).seconds_left == 40 + 100 + 5


def test_with_nothing_to_go_by_there_is_no_estimate(report):
    assert report(Meter(new_job({"budget_seconds": 1}), {}), 0, 0.1).seconds_left is None
    assert report(Meter(new_job(), {"diagnose": 20}), 0, 0.1).seconds_left is None


def test_only_news_becomes_an_event(report):
    meter = Meter(new_job(), {})
    assert report(meter, 0, 0.1)
    assert not report(meter, 1, 0.1001)
    assert report(meter, 2, 0.1001, "another step")
    assert not meter.take()
