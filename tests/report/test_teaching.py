"""What a report says of how the original taught its repair."""

from tests.support.reports import WEIGHTS, sample_report
from tokmend.report.wording import changes


def said(**writing):
    calibration = WEIGHTS["calibration"] | {"writing": writing or None}
    return [line for line in changes(sample_report(calibration=calibration)) if "to write" in line]


def test_it_says_whether_writing_was_taught_to_the_end_and_at_what_loss():
    assert said() == []
    [kept] = said(weight=1, loss_change=-0.009, misquoted=0, passed=True)
    assert "-0.9%" in kept.replace("\u2212", "-") and "given up" not in kept
    [dropped] = said(weight=1, loss_change=0.012, misquoted=0.05, passed=False)
    assert "+1.2%" in dropped and "5" in dropped and "given up" in dropped
