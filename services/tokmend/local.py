"""Run a job's stages in this process, with no Redis."""

import errno
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from tokmend import filenames, pipeline
from tokmend.errors import InputError, TokmendError, TransientError
from tokmend.estimate import Estimate
from tokmend.progress import Progress, silent
from tokmend.report import Assessment, Outcome
from tokmend.request import JobRequest
from tokmend.stage import Stage, StageName, Workspace
from tokmend.work_folder import Work, deliver, scratch_folder, working

Watcher = Callable[[StageName], Progress]
"""A watcher is called as each stage starts, and returns the `Progress` that it reports to."""

_TELLING_SHARE = 0.15
"""A stage's own pace is trusted once it has come this far."""


def run_job(request: JobRequest, out: Path | None, watch: Watcher = lambda _: silent) -> Outcome:
    """A repair's files appear in `out` only once they are whole and have kept their promises."""
    pipeline.check_request(request, str)
    *earlier, last = pipeline.stages_for(request)
    with working(request, out) as work:
        try:
            expected: dict[str, float] = {}
            for stage in (*earlier, last):
                if stage is last or not work.is_done(stage.name):
                    if stage.queue == "gpu" and request.kind == "repair" and not expected:
                        found = pipeline.estimate(request, work.folder / "diagnose", work.folder)
                        expected = found.seconds if found else {}
                    _run(stage, request, work, _timed(watch(stage.name), stage.name, expected))
        except TokmendError as error:
            if not work.is_finished:
                if not isinstance(error, TransientError):
                    work.give_up()
                raise
            raise type(error)(error.code, f"{error}; the repaired files are in {out}") from error
        except Exception as error:
            if not any(os.strerror(each) in str(error) for each in (errno.ENOSPC, errno.EDQUOT)):
                raise
            message = "the disk is full; make room, and the same command goes on from where it was"
            raise TokmendError("out-of-disk", message) from error
        finally:  # A push that fails must not cost the training.
            if out and work.is_finished:
                deliver(work.folder / "publish" / filenames.REPO, out)
        return pipeline.read_outcome(request, work.folder / last.name)


def dry_run(request: JobRequest, out: Path, watch: Watcher = lambda _: silent) -> Estimate:
    """Run a repair's first stage, which downloads no weights, and say what the rest would take."""
    pipeline.check_request(request, str)
    with scratch_folder(out) as name:
        work = Work(Path(name), "local_dry_run")
        _run(pipeline.stages_for(request)[0], request, work, watch("diagnose"))
        found: Estimate | None = pipeline.estimate(request, work.folder / "diagnose", work.folder)
    if found is None or request.tokenizer_only:
        message = (
            "only a repair of weights whose size is known has an estimate; leave out --dry-run"
        )
        raise InputError("invalid-request", message)
    found.require_fit()
    return found


def evaluate_all(
    requests: Sequence[JobRequest], watch: Watcher = lambda _: silent
) -> tuple[Assessment, ...]:
    """Find every model first, so that a slip in the last name costs no measurement."""
    from tokmend.source.resolve import resolve

    for request in requests:
        resolve(request.model, need_weights=True)
    return tuple(filter(None, (run_job(each, None, watch).assessment for each in requests)))


def _run(stage: Stage, request: JobRequest, work: Work, progress: Progress) -> None:
    out, checkpoints = work.begin(stage.name)
    stage.run(
        Workspace(work.job_id, request, str, work.folder.joinpath, out, checkpoints, progress)
    )
    work.finish(stage.name)


def _timed(progress: Progress, stage: StageName, expected: dict[str, float]) -> Progress:
    """Add the minutes that the whole job has left. The estimate gives way to the measured pace."""
    if stage not in expected:
        return progress
    names, began, first = [*expected], time.monotonic(), list[tuple[float, float]]()
    later = sum(expected[name] for name in names[names.index(stage) + 1 :])

    def report(step: str, fraction: float, /, **metrics: float) -> None:
        if stage == "calibrate" and not fraction:  # It does not know yet how much is spent.
            return progress(step, fraction, **metrics)
        now, left = time.monotonic(), expected[stage] * (1 - fraction)
        if fraction and not first:  # A stage that is resumed starts part of the way.
            first.append((now, fraction))
        if stage == "initialize":  # It spends the budget that calibration finishes.
            left = max(expected[stage] - (now - began), -expected["calibrate"])
        elif first and (gained := fraction - first[0][1]) > _TELLING_SHARE:
            left = (now - first[0][0]) * (1 - fraction) / gained
        return progress(step, fraction, **metrics, **{"minutes left": (left + later) / 60})

    return report
