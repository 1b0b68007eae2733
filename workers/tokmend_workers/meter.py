"""Thin a stage's progress reports to those worth an event, and add the time left."""

from collections.abc import Mapping
from time import monotonic

from tokmend.jobs.job import Job, JobProgress

SMALLEST_MOVE = 0.002
SMALLEST_BASIS = 0.02
"""This share of a stage must be seen before its pace is trusted."""


class Meter:
    def __init__(self, job: Job, mean_seconds: Mapping[str, float]) -> None:
        expected = dict(mean_seconds)
        if job.request.budget_seconds is not None:
            expected["initialize"] = 0  # It spends a part of the same budget.
            expected["calibrate"] = job.request.budget_seconds * (2 if job.request.control else 1)
        later = [run.name for run in job.stages if not run.finished_at and run.name != job.stage]
        self._stage_seconds = expected.get(job.run.name)
        # Without the time of training, which is most of a job, an estimate would mislead.
        self._is_known = "calibrate" not in later or "calibrate" in expected
        self._later_seconds = sum(expected.get(name, 0) for name in later)
        self._budget = job.request.budget_seconds if job.stage == "initialize" else None
        self._began = monotonic()
        self._first: tuple[float, float] | None = None
        self._latest: JobProgress | None = None
        self._taken: JobProgress | None = None

    def note(self, progress: JobProgress) -> None:
        # A resumed stage starts part of the way, so its pace is measured from its first advance.
        if self._first is None and progress.fraction > 0:
            self._first = monotonic(), progress.fraction
        self._latest = progress.model_copy(update={"seconds_left": self._left(progress.fraction)})

    def take(self) -> JobProgress | None:
        """Return the latest report, if it says something that the last one taken did not."""
        new, old = self._latest, self._taken
        if new and old and new.step == old.step and new.fraction - old.fraction < SMALLEST_MOVE:
            return None
        self._taken = new
        return new

    def _left(self, fraction: float) -> float | None:
        if self._budget is not None:
            return round(self._later_seconds - min(monotonic() - self._began, self._budget), 1)
        whole = self._stage_seconds
        if self._first and fraction - self._first[1] >= SMALLEST_BASIS:
            whole = (monotonic() - self._first[0]) / (fraction - self._first[1])
        if whole is None or not self._is_known:
            return None
        return round(whole * (1 - fraction) + self._later_seconds, 1)
