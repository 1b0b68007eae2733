"""The default budget buys the same work on a slow CPU, and one that is given is obeyed."""

import pytest

from tests.support.repairs import made_up_text
from tests.support.tiny_models import tiny_model
from tokmend.estimate import Machine, estimate
from tokmend.local import run_job
from tokmend.model.compute import Compute
from tokmend.progress import silent
from tokmend.request import JobRequest


@pytest.fixture(scope="module")
def repaired(tmp_path_factory):
    """The CPU is timed as slow until the rows are initialised, and as fast from then on."""
    folder, budgets = tmp_path_factory.mktemp("budget"), []
    (folder / "ne.txt").write_text(made_up_text("ne", 60))
    model, corpus = str(tiny_model(folder / "model", "llama")), (str(folder / "ne.txt"),)
    request, of, flops = JobRequest(model=model, script="deva", corpus=corpus), Compute.of, 1e11

    def watch(stage):
        nonlocal flops
        flops = 1e12 if stage == "calibrate" else flops
        return silent

    def noted(*given):
        budgets.append(of(*given))
        return budgets[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tokmend.model.machine._flops", lambda _: flops)
        patch.setattr(Compute, "of", noted)
        return run_job(request, folder / "out", watch).report, budgets


def test_both_stages_of_a_slow_cpu_have_longer_for_the_same_tokens(repaired):
    report, budgets = repaired
    assert report.calibration.budget_seconds == 300
    assert {(each.most_seconds, round(each.tokens)) for each in budgets} == {(300, 200_000)}


@pytest.mark.parametrize(
    ("device", "flops", "parameters", "given", "seconds"),
    [
        ("cpu", 2.5e11, 135e6, None, 180),
        ("cpu", 1e12, 135e6, None, 180),
        ("cpu", 8.2e10, 135e6, None, 540),
        ("cpu", 1e9, 135e6, None, 720),
        ("cpu", 8.2e10, 8e9, None, 4 * 3600),
        ("cpu", 8.2e10, 135e6, 60, 60),
        ("cuda", 1e11, 8e9, None, 3600),
    ],
)
def test_the_budget_that_a_dry_run_gives(repaired, device, flops, parameters, given, seconds):
    report = repaired[0]
    shape = report.diagnosis.source.shape.model_copy(update={"parameters": int(parameters)})
    source = report.diagnosis.source.model_copy(update={"shape": shape})
    found = estimate(
        report.request.model_copy(update={"budget_seconds": given}),
        report.diagnosis.model_copy(update={"source": source}),
        Machine(name="", device=device, flops=flops, weight_bytes=4, memory_bytes=2**40),
    )
    assert found.seconds["calibrate"] == pytest.approx(seconds)
